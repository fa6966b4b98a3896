#pragma once

#include "dotfiles/dotfiles.h"

/* The host's folders that hold repositories, and where the sandbox has them. */
struct git_scope {
    const struct layout *layout;
    const char *account;
    bool is_scratch;
    struct strs sources, targets;
    struct strs repositories;
};

/* Adds the fields that configure git inside. identities gets each address that the host's
 * configuration commits with. */
void git_settings_read(const struct git_scope *scope, struct host_settings *settings,
                       struct strs *identities);

/* Adds the names by which ssh would reach GitHub: those of ~/.ssh/config, and those of these URLs
 * that it does not know and that look like one. */
void ssh_aliases_find(const struct strs *urls, struct strs *watched, struct strs *aliases);
