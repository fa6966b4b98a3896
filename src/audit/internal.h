/* Shared by the files of this folder. */
#pragma once

#include "audit/audit.h"
#include "audit/scan.h"

/* The baseline: what a scan is compared with. */

struct baseline {
    int lock, folder, copies;
    bool exists;
    bool is_audited; /* since the last container stopped, so later changes are the host's */
    int depth;
    int rules;       /* the BASELINE_RULES in force when it was taken */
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
/* Holds a lock until it is closed. With discard_damaged, a damaged baseline counts as none. */
bool baseline_open(struct baseline *baseline, const char *workspace, bool discard_damaged,
                   struct err *err);
bool baseline_save(struct baseline *baseline, struct err *err);
void baseline_close(struct baseline *baseline);

/* Syncs a folder below the state folder, and each on the way, since any may be new. */
bool baseline_sync_path(const char *folder, struct err *err);

/* A baseline that an earlier release took lacks the files that are watched since, and its
 * containers do not mark their commits. */
enum {
    BASELINE_RULES = 1
};
bool baseline_is_current(const struct baseline *baseline);

/* Makes the scan's items the baseline's. */
void baseline_adopt(struct baseline *baseline, const struct audit_scan *scan);
void baseline_drop_unused_copies(const struct baseline *baseline);
bool baseline_read_copy(const struct baseline *baseline, json_t *item, struct buf *out);

void baseline_open_span(struct baseline *baseline, int64_t from);
void baseline_end_span(struct baseline *baseline, int64_t to);
bool baseline_spans(const struct baseline *baseline, int64_t moment);
int64_t baseline_last_span(const struct baseline *baseline, int64_t *to); /* gives its start */

/* Moves the items and findings of each renamed repository to where the scan found it. */
void baseline_follow_renames(struct baseline *baseline, const struct audit_scan *scan);

/* Findings. */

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

/* The item that a reported file is to be restored to, or NULL: the baseline's, else HEAD's. */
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

/* What git's history says of a reported file. A container can write that history, so an answer may
 * group a finding or spare a file from --revert. It never proves a file harmless.
 *
 * For each key of `keys` whose item may be committed:
 *   state       "same" as in HEAD, "differs", or "unknown" with `why`
 *   repository  the main work tree
 *   name        the path from the top of its own work tree
 *   elsewhere   with "same": the commit that gave it this content was not made in a sandbox
 *   original    with "differs": an item for HEAD's content, unless that is too large
 */
json_t *committed_look_up(const struct baseline *baseline, const struct audit_scan *scan,
                          json_t *keys);

/* What a change to a key of git's configuration does, such as "runs a command", or NULL if it is
 * harmless. Both lists hold the key's values in order, and either may be NULL. */
const char *config_key_danger(const char *key, json_t *before, json_t *after);

bool config_key_is_include(const char *key);

/* Reverting. */

struct revert {
    const struct baseline *baseline;
    const struct strs *paths; /* only findings at or below these, if there are any */
    json_t *agreed;           /* as in the request */
    bool dry_run;
    char *kept;    /* the folder with what was replaced; NULL until there is any */
    json_t *done;  /* [{path, action, changes}] */
    json_t *tried; /* item keys */
};
#define OWNED_REVERT CLEANUP(revert_free)

/* Undoes what it can of the findings, and returns whether it tried any. Scan and call again until
 * it has not: a file that only a planted link or setting led to is then left alone. A dry run
 * lists every step in one call. */
bool revert_some(struct revert *revert, const struct audit_scan *scan,
                 const struct comparison *found);
void revert_free(struct revert *revert);

/* Reporting. */

/* Prints on stderr those that the user has not seen, and counts the others. */
void audit_report_print(struct baseline *baseline, json_t *findings, bool incomplete);
void audit_report_mark_shown(struct baseline *baseline, json_t *findings);

/* Whether any finding from before is worth a reminder at a start. */
bool audit_report_has_reminder(const struct baseline *baseline);

json_t *audit_report_to_json(bool has_baseline, json_t *findings, json_t *accepted,
                             const struct revert *revert);

/* Gives each finding on a file a `diff`: a unified patch from the baseline's copy, or else from the
 * committed file, with secrets filtered out. */
bool audit_report_add_diffs(const struct baseline *baseline, const struct audit_scan *scan,
                            const struct comparison *found, json_t *findings, struct err *err);
