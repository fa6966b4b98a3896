/* Decisions with no I/O. block/ and github/ have headers of their own. */
#pragma once

#include "base/base.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>

/* Instance names, and the engine objects that are named after them. */

enum {
    LOGIN_MAX = 64
};

struct names {
    const char *login;
    const char *image, *builder_image, *gate_image;
    const char *container;
    const char *gate;    /* its container, and the volume that the two share */
    const char *scratch; /* a scratch sandbox's id, else NULL */
};

struct names names_for(struct arena *arena, const char *login);

/* An instance name made from a GitHub login or an OS user, which may hold what an image may not. */
char *login_from_name(const char *name);
bool login_is_valid(const char *login);

bool account_name_is_valid(const char *name);
bool account_is_enterprise_managed(const char *name);
bool volume_name_is_valid(const char *name);
/* The engine's name for a volume that a repository or a service calls name. */
char *volume_name_for(const char *container, const char *name);
enum {
    SERVICES_MAX = 16
};
bool service_name_is_valid(const char *name);

/* The length of the variable name at the start of text; 0 if there is none. */
size_t variable_name_length(const char *text);

/* Names that come from a repository which we do not trust. */

enum {
    GIT_NAME_MAX = 255
};

/* Why an entry of a tree may not be checked out on Linux, macOS or Windows; NULL if it may. */
const char *git_name_problem(const char *name, size_t length, bool is_link);

/* A remote's address without its credentials; NULL if it names no other machine. */
char *git_url_public(const char *url);

/* The ways to name a repository: NAME, OWNER/NAME, HOST/OWNER/NAME, or a URL of git's. */

struct repo_name {
    const char *name;      /* fit to be one folder's name */
    const char *host_path; /* HOST/PATH, the same for all of its URLs; NULL for a bare NAME */
    const char *url;       /* NULL for a bare NAME */
};

/* What may hold a credential is refused, and is not quoted back. */
bool repo_name_parse(const char *text, struct arena *arena, struct repo_name *repo,
                     struct err *err);

/* HOST/PATH of a remote's URL, without any credential that it holds. NULL for a local path. */
char *repo_host_path(const char *url);

/* The pieces of URLs and of HTTP credentials that several checks have to read alike. */

/* A URL of git's, SCHEME://[USER@]HOST[:PORT]/PATH or [USER@]HOST:PATH. All point into it. */
struct url_parts {
    bool has_scheme;
    const char *user; /* after the scheme; the same as host if there is no user */
    const char *host; /* and all that follows it */
};
struct url_parts url_split(const char *url);

/* Undoes %XX. False if there was a bad escape, which is kept, or a NUL, which is dropped. */
bool url_decode(const char *bytes, size_t length, struct buf *out);

/* Decodes the credential of Basic authentication. Returns the user, or NULL if it is malformed.
 * *password points into the same allocation. */
char *url_decode_basic_auth(const char *encoded, const char **password);

/* The values of SANDBOX_NETWORK. */

/* Each lets less through than the one before. */
enum network {
    NETWORK_OPEN,
    NETWORK_ALLOWLIST,
    NETWORK_NONE,
    NETWORK_COUNT
};

const char *network_name(enum network network);
enum network network_from_name(const char *name); /* "" is open; NETWORK_COUNT if there is none */

/* Whether NAME or NAME=VALUE tells programs of a proxy. */
bool network_is_proxy_variable(const char *assignment);

/* Ports of the host's loopback that lead to the sandbox's. */

enum {
    PORTS_MAX = 64
};

struct ports {
    struct published_port {
        unsigned host, inside;
    } items[PORTS_MAX]; /* in the order of the host's ports */
    size_t count;
};

/* Checks an item of SANDBOX_PORTS, [HOSTPORT:]PORT. */
bool ports_check_item(char *item, struct err *err);
/* Items with spaces or commas between them. Writes *ports only on success. */
bool ports_parse(const char *bytes, size_t length, struct ports *ports, struct err *err);
char *ports_text(const struct ports *ports); /* the same for any spelling and order */

const struct published_port *ports_find(const struct ports *ports, unsigned host); /* or NULL */
/* In place of any that has its host port. */
bool ports_put(struct ports *ports, struct published_port port, struct err *err);
void ports_drop(struct ports *ports, unsigned host);

/* Hosts, ports and IP addresses. */

/* IP addresses, and which of them lead somewhere other than the internet. */

/* IPv4 is held in its mapped form, ::ffff:a.b.c.d, so that an address has one value. */
struct address {
    unsigned char bytes[16];
};

enum {
    ADDRESS_BITS = 128,
    ADDRESS_V4_AT = 96, /* the bit at which an IPv4 address starts */
    ADDRESS_TEXT_SIZE = 46,
};

/* Four plain decimals, or IPv6 with no brackets and no zone. */
bool address_parse(const char *text, struct address *address);
bool address_from_socket(const struct sockaddr *socket, struct address *address);
void address_format(const struct address *address, char text[ADDRESS_TEXT_SIZE]);
bool address_is_v4(const struct address *address);
bool address_within(const struct address *address, const struct address *network, unsigned bits);

/* NULL for a public address. Else a word such as "private", and in *bits the prefix length of
 * the block that makes it so. */
const char *address_class(const struct address *address, unsigned *bits);

/* HOST[:PORT], as a CONNECT target, a Host header or a URL has it. */

enum {
    AUTHORITY_HOST_MAX = 253,
    AUTHORITY_MAX = AUTHORITY_HOST_MAX + sizeof ".:65535" - 1,
};

/* Two spellings of one host give the same `host`. Resolve and connect by it, not by the input. */
struct authority {
    char host[AUTHORITY_HOST_MAX + 1]; /* lower case, no final dot, no brackets */
    unsigned port;
    bool is_address;
    struct address address;
};

/* Refuses all that two readers could take differently: a user, a zone, escapes, non-ASCII, and
 * addresses such as 0x7f.1 or 2130706433. With no port in the text, `port` is default_port. */
bool authority_parse(const char *bytes, size_t length, unsigned default_port,
                     struct authority *authority);
bool authority_equal(const struct authority *a, const struct authority *b);
/* HOST:PORT or [IPv6]:PORT; no port if it is 0. */
void buf_add_authority(struct buf *out, const struct authority *authority);

bool authority_is_subdomain(const char *host,
                            const char *domain); /* at any depth; not domain itself */

/* Where the gate lets the sandbox connect. */

/* Checks an item of SANDBOX_ALLOW, and tidies it in place. */
bool egress_check_item(char *item, struct err *err);
bool egress_check_denied_item(char *item, struct err *err); /* of SANDBOX_DENY */

#define PRESET_PUBLIC "@public"

bool preset_exists(const char *name);
/* Adds the items that a preset stands for. False if that name is no list of hosts. */
bool preset_expand(const char *name, const char *package_hosts, struct strs *items);
char *preset_with_host(const char *host); /* an ecosystem's, or NULL */
char *preset_names(void);

#define EGRESS_ALLOW_COMMAND "net allow"

struct egress_settings {
    struct strs allow, deny, hosts; /* the items of SANDBOX_ALLOW, SANDBOX_DENY and SANDBOX_HOSTS */
    const char *package_hosts;      /* optional: the image's; a line that is no host is left out */
    const char *allow_command;      /* optional: for hints, in place of EGRESS_ALLOW_COMMAND */
};

struct egress_list {
    struct egress_rule *rules;
    size_t count;
    bool has_public;
};

struct egress {
    struct egress_list allowed, denied;
    struct strs mapped; /* the names in SANDBOX_HOSTS */
    char *allow_command;
};
#define OWNED_EGRESS CLEANUP(egress_free)

/* Writes *egress only on success. */
bool egress_load(struct egress *egress, const struct egress_settings *settings, struct err *err);
void egress_free(struct egress *egress);

/* By the target's name alone. */
enum egress_verdict {
    EGRESS_LISTED,
    EGRESS_IF_PUBLIC,
    EGRESS_UNLISTED,
    EGRESS_DENIED,
};
enum egress_verdict egress_judge(const struct egress *egress, const struct authority *target);

char *egress_item_for(struct authority target); /* the one that would allow it */
char *egress_allow_command(const struct egress *egress, const char *item);

/* A refusal adds to `why`, which may be NULL, one line that names the cause and the way on.
 * Ask this before any lookup, so that DNS is no way out. It is all that an address needs. */
bool egress_allows(const struct egress *egress, const struct authority *target, struct buf *why);
/* Ask this of each address that an allowed name resolves to, and connect to that very address. */
bool egress_allows_address(const struct egress *egress, const struct authority *target,
                           const struct address *address, struct buf *why);

/* Whether a no_proxy list exempts the target from the upstream proxy. */
bool egress_bypasses_proxy(const char *no_proxy, const struct authority *target);

/* Checks an item of SANDBOX_MASK, VARIABLE@HOST[:PORT], and tidies it in place. */
bool egress_check_mask(char *item, struct err *err);
/* Of a checked item: a copy of VARIABLE. *host points at HOST[:PORT] within the item. */
char *egress_split_mask(const char *item, const char **host);

/* What the sandbox holds in place of a credential. */

/* It is the same for one seed and name, so a renewed credential changes nothing inside. Of the real
 * value it has only a well-known prefix, by which a CLI may tell one kind of login from another. */
char *placeholder_for(const char *seed, const char *name, const char *real);
#define PLACEHOLDER_MARK "SandboxPlaceholder"
enum {
    PLACEHOLDER_DIGITS = 18 /* which follow the mark */
};
bool placeholder_matches(const char *text);

/* Which of the host's variables go in with a command. */

/* Adds the entries of host_env whose names match a glob of the allowlist. */
void env_forward_allowed(const struct strs *allowlist, char *const *host_env, struct strs *env);

/* Adds those that name a proxy which a container can reach. */
void env_forward_proxies(char *const *host_env, struct strs *env);

/* The name of a variable in env whose proxy address has a password, or NULL. */
char *env_forward_proxy_with_password(const struct strs *env);

/* Adds what `-e NAME` or `-e NAME=VALUE` asks for. */
bool env_forward_requested(const char *flag, char *const *host_env, struct strs *env,
                           struct err *err);

/* Of NAME or NAME=VALUE: whether a repository's own environment may not set it. */
bool env_is_reserved(const char *assignment);
bool env_is_set_by_helpers(const char *name); /* of those, in every image of a sandbox */

/* Which variables may not enter the sandbox. The host and PID 1 both ask. */

/* For a container that the host tool did not start. A test keeps mounts.env in step with it. */
#define ENV_GUARD_DEFAULT_PATTERNS "*IDEOGRAM*|*ANTHROPIC_INTERNAL*"

bool env_guard_validate(const char *patterns, struct err *err);
bool env_guard_is_off(const char *patterns);

/* Takes NAME or NAME=VALUE entries, NULL-terminated. A refusal names variables, never values. */
bool env_guard_check(const char *patterns, char *const *env, struct err *err);

/* One variable of a .env file, in buffers that are wiped. */

/* Sets value to the last one that text gives name, and appends every other line to rest, if that
 * is given. */
void dotenv_split(const char *text, const char *name, struct buf *value, struct buf *rest);

/* The coding agents' CLIs, and what SANDBOX_LLM says about each. */

/* Each has a row in agent.c, and a file in src/identity that defines provider_NAME. */
#define AGENTS(X)           \
    X(AGENT_CLAUDE, claude) \
    X(AGENT_CODEX, codex)   \
    X(AGENT_GEMINI, gemini)

#define AGENT_ID(id, name) id,
enum agent_id {
    AGENTS(AGENT_ID) AGENT_COUNT
};

/* Skills and instruction files are mounted here, and linked from where each CLI looks. */
#define PATH_AGENT_FILES "/opt/sandbox"
#define PATH_SKILLS PATH_AGENT_FILES "/skills"
#define PATH_INSTRUCTIONS PATH_AGENT_FILES "/instructions"

/* A place in its volume where a CLI finds a login. */
struct auth_store {
    const char *kind;
    const char *file;
    const char *member; /* what holds the login, in a file that has more; else NULL */
    const char *token;  /* a dotted path in the file; NULL if member is a variable of a .env file */
};

struct agent {
    const char *name; /* also its command */
    const char *title;
    const char *folder;              /* in the home folder; inside, its volume */
    const char *folder_variable;     /* the variable that moves the folder on the host */
    const char *folder_suffix;       /* the folder's place in what that variable names */
    const char *auth_file;           /* in the folder */
    const char *instructions;        /* likewise */
    const char *encrypted_auth_file; /* likewise: a login that only the CLI can read; may be NULL */
    /* Likewise, apart by spaces: what a scratch sandbox may copy. Never a login or a history. */
    const char *settings;
    struct auth_store stores[2];
    /* Where the gate puts the real credential in, apart by spaces. */
    const char *key_hosts, *oauth_hosts;
    const char *preset; /* its part of @llm */
};
extern const struct agent agent_table[AGENT_COUNT];

enum agent_id agent_from_name(const char *name); /* AGENT_COUNT if there is none */
char *agent_names(const char *conjunction);      /* as in "a, b or c" */

enum agent_choice {
    AGENT_OFF,
    AGENT_IF_PERSONAL,
    AGENT_EXPLICIT, /* also a login that looks like an employer's, and keys */
};

bool agent_check_choice(char *item, struct err *err);
enum agent_choice agent_choice(const struct strs *setting, enum agent_id id);

/* The requests for which the gate puts an agent's real credential in. A login also opens the
 * account's connectors, its cloud agents and, with Google, a whole cloud account. */

#define AGENT_PERMIT_CONNECTORS "connectors"
#define AGENT_PERMIT_CLOUD "cloud"
#define AGENT_CONNECTORS_HOST "mcp-proxy.anthropic.com"

/* For one item of SANDBOX_LLM_PERMIT, which it puts in lower case. */
bool agent_check_permit(char *item, struct err *err);

/* target is /path?query. A refusal adds its reason to why. */
bool agent_route_allowed(const char *host, const char *method, const char *target,
                         const struct strs *permits, struct buf *why);

/* Adds URLs on the host that are refused: one that no permit opens, and one for each missing
 * permit that opens some. */
void agent_refused_urls(const char *host, const struct strs *permits, struct strs *urls);

/* The only capabilities that the container has. */

struct capability {
    const char *name; /* NULL ends the table */
    int bit;
};

extern const struct capability capabilities[];

/* Files in a project's folder that a program on the host acts on by itself. */

struct host_executed_file {
    const char *path; /* from the folder; NULL ends the table */
    const char *by;   /* who runs it */
};

extern const struct host_executed_file host_executed_files[];
