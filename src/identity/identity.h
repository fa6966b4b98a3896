/* The identity wall: which token may go into a workspace's sandbox. */
#pragma once

#include "identity/github.h"
#include "identity/github_token.h"

struct identity {
    struct github_token token;
    struct token_info token_info; /* its account's id is 0 if there is no verified token */
};
#define OWNED_IDENTITY CLEANUP(identity_free)

/* Finds the token and verifies it. Another account's than the pinned one is refused. */
bool identity_resolve(const struct layout *layout, const struct pin *pin,
                      enum github_check_policy policy, struct identity *identity, struct err *err);

/* Finds a verified token of the named account, whatever is pinned. */
bool identity_of(const struct layout *layout, const char *account, struct identity *identity,
                 struct err *err);

void identity_free(struct identity *identity);

/* Makes the identity's account the pinned one. True if that is news. */
bool identity_pin(const struct identity *identity, struct pin *pin);

/* A warning, if the token expires within a week; else NULL. */
char *identity_expiry_warning(const struct identity *identity);

/* The name and address that commits made inside carry. */
char *identity_git_name(const struct settings *settings, const struct pin *pin, const char *login);
char *identity_git_email(const struct settings *settings, const struct pin *pin, const char *login);
