/* A filter is a process that a command left behind with a pipe as its stdin, as `exec > >(tee log)`
 * does. It still has some of the command's output to write, and ends by itself after that. */
#pragma once

#include "entrypoint/process/tree.h"

struct filters {
    bool is_unsettled;         /* a process has only just started, and may yet become one */
    size_t count;              /* of their processes */
    bool has_finishing;        /* nothing can write to its pipe any more */
    bool has_busy;             /* it runs, or has input to read */
    int64_t progress;          /* changes whenever one reads or computes */
    char name[TREE_NAME_SIZE]; /* of one of them */
    pid_t *others;             /* the caller's children that are no filters */
    size_t other_count;
};

/* Looks at the caller's children. own_stdin is the inode of the pipe that the command was given. */
void filters_find(ino_t own_stdin, struct filters *filters);
void filters_free(struct filters *filters);

/* Signals the others, with all that is below them. Returns how many processes that was. */
size_t filters_signal_others(const struct filters *filters, int signal_number);
