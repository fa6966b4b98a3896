/* Where a remote's URL leads. */
#pragma once

#include <stdbool.h>

struct remote {
    char host[256], owner[256]; /* in lower case, and never a user name or password */
    bool is_ssh;
};

bool remote_parse(const char *url, struct remote *remote); /* false for a local path */

/* HOST/OWNER, where an SSH alias counts as github.com. */
char *remote_owner(const struct remote *remote);

/* Why the URL alone suggests a work account, or NULL. */
const char *remote_looks_like_work(const struct remote *remote);
