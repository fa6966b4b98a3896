/* The identity wall: which GitHub token may go into a workspace's sandbox. */
#pragma once

#include "instance/instance.h"

/* The host's GitHub token: GH_TOKEN, else gh's for the wanted account, else gh's active one. */

struct github_token {
    struct secret *secret; /* NULL if the host has none */
    char origin[128];      /* for messages */
    char gh_user[80];      /* the name that gh was asked for, if that found it */
};

/* wanted lists the names under which gh may hold the account. */
bool github_token_find(const struct layout *layout, const struct strs *wanted, bool use_variable,
                       struct github_token *token, struct err *err);

void github_list_gh_users(struct strs *users); /* those who are logged in to github.com */
char *github_token_find_gh(const struct layout *layout);

/* Whose token it is, according to GitHub or the cache of its replies. */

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
bool github_verify(const struct config *config, struct secret *token, const char *origin,
                   enum github_check_policy policy, struct token_info *token_info, struct err *err);

/* What GitHub said before of the token with this digest. */
struct token_info github_load_cached(const struct config *config, const char *token_digest);

/* Reads either form of the GitHub-Authentication-Token-Expiration header; 0 if it is neither. */
int64_t github_parse_expiry(const char *text);

struct identity {
    struct github_token token;
    struct token_info token_info; /* its account's id is 0 if there is no verified token */
};
#define OWNED_IDENTITY CLEANUP(identity_free)

/* Finds the token and verifies it. Another account's than the pinned one is refused. */
bool identity_resolve(const struct layout *layout, const struct pin *pin,
                      enum github_check_policy policy, struct identity *identity, struct err *err);

void identity_free(struct identity *identity);

/* A warning, if the token expires within a week; else NULL. */
char *identity_expiry_warning(const struct identity *identity);

/* The name and address that commits made inside carry. */
char *identity_git_name(const struct config *config, const struct pin *pin, const char *login);
char *identity_git_email(const struct config *config, const struct pin *pin, const char *login);

/* Writing the pin, for `up` and `account use`. */

/* Once any workspace exists, refuses to treat the current folder as a new one unless it was named.
 */
bool identity_check_workspace(const struct sandbox *sandbox, struct err *err);

/* Records the account, the default instance, and this instance's folders. Needs pin_lock.
 * It asks before it pins an account that differs from another workspace's. */
bool identity_register(struct sandbox *sandbox, const struct identity *identity, struct err *err);

/* Pins the workspace to another account, whose login becomes the default instance. */
bool identity_use_account(struct sandbox *sandbox, const char *login, struct err *err);

/* For a workspace with no pin, finds the name that `up` would choose. */
bool identity_name_sandbox(struct sandbox *sandbox, enum github_check_policy policy,
                           struct err *err);
/* Connects to the engine, and names the sandbox without asking GitHub. */
bool identity_find_sandbox(struct sandbox *sandbox, struct err *err);
