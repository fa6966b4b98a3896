/* git, run for ourselves: with no hook, and none of the user's variables. */
#pragma once

#include "entrypoint/process/process.h"
#include "protocol/paths.h"

#define EMPTY_TREE "4b825dc642cb6eb9a060e54bf8d69288fbee4904"

struct git {
    const char *const *words; /* after `git` */
    const char *const *env;   /* optional: NAME=VALUE sets a variable, and NAME alone unsets it */
    const struct buf *input;  /* optional */
    int output;               /* optional: a descriptor for stdout */
    struct buf *warnings;     /* optional: gets stderr */
    size_t memory_max;        /* optional; it also bounds the output */

    pid_t pid;
    int stdout_fd, stderr_fd;
    int status; /* as waitpid gives it */
};

/* Becomes the user, in the clone. */
bool git_enter(struct user user, struct err *err);

void git_start(struct git *git);
bool git_finish(struct git *git, struct buf *output /* or NULL */, struct err *err);
bool git_call(struct git *git, struct buf *output, struct err *err); /* both of those */
bool git_run(const char *const *words, const struct buf *input, struct buf *output,
             struct err *err);
char *git_line(const char *const *words, struct err *err); /* its first; NULL on failure */
bool git_lines(const char *const *words, const struct buf *input, struct strs *lines,
               struct err *err);
/* Leaves the repository that our variables name for the one in folder. NULL on failure. */
char *git_line_in(const char *folder, const char *const *words, struct err *err);

/* Lists as `-z` makes them. The first item follows NULL, and NULL follows the last. */
const char *list_next(const struct buf *list, const char *item);
void list_add(struct buf *list, const char *item);

/* One change in the output of `diff-tree -z` and its like. */
struct raw_change {
    char old_mode[7], mode[7], old_id[41], id[41], status;
    const char *path;
    const char *commit; /* the last that `--stdin` has named */
};
bool raw_next(const struct buf *raw, struct raw_change *change); /* start it zeroed */

/* Changes the index. A mode of zeros removes the path. */
void index_info_add(struct buf *entries, const char *mode, const char *id, const char *path);
bool index_info_apply(const struct buf *entries, struct err *err);
/* Runs `update-index` with the options on a list of paths. */
bool index_update(const char *options, const struct buf *paths, struct err *err);
