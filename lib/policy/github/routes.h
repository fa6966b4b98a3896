/* What the files of the identity wall share. */
#pragma once

#include "policy/github/wall.h"

/* The items of SANDBOX_GITHUB_PERMIT and SANDBOX_PUSH_OWNERS, and the refusals that name them. */

enum github_permit {
    PERMIT_WORKFLOWS = 1 << 0,
    PERMIT_RELEASES = 1 << 1,
    PERMIT_SECRETS = 1 << 2,
    PERMIT_KEYS = 1 << 3,
    PERMIT_MERGES = 1 << 4,
    PERMIT_DELETION = 1 << 5,
    PERMIT_ADMIN = 1 << 6,
    PERMIT_UNSCOPED = 1 << 7,
};

/* Adds a printable line to `why`, and returns false. */
bool github_refuse(struct buf *why, const char *format, ...) PRINTF(2, 3);

bool github_has_permits(const struct github_wall *wall, unsigned permits, struct buf *why);
bool github_has_owner(const struct github_wall *wall, const char *owner, struct buf *why);
bool github_has_account(const struct github_wall *wall, struct buf *why);

#define GITHUB_ASSIGNS_AGENT "The request may assign an agent such as Copilot, which would push."

/* Of an assignee or a list of them, by node id or by login. What cannot be read may be one too. */
bool github_may_name_agent(json_t *value, bool is_id);

/* A request's path and query, read so that no other reading of them gets further. */

struct github_target {
    struct strs segments; /* decoded first and split afterwards; in lower case */
    struct strs query;    /* see form_parse */
    size_t plain;         /* how many leading segments were written with no escape */
    bool odd;             /* servers differ on it: an empty segment, a backslash, double escapes */
};

/* False for what no client needs: no leading slash, a dot segment, a fragment, a bad escape. */
bool github_target_parse(const char *text, struct github_target *target);
void github_target_free(struct github_target *target);

/* Adds NAME=VALUE for each parameter, decoded, with NAME in lower case and bare of any [index]. */
void form_parse(const char *bytes, size_t length, struct strs *parameters);

/* GitHub's paths, and what it takes to use each. */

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
    SCOPE_READ,      /* anyone's, and it changes nothing although it is a POST */
    SCOPE_OWNER,     /* the owner in the path is in SANDBOX_PUSH_OWNERS */
    SCOPE_ACCOUNT,   /* the account is */
    SCOPE_FORK,      /* the body's `organization` is, if it names one */
    SCOPE_TEMPLATE,  /* the body's `owner` is, else the account */
    SCOPE_TRANSFER,  /* the path's owner and the body's `new_owner` are */
    SCOPE_REFS,      /* git's first step: the owner for a push, anyone for a fetch */
    SCOPE_LFS,       /* the owner for an upload, anyone for a download */
    SCOPE_ISSUE,     /* anyone's, unless the body assigns an agent */
    SCOPE_ASSIGNEES, /* the owner's, and likewise */
    SCOPE_SETTINGS,  /* the owner's; a change of visibility needs the permit admin */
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
