/* Scratch sandboxes: making, opening, merging and removing them. work.h reads their work. */
#pragma once

#include "run/record/record.h"
#include "sandbox/up.h"

enum {
    SCRATCH_ID_LENGTH = 8
};

/* The record's `phase`. Only a ready sandbox can hold work. */
#define PHASE_CREATING "creating"
#define PHASE_POOLED "pooled"
#define PHASE_READY "ready"
#define PHASE_REMOVING "removing"

#define KEY_POOL "pool"   /* the pool that it belongs to, until it has been handed out */
#define KEY_IMAGE "image" /* the id of the snapshot that it was made from */

#define KEY_SAVED "unmerged_work" /* the files that were written before its removal began */

#define KEY_CLUSTER "cluster"     /* of a pod: CONTEXT/NAMESPACE */
#define KEY_COLLECTED "collected" /* of a pod: the last report of its work */

#define KEY_EXPIRES "expires_ms" /* a wall time */
#define KEY_IDLE "idle_ms"
#define KEY_FOR_MCP "for_mcp"

#define SCRATCH_NAMES "scratch" /* their scope: an id or a name works from any folder */

/* What the host keeps of one: its state, and a folder that holds its objects (see staging.h). */
struct scratch {
    char id[SCRATCH_ID_LENGTH + 1];
    char *folder;
    json_t *state; /* NULL if there is none */
    int hold;
};
#define SCRATCH_NONE ((struct scratch){.hold = -1})
#define OWNED_SCRATCH CLEANUP(scratch_free)

/* Chooses an id and makes the folder, which counts as held until scratch_free. */
bool scratch_new(struct scratch *scratch, struct err *err);
/* id may also be a name, or the start of an id. */
bool scratch_load(const char *id, struct scratch *scratch, struct err *err);
bool scratch_exists(const char *id); /* by its whole id or its name */
bool scratch_save(const struct scratch *scratch, struct err *err);
bool scratch_save_unsynced(const struct scratch *scratch, struct err *err);
bool scratch_delete_state(const struct scratch *scratch, struct err *err);
void scratch_free(struct scratch *scratch);

void scratch_ids(struct strs *ids);
char *scratch_container_name(const char *login, const char *id);
void scratch_insert_by_age(json_t *rows, json_t *row); /* by `created`; it takes the row */

bool scratch_try_hold(struct scratch *scratch);
bool scratch_is_held(const struct scratch *scratch);   /* by a process that is alive */
bool scratch_unknown(const char *id, struct err *err); /* always false */

const char *scratch_text(const struct scratch *scratch, const char *key);
void scratch_set(struct scratch *scratch, const char *key, const char *value);

/* A scratch sandbox as a `struct sandbox`: its own names, and the walls that it was made with. */

/* After sandbox_name. */
void scratch_name(struct sandbox *sandbox, const char *id);

/* Gives the sandbox a scratch sandbox's default settings. */
bool scratch_choose_settings(struct sandbox *sandbox, struct err *err);

/* Gives the sandbox the record's --idle and --ttl. */
void scratch_load_timers(struct sandbox *sandbox, const struct scratch *scratch);

/* Notes in its state the settings that it keeps. */
void scratch_save_settings(const struct sandbox *sandbox, struct scratch *scratch);

/* In place of sandbox_open, from any folder. The first is for running commands in it, and refuses
 * one whose walls are lower than the caller's settings ask for. */
bool scratch_enter(const char *id, struct sandbox *sandbox, struct err *err);
bool scratch_open(const char *id, struct scratch *scratch, struct sandbox *sandbox,
                  struct err *err);

/* Takes the sandbox's lock and reads the record again. It fails unless the sandbox is ready and on
 * this engine. A container that was removed is made again. Returns the lock. */
int scratch_find(struct sandbox *sandbox, struct scratch *scratch, struct container_info *container,
                 struct err *err);
bool scratch_is_on_other_engine(const struct sandbox *sandbox, const struct scratch *scratch);

/* For the last look at the work: no command starts inside until conn is closed. While anything
 * runs there it is refused, with CODE_BUSY. */
bool scratch_close(struct sandbox *sandbox, struct scratch *scratch, struct conn *conn,
                   struct err *err);

struct scratch_options {
    const char *repository; /* optional: else the current folder's, else the snapshot's */
    const char *snapshot, *ref, *name; /* optional */
    bool takes_snapshots_repository;   /* whatever the current folder is */
    bool is_for_mcp;
    struct strs agents; /* whose settings go in; an item may be a list */
    struct strs labels, includes;
    int64_t ttl_ms, idle_ms; /* 0 for none */
};
#define OWNED_SCRATCH_OPTIONS CLEANUP(scratch_options_free)
void scratch_options_free(struct scratch_options *options);

/* All that can be found wrong before anything is made. */
struct scratch_request {
    char *top; /* of the repository */
    struct buf seed_files;
    struct snapshot *snapshot; /* optional */
    json_t *parent_gate;       /* only for a fork, whose clone stays as it is: the gate's state */
    const char *ref, *name;    /* optional */
    struct digest digest;      /* of what a second request with that name must agree in */
    json_t *facts;             /* for the record */
    int64_t ttl_ms;
    /* Optional: the last step, once commands can run and before anyone else can use it. */
    bool (*finish)(struct sandbox *sandbox, const struct scratch *scratch,
                   const struct conn_cache *cache, void *context, struct err *err);
    void *context;
};
#define OWNED_SCRATCH_REQUEST CLEANUP(scratch_request_free)

/* It also chooses the sandbox's settings. */
bool scratch_request_prepare(struct sandbox *sandbox, const struct scratch_options *options,
                             struct scratch_request *request, struct err *err);
void scratch_request_free(struct scratch_request *request);

/* The one run that a sandbox is for. */
struct scratch_run {
    const char *id;
    void (*has_id)(void *context, const struct scratch *scratch); /* before anything is made */
    void *context;
};

/* run is optional. Without one, a name that was given before gives that sandbox, which is then not
 * held. A failure leaves nothing behind. */
bool scratch_create(struct sandbox *sandbox, const struct scratch_request *request,
                    const struct scratch_run *run, struct scratch *scratch,
                    struct conn_cache *cache, struct err *err);
/* Started and filled, with no set-up. The caller gives the record its phase. */
bool scratch_create_for_pool(struct sandbox *sandbox, const struct scratch_request *request,
                             struct scratch *scratch, struct err *err);

/* For a sandbox_kind: finds the account, and names the sandbox. */
bool scratch_identify(struct up *up, const char *id, struct err *err);

extern const struct sandbox_kind scratch_kind; /* of one that exists */

/* SANDBOX_SCRATCH_MAX: waits for the caller's turn, which lasts until *ticket is closed. By
 * then its sandbox has to be running. */
bool scratch_queue_wait(struct sandbox *sandbox, int *ticket, struct err *err);

/* Removes each sandbox whose time is up, after saving its unmerged work. */
void scratch_expire_all(void);
bool scratch_is_expired(const struct scratch *scratch);

/* Adds its name, labels and repository to facts, a new object. */
void scratch_add_event(const struct scratch *scratch, const char *type, json_t *facts);

struct merge_options {
    bool trusts_all;         /* whether files that the host would execute may be written */
    const char *trusted_tip; /* or else the `work_commit` for which they may, or "" */
    bool is_dry_run, only_branch, squashes;
    const char *expected_head, *branch, *message; /* optional */
};

/* Brings the work back as a branch, and merges that if it is clean. The report is {id, branch,
 * commit, work_commit, head, dry_run, outcome, reason, hint, paths, files, entangled,
 * undone_inside, left_inside, running}; the outcome is merged, branch, up-to-date, nothing,
 * conflict, dirty or untrusted. */
json_t *scratch_merge(struct sandbox *sandbox, struct scratch *scratch,
                      const struct merge_options *options, struct err *err);

/* Between two records: what the work started from, and what has been merged of it. What the target
 * knows of its own branch stays. */
void scratch_copy_history(json_t *from, json_t *to);

/* [{id, state, created, repository, login, workspace, container, run}], oldest first: those with a
 * record, and those of this instance that only the engine knows. It needs sandbox_connect. Those
 * that wait in pools are listed only by themselves. */
json_t *scratch_list(const struct sandbox *sandbox, bool of_pools, struct err *err);

/* Without force, it refuses one that is in use or holds work that is not merged. */
bool scratch_destroy(const char *id, bool force, struct err *err);

/* Removes it whatever it holds, and even if we have been cancelled. conn is a fetched_work's, or
 * NULL.
 */
bool scratch_remove(const struct sandbox *sandbox, struct scratch *scratch, struct conn *conn,
                    struct err *err);

/* Ends what runs in it, and writes its unmerged work to the state folder as a patch. Where a patch
 * cannot hold it all, a tar of the clone and the home goes there too. Their paths are added to
 * saved. If that fails, the sandbox stays. */
bool scratch_save_and_remove(const char *id, struct strs *saved, struct err *err);
/* The same, with the files named by name. next then runs, while no command can. */
typedef bool scratch_step(void *context, struct sandbox *sandbox, struct scratch *scratch,
                          struct err *err);
bool scratch_save_then(const char *id, const char *name, struct strs *saved, scratch_step *next,
                       void *context, struct err *err);

/* Ends `run-headless --scratch`: writes the patch and the bundle, then destroys the sandbox, even
 * if the run was cancelled. A sandbox that holds more than the patch does is kept, with a warning
 * in the record. False if there is no patch, or if it has conflict markers. */
bool scratch_finish_run(struct sandbox *sandbox, struct scratch *scratch, bool keep,
                        struct record *record, struct err *err);

/* Scratch sandboxes that are pods. */

/* After SANDBOX_CLUSTER has been set: refuses what cannot work there. */
bool pod_choose_settings(struct sandbox *sandbox, struct err *err);
/* For `doctor`: has the cluster judge a pod, and with an image's id also starts and removes one. */
bool pod_try(struct sandbox *sandbox, const char *image_id, struct err *err);
/* Brings a copy of the work to the host, since a pod can be deleted at any time. */
bool pod_collect_work(struct sandbox *sandbox, struct err *err);
/* The same in a process of its own, once for any number of calls within a second. */
void pod_collect_work_soon(struct sandbox *sandbox);

/* A scratch sandbox's volumes, which hold its work, and the container that is made around them. */

#define PATH_SCRATCH_VOLUME "/workspace" /* the clone and the home */

/* Notes in the record, without saving it, which volumes the sandbox has. */
void storage_choose(struct scratch *scratch, bool has_skills);
bool storage_is_chosen(const struct scratch *scratch); /* not in a record of version 0.1.0 */

/* Whether the volume with the clone is on the engine. */
bool storage_find(const struct sandbox *sandbox, bool *found, struct err *err);
bool storage_holds_clone(const char *volume); /* of a volume with a scratch sandbox's label */

void storage_list_volumes(const struct sandbox *sandbox, const struct scratch *scratch,
                          struct strs *list); /* NAME=TARGET */
bool storage_find_image(const struct sandbox *sandbox, struct object_info *image, struct err *err);
/* Makes the container again, and does not start it. */
bool storage_make_container(const struct sandbox *sandbox, const struct scratch *scratch,
                            struct err *err);

/* Once no container uses them. */
bool storage_remove(const struct sandbox *sandbox, struct err *err);

/* Version 0.1.0 kept the work in the container. This copies its files into volumes, under a
 * container of the current image. The old container stays, stopped, until the sandbox is destroyed.
 * One that is cut short starts again. It does nothing if there is no old container. */
bool scratch_migrate(struct sandbox *sandbox, struct scratch *scratch, struct err *err);

char *migrate_old_name(const struct sandbox *sandbox); /* of that container */
