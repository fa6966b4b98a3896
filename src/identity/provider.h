/* What is particular to one agent's CLI: where it keeps its login, and which part may cross. */
#pragma once

#include "base/json.h"
#include "policy/agent.h"

/* A file, a keychain item, a variable, or a variable in a .env file. */
struct auth_location {
    const char *file;
    const char *service, *account;
    const char *variable; /* reaches `pick` as an object with one member of this name */
    bool only_if_named;
    bool is_fallback; /* stale if the place before it exists */
};

struct auth_locations {
    struct pool pool;
    bool has_keychain;             /* set beforehand */
    struct auth_location items[6]; /* in order of precedence; the unused ones are empty */
};

struct agent_auth {
    const char *token; /* borrowed from what was stored; "" if that is logged out */
    bool is_key;
    json_t *content;      /* what the CLI inside is to find; never a refresh token */
    int64_t expires_s;    /* 0 if it is not known */
    char work_reason[96]; /* why it may be an employer's; empty if it looks personal */
};

struct provider {
    void (*list_locations)(const char *folder, struct auth_locations *locations);
    void (*pick)(json_t *stored, struct agent_auth *auth);
    const char *package;      /* on npm */
    const char *const *probe; /* the least request that needs a working login */
    const char *variables;    /* with which the CLI needs no stored login, apart by spaces */
    const char *also_read;    /* a variable that only we take for its key; may be NULL */
};

#define PROVIDER_DECLARE(id, name) extern const struct provider provider_##name;
AGENTS(PROVIDER_DECLARE)
extern const struct provider *const providers[AGENT_COUNT];

/* Plans are allowed by name, since vendors keep adding ones for companies. */
void agent_auth_check_plan(struct agent_auth *auth, const char *plan, const char *personal_plans);
