/* git's configuration as it applies to one repository: every level, and each include whose
 * condition holds. libgit2 parses the files. By itself it knows neither GIT_CONFIG_GLOBAL nor
 * `hasconfig:`. */
#pragma once

#include "config/layout.h"

struct config_entry {
    const char *name; /* as `git config --list` prints it */
    const char *value;
    bool is_exposed; /* a container could have written it, or the include that led to it */
};

struct repo_config {
    struct config_entry *entries; /* a later one wins */
    size_t count;
    struct strs files; /* those that are read, or would be on some condition; they need not exist */
    struct pool pool;
};

/* own is the git folder with the repository's HEAD, and common the one with its objects. */
bool repo_config_load(const struct layout *layout, const char *own, const char *common,
                      struct repo_config *config, struct err *err);
void repo_config_free(struct repo_config *config);

/* Two of its parts, which need no libgit2: the files above the repository's, and GIT_CONFIG_KEY_n.
 */
void repo_config_files_of_user(bool with_system, struct strs *files);
void repo_config_add_variables(struct repo_config *config);

const struct config_entry *repo_config_find(const struct repo_config *config, const char *name);
const char *repo_config_text(const struct repo_config *config, const char *name); /* or "" */
bool repo_config_bool(const struct repo_config *config, const char *name, bool otherwise);
