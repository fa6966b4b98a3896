/* Putting all that this process starts under rules. It leaves them in PATH_BLOCK under its own
 * name, where a shim looks for each of its ancestors. It must be a subreaper. */
#pragma once

#include "base/base.h"

#define BLOCKING_RULES ".rules"
#define BLOCKING_LOG ".log"

struct blocking {
    char *rules_path, *log_path;
};
#define OWNED_BLOCKING CLEANUP(blocking_end)

bool blocking_make_folder(struct err *err);

/* Also puts shims on env's PATH, for the programs that have none in the image. */
bool blocking_begin(struct blocking *blocking, const struct strs *rules, struct strs *env,
                    struct err *err);
void blocking_end(struct blocking *blocking);

/* Has the denials below this process logged for blocking_read_log, and not in the inbox. */
bool blocking_keep_log(struct blocking *blocking, struct err *err);
void blocking_read_log(const struct blocking *blocking, struct buf *log);

/* The first program of that name on the path that is no shim of a run's, or NULL. */
char *blocking_find_program(const char *path, const char *name);
