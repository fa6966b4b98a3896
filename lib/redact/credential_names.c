#include "redact/credential_names.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

enum {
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

bool credential_file_is_key_store(const char *name)
{
    return MATCHES(name, key_stores);
}

bool credential_text_is_bare_secret(const char *text)
{
    size_t length = strcspn(text, " \t\n");
    size_t before_padding = strcspn(text, "=");
    bool is_assignment = before_padding < length && !strchr("=\n", text[before_padding + 1]);
    return length >= BARE_SECRET_MIN && isalnum((unsigned char)*text) && !is_assignment &&
           strcspn(text, "0123456789") < length && strcspn(text, ":{") >= length &&
           !text[length + strspn(text + length, " \t\n")];
}
