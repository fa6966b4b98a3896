/* The warm path's memory: how to reach a sandbox that is up, for as long as nothing that `up`
 * would act on has changed. Using it needs no engine call, no gh and no GitHub. */
#pragma once

#include "base/digest.h"
#include "base/secret.h"
#include "instance/channel.h"
#include "instance/sandbox.h"

struct conn_cache {
    struct sandbox_address address;
    struct digest settings; /* from conn_cache_settings_digest */
    struct digest token;    /* of the one that went in; empty if none did */
};

struct digest conn_cache_settings_digest(const struct sandbox *sandbox);

/* Of a container that is about to be set up, with a token that may be NULL. */
struct conn_cache conn_cache_for(const struct sandbox *sandbox, json_t *container,
                                 struct secret *token);

/* What PID 1 is told at set-up, and must still hold when a warm run arrives. */
struct digest conn_cache_setup_id(const struct conn_cache *cache);

bool conn_cache_load(struct sandbox *sandbox,
                     struct conn_cache *cache); /* false: take the long way */
/* Whether the instance is still that container. */
bool conn_cache_is_current(const struct sandbox *sandbox, const struct sandbox_address *address);
bool conn_cache_save(const struct sandbox *sandbox, const struct conn_cache *cache,
                     struct err *err);
void conn_cache_delete(const struct sandbox *sandbox);
