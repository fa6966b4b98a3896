/* Finds the mutations in a GraphQL document. */
#pragma once

#include "policy/github/wall.h"

enum {
    GRAPHQL_DEPTH_MAX = 128,
    /* Fields and spreads at the top of mutations and fragments; items of lists. */
    GRAPHQL_KEPT_MAX = 25000
};

/* An array of {"name", "arguments"}: each field that any mutation of the document could run,
 * whatever its alias, fragment or directives. Arguments have `variables` put in; a value that is
 * not known for sure, or is no string, list, object or null, is `true`.
 * NULL unless the whole is operations and fragments that every parser reads alike. */
json_t *graphql_mutations(const char *bytes, size_t length, json_t *variables);

/* What each of GitHub's GraphQL mutations takes. */

/* Judges the body of a request to /graphql. Every operation in it counts, chosen or not. It adds
 * the mutations' names. */
bool github_mutations_allowed(const struct github_wall *wall, json_t *body, struct strs *names,
                              struct buf *why);
