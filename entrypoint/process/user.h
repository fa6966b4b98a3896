/* The sandbox's user: whoever the engine started the container as. */
#pragma once

#include "base/err.h"

#include <sys/types.h>

struct user {
    uid_t uid;
    gid_t gid;
};

/* Notes the real ids, then becomes root through the set-uid bit if the container allows that. */
struct user user_become_root(void);

/* Gives the ids a name, a home and their volumes. It needs root. */
bool user_set_up(struct user user, struct err *err);

bool user_become(struct user user); /* for good; errno on failure */

/* Calls work in a child that is the user, and waits for it. The child's failure arrives in err and
 * what it added to output in output. A child that passes the deadline is killed. */
struct buf;
typedef bool user_work(void *context, struct buf *output, struct err *err);
bool user_call(struct user user, user_work *work, void *context, int timeout_ms, struct buf *output,
               struct err *err);
