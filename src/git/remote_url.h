/* Where a remote's URL leads. */
#pragma once

#include <stdbool.h>

struct remote_url {
    char host[256], owner[256]; /* in lower case, and never a user name or password */
    bool is_ssh;
};

bool remote_url_parse(const char *url, struct remote_url *remote); /* false for a local path */

/* HOST/OWNER, where an SSH alias counts as github.com. */
char *remote_url_owner(const struct remote_url *remote);

/* Why the URL alone suggests a work account, or NULL. */
const char *remote_url_looks_like_work(const struct remote_url *remote);
