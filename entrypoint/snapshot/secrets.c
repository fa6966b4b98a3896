/* Takes logins and placeholders out of the copy that is about to become a snapshot. */
#include "entrypoint/snapshot/snapshot.h"

#include "entrypoint/egress/egress.h"
#include "entrypoint/identity/identity.h"
#include "entrypoint/process/process.h"
#include "protocol/paths.h"
#include "redact/credential_names.h"
#include "redact/redact.h"

#include <ctype.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Below a home. Whatever these hold is a login. */
#define LOGINS                                                                                \
    ".git-credentials .config/git/credentials .netrc .gnupg/private-keys-v1.d/* "             \
    ".gnupg/secring.gpg "                                                                     \
    ".aws/credentials .aws/sso/cache/* .aws/cli/cache/* .azure/*[Tt]oken* "                   \
    ".azure/service_principal* .config/gcloud/*credentials* .config/gcloud/access_tokens.db " \
    ".local/share/keyrings/* .password-store/* .config/gh/hosts.yml"
/* Elsewhere, the files in which a login may be one setting among others. */
#define SYSTEM_SETTINGS                                                               \
    "/etc/apt/auth.conf* /etc/apt/apt.conf* /etc/apt/sources.list* /etc/environment " \
    "/etc/profile.d/* /etc/gitconfig /etc/pip.conf */etc/npmrc */.git/config "        \
    "*/.git/modules/*/config"
/* What is in these came from a registry. Its keys are test data, and tools check its digests. */
#define PACKAGE_FOLDERS \
    "node_modules site-packages registry mod installs versions store corepack rustup caches"
#define NOT_LINE_BY_LINE "*.json *.xml *.config */.git/*"
#define ENGINES_FILES "/etc/hosts /etc/hostname /etc/resolv.conf /run/.containerenv"
#define WHITEOUT ".wh."

enum {
    SETTINGS_MAX = 4 << 20,
    LOGIN_DEPTH_MAX = 5, /* as in .config/gcloud/legacy_credentials/NAME/adc.json */
    DEPTH_MAX = 512,
    NAMED_MAX = 100
};

struct search {
    int64_t since_s;
    dev_t device;
    struct strs *left_out;
    struct redactor *redactor;
};

struct search_folder {
    int folder;
    const char *path;
    bool holds_packages; /* or a checkout, such as that of a shell's plugin */
    int depth;
};

static void name_file(struct search *self, const char *path)
{
    if (self->left_out->count < NAMED_MAX && !strs_has(self->left_out, path))
        strs_add(self->left_out, path);
}

/* A devcontainer's user has the home that its image gives it. */
static const char *below_home(const char *path)
{
    const char *homes[] = {PATH_HOME, "/root", user_account()->home};
    for (size_t i = 0; i < COUNT(homes); i++)
        if (path_below(homes[i], path))
            return path_below(homes[i], path);
    return NULL;
}

static bool may_hold_login(const struct search_folder *place, const char *path)
{
    const char *below = below_home(path);
    int depth = 1;
    for (const char *at = below; at && *at; at++)
        depth += *at == '/';
    if (str_matches_any(SYSTEM_SETTINGS, path, 0))
        return true;
    if (!below || place->holds_packages || depth > LOGIN_DEPTH_MAX || (depth > 1 && *below != '.'))
        return false;
    return credential_file_kind(path_name(path)) != FILE_OTHER ||
           credential_folder_is_named(path_name(place->path));
}

static void copy_lines_without(const char *text, const char *mark, struct buf *out)
{
    while (*text) {
        size_t length = strcspn(text, "\n");
        length += text[length] != '\0';
        if (!memmem(text, length, mark, strlen(mark)))
            buf_add_bytes(out, text, length);
        text += length;
    }
}

static bool filter_changes(struct search *self, const struct buf *text, struct buf *filtered)
{
    redact_all(self->redactor, buf_str(text), text->len, filtered);
    return !str_eq(buf_str(filtered), buf_str(text));
}

/* gh's file is ours, unless it has a login beside the placeholder. */
static bool is_our_login(struct search *self, const struct buf *text)
{
    OWNED_BUF struct buf rest = {0};
    OWNED_BUF struct buf filtered = {0};
    copy_lines_without(buf_str(text), PLACEHOLDER_MARK, &rest);
    return rest.len != text->len && !filter_changes(self, &rest, &filtered);
}

static bool remove_file(const struct search_folder *place, const char *path, struct err *err)
{
    return unlinkat(place->folder, path_name(path), 0) == 0 ||
           err_sys(err, "cannot remove %s", path);
}

/* A line goes whole, since a tool would send [REDACTED] as its token. */
static bool remove_login(struct search *self, const struct search_folder *place, const char *path,
                         int *file, struct err *err)
{
    const char *name = path_name(path), *below = below_home(path);
    bool is_login = below && str_matches_any(LOGINS, below, 0);
    OWNED_BUF struct buf text = BUF_CAPPED(SETTINGS_MAX);
    OWNED_BUF struct buf filtered = {0};
    OWNED_BUF struct buf kept = {0};
    if (!is_login && !may_hold_login(place, path))
        return true;
    bool is_text = fd_read_all(*file, &text) && strlen(buf_str(&text)) == text.len;
    bool is_named = credential_file_kind(name) != FILE_CONFIG;
    is_login = is_login || credential_file_is_key_store(name) ||
               (is_named && is_text &&
                (strstr(buf_str(&text), " PRIVATE KEY-----") ||
                 credential_text_is_bare_secret(buf_str(&text))));
    if (!is_login && (!is_text || !filter_changes(self, &text, &filtered)))
        return true;
    if (!is_login || !is_our_login(self, &text))
        name_file(self, path);
    if (is_login || (is_named && str_ends(name, ".json"))) {
        fd_close(file);
        return remove_file(place, path, err);
    }
    if (str_matches_any(NOT_LINE_BY_LINE, path, 0))
        buf_add(&kept, buf_str(&filtered));
    else
        copy_lines_without(buf_str(&filtered), REDACTED, &kept);
    return (ftruncate(*file, 0) == 0 && lseek(*file, 0, SEEK_SET) == 0 &&
            fd_write_all(*file, kept.data, kept.len)) ||
           err_sys(err, "cannot write %s", path);
}

/* The length stays, so that a file of any format still reads. */
static bool overwrite_placeholders(struct search *self, const char *path, int file, struct err *err)
{
    const size_t mark = strlen(PLACEHOLDER_MARK), whole = mark + PLACEHOLDER_DIGITS;
    struct stat info;
    if (file < 0 || (fstat(file, &info) == 0 && (size_t)info.st_size < whole))
        return true;
    size_t size = (size_t)info.st_size;
    char *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (bytes == MAP_FAILED)
        return err_sys(err, "cannot read %s", path);
    for (char *at = bytes; (at = memmem(at, size - (size_t)(at - bytes), PLACEHOLDER_MARK, mark));
         at += mark) {
        size_t length = mark;
        while (length < whole && at + length < bytes + size && isxdigit((unsigned char)at[length]))
            length++;
        if (length < whole)
            continue;
        memset(at, 'x', whole);
        name_file(self, path);
    }
    munmap(bytes, size);
    return true;
}

static bool search_folder(struct search *self, const struct search_folder *place, struct err *err);

static bool search_entry(struct search *self, const struct search_folder *place, const char *name,
                         struct err *err)
{
    OWNED char *path = path_join(place->path, name);
    struct stat info;
    if (fstatat(place->folder, name, &info, AT_SYMLINK_NOFOLLOW) < 0)
        return err_sys(err, "cannot examine %s", path);
    if (str_starts(name, WHITEOUT))
        return err_set(err, "an image cannot hold %s: it takes such a name for a deletion", path);
    if (S_ISREG(info.st_mode) && info.st_ctime >= self->since_s &&
        !str_matches_any(ENGINES_FILES, path, 0)) {
        OWNED_FD int file = openat(place->folder, name, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
        return (file >= 0 || err_sys(err, "cannot open %s", path)) &&
               remove_login(self, place, path, &file, err) &&
               overwrite_placeholders(self, path, file, err);
    }
    if (!S_ISDIR(info.st_mode) || info.st_dev != self->device)
        return true;
    OWNED_FD int folder = dir_open_beneath(place->folder, name, err);
    bool is_home = str_eq(below_home(path), "");
    bool holds_packages = place->holds_packages || str_matches_any(PACKAGE_FOLDERS, name, 0) ||
                          (!is_home && file_exists(folder, ".git"));
    return folder >= 0 &&
           search_folder(
               self, &(struct search_folder){folder, path, holds_packages, place->depth + 1}, err);
}

static bool search_folder(struct search *self, const struct search_folder *place, struct err *err)
{
    OWNED_STRS struct strs names = {0};
    if (place->depth > DEPTH_MAX)
        return err_set(err, "folders lie deeper than the limit of %d levels", DEPTH_MAX);
    if (!dir_list(place->folder, &names, err))
        return false;
    for (size_t i = 0; i < names.count; i++)
        if (!search_entry(self, place, names.items[i], err))
            return false;
    return true;
}

/* As their owner, since the files are replaced. */
static bool remove_agents_logins(struct search *self, struct err *err)
{
    struct stat home;
    if (stat(PATH_HOME, &home) < 0)
        return true;
    bool ok = (setegid(home.st_gid) == 0 && seteuid(home.st_uid) == 0) ||
              err_sys(err, "cannot act as the user");
    for (enum agent_id id = 0; ok && id < AGENT_COUNT; id++)
        ok = agent_login_remove(id, self->left_out, err);
    return (seteuid(0) == 0 && setegid(0) == 0 && ok) || (ok && err_sys(err, "cannot be root"));
}

bool snapshot_remove_secrets(int64_t since_s, struct strs *left_out, struct err *err)
{
    OWNED_REDACTOR struct redactor *redactor = redactor_new();
    OWNED_FD int top = dir_open("/", err);
    struct stat info;
    if (top < 0 || fstat(top, &info) < 0)
        return err_sys(err, "cannot examine /");
    struct search self = {since_s, info.st_dev, left_out, redactor};
    return ca_trust_remove(err) && remove_agents_logins(&self, err) &&
           search_folder(&self, &(struct search_folder){.folder = top, .path = "/"}, err);
}
