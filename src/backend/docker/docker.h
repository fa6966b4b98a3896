/* The Docker back end, which Podman speaks too. Names and ids must already be valid in a URL. */
#pragma once

#include "backend/backend.h"

extern const struct backend docker_backend;

#define ENGINE_CANNOT_MOUNT_HINT                                                               \
    "Use a scratch sandbox, which mounts nothing: `sandbox scratch create` and `--in ID`, or " \
    "`sandbox run-headless --scratch`. Or choose an engine that sees this machine's files."

#define ENGINE_SHARE_HINT                                                                         \
    "Share that folder with the engine: in Docker Desktop under Settings > Resources > File "     \
    "sharing, in Colima with `colima start --mount FOLDER:w`. Or keep it below your home, which " \
    "most engines share. `sandbox scratch create` mounts nothing."

/* Where the engine is, in the docker CLI's order. */
struct endpoint {
    const char *address; /* as the user chose it; "" if nothing chooses */
    const char *origin;  /* what chose it, for messages */
    struct remote_engine remote;
};
bool endpoint_choose(struct arena *arena, struct endpoint *endpoint, struct err *err);
bool engine_connect(const struct endpoint *endpoint, struct engine *engine, struct err *err);

/* What decides how a container must be set up. The engine is asked once. */
struct engine_traits {
    bool rootless, remaps_users, selinux, docker_desktop, is_snap;
    bool may_drop_mounts; /* those inside another, up to a second after the start */
    bool shares_kernel;   /* so a socket in a mounted folder works, and inodes are the host's */
    bool limits_memory, limits_cpus;
    int64_t cpus; /* 0 if it does not say */
    char product[96];
};
bool engine_traits(const struct engine *engine, struct engine_traits *traits, struct err *err);
const char *engine_advice(const struct engine_traits *traits, bool on_macos); /* or NULL */

bool container_start(const struct engine *engine, const char *name, struct err *err);
bool container_stop(const struct engine *engine, const char *name, int grace_s, struct err *err);
bool container_pause(const struct engine *engine, const char *name, struct err *err);
bool container_unpause(const struct engine *engine, const char *name, struct err *err);
bool container_wait(const struct engine *engine, const char *name, struct err *err);
bool container_rename(const struct engine *engine, const char *name, const char *to,
                      struct err *err);
/* Returns PID 1's streams, in the framing that demux_strip reads. */
int container_attach(const struct engine *engine, const char *name, bool with_stdin,
                     struct err *err);
/* Adds each process's command line. A container that is not up has none. */
bool container_processes(const struct engine *engine, const char *name, struct strs *lines,
                         struct err *err);

/* Adds the last lines of its stdout and stderr. */
bool container_read_log(const struct engine *engine, const char *name, int lines, struct buf *text,
                        struct err *err);
/* Runs a command in it, only for its status. */
bool container_run(const struct engine *engine, const char *name, const struct strs *argv,
                   int64_t deadline, int *status, struct err *err);

/* A container's files as a tar, as in `docker cp`. The container need not be running. */

/* Writes path to file. *found is false if the container has no such path. */
bool container_copy_from(const struct engine *engine, const char *container, const char *path,
                         int file, bool *found, struct err *err);

enum path_kind {
    PATH_IS_MISSING,
    PATH_IS_LINK,
    PATH_IS_OTHER,
};
bool container_stat(const struct engine *engine, const char *container, const char *path,
                    enum path_kind *kind, struct err *err);
/* content must have a cap. It stays empty if the container has no such file. */
bool container_read_file(const struct engine *engine, const char *container, const char *path,
                         struct buf *content, struct err *err);

/* Unpacks all of file into a folder that exists, with the owners that the tar names. */
bool container_copy_to(const struct engine *engine, const char *container, const char *folder,
                       int file, struct err *err);

enum object_kind {
    IMAGE,
    VOLUME
};

/* An image or a volume. All zero means that there is none. */
struct object_info {
    char id[256]; /* of a volume, its name */
    int64_t size;
    char architecture[16];
    struct strs labels, tags;
    struct strs digests; /* NAME@DIGEST, for each registry that has it */
    json_t *raw;
};
#define OWNED_OBJECT CLEANUP(object_info_free)
void object_info_free(struct object_info *object);

struct object_list {
    struct object_info *items;
    size_t count;
};
#define OWNED_OBJECTS CLEANUP(object_list_free)
void object_list_free(struct object_list *list);

/* *object is replaced. One that is not ours is refused. */
bool object_inspect(const struct engine *engine, enum object_kind kind, const char *name,
                    struct object_info *object, struct err *err);
/* Lists ours. label is optional: NAME or NAME=VALUE. */
bool object_list(const struct engine *engine, enum object_kind kind, const char *label,
                 struct object_list *list, struct err *err);
bool object_remove(const struct engine *engine, enum object_kind kind, const char *name,
                   struct err *err); /* a missing one is no failure */

/* Makes the volume if it is missing. With ours NULL, one that exists must be ours. */
bool volume_ensure(const struct engine *engine, const char *name, const struct strs *labels,
                   bool *ours, struct err *err);
bool image_exists(const struct engine *engine, const char *name, bool *exists, struct err *err);
bool image_tag(const struct engine *engine, const char *id, const char *name, struct err *err);
/* Removes it too, unless a container uses it. */
bool image_untag(const struct engine *engine, const char *name, struct err *err);
bool container_commit(const struct engine *engine, const char *container, const char *name,
                      struct err *err);

/* What any image, ours or not, says of its containers. All zero means that there is none. */
struct image_config {
    char id[96];
    char *user; /* optional */
    struct strs env, labels, volumes, entrypoint, command;
    struct strs ports;  /* TCP, by number */
    struct strs health; /* CMD and words, CMD-SHELL and a line, or NONE */
    bool has_triggers;  /* ONBUILD */
};
#define OWNED_IMAGE_CONFIG CLEANUP(image_config_free)
void image_config_free(struct image_config *image);
void image_config_read(json_t *config, struct image_config *image); /* as a registry has it */
bool image_config_inspect(const struct engine *engine, const char *name, struct image_config *image,
                          struct err *err);
/* It offers no login. */
bool image_pull(const struct engine *engine, const char *name, struct err *err);

struct image_build {
    struct buf context;      /* a tar */
    const int *context_file; /* optional: in place of that */
    const char *dockerfile;
    const char *tag, *target; /* optional */
    const char *failure_hint; /* optional: for a Dockerfile that is not ours */
    struct strs arguments, labels;
    bool no_cache, no_network, uses_buildkit;
};
/* Prints its steps. id is optional, and gets the new image's. */
bool image_build(const struct engine *engine, const struct image_build *build, struct buf *id,
                 struct err *err);
