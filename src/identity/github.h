/* Whose token this is, according to GitHub, or to what GitHub said before. */
#pragma once

#include "base/secret.h"
#include "config/pin.h"
#include "config/settings.h"

struct verdict {
    struct account account;
    int64_t expires_at; /* seconds since the epoch; 0 if it does not, or GitHub does not say */
    int64_t checked_at;
};

enum asking {
    ASK_NEVER,
    ASK_IF_UNSEEN,
    ASK_IF_OLD,
    ASK_ALWAYS,
    ASK_WITHOUT_RECORD, /* always, and nothing is written */
};

/* With ASK_NEVER, a token that was never verified leaves the account's id 0. */
bool github_verify(const struct settings *settings, struct secret *token, const char *origin,
                   enum asking asking, struct verdict *verdict, struct err *err);

/* What GitHub said before of the token with this digest. */
struct verdict github_recall(const struct settings *settings, const char *token_digest);

/* Reads either form of the GitHub-Authentication-Token-Expiration header; 0 if it is neither. */
int64_t github_parse_expiry(const char *text);
