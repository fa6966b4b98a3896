/* A sandbox's container: the one that the settings ask for, and starting and stopping it. */
#pragma once

#include "instance/instance.h"

struct sandbox_spec {
    const struct sandbox *sandbox;
    const struct mounts *mounts;
    const struct strs *volumes; /* optional: more, as NAME=TARGET. They keep the image's owners */
    struct engine_traits traits;
    char user[32];            /* UID:GID */
    struct state_key channel; /* the name of the socket's folder; empty for none */
    char image_id[96];
    bool is_snapshot; /* the image */
    json_t *pushed;   /* for a pod: image_push's */
    bool is_dry_run;  /* for a pod */
};

/* Fills in all but the volumes and the image. */
bool sandbox_spec_init(struct sandbox_spec *spec, const struct sandbox *sandbox,
                       const struct mounts *mounts, struct err *err);
/* Creates the container, and the volumes that it lacks. */
bool sandbox_spec_create(const struct sandbox_spec *spec, struct err *err);
/* Adds the names of the settings that differ, and that only a new container can apply. */
void sandbox_spec_drift(const struct sandbox_spec *spec, const struct container_info *container,
                        struct strs *changed);

/* What a setting was when the container was made. */
char *container_recorded_setting(const struct container_info *container, enum setting which);
/* The container's SANDBOX_HOSTS, or with none the config's. Its gate has the same. */
void container_hosts(const struct sandbox *sandbox, const struct container_info *container,
                     struct strs *hosts);

/* The walls that are fixed when a container is made. */
struct isolation_level {
    enum network network;
    bool strict;
};
struct isolation_level container_isolation(const struct container_info *container);

/* Dev container tools look for the container that is labelled with the folder that they open, and
 * use it in place of making their own. */
#define EDITOR_FOLDER ".devcontainer"
#define EDITOR_FILE "devcontainer.json"
#define EDITOR_SEAL "customizations.sandbox.seal" /* in the file that we write */
#define LABEL_EDITOR_FOLDER "devcontainer.local_folder"
/* One folder and one container to a workspace: the last to be named. */
bool editor_save(const char *workspace, const char *container, const char *folder, struct err *err);
void editor_delete(const char *workspace);

/* Starts a container, attached, and returns when its PID 1 says that it is ready. */
bool container_start_and_wait(const struct engine *engine, const char *name, struct err *err);
/* Starts or unpauses the sandbox's container, whichever it needs. */
bool container_resume(const struct sandbox *sandbox, const struct container_info *container,
                      struct err *err);

/* Ends all that runs in it. A pod stays, and forgets its set-up. */
bool sandbox_stop(const struct sandbox *sandbox, int grace_s, struct err *err);

/* For a sandbox that is a pod. */

bool pod_connect(struct sandbox *sandbox, struct err *err);
bool pod_await_ready(const struct sandbox *sandbox, const struct container_info *container,
                     struct err *err);
bool sandbox_list_programs(const struct sandbox *sandbox, struct strs *names, struct err *err);
bool pod_stop(const struct sandbox *sandbox, struct err *err);
bool pod_write_archive(const struct sandbox *sandbox, int file,
                       struct err *err); /* /workspace, as a tar */

struct save_result {
    bool received;
    char folder[128];  /* in the inbox; empty if there was nothing to save */
    char content[512]; /* what it holds */
    char problem[1024];
};

bool container_stop_and_save(const struct sandbox *sandbox, const struct container_info *container,
                             struct save_result *save_result, struct err *err);

/* One line on what was saved and where. */
char *save_result_text(const struct sandbox *sandbox, const struct save_result *save_result);

/* What runs in a sandbox, and would end with it. */

#define ACTIVITY_RUN "the run "

/* Adds that and the id for each recorded run, then the name of each program. Arguments are left
 * out, since they may hold secrets. It adds nothing for a container that is not up. */
bool activity_list(const struct sandbox *sandbox, const struct container_info *container,
                   struct strs *names, struct err *err);

/* The same for the instance's container, after sandbox_open. It fails only if no engine answers:
 * not knowing is no reason to keep a sandbox up. */
bool activity_inspect(struct sandbox *sandbox, struct strs *names, struct err *err);
