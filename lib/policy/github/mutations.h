/* What each of GitHub's GraphQL mutations takes. */
#pragma once

#include "base/json.h"
#include "policy/github/wall.h"

/* Judges the body of a request to /graphql. Every operation in it counts, chosen or not. */
bool github_mutations_allowed(const struct github_wall *wall, json_t *body, struct buf *why);
