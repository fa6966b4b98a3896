/* Every setting, and which values it takes. Defaults are in mounts.env. */
#include "config/config.h"

#include "policy/block/block.h"
#include "policy/github/wall.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

#define LETTERS_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

static bool expect(bool valid, const char *value, const char *wanted, struct err *err)
{
    if (valid)
        return true;
    err_usage(err, "\"%.120s\" is not a valid value", value);
    return err_hint(err, "Give %s.", wanted);
}

static bool is_made_of(const char *value, const char *alphabet)
{
    return isalnum((unsigned char)*value) && !value[strspn(value, alphabet)];
}

static bool check_login(char *value, struct err *err)
{
    str_lower(value);
    return expect(login_is_valid(value), value,
                  "up to 64 letters and digits, with - or _ only between them", err);
}

static bool check_account(char *value, struct err *err)
{
    return expect(account_name_is_valid(value), value, "a GitHub login, such as octocat", err);
}

static bool check_patterns(char *value, struct err *err)
{
    return env_guard_validate(value, err);
}

static bool check_variable_glob(char *value, struct err *err)
{
    /* Not quoted back, in case it is NAME=secret. */
    return expect(!value[strspn(value, LETTERS_AND_DIGITS "_*?")], "an item",
                  "names of variables, which may use * and ?", err);
}

static bool check_git_name(char *value, struct err *err)
{
    return expect(!strpbrk(value, "<>"), value, "a name with no < or > in it", err);
}

static bool check_git_email(char *value, struct err *err)
{
    return expect(strchr(value, '@') && !strpbrk(value, "<> "), value,
                  "an address such as you@example.com", err);
}

static bool is_loopback(const char *authority)
{
    OWNED char *host = str_ndup(authority, strcspn(authority, ":/"));
    struct in_addr address;
    return str_eq(host, "localhost") || str_starts(authority, "[::1]") ||
           (inet_pton(AF_INET, host, &address) == 1 && str_starts(host, "127."));
}

static bool check_api(char *value, struct err *err)
{
    while (str_ends(value, "/"))
        value[strlen(value) - 1] = '\0';
    bool secure = str_starts(value, "https://") ||
                  (str_starts(value, "http://") && is_loopback(value + strlen("http://")));
    return expect(secure && is_made_of(value, LETTERS_AND_DIGITS ".:/_-[]"),
                  strchr(value, '@') ? "a URL with a user" : value,
                  "an https:// address; plain http would expose the token, so only on loopback",
                  err);
}

static bool check_image(char *value, struct err *err)
{
    return expect(is_made_of(value, LETTERS_AND_DIGITS "._-/:@") && !strstr(value, ".."), value,
                  "an image name such as debian:trixie-slim", err);
}

static bool check_cluster(char *value, struct err *err)
{
    return expect(!strstr(value, "://") && strlen(value) <= 300,
                  strchr(value, '@') ? "a URL" : value,
                  "CONTEXT or CONTEXT/NAMESPACE, as `kubectl config get-contexts` lists them", err);
}

static bool check_registry(char *value, struct err *err)
{
    while (str_ends(value, "/"))
        value[strlen(value) - 1] = '\0';
    bool is_valid = is_made_of(value, LETTERS_AND_DIGITS "._-/:") && !strstr(value, "//") &&
                    !strstr(value, "..") && strlen(value) <= 200;
    return expect(is_valid, strchr(value, '@') ? "a name with a user" : value,
                  "a registry and a path, such as registry.example.com/me", err);
}

static bool check_runtime(char *value, struct err *err)
{
    return expect(is_made_of(value, LETTERS_AND_DIGITS "._-"), value,
                  "a runtime's name, such as kata", err);
}

static bool check_package(char *value, struct err *err)
{
    return expect(is_made_of(value, LETTERS_AND_DIGITS ".+-:=~/"), value,
                  "names of apt packages, such as tmux or libpq-dev", err);
}

static bool check_tool(char *value, struct err *err)
{
    return expect(is_made_of(value, LETTERS_AND_DIGITS "._+-:/@") && !str_ends(value, "@"), value,
                  "tools as mise names them, such as node@22 or go@1.25", err);
}

/* A path such as the host's $SHELL means the shell of that name inside. */
static bool check_shell(char *value, struct err *err)
{
    memmove(value, path_name(value), strlen(path_name(value)) + 1);
    return expect(is_made_of(value, LETTERS_AND_DIGITS "._-"), value,
                  "the name of a shell, such as bash, zsh or fish", err);
}

static bool check_host(char *value, struct err *err)
{
    size_t name = strspn(value, LETTERS_AND_DIGITS "._-");
    const char *address = value[name] == ':' ? value + name + 1 : "";
    struct in6_addr parsed;
    bool valid = str_eq(address, "host-gateway") || inet_pton(AF_INET, address, &parsed) == 1 ||
                 inet_pton(AF_INET6, address, &parsed) == 1;
    return expect(name && valid, value, "NAME:ADDRESS, such as db.test:192.0.2.7", err);
}

static bool check_memory(char *value, struct err *err)
{
    int64_t bytes;
    return expect(parse_size(value, &bytes) && (bytes == 0 || bytes >= 6 << 20), value,
                  "a size of 6m or more, such as 512m or 4g", err);
}

static bool check_cpus(char *value, struct err *err)
{
    int64_t billionths;
    return expect(parse_billionths(value, &billionths) && (!billionths || billionths >= 10000000),
                  value, "a number of 0.01 or more, such as 2 or 0.5", err);
}

static bool check_pids(char *value, struct err *err)
{
    int64_t count;
    return expect(parse_count(value, 1 << 22, &count) && (count == 0 || count >= 16), value,
                  "a whole number from 16 to 4194304, or 0 for no limit", err);
}

static bool check_transport(char *value, struct err *err)
{
    str_lower(value);
    return expect(str_eq(value, "auto") || str_eq(value, "socket") || str_eq(value, "engine"),
                  value, "auto, socket or engine", err);
}

static bool check_size(char *value, struct err *err)
{
    int64_t bytes;
    return expect(parse_size(value, &bytes) && bytes > 0, value, "a size such as 64m or 1g", err);
}

static bool check_seconds(char *value, struct err *err)
{
    int64_t seconds;
    return expect(parse_count(value, INT32_MAX, &seconds), value,
                  "a whole number of seconds, or 0 for no periodic save", err);
}

static bool check_scratch_max(char *value, struct err *err)
{
    int64_t count;
    return expect(parse_count(value, INT32_MAX, &count), value, "a whole number, or 0 for no limit",
                  err);
}

static bool check_host_path(char *value, struct err *err)
{
    return expect(*value == '/' || str_starts(value, "~/"), value,
                  "paths that start with / or ~/, and quote one that has a space or a comma", err);
}

/* Whether brackets pair up, and no one pair holds all of it, as it would a list. */
static bool has_inner_brackets_only(const char *item, const char pair[2])
{
    int depth = 0;
    bool is_wrapped = *item == pair[0];
    for (const char *at = item; *at && depth >= 0; at++) {
        depth += (*at == pair[0]) - (*at == pair[1]);
        is_wrapped = is_wrapped && (depth > 0 || !at[1]);
    }
    return depth == 0 && !is_wrapped;
}

/* Nearly any text is a valid pattern or rule, so a list in another notation would match nothing.
 * A separator stands for itself in a pattern's [...]. */
static bool check_single_item(const char *item, const char *separators, struct err *err)
{
    /* Curly quotes, and the commas and semicolon of CJK keyboards. */
    static const char *const marks[] = {"\u201c", "\u201d", "\u201e", "\u2018",
                                        "\uff0c", "\u3001", "\uff1b"};
    bool is_single = has_inner_brackets_only(item, "[]") && has_inner_brackets_only(item, "()") &&
                     has_inner_brackets_only(item, "{}") && !str_eq(item, "-") &&
                     fnmatch("*{*,*}*", item, 0) != 0;
    int depth = 0;
    for (const char *at = item; *at; at++) {
        depth += (*at == '[') - (*at == ']');
        is_single = is_single && (depth || !strchr(separators, *at));
    }
    for (size_t i = 0; i < COUNT(marks); i++)
        is_single = is_single && !strstr(item, marks[i]);
    if (is_single)
        return true;
    err_usage(err, "\"%.120s\" looks like a list in another notation, or a part of one", item);
    return err_hint(err, "Put only spaces or commas between items, with no brackets around them. "
                         "In a pattern, ? stands for any character.");
}

static bool check_block_rule(char *value, struct err *err)
{
    return block_check_rule(value, err) && check_single_item(value, ";|", err);
}

static bool check_hide_glob(char *value, struct err *err)
{
    if (!check_single_item(value, ";|:", err))
        return false;
    OWNED char *framed = str_fmt("/%s/", value);
    return expect(*value != '/' && *value != '~' && !strstr(framed, "/../"), value,
                  "patterns within the workspace, such as .env, *.pem or app/secrets", err);
}

static bool check_network(char *value, struct err *err)
{
    str_lower(value);
    return expect(network_from_name(value) != NETWORK_COUNT, value, "open, allowlist or none", err);
}

static bool check_switch(char *value, struct err *err)
{
    return expect(str_eq(value, "0") || str_eq(value, "1"), value, "1 or 0", err);
}

/* Where a setting's value goes in struct config, and as what. */
#define AS(type, member) TYPE_##type, offsetof(struct config, member)

const struct setting_row setting_rows[SETTING_COUNT] = {
    [SET_LOGIN] = {"SANDBOX_LOGIN", AS(TEXT, login), .flags = UNLOCKED, check_login},
    [SET_ACCOUNT] = {"SANDBOX_ACCOUNT", AS(TEXT, account), .flags = UNLOCKED_IF_UNSET,
                     check_account},
    [SET_WORKSPACE] = {"SANDBOX_WORKSPACE", AS(PATH, workspace), .flags = RECREATES | UNLOCKED},
    [SET_HOME_DIR] = {"SANDBOX_HOME_DIR", AS(WORKSPACE_PATH, home_dir),
                      .flags = RECREATES | UNLOCKED},
    [SET_INBOX_DIR] = {"SANDBOX_INBOX_DIR", AS(WORKSPACE_PATH, inbox_dir),
                       .flags = RECREATES | UNLOCKED},
    [SET_PROJECTS_DIR] = {"SANDBOX_PROJECTS_DIR", AS(PATH, projects_dir),
                          .flags = RECREATES | EMPTY_IS_OFF | UNLOCKED_IF_UNSET},
    [SET_REFUSE_PATTERNS] = {"SANDBOX_REFUSE_PATTERNS", AS(JOINED_LIST, refuse_patterns),
                             .flags = EMPTY_IS_OFF | PER_RUN, check_patterns},
    [SET_ENV_ALLOWLIST] = {"SANDBOX_ENV_ALLOWLIST", AS(LIST, env_allowlist),
                           .flags = EMPTY_IS_OFF | PER_RUN, check_variable_glob, ""},
    [SET_GIT_NAME] = {"SANDBOX_GIT_NAME", AS(TEXT, git_name), .flags = UNLOCKED, check_git_name},
    [SET_GIT_EMAIL] = {"SANDBOX_GIT_EMAIL", AS(TEXT, git_email), .flags = UNLOCKED,
                       check_git_email},
    [SET_GITHUB_API] = {"SANDBOX_GITHUB_API", AS(TEXT, github_api), .flags = UNLOCKED_IF_UNSET,
                        check_api},
    [SET_BASE_IMAGE] = {"SANDBOX_BASE_IMAGE", AS(TEXT, base_image),
                        .flags = RECREATES | KEPT_BY_SCRATCH | UNLOCKED_IF_UNSET, check_image},
    [SET_BUILDER_IMAGE] = {"SANDBOX_BUILDER_IMAGE", AS(TEXT, builder_image),
                           .flags = RECREATES | EMPTY_IS_OFF | UNLOCKED_IF_UNSET, check_image},
    [SET_PACKAGES] = {"SANDBOX_PACKAGES", AS(JOINED_LIST, packages),
                      .flags = RECREATES | EMPTY_IS_OFF | KEPT_BY_SCRATCH | UNLOCKED,
                      check_package},
    [SET_TOOLS] = {"SANDBOX_TOOLS", AS(JOINED_LIST, tools),
                   .flags = RECREATES | EMPTY_IS_OFF | KEPT_BY_SCRATCH | UNLOCKED, check_tool},
    [SET_SHELL] = {"SANDBOX_SHELL", AS(TEXT, shell), .flags = PER_RUN | UNLOCKED, check_shell},
    [SET_DOTFILES] = {"SANDBOX_DOTFILES", AS(FILE_LIST, dotfiles), .flags = EMPTY_IS_OFF,
                      check_host_path, ""},
    [SET_CA_FILE] = {"SANDBOX_CA_FILE", AS(PATH, ca_file),
                     .flags = RECREATES | EMPTY_IS_OFF | UNLOCKED_IF_UNSET},
    [SET_HOSTS] = {"SANDBOX_HOSTS", AS(LIST, hosts),
                   .flags = EMPTY_IS_OFF | FIXED | KEPT_BY_SCRATCH | UNLOCKED_IF_UNSET, check_host},
    [SET_PORTS] = {"SANDBOX_PORTS", AS(JOINED_LIST, ports), .flags = EMPTY_IS_OFF | UNLOCKED,
                   ports_check_item},
    [SET_MEMORY] = {"SANDBOX_MEMORY", AS(SIZE, memory),
                    .flags = EMPTY_IS_OFF | FIXED | KEPT_BY_SCRATCH | UNLOCKED, check_memory},
    [SET_CPUS] = {"SANDBOX_CPUS", AS(BILLIONTHS, cpus),
                  .flags = EMPTY_IS_OFF | FIXED | KEPT_BY_SCRATCH | UNLOCKED, check_cpus},
    [SET_PIDS] = {"SANDBOX_PIDS", AS(COUNT, pids), .flags = FIXED | KEPT_BY_SCRATCH | UNLOCKED,
                  check_pids},
    [SET_SHM] = {"SANDBOX_SHM", AS(SIZE, shm), .flags = FIXED | KEPT_BY_SCRATCH | UNLOCKED,
                 check_size},
    [SET_TRANSPORT] = {"SANDBOX_TRANSPORT", AS(TRANSPORT, transport),
                       .flags = KEPT_BY_SCRATCH | UNLOCKED, check_transport},
    [SET_LOG_LIMIT] = {"SANDBOX_LOG_LIMIT", AS(SIZE, log_limit), .flags = PER_RUN | UNLOCKED,
                       check_size},
    [SET_SCRATCH_MAX] = {"SANDBOX_SCRATCH_MAX", AS(COUNT, scratch_max),
                         .flags = PER_RUN | UNLOCKED | EMPTY_IS_OFF, check_scratch_max},
    [SET_CLUSTER] = {"SANDBOX_CLUSTER", AS(TEXT, cluster), .flags = EMPTY_IS_OFF, check_cluster,
                     ""},
    [SET_REGISTRY] = {"SANDBOX_REGISTRY", AS(TEXT, registry), .flags = EMPTY_IS_OFF | PER_RUN,
                      check_registry},
    [SET_RUNTIME] = {"SANDBOX_RUNTIME", AS(TEXT, runtime),
                     .flags = EMPTY_IS_OFF | FIXED | KEPT_BY_SCRATCH | UNLOCKED_IF_UNSET,
                     check_runtime},
    [SET_POD_DISK] = {"SANDBOX_POD_DISK", AS(SIZE, pod_disk),
                      .flags = EMPTY_IS_OFF | PER_RUN | UNLOCKED, check_size},
    [SET_AUTOSAVE_SECONDS] = {"SANDBOX_AUTOSAVE_SECONDS", AS(COUNT, autosave_seconds),
                              .flags = FIXED | UNLOCKED, check_seconds},
    [SET_LLM] = {"SANDBOX_LLM", AS(LIST, llm), .flags = KEPT_BY_GATE, agent_check_choice, "none"},
    [SET_LLM_PERMIT] = {"SANDBOX_LLM_PERMIT", AS(LIST, llm_permit),
                        .flags = EMPTY_IS_OFF | KEPT_BY_GATE, agent_check_permit, ""},
    [SET_SKILLS] = {"SANDBOX_SKILLS", AS(FILE_LIST, skills),
                    .flags = RECREATES | EMPTY_IS_OFF | UNLOCKED_IF_UNSET, check_host_path},
    [SET_HIDE] = {"SANDBOX_HIDE", AS(FILE_LIST, hide), .flags = EMPTY_IS_OFF | FIXED,
                  check_hide_glob},
    [SET_REVEAL] = {"SANDBOX_REVEAL", AS(FILE_LIST, reveal), .flags = EMPTY_IS_OFF | FIXED,
                    check_hide_glob, ""},
    [SET_NETWORK] = {"SANDBOX_NETWORK", AS(NETWORK, network), .flags = RECREATES | KEPT_BY_SCRATCH,
                     check_network, "none"},
    [SET_ALLOW] = {"SANDBOX_ALLOW", AS(LIST, allow), .flags = EMPTY_IS_OFF | KEPT_BY_GATE,
                   egress_check_item, ""},
    [SET_DENY] = {"SANDBOX_DENY", AS(LIST, deny), .flags = EMPTY_IS_OFF | KEPT_BY_GATE,
                  egress_check_denied_item},
    [SET_MASK] = {"SANDBOX_MASK", AS(LIST, mask), .flags = EMPTY_IS_OFF | KEPT_BY_GATE,
                  egress_check_mask},
    [SET_PUSH_OWNERS] = {"SANDBOX_PUSH_OWNERS", AS(LIST, push_owners),
                         .flags = EMPTY_IS_OFF | KEPT_BY_GATE, github_check_owner, ""},
    [SET_GITHUB_PERMIT] = {"SANDBOX_GITHUB_PERMIT", AS(LIST, github_permit),
                           .flags = EMPTY_IS_OFF | KEPT_BY_GATE, github_check_permit, ""},
    [SET_BLOCK] = {"SANDBOX_BLOCK", AS(FILE_LIST, block), .flags = EMPTY_IS_OFF | PER_RUN,
                   check_block_rule},
    [SET_STRICT] = {"SANDBOX_STRICT", AS(SWITCH, strict), .flags = RECREATES | KEPT_BY_SCRATCH,
                    check_switch, "1"},
};

bool setting_shapes_sandbox(enum setting which)
{
    return !(setting_rows[which].flags & PER_RUN) && which != SET_WORKSPACE && which != SET_LOGIN;
}
