#include "mounts/internal.h"

#include "redact/redact.h"
#include "redact/vendors.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>

enum {
    SCANNED_MAX = 1 << 20,
    BARE_SECRET_MIN = 16
};

static const char *const credential_names[] = {
    ".env",
    ".env[._-]*",
    "*.env",
    "*.env.*",
    ".envrc*",
    ".flaskenv",
    ".dev.vars*",
    "env.*sh",
    "env.json",
    "env.list",
    "env.txt",
    "env.y*ml",
    ".*profile",
    ".*history",
    ".zshenv",
    "setenv.sh",
    "local_settings.py",
    "wp-config.php",
    "*.local",
    "*.local.*",
    "*.override.*",
    ".*rc",
    ".yarnrc.yml",
    ".bunfig.toml",
    "bunfig.toml",
    "pip.conf",
    "uv.toml",
    "auth.*",
    "_netrc",
    ".pgpass",
    ".my.cnf",
    ".s3cfg",
    ".boto",
    ".dockercfg",
    ".htpasswd",
    "nuget.config",
    "gradle.properties",
    "settings.xml",
    "config",
    "config.worktree",
    "*gitconfig*",
    "hosts.yml",
    "*kubeconfig*",
    ".mcp.json",
    "*.tfvars",
    "*.tfvars.json",
    "*.tfstate",
    "*.tfstate.*",
    "id_rsa*",
    "id_dsa*",
    "id_ecdsa*",
    "id_ed25519*",
    "*[_-]key",
    "*_rsa",
    "*_ed25519",
    "*.pem",
    "*.key",
    "*.p8",
    "*.ppk",
    "*.ovpn",
    "*.token",
    "*.secret",
    "*.secrets",
};
static const char *const key_stores[] = {"*.p12", "*.pfx", "*.jks", "*.keystore", "*.keytab"};
/* These count in a name that has no extension, or that of notes or settings. */
static const char *const credential_words[] = {
    "*credential*", "*secret*", "*token*", "*passw*", "*api?key*", "*apikey*", "*service?account*",
};
static const char *const note_names[] = {"*.md", "*.csv"};
static const char *const config_names[] = {
    "*.json", "*.yml",    "*.yaml",       "*.toml", "*.ini", "*.conf", "*.cfg",
    "*.cnf",  "*.config", "*.properties", "*.xml",  "*.sh",  "*.http", "*.txt",
};
static const char *const credential_folders[] = {
    ".ssh",  ".aws",    ".azure",   ".docker",     ".gnupg",
    ".kube", "secrets", ".secrets", "credentials", ".credentials",
};
static const char *const backup_suffixes[] = {
    "~", ".bak", ".backup", ".old", ".orig", ".save", ".swp", " copy",
};

#define MATCHES(name, globs) matches(name, globs, COUNT(globs))
static bool matches(const char *name, const char *const *globs, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (fnmatch(globs[i], name, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

enum file_kind credential_file_kind(const char *name)
{
    bool is_config = MATCHES(name, config_names);
    bool is_text = is_config || MATCHES(name, note_names) || !strchr(name + 1, '.');
    if (MATCHES(name, credential_names) || MATCHES(name, key_stores) ||
        (is_text && MATCHES(name, credential_words)))
        return FILE_CREDENTIALS;
    for (size_t i = 0; i < COUNT(backup_suffixes); i++) {
        if (!str_ends(name + 1, backup_suffixes[i]))
            continue;
        OWNED char *original = str_ndup(name, strlen(name) - strlen(backup_suffixes[i]));
        return credential_file_kind(original);
    }
    return is_config ? FILE_CONFIG : FILE_OTHER;
}

bool credential_folder_is_named(const char *name)
{
    return MATCHES(name, credential_folders);
}

static bool filter_changes(const struct buf *text, struct buf *filtered)
{
    OWNED_REDACTOR struct redactor *redactor = redactor_new();
    redact_all(redactor, buf_str(text), text->len, filtered);
    return filtered->len != text->len || memcmp(buf_str(filtered), buf_str(text), text->len) != 0;
}

/* As in .vault-token and master.key: nothing around it says what it is. */
static bool is_bare_secret(const char *text)
{
    size_t length = strcspn(text, " \t\n");
    size_t before_padding = strcspn(text, "=");
    bool is_assignment = before_padding < length && !strchr("=\n", text[before_padding + 1]);
    return length >= BARE_SECRET_MIN && isalnum((unsigned char)*text) && !is_assignment &&
           strcspn(text, "0123456789") < length && strcspn(text, ":{") >= length &&
           !text[length + strspn(text + length, " \t\n")];
}

static bool read_regular_file(const char *path, struct buf *text, struct err *err)
{
    OWNED char *parent = path_parent(path);
    OWNED_FD int folder = dir_open(parent, err);
    return folder >= 0 && file_read_beneath(folder, path_name(path), text, err);
}

/* As `strings` would show it: an editor's swap file holds whole lines between its NULs. */
static void split_at_nuls(struct buf *text)
{
    for (size_t i = 0; i < text->len; i++)
        if (!text->data[i])
            text->data[i] = '\n';
}

enum secrets credential_file_scan(const char *path, struct buf *filtered)
{
    struct err err;
    const char *name = path_name(path);
    bool is_mere_config = credential_file_kind(name) == FILE_CONFIG;
    OWNED_BUF struct buf text = BUF_CAPPED(SCANNED_MAX);
    OWNED_BUF struct buf tidy = {0};
    OWNED_BUF struct buf unused = {0};
    OWNED_BUF struct buf unused_tidy = {0};
    if (!read_regular_file(path, &text, &err))
        return err.cause == ENOENT || (text.overflowed && is_mere_config) ? SECRETS_NONE
                                                                          : SECRETS_WHOLE;
    bool is_binary = strlen(buf_str(&text)) != text.len;
    if (MATCHES(name, key_stores) || (is_binary && str_ends(name, ".key")))
        return text.len ? SECRETS_WHOLE : SECRETS_NONE;
    if (!is_binary && filter_changes(&text, filtered ? filtered : &unused))
        return SECRETS_FILTERED;
    text_normalize(buf_str(&text), text.len, &tidy);
    if (!str_eq(buf_str(&tidy), buf_str(&text)) && filter_changes(&tidy, &unused_tidy))
        return SECRETS_WHOLE;
    split_at_nuls(&text);
    if (is_binary && filter_changes(&text, &unused))
        return SECRETS_WHOLE;
    return !is_mere_config && is_bare_secret(buf_str(&tidy)) ? SECRETS_WHOLE : SECRETS_NONE;
}

static size_t occurrences(const char *text, const char *part)
{
    size_t count = 0;
    for (; (text = strstr(text, part)); text++)
        count++;
    return count;
}

bool credential_file_has_token(const char *path)
{
    OWNED_BUF struct buf text = BUF_CAPPED(SCANNED_MAX);
    OWNED_BUF struct buf filtered = {0};
    (void)read_regular_file(path, &text, ERR_IGNORED); /* of a long file, its start */
    if (!filter_changes(&text, &filtered))
        return false;
    for (size_t i = 0; i < VENDOR_SHAPE_COUNT; i++)
        if (occurrences(buf_str(&filtered), VENDOR_SHAPES[i].prefix) <
            occurrences(buf_str(&text), VENDOR_SHAPES[i].prefix))
            return true;
    return strstr(buf_str(&filtered), REDACTED "@") != NULL;
}

bool credential_file_has_token_or_key(const char *path)
{
    OWNED_BUF struct buf text = BUF_CAPPED(SCANNED_MAX);
    if (!read_regular_file(path, &text, ERR_IGNORED) || strlen(buf_str(&text)) != text.len)
        return false;
    return strstr(buf_str(&text), " PRIVATE KEY-----") || credential_file_has_token(path);
}
