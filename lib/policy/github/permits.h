/* The items of SANDBOX_GITHUB_PERMIT and SANDBOX_PUSH_OWNERS, and the refusals that name them. */
#pragma once

#include "policy/github/wall.h"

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
