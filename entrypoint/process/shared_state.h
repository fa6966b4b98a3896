/* What PID 1 and the sessions that it forks share. It lives in memory alone, so a restart of the
 * container forgets it and the host sets the sandbox up again. */
#pragma once

#include "base/buf.h"
#include "base/err.h"
#include "base/strs.h"
#include "policy/agent.h"

#include <stdint.h>

/* Each agent's provider, by its agent_id, and then GitHub. */
enum {
    PROVIDER_GITHUB = AGENT_COUNT,
    PROVIDER_COUNT
};

enum state_slot {
    STATE_SETUP_ID, /* names the host's latest set-up; empty before the first */
    STATE_ENV,      /* variables from `up -e` */
    STATE_VOLUMES,  /* where the instance's own volumes are mounted */
    STATE_SECRETS,  /* piped tokens, for the secret filter: by issuer, each one's newest last */
    STATE_SLOTS = STATE_SECRETS + PROVIDER_COUNT,
};

bool state_create(struct err *err); /* before the first fork */

void state_get(enum state_slot slot, struct strs *items);
bool state_set(enum state_slot slot, const struct strs *items, struct err *err);
void state_remember_secret(size_t provider, const char *secret);

/* The container's variables with those of STATE_ENV: what every command starts from. */
void state_base_env(struct strs *env);

/* How often has_changed has said yes. It is called under a lock. */
int64_t state_count_changes(bool (*has_changed)(void));
void state_set_checked_changes(int64_t count); /* the count when the mounts were last checked */
int64_t state_checked_changes(void);

void state_begin_stopping(void);
bool state_is_stopping(void);
