/* The settings: the shipped file, the user's, the workspace's, then the environment. A config
 * never changes; a change makes a new one. */
#pragma once

#include "config/envfile.h"
#include "policy/policy.h"

#include <stddef.h>
#include <stdint.h>

#define MOUNT_PREFIX "SANDBOX_MOUNT_"
#define SERVICE_PREFIX "SANDBOX_SERVICE_"

enum setting {
    SET_LOGIN,
    SET_ACCOUNT,
    SET_WORKSPACE,
    SET_HOME_DIR,
    SET_INBOX_DIR,
    SET_PROJECTS_DIR,
    SET_REFUSE_PATTERNS,
    SET_ENV_ALLOWLIST,
    SET_GIT_NAME,
    SET_GIT_EMAIL,
    SET_GITHUB_API,
    SET_BASE_IMAGE,
    SET_BUILDER_IMAGE,
    SET_PACKAGES,
    SET_TOOLS,
    SET_SHELL,
    SET_DOTFILES,
    SET_CA_FILE,
    SET_HOSTS,
    SET_PORTS,
    SET_MEMORY,
    SET_CPUS,
    SET_PIDS,
    SET_SHM,
    SET_TRANSPORT,
    SET_LOG_LIMIT,
    SET_SCRATCH_MAX,
    SET_CLUSTER,
    SET_REGISTRY,
    SET_RUNTIME,
    SET_POD_DISK,
    SET_AUTOSAVE_SECONDS,
    SET_LLM,
    SET_LLM_PERMIT,
    SET_SKILLS,
    SET_HIDE,
    SET_REVEAL,
    SET_NETWORK,
    SET_ALLOW,
    SET_DENY,
    SET_MASK,
    SET_PUSH_OWNERS,
    SET_GITHUB_PERMIT,
    SET_BLOCK,
    SET_STRICT,
    SETTING_COUNT,
};

enum transport {
    TRANSPORT_AUTO,
    TRANSPORT_SOCKET,
    TRANSPORT_ENGINE
};

/* A setting that nothing sets is "", an empty list or 0. */
struct config {
    const char *login, *account, *git_name, *git_email, *github_api;
    const char *workspace, *home_dir, *inbox_dir, *projects_dir;
    const char *base_image, *builder_image, *packages, *ca_file, *refuse_patterns, *ports;
    const char *tools, *shell, *cluster, *registry, *runtime;
    struct strs env_allowlist, hosts, llm, llm_permit, skills, hide, reveal, block, dotfiles;
    struct strs allow, deny, mask, push_owners, github_permit;
    int64_t memory, cpus /* in billionths */, pids, shm, pod_disk, log_limit, autosave_seconds,
        scratch_max;
    enum network network;
    enum transport transport;
    bool strict;

    /* The members above follow from `text`. */
    struct envfile_entries mounts;   /* one for each name, not yet expanded */
    struct envfile_entries services; /* likewise */
    const char *host_ca_file;        /* what SSL_CERT_FILE names; NULL if there is none to trust */

    const char *text[SETTING_COUNT]; /* as it is stored and compared; NULL if nothing sets it */
    bool from_env[SETTING_COUNT];
    const char *from_file[SETTING_COUNT]; /* the last that set it; NULL if none did */
    struct strs file_variables;           /* the file's own variables, as NAME=VALUE */
    struct envfile_entries unused;        /* those of them that no value uses */
    struct strs overruled; /* variables that were ignored, since the file is strict */
    char *const *env;
    const char *default_workspace;
};

enum setting_type {
    TYPE_TEXT,
    TYPE_PATH,           /* a relative one starts at the file's folder, or the current one */
    TYPE_WORKSPACE_PATH, /* a relative one starts at the workspace */
    TYPE_LIST,           /* checked item by item. Its text has single spaces between them */
    TYPE_JOINED_LIST,    /* the same, and used as that text */
    TYPE_FILE_LIST,      /* items may hold spaces. Its text has one on each line */
    TYPE_SIZE,
    TYPE_BILLIONTHS,
    TYPE_COUNT,
    TYPE_SWITCH,
    TYPE_NETWORK,
    TYPE_TRANSPORT,
};

enum setting_flag {
    EMPTY_IS_OFF = 1 << 0,    /* else an empty value means the default */
    PER_RUN = 1 << 1,         /* it is sent with each command, so a change needs no set-up */
    FIXED = 1 << 2,           /* a change needs a new container */
    KEPT_BY_GATE = 1 << 3,    /* a rule of the gate, which a caller with laxer settings adopts */
    KEPT_BY_SCRATCH = 1 << 4, /* a scratch sandbox keeps it, as it does the gate's rules */
    /* If the user's file is strict, the environment cannot change a setting that lacks both: */
    UNLOCKED = 1 << 5,
    UNLOCKED_IF_UNSET = 1 << 6, /* unless the file sets it */
    RECREATES = 1 << 7, /* it shapes the image or the mounts, so it too needs a new container */
};

struct setting_row {
    const char *name;
    enum setting_type type;
    size_t offset; /* of its member */
    unsigned flags;
    bool (*check)(char *value, struct err *err); /* optional; may tidy the value in place */
    const char *strictest; /* optional: a value that the environment may always give */
};
extern const struct setting_row setting_rows[SETTING_COUNT];
/* Not one that is read for each command, or that only says which sandbox is meant. */
bool setting_shapes_sandbox(enum setting which);
enum setting setting_find(const char *name); /* SETTING_COUNT if there is none */
bool setting_is_list(enum setting which);
bool setting_is_named_by_user(const char *name); /* a mount or a service */

struct config_sources {
    const char *file; /* the user's file, for messages and relative paths */
    const char *bytes;
    size_t length;
    char *const *env;
    const char *default_workspace; /* what $SANDBOX_WORKSPACE gives until something sets it */
    const char *workspace_file;    /* optional, with its text */
    const struct buf *workspace_text;
};

/* Each of these returns a config that belongs to arena. The first gives NULL after a failure. */
const struct config *config_read(const struct config_sources *sources, struct arena *arena,
                                 struct err *err);
const struct config *config_with(const struct config *config, enum setting which, const char *text,
                                 struct arena *arena);
/* With the settings of these flags that config_store has put into stored. */
const struct config *config_restore(const struct config *config, json_t *stored, unsigned flags,
                                    struct arena *arena);
void config_store(const struct config *config, json_t *stored, unsigned flags);

const char *config_text(const struct config *config, enum setting which); /* "" if it is unset */
/* What $name gives in a value, with a config as context. NULL if it is unset. */
const char *config_variable(const void *context, const char *name);

/* Files that the Makefile builds into the program: the shipped settings and the image's sources. */

#define SHIPPED_SETTINGS "mounts.env"
#define SHIPPED_SETTINGS_TITLE "the shipped " SHIPPED_SETTINGS

struct embedded {
    const char *path; /* from the project's root; NULL ends the table */
    const char *bytes;
    size_t length;
};

extern const struct embedded embedded_files[];
extern const char embedded_checksum[]; /* changes with them, and costs nothing at run time */

const struct embedded *embedded_find(const char *path); /* which must be there */
