/* What the audit compares with. One for each workspace, in the state folder. */
#pragma once

#include "audit/scan.h"

struct baseline {
    int lock, folder, copies;
    bool exists;
    bool is_audited; /* audited since the last container stopped, so that later changes are the
                      * host's
                      */
    int depth;
    int rules;       /* those under which it was taken, and its containers started */
    int64_t stopped; /* when the last container that is known to have stopped did */
    struct strs roots;
    struct strs new_copies; /* not yet synced */
    json_t *json;           /* owns the rest */
    json_t *emails;         /* {address: true}, in lower case */
    json_t *running; /* {login: the process that started it}, until it is known to have stopped */
    json_t *spans;   /* [[from, to]]: when containers ran whose traces may still be unseen */
    json_t *items, *item_folders;
    /* Unaccepted findings, by item key. Each has `before` (an item, or null) to restore a whole
     * file, or `keys` ({key: values}) to restore parts of git's configuration. `checkout` is its
     * repository if a clone, pull or checkout brought it, else false. */
    json_t *unaccepted;
    json_t *commits; /* unaccepted findings */
    json_t *shown;   /* {finding_id: true} */
    /* Findings that would come back, since no item stands for them: {finding_id: whether that
     * outlasts the next start} */
    json_t *accepted;
    json_t *named_configs; /* {file: true}, for each that a GIT_CONFIG_ variable has named */
};
#define BASELINE_CLOSED ((struct baseline){.lock = -1, .folder = -1, .copies = -1})
#define OWNED_BASELINE CLEANUP(baseline_close)

bool baseline_exists(const char *workspace);
/* Holds a lock until it is closed. With `afresh`, a damaged baseline counts as none. */
bool baseline_open(struct baseline *baseline, const char *workspace, bool discard_damaged,
                   struct err *err);
bool baseline_save(struct baseline *baseline, struct err *err);
void baseline_close(struct baseline *baseline);
void baseline_delete(const char *workspace);

/* Syncs a folder below the state folder, and each on the way, since any may be new. */
bool baseline_sync_path(const char *folder, struct err *err);

/* One that an earlier release took lacks the files that are watched since, and its containers do
 * not mark their commits. */
enum {
    BASELINE_RULES = 1
};
bool baseline_is_current(const struct baseline *baseline);

/* Makes the sweep's items the baseline's. */
void baseline_adopt(struct baseline *baseline, const struct audit_scan *scan);
void baseline_drop_unused_copies(const struct baseline *baseline);
bool baseline_read_copy(const struct baseline *baseline, json_t *item, struct buf *out);

void baseline_open_span(struct baseline *baseline, int64_t from);
void baseline_end_span(struct baseline *baseline, int64_t to);
bool baseline_spans(const struct baseline *baseline, int64_t moment);
int64_t baseline_last_span(const struct baseline *baseline, int64_t *to); /* gives its start */
