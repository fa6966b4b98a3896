/* Where sandboxes run. A back end creates, inspects, lists and removes containers, and connects to
 * their PID 1. What only Docker has, such as builds and volumes, is in docker/docker.h. */
#pragma once

#include "config/mount_spec.h"
#include "os/os.h"

/* On everything that we make. What lacks LABEL_MANAGED is never changed or removed. */
#define LABEL_MANAGED "sandbox.managed"
#define LABEL_LOGIN "sandbox.login"
#define LABEL_WORKSPACE "sandbox.workspace"
#define LABEL_SCRATCH "sandbox.scratch" /* its id, also on its gate */
#define LABEL_IMAGE "sandbox.image"     /* of a pod: the id that its image has on the engine */

/* Labels are NAME=VALUE. This gives "" for one that is missing. */
const char *label_of(const struct strs *labels, const char *name);

enum remote_kind {
    REMOTE_NONE,
    REMOTE_TCP,
    REMOTE_SSH
};

/* An engine that is reached over the network: tcp://, with or without TLS, or ssh://. */
struct remote_engine {
    enum remote_kind kind;
    const char *user, *host, *port, *path; /* "" where the address leaves them out */
    const char *authority;                 /* for the Host header */
    const char *url;                       /* what the API's paths follow */
    bool is_loopback;

    bool has_tls;
    struct http_tls tls;
    const char *tls_folder;

    /* The caller's to find, since both must be out of every container's reach. */
    const char *ssh_program; /* NULL if there is none */
    const char *ssh_folder;  /* from state_socket_folder */
};

/* An engine that has answered. */
struct engine {
    const struct backend *backend;
    char socket[256]; /* empty if it is remote */
    struct remote_engine remote;
    int api_minor;
    bool is_podman;
    char namespace[64]; /* only of a cluster, whose socket is that of `kubectl proxy` */
};

struct container_mount {
    enum mount_kind kind;
    const char *source; /* a path or a volume's name; for a tmpfs, its mount options */
    const char *target;
    bool read_only;
};

struct container_mounts {
    struct container_mount *items;
    size_t count;
};
void container_mounts_add(struct container_mounts *mounts, struct container_mount mount);

/* A container to create. What is left out gives the least: no network, no capability, no log. */
struct container_spec {
    const char *name, *image;
    const char *hostname, *user, *workdir, *entrypoint; /* optional */
    struct strs command, env, labels, capabilities;
    struct strs hosts; /* NAME:ADDRESS */
    struct container_mounts mounts;
    int64_t memory, nano_cpus, pids; /* 0 for no limit */
    int64_t disk;                    /* the same, of a pod */
    int64_t shm;                     /* the size of /dev/shm; 0 for the engine's */
    bool has_network, has_log, has_stdin;
    bool copies_files;                 /* from the image into a new volume, which may take long */
    bool is_read_only;                 /* and nothing in it can gain privileges */
    bool filters_system_calls;         /* with our own seccomp profile */
    const char *processes_of;          /* optional: a container whose processes it sees */
    const char *network_of;            /* optional: a container whose network it shares */
    bool skips_health_check;           /* of its image */
    const char *runtime;               /* optional */
    const char *architecture;          /* in a cluster: of its image */
    const struct container_spec *gate; /* in a cluster: the pod's other container */
    bool is_dry_run;                   /* in a cluster */
    struct arena arena;                /* for the caller's texts */
};
#define OWNED_CONTAINER_SPEC CLEANUP(container_spec_free)
void container_spec_free(struct container_spec *spec);

enum container_state {
    CONTAINER_NONE,
    CONTAINER_CREATED,
    CONTAINER_RUNNING,
    CONTAINER_PAUSED,
    CONTAINER_STOPPED,
};

/* A container as it is. All zero means that there is none. */
struct container_info {
    enum container_state state;
    char id[96], name[256], image_id[96];
    char status[24]; /* the engine's word for the state */
    struct strs labels;
    int64_t created_s; /* only in a list */

    /* Only from container_inspect. */
    char started_at[48]; /* differs for each start */
    int64_t finished_us; /* 0 if it never stopped */
    int exit_code;
    bool has_network;
    char unasked[256]; /* what a cluster has added to its pod or changed in it, if anything */
    struct strs env;
    struct container_mounts mounts;
    json_t *raw; /* all that the engine tells anyone who asks; it holds the mounts' texts */
};
#define OWNED_CONTAINER CLEANUP(container_info_free)
void container_info_free(struct container_info *container);
bool container_is_up(const struct container_info *container); /* running or paused */

struct container_list {
    struct container_info *items;
    size_t count;
};
#define OWNED_CONTAINERS CLEANUP(container_list_free)
void container_list_free(struct container_list *list);

struct container_filter {
    const char *label;  /* optional: NAME or NAME=VALUE */
    const char *volume; /* optional: only those that are up and mount it */
    bool with_foreign;  /* also those that are not ours */
};

enum relay_kind {
    RELAY_SINGLE,
    RELAY_SHARED /* the stream carries many connections: see protocol/mux.h */
};

struct backend {
    bool (*create)(const struct engine *engine, const struct container_spec *spec, struct err *err);
    bool (*inspect)(const struct engine *engine, const char *name, struct container_info *container,
                    struct err *err);
    bool (*list)(const struct engine *engine, struct container_filter filter,
                 struct container_list *list, struct err *err);
    /* A missing container is no failure. One that is up is killed. */
    bool (*remove)(const struct engine *engine, const char *name, struct err *err);
    /* Opens a control connection to PID 1. */
    bool (*connect)(const struct engine *engine, const char *name, enum relay_kind kind,
                    struct conn *conn, struct err *err);
};

/* name is a name or an id. *container is replaced. One that is not ours is refused. */
bool container_inspect(const struct engine *engine, const char *name,
                       struct container_info *container, struct err *err);
bool container_create(const struct engine *engine, const struct container_spec *spec,
                      struct err *err);
bool container_list(const struct engine *engine, struct container_filter filter,
                    struct container_list *list, struct err *err);
bool container_remove(const struct engine *engine, const char *name, struct err *err);
bool backend_refuse_foreign(const char *kind, const char *name, struct err *err); /* false */
