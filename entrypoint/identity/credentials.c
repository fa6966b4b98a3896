/* Receives the host's credentials, and has them installed. */
#include "entrypoint/identity/identity.h"

#include "entrypoint/mounts/mounts.h"
#include "entrypoint/scratch/scratch.h"
#include "protocol/paths.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The GitHub token goes into gh's own file, in its volume. git asks gh for it. */

#define GH_HOSTS "hosts.yml"
#define GH_ACCOUNT ".sandbox-account" /* the id of the account whose token we wrote */

/* This form serves gh both before and after it learned of several accounts. */
static bool write_hosts(int folder, const char *login, const struct buf *token, struct err *err)
{
    OWNED_BUF struct buf hosts = {0};
    buf_addf(&hosts,
             "github.com:\n    user: \"%s\"\n    oauth_token: %s\n    git_protocol: https\n"
             "    users:\n        \"%s\":\n            oauth_token: %s\n",
             login, buf_str(token), login, buf_str(token));
    return file_publish(folder, GH_HOSTS, &hosts, 0600, err);
}

static bool write_text(int folder, const char *name, const char *text, struct err *err)
{
    OWNED_BUF struct buf content = {0};
    buf_add(&content, text);
    return file_publish(folder, name, &content, 0600, err);
}

/* With no token from the host, the login stays, unless we put it there for another account. */
static bool drop_foreign_login(int folder, const char *account_id, struct err *err)
{
    OWNED_BUF struct buf owner = BUF_CAPPED(64);
    if (!file_exists(folder, GH_ACCOUNT) ||
        (file_read_beneath(folder, GH_ACCOUNT, &owner, err) && str_eq(buf_str(&owner), account_id)))
        return true;
    return dir_remove_tree(folder, GH_HOSTS, err) && dir_remove_tree(folder, GH_ACCOUNT, err);
}

/* credential is NULL if the host sent none. */
static bool install_github(const struct frame *setup, const struct buf *credential, struct err *err)
{
    if (!mounts_is_mount_point(PATH_GH_CONFIG) && !scratch_home_accepts(credential)) {
        if (!credential)
            return true;
        err_refuse(err, "to write the token to " PATH_GH_CONFIG ", which is not its volume");
        return err_hint(
            err, "Run `sandbox config unset SANDBOX_MOUNT_GH`, then `sandbox up --recreate`.");
    }
    OWNED_FD int folder = dir_make(PATH_GH_CONFIG, 0700, err);
    const char *account_id = field_text(setup, "account_id");
    if (folder < 0)
        return false;
    if (!credential)
        return drop_foreign_login(folder, account_id, err);
    if (!write_text(folder, GH_ACCOUNT, account_id, err) ||
        !write_hosts(folder, field_text(setup, "account"), credential, err))
        return false;
    /* Without a version in config.yml, gh would start by migrating the files. */
    return file_exists(folder, "config.yml") ||
           write_text(folder, "config.yml", "version: \"1\"\n", err);
}

/* Credentials on their way through the tmpfs. */

enum {
    INSTALL_TIMEOUT_MS = 20000
};

static const char *provider_name(size_t provider)
{
    return provider == PROVIDER_GITHUB ? "github" : agent_table[provider].name;
}

/* An agent's credential is a list of fields, of which one is the token. */
static void keep_for_redaction(size_t provider, const char *bytes, size_t length)
{
    OWNED_BUF struct buf text = {0};
    buf_add_bytes(&text, bytes, length);
    struct frame fields = {FRAME_CREDENTIAL, bytes, length};
    state_remember_secret(provider, provider == PROVIDER_GITHUB ? buf_str(&text)
                                                                : field_text(&fields, "token"));
}

static void shred(int folder, const char *name)
{
    OWNED_FD int file = openat(folder, name, O_WRONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    struct stat info;
    if (file >= 0 && fstat(file, &info) == 0 && info.st_size <= SECRET_MAX) {
        OWNED char *zeros = mem_alloc((size_t)info.st_size);
        (void)fd_write_all(file, zeros, (size_t)info.st_size);
    }
    unlinkat(folder, name, 0);
}

bool credential_receive(struct user user, const struct frame *frame, struct err *err)
{
    const char *name = frame->bytes, *end = memchr(name, '\0', frame->length);
    size_t length = end ? frame->length - (size_t)(end + 1 - name) : 0;
    size_t provider = 0;
    while (end && provider < PROVIDER_COUNT && !str_eq(name, provider_name(provider)))
        provider++;
    if (!end || provider == PROVIDER_COUNT || length > SECRET_MAX)
        return err_set(err, "the host sent a credential of an unknown kind");
    OWNED_FD int folder = dir_open(PATH_SECRETS, err);
    if (folder < 0 || !mounts_is_tmpfs(folder)) {
        err_refuse(err, "to write a credential to " PATH_SECRETS ", which is not a tmpfs");
        return err_hint(
            err, "Run `sandbox config unset SANDBOX_MOUNT_SECRETS`, then `sandbox up --recreate`.");
    }
    shred(folder, name);
    OWNED_FD int file = file_create(folder, name, 0400, err);
    if (file < 0)
        return false;
    if (fchown(file, user.uid, user.gid) < 0 || !fd_write_all(file, end + 1, length))
        return err_sys(err, "cannot write to " PATH_SECRETS);
    keep_for_redaction(provider, end + 1, length);
    return true;
}

static bool install_all(void *context, struct buf *report, struct err *err)
{
    const struct frame *request = context;
    for (size_t provider = 0; provider < PROVIDER_COUNT; provider++) {
        OWNED char *path = str_fmt(PATH_SECRETS "/%s", provider_name(provider));
        OWNED_BUF struct buf credential = BUF_CAPPED(SECRET_MAX);
        bool came = file_exists(AT_FDCWD, path);
        if (came && !file_read(path, &credential, err))
            return false;
        if (provider != PROVIDER_GITHUB)
            install_agent((enum agent_id)provider, request, came ? &credential : NULL, report);
        else if (request->type == FRAME_SETUP &&
                 !install_github(request, came ? &credential : NULL, err))
            return err_context(err, "installing the github login");
    }
    return true;
}

bool credentials_install(struct user user, const struct frame *request, struct buf *report,
                         struct err *err)
{
    struct frame fields = *request;
    OWNED_STRS struct strs permits = {0};
    field_all(request, "llm_permit", &permits);
    if (request->type == FRAME_SETUP && !agent_config_write(&permits, err))
        return false;
    return user_call(user, install_all, &fields, INSTALL_TIMEOUT_MS, report, err);
}

void credentials_shred(void)
{
    struct err absent;
    OWNED_FD int folder = dir_open(PATH_SECRETS, &absent);
    for (size_t i = 0; folder >= 0 && i < PROVIDER_COUNT; i++)
        shred(folder, provider_name(i));
}
