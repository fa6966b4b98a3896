/* Whose token this is, according to GitHub, or to what GitHub said before. */
#pragma once

#include "base/secret.h"
#include "config/pin.h"
#include "config/settings.h"

struct token_info {
    struct account account;
    int64_t expires_at; /* seconds since the epoch; 0 if it does not, or GitHub does not say */
    int64_t checked_at;
};

enum github_check_policy {
    GITHUB_CHECK_NEVER,
    GITHUB_CHECK_IF_UNSEEN,
    GITHUB_CHECK_IF_OLD,
    GITHUB_CHECK_ALWAYS,
    GITHUB_CHECK_UNCACHED, /* always, and nothing is written */
};

/* With GITHUB_CHECK_NEVER, a token that was never verified leaves the account's id 0. */
bool github_verify(const struct settings *settings, struct secret *token, const char *origin,
                   enum github_check_policy policy, struct token_info *token_info, struct err *err);

/* What GitHub said before of the token with this digest. */
struct token_info github_load_cached(const struct settings *settings, const char *token_digest);

/* Reads either form of the GitHub-Authentication-Token-Expiration header; 0 if it is neither. */
int64_t github_parse_expiry(const char *text);
