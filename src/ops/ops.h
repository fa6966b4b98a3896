/* One function for each operation. It takes a request, and gives a result or an error with a code.
 * It prints no result: that is the caller's to render. A process performs one operation, since
 * signals and the collected warnings  are global. */
#pragma once

#include "audit/audit.h"
#include "events/events.h"
#include "instance/mux.h"
#include "scratch/pool.h"
#include "scratch/work.h"

struct op {
    /* From the caller. */
    bool is_json; /* a program reads the result, and not a person */
    bool (*ask)(const char *format, ...)
        PRINTF(1, 2); /* for a yes or no; NULL if nobody is there */

    const char *devcontainer; /* optional: the file, or "" for that of the current folder */

    /* Filled in, at times also after a failure. */
    json_t *result;
    char *summary; /* optional: one line for a person */
    int status;    /* for the process to exit with; after a failure, 0 leaves it to the error */
};
#define OWNED_OP CLEANUP(op_free)
void op_free(struct op *op);
/* The result, with `warnings` if there were any, and with `error` unless failure is NULL. */
json_t *op_to_json(const struct op *op, const struct err *failure);

json_t *op_error_to_json(const struct err *failure);

/* sandbox_open, with the devcontainer that op names; or with an id scratch_enter. op is optional.
 */
bool op_open_sandbox(const struct op *op, const char *scratch_id, struct sandbox *sandbox,
                     struct err *err);

/* run.c: commands inside. */

enum start_folder {
    START_AT_TOP,
    START_HERE,
    START_HERE_IF_MOUNTED,
};

struct command_request {
    const char *scratch_id, *workdir; /* optional */
    enum start_folder start;          /* from which a relative workdir counts */
    struct strs argv;
    struct strs env; /* NAME=VALUE, or a NAME of the host's */
    struct strs block;
    int64_t timeout_ms;
};
#define OWNED_COMMAND_REQUEST CLEANUP(command_request_free)
void command_request_free(struct command_request *command);
/* Opens the sandbox, and fills in all of the run but its mode and streams. */
bool op_prepare_run(const struct op *op, const struct command_request *command, bool is_new_scratch,
                    struct sandbox *sandbox, struct run_request *run, struct err *err);

/* Of a devcontainer that is yet to be made, the file tells the folders. */
bool op_know_folders(struct sandbox *sandbox, struct err *err);
char *op_top_folder(const struct sandbox *sandbox, bool is_scratch); /* where commands start */
/* Makes it the user's shell, unless it has a command. */
void op_make_session(const struct sandbox *sandbox, struct run_request *run);

struct headless_request {
    struct command_request command;
    struct strs artifacts;
    struct scratch_options scratch; /* with new_scratch */
    const char *name;               /* optional */
    struct strs labels;
    bool has_stdin, tee, detach, new_scratch, keep;
    void (*started)(const char *folder); /* optional: the run's folder exists */
};

#define OWNED_HEADLESS_REQUEST CLEANUP(headless_request_free)
void headless_request_free(struct headless_request *request);

/* These run on the process's own streams. A shell's command is optional. */
bool op_shell(struct op *op, const struct command_request *command, struct err *err);
bool op_exec(struct op *op, const struct command_request *command, struct err *err);
bool op_scratch_attach(struct op *op, const struct command_request *command, struct err *err);
/* The result is the record, with is_json. */
bool op_run_headless(struct op *op, struct headless_request *request, struct err *err);
/* The command's argv is the repository, and its workdir a folder of the checkout. */
bool op_test_repo(struct op *op, const struct headless_request *request, struct err *err);

/* runs.c: their records. A run is given by its id, name or folder. */

struct runs_filter {
    struct strs labels;   /* each has to match */
    struct strs outcomes; /* one has to, if there are any */
};
bool op_runs_list(struct op *op, const struct runs_filter *filter, struct err *err);
bool op_runs_show(struct op *op, const char *run, struct err *err);
bool op_runs_cancel(struct op *op, const char *run, struct err *err);
bool op_runs_prune(struct op *op, int64_t age_ms, struct err *err);

struct wait_request {
    const struct strs *runs;
    bool any;
    int64_t timeout_ms; /* 0 for none */
};
/* The result is a record; or for several without `any`, a list of them. */
bool op_runs_wait(struct op *op, const struct wait_request *request, struct err *err);

struct logs_request {
    const char *run;
    int fds[2]; /* for its stdout and stderr; -1 leaves one out */
    bool follow;
    int64_t offset;
    int64_t lines; /* only so many from the end; -1 to use the offset */
};
bool op_runs_logs(const struct logs_request *request, struct err *err);

/* events.c. since is a cursor, or 0. caught_up is called whenever all so far has been shown. */
bool op_events(int64_t since, bool follow, events_show *show, bool (*caught_up)(struct err *err),
               struct err *err);

/* sandbox.c: the workspace's sandbox. */

struct up_request {
    struct command_request command; /* its variables */
    struct strs ports;
    bool recreate, yes;
    void (*ready)(const struct op *op); /* optional: called before a shell opens. NULL opens none */
};
bool op_up(struct op *op, const struct up_request *request, struct err *err);
bool op_down(struct op *op, bool yes, struct err *err);
bool op_save(struct op *op, struct err *err);
bool op_rebuild(struct op *op, bool no_cache, struct err *err);
bool op_list(struct op *op, struct err *err);
bool op_account(struct op *op, const char *use /* optional */, struct err *err);

struct devcontainer_request {
    const char *start; /* optional: the folder of an editor that is starting */
    bool check, force;
};
bool op_devcontainer(struct op *op, const struct devcontainer_request *request, struct err *err);

/* Removes the container, if there is one. *was is "up", "stopped" or "down". */
bool op_discard(struct sandbox *sandbox, const char **was, struct save_result *saved,
                struct err *err);

/* snapshots.c: snapshots, forks and pools. */

bool op_snapshots_create(struct op *op, const char *id, const char *name, struct err *err);
bool op_snapshots_list(struct op *op, struct err *err);
bool op_snapshots_remove(struct op *op, const char *name, struct err *err);
bool op_scratch_fork(struct op *op, const char *id, const char *count /* optional */,
                     struct err *err);
bool op_scratch_restore(struct op *op, const char *id, const char *name, struct err *err);
bool op_pool_set(struct op *op, const char *name, const char *size, struct err *err);
bool op_pool_list(struct op *op, struct err *err);
bool op_pool_fill(const char *name, struct err *err); /* for POOL_FILL_OPTION */

/* devcontainer.c. scratch_id is optional. */
bool op_devcontainer_show(struct op *op, const char *folder, struct err *err);
bool op_services_list(struct op *op, const char *scratch_id, struct err *err);
bool op_services_logs(struct op *op, const char *scratch_id, const char *name, struct err *err);
bool op_services_restart(struct op *op, const char *scratch_id, const char *name, struct err *err);

/* status.c */
bool op_status(struct op *op, struct err *err);

/* ports.c. scratch_id is optional. */

enum ports_action {
    PORTS_LIST,
    PORTS_ADD,
    PORTS_REMOVE,
};
bool op_ports(struct op *op, const char *scratch_id, enum ports_action action,
              const struct strs *items, struct err *err);

/* ssh.c. scratch_id is optional. */

bool op_ssh_config(struct op *op, const char *scratch_id, struct err *err);
bool op_ssh_proxy(struct op *op, const char *scratch_id, struct err *err); /* on our own streams */

/* config.c */

enum config_action {
    CONFIG_SET,
    CONFIG_ADD,
    CONFIG_REMOVE,
    CONFIG_UNSET,
};

enum config_file {
    CONFIG_OF_USER,
    CONFIG_OF_WORKSPACE,
    CONFIG_IN_FORCE, /* the workspace's if it has the setting, else the user's */
};

struct config_request {
    enum config_action action;
    enum config_file file;
    const char *name;
    struct strs values;
};
bool op_config_edit(struct op *op, const struct config_request *request, struct err *err);
/* With a name, which is optional, the result is that one's row. */
bool op_config_list(struct op *op, const char *name, bool workspace_only, struct err *err);

/* keep.c. folder is optional: an autosave's, in place of the latest. */

bool op_keep(struct op *op, const char *folder, bool yes, struct err *err);
/* Adds the apt packages that an autosave would install again, and that the image lacks. */
void op_keep_candidates(const struct sandbox *sandbox, const char *folder, struct strs *packages);

/* nuke.c. It goes on past what it cannot remove. */
bool op_nuke(struct op *op, bool all, bool yes, struct err *err);

/* scratch.c */

/* It changes the options' includes, which must outlive the request. */
bool op_prepare_scratch(struct sandbox *sandbox, struct scratch_options *options,
                        struct scratch_request *request, struct err *err);
bool op_scratch_create(struct op *op, struct scratch_options *options, struct err *err);
bool op_scratch_list(struct op *op, const struct strs *labels, struct err *err);

enum diff_form {
    DIFF_PATCH,
    DIFF_NAMES,
    DIFF_STAT, /* each file has its `added` and `deleted` lines, null if it is binary */
};
/* A patch goes to write; or into the result, if that is NULL. */
bool op_scratch_diff(struct op *op, const char *id, enum diff_form form, patch_sink *write,
                     struct err *err);
bool op_scratch_merge(struct op *op, const char *id, struct merge_options options, struct err *err);

struct destroy_request {
    const struct strs *ids;
    bool abandoned, force, if_exists;
};
bool op_scratch_destroy(struct op *op, const struct destroy_request *request, struct err *err);

/* transfer.c */

bool op_cp(struct op *op, const char *source, const char *target, bool trust, struct err *err);
bool op_scratch_sync(struct op *op, const char *id, struct err *err);
/* Adds up to `most` bytes of a file inside. *size is that of the whole file. */
bool op_read_file(const char *id, const char *path, int64_t offset, int64_t most,
                  struct buf *content, int64_t *size, struct err *err);
bool op_write_file(const char *id, const char *path, struct chunk content, struct err *err);

/* net.c. Each first repairs a gate that has died. scratch_id is optional. */

bool op_net_rules(struct op *op, const char *scratch_id, struct err *err);
struct net_request {
    const char *scratch_id; /* optional */
    const struct strs *hosts;
    bool saves; /* in the settings too, so that it needs no running sandbox */
};
bool op_net_allow(struct op *op, const struct net_request *request, struct err *err);
bool op_net_deny(struct op *op, const struct net_request *request, struct err *err);
bool op_net_pending(struct op *op, const char *scratch_id, struct err *err);

enum net_answer {
    NET_ONCE,
    NET_ALWAYS,
    NET_NO,
    NET_NEVER,
    NET_GONE, /* the user is, which ends the watch */
};
typedef enum net_answer net_ask(const char *host);
bool op_net_watch(const struct op *op, const char *scratch_id, net_ask *ask, struct err *err);

/* Calls show with each decision, oldest first, until it fails. */
typedef bool net_show(json_t *decision, struct err *err);
bool op_net_log(const struct op *op, const char *scratch_id, bool follow, net_show *show,
                struct err *err);

/* check.c, doctor.c and auth_check.c. A finding gives the status 1. */

bool op_verify(struct op *op, const char *scratch_id, struct err *err);
/* Its paths may be relative. confirm is optional, and is shown a revert's dry run first. */
bool op_audit(struct op *op, const struct audit_request *request,
              bool (*confirm)(json_t *plan, struct err *err), struct err *err);
void op_doctor(struct op *op);
/* An agent's status command passes a dead token, so each is asked a real question. */
bool op_verify_llm_auth(struct op *op, const struct command_request *command, struct err *err);

/* volumes.c */

struct volumes_request {
    const char *path; /* - is the standard stream */
    bool credentials, replace;
    struct secret *passphrase; /* optional */
    struct secret *(*ask_passphrase)(bool is_new, struct err *err);
};
bool op_volumes_export(struct op *op, const struct volumes_request *request, struct err *err);
bool op_volumes_import(struct op *op, const struct volumes_request *request, struct err *err);
