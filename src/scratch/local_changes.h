/* The files of the host's working tree that may differ from its index. */
#pragma once

#include "scratch/staging.h"

/* What SANDBOX_HIDE and SANDBOX_REVEAL keep out of a scratch sandbox. */
struct hide_rules {
    const struct layout *layout;
    const char *top;
    struct strs hidden, revealed;
    bool hides_envrc;
};
#define OWNED_HIDE_RULES CLEANUP(hide_rules_free)
struct hide_rules hide_rules_for(const struct layout *layout, const char *top);
void hide_rules_free(struct hide_rules *rules);
bool hide_rules_match(const struct hide_rules *rules, const char *path);
bool hide_rules_match_envrc(const struct hide_rules *rules, const char *path);

/* entries gets the index without what is hidden or deleted, and absent the paths that a partial
 * clone has no content for. The fields are each tracked file that is `changed`; each `untracked`
 * file, and folder with a slash, beside a tracked one; each file of `rules` there; each .envrc to
 * `restore`; and for notes, what is `hidden`, each `submodule` and the attributes that are
 * `filtered`. */
bool local_changes_find(struct staging_repo *staging, const struct layout *layout,
                        struct buf *fields, struct buf *entries, struct buf *absent,
                        struct err *err);

/* Adds a name in folder, which is "" or ends in a slash, as `untracked`. */
void local_changes_add_untracked(int open_folder, const char *folder, const char *name,
                                 struct buf *fields);
/* Adds the `rules` among the folder's names. */
void local_changes_add_rules(const char *folder, const struct strs *names, struct buf *fields);
