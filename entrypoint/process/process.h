/* Users, child processes, process trees, and the memory that PID 1's children share. */
#pragma once

#include "protocol/protocol.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

/* The sandbox's user: whoever the engine started the container as. */

struct user {
    uid_t uid;
    gid_t gid;
};

/* Notes the real ids, then becomes root through the set-uid bit if the container allows that. */
struct user user_become_root(void);

/* Whom a devcontainer's commands are to run as. Else it is our own account. */
struct account_info {
    const char *name, *home, *shell;
    struct strs groups; /* by id */
    bool is_root, is_of_image;
};
void user_read_account(void); /* user_set_up does so */
const struct account_info *user_account(void);
struct user user_for_commands(struct user user, bool wants_root);
/* Gives the ids a name, a home and their volumes. It needs root. */
bool user_set_up(struct user user, struct err *err);

/* From now on the user is in these groups too, as on the host. */
bool user_set_groups(struct user user, const struct strs *ids, struct err *err);
/* Adds an account to /etc/passwd, or replaces it. */
bool user_add_account(struct user user, const char *name, struct err *err);

bool user_become(struct user user); /* for good; errno on failure */

/* Calls work in a child that is the user, and waits for it. The child's failure arrives in err and
 * what it added to output in output. A child that passes the deadline is killed. */
typedef bool user_work(void *context, struct buf *output, struct err *err);
bool user_call(struct user user, user_work *work, void *context, int timeout_ms, struct buf *output,
               struct err *err);

/* In strict mode, sees to it that nothing PID 1 executes from now on has or gains a privilege. */
bool confine_if_strict(struct err *err);

/* Starts one command as the user, on pipes or on a terminal of its own. */

struct command {
    pid_t pid;
    bool is_job;    /* of a terminal that the caller now leads */
    int input;      /* -1 if the command has no stdin */
    int outputs[2]; /* stdout or the terminal, and stderr; -1 once closed */
};

/* On failure, result says why the command did not start. Our ends do not block. */
bool spawn(const struct run_request *request, const struct strs *env, struct user user,
           struct command *command, struct run_result *result);

/* In a child: becomes the user and then argv. Returns the status for a failure, with err set. */
int spawn_exec(struct user user, char *const *argv, struct err *err);

void terminal_resize(int terminal, int64_t rows, int64_t columns);

/* Running git and other tools as the caller, one at a time and on its own streams. */

#define WORDS(...) ((const char *const[]){__VA_ARGS__, NULL})

bool tool_exists(const char *name);
char *tool_find(const char *path, const char *name); /* in that value of PATH; or NULL */

/* These return the status that a shell would report. */
int tool_run(const char *const *argv);                      /* prints the command first */
int tool_capture(const char *const *argv, struct buf *out); /* out gets stdout; no stderr */
int tool_exec(const char *const *argv);                     /* returns only if it cannot */

/* The live processes below one, found through /proc. A session is a subreaper, so whatever its
 * command starts stays below it, however it daemonises and whoever it becomes. */

enum {
    TREE_EVERYONE = 0, /* as root: all but PID 1 and the caller */
    TREE_NAME_SIZE = 16
};

/* A process with all that is below it. */
struct branch {
    pid_t pid;
    pid_t child; /* one of them, or 0 */
    char name[TREE_NAME_SIZE];
    size_t size;
    bool is_running; /* any of them is not asleep */
    int64_t cpu_ticks;
};

struct branch *tree_branches(pid_t root, size_t *count); /* of its children; the caller frees it */

size_t tree_count(pid_t root);
size_t tree_count_programs(void);            /* in the container, with the sessions that run them */
void tree_name_programs(struct strs *names); /* each name once, without the sessions */
size_t tree_signal(pid_t root, int signal_number); /* returns how many there were */
void tree_hang_up(pid_t root);                     /* HUP to each leader of a terminal */

/* A pseudo-terminal that has a session. */
struct terminal_use {
    int number; /* in /dev/pts */
    pid_t leader;
    char leader_name[TREE_NAME_SIZE], foreground_name[TREE_NAME_SIZE];
};
struct terminal_use *tree_terminals(size_t *count); /* the caller frees it */

/* Opens the shell's terminal that was last typed on, of those where a line can be printed now: at a
 * prompt, or under a program that prints lines. -1 if there is none. With is_session, a terminal
 * that the caller leads counts as a shell's. */
int shell_terminal_open(bool is_session);

/* If a session is killed, its processes fall to PID 1, and would look like those of a `docker
 * exec`. So it marks itself, and all that it starts inherits the mark. */
void tree_mark(void);
void tree_mark_lifecycle(void); /* in its place: such processes are not counted as programs */
size_t tree_kill_orphans(void); /* for PID 1; returns how many there were */

/* Which runs a process belongs to. A session is a subreaper, so neither sudo, setsid nor an emptied
 * environment takes a process out from under it. */

/* A name for this process that no later one will have, or NULL. */
char *ancestry_own_name(void);

/* The names of its ancestors, nearest first. */
void ancestry_ancestors(struct strs *names);

/* While this is on, what the process starts has no ancestors: the work is the tool's own. */
void ancestry_detach(bool detached);

/* What PID 1 and the sessions that it forks share. It lives in memory alone, so a restart of the
 * container forgets it and the host sets the sandbox up again. */

/* Each agent's provider, by its agent_id, and then GitHub. */
enum {
    PROVIDER_GITHUB = AGENT_COUNT,
    PROVIDER_COUNT
};

enum state_slot {
    STATE_SETUP_ID,         /* names the host's latest set-up; empty before the first */
    STATE_ENV,              /* variables from `up -e` */
    STATE_VOLUMES,          /* where the instance's own volumes are mounted */
    STATE_BINDS,            /* the writable folders of the host's */
    STATE_GROUPS,           /* the ids of the user's further groups */
    STATE_DEVCONTAINER_ENV, /* below STATE_ENV; a bare name removes one */
    STATE_REPOSITORY,       /* where a devcontainer has it */
    STATE_SECRETS, /* piped tokens, for the secret filter: by provider, each one's newest last */
    STATE_SLOTS = STATE_SECRETS + PROVIDER_COUNT,
};

bool state_create(struct err *err); /* while PID 1 has no child */

void state_get(enum state_slot slot, struct strs *items);
bool state_set(enum state_slot slot, const struct strs *items, struct err *err);
void state_remember_secret(size_t provider, const char *secret);

/* The container's variables with those of STATE_ENV: what every command starts from. */
void state_base_env(struct strs *env);

/* How often has_changed has said yes. It is called under a lock. */
int64_t state_count_changes(bool (*has_changed)(void));
void state_set_checked_changes(int64_t count); /* the count when the mounts were last checked */
int64_t state_checked_changes(void);

bool state_port_is_claimed(uint16_t port);
bool state_claim_port(uint16_t port); /* true only the first time for each */

int64_t state_count_runs(int more); /* how many have begun, with these */

/* For stopping by itself. 0 is never. */
struct timers {
    _Atomic int64_t idle_ms, active_at, looked_at, stop_at;
};
struct timers *state_timers(void);

void state_begin_stopping(void);
bool state_is_stopping(void);
