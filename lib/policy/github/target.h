/* A request's path and query, read so that no other reading of them gets further. */
#pragma once

#include "base/strs.h"

struct github_target {
    struct strs segments; /* decoded first and split afterwards; in lower case */
    struct strs query;    /* see form_parse */
    size_t plain;         /* how many leading segments were written with no escape */
    bool odd;             /* servers differ on it: an empty segment, a backslash, double escapes */
};
#define OWNED_TARGET CLEANUP(github_target_free)

/* False for what no client needs: no leading slash, a dot segment, a fragment, a bad escape. */
bool github_target_parse(const char *text, struct github_target *target);
void github_target_free(struct github_target *target);

/* In a pattern `*` is a segment, `#` a number, `**` any number of segments, and `@` the owner's
 * name, whose segment is put in *owner. */
bool github_target_matches(const struct github_target *target, const char *pattern,
                           const char **owner);

/* Adds NAME=VALUE for each parameter, decoded, with NAME in lower case and bare of any [index]. */
void form_parse(const char *bytes, size_t length, struct strs *parameters);
