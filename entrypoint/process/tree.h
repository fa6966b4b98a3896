/* The live processes below one, found through /proc. A session is a subreaper, so whatever its
 * command starts stays below it, however it daemonises and whoever it becomes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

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
size_t tree_count_programs(void); /* in the container, but for sessions and relays */
size_t tree_signal(pid_t root, int signal_number); /* returns how many there were */
void tree_hang_up(pid_t root);                     /* HUP to each leader of a terminal */

/* From now on, this helper of PID 1 is neither counted nor signalled. */
void tree_exempt(pid_t helper);

/* If a session is killed, its processes fall to PID 1, and would look like those of a `docker
 * exec`. So it marks itself, and all that it starts inherits the mark. */
void tree_mark(void);
size_t tree_kill_orphans(void); /* for PID 1; returns how many there were */
