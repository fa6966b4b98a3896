/* The host's GitHub token: GH_TOKEN, else gh's for the wanted account, else gh's active one. */
#pragma once

#include "base/secret.h"
#include "config/layout.h"

struct github_token {
    struct secret *secret; /* NULL if the host has none */
    char origin[128];      /* for messages */
    char gh_user[80];      /* the name that gh was asked for, if that found it */
};

/* wanted lists the names under which gh may hold the account. */
bool github_token_find(const struct layout *layout, const struct strs *wanted, bool use_variable,
                       struct github_token *token, struct err *err);

char *github_token_find_gh(const struct layout *layout);
