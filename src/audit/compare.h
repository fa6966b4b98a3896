#pragma once

#include "audit/baseline.h"
#include "base/digest.h"

struct comparison {
    /* [{kind, path, change, detail}], with key or commit for those kinds. One on a file also has
     * its `item` key and `sign`, and `checkout` and `name` if a checkout brought it. One
     * that concerns every path has `is_general`. */
    json_t *findings;
    json_t *unaccepted; /* as in the baseline */
    json_t *commits;
    json_t *committed; /* see committed_look_up */
};

void compare_with_baseline(const struct baseline *baseline, const struct audit_scan *scan,
                           struct comparison *out);
void comparison_free(struct comparison *comparison);

/* The item that a held file is to be restored to, or NULL: the baseline's, else HEAD's. */
json_t *comparison_original(const struct comparison *comparison, const char *key);

/* Of a finding or an item. It changes when the file does. */
struct digest finding_id(json_t *finding);
/* With no paths, every one is. */
bool finding_is_below(json_t *finding, const struct strs *paths);
json_t *finding_add(json_t *findings, enum audit_kind kind, const char *path, const char *change,
                    const char *detail);

/* Adds the commits that were made in the baseline's last span under an unknown address. */
void commits_examine(const struct baseline *baseline, const struct audit_scan *scan,
                     json_t *findings);
