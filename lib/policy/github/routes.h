/* GitHub's paths, and what it takes to use each. */
#pragma once

#include "policy/github/target.h"
#include "policy/github/wall.h"

enum route_method {
    ON_READ = 1 << 0, /* GET, HEAD and OPTIONS */
    ON_POST = 1 << 1,
    ON_PUT = 1 << 2,
    ON_PATCH = 1 << 3,
    ON_DELETE = 1 << 4,
    ON_EDIT = ON_POST | ON_PATCH, /* GitHub takes a POST for a PATCH */
    ON_WRITE = ON_EDIT | ON_PUT | ON_DELETE,
    ON_ANY = ON_READ | ON_WRITE,
};

enum route_scope {
    SCOPE_ANYONE,
    SCOPE_OWNER,    /* the owner in the path is in SANDBOX_PUSH_OWNERS */
    SCOPE_ACCOUNT,  /* the account is */
    SCOPE_FORK,     /* the body's `organization` is, if it names one */
    SCOPE_TEMPLATE, /* the body's `owner` is, else the account */
    SCOPE_TRANSFER, /* the path's owner and the body's `new_owner` are */
    SCOPE_REFS,     /* git's first step: the owner for a push, anyone for a fetch */
    SCOPE_LFS,      /* the owner for an upload, anyone for a download */
    SCOPE_GRAPHQL,
    SCOPE_LOGIN, /* it hands out or withdraws credentials, and nothing lifts the refusal */
};

struct github_route {
    unsigned methods;
    const char *pattern;
    enum route_scope scope;
    unsigned permits;
};

/* The first row that matches. NULL for a plain read, and for a write that nothing can allow.
 * *owner is the path's owner, or stays as it is. */
const struct github_route *github_route_find(enum github_host host, enum route_method method,
                                             const struct github_target *target,
                                             const char **owner);
