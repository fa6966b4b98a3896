/* The warm path's memory: how to reach a sandbox that is up, for as long as nothing that `up`
 * would act on has changed. Using it needs no engine call, no gh and no GitHub. */
#pragma once

#include "base/digest.h"
#include "base/secret.h"
#include "instance/channel.h"
#include "instance/sandbox.h"

struct warm {
    struct route route;
    struct digest settings; /* from warm_settings */
    struct digest token;    /* of the one that went in; empty if none did */
};

struct digest warm_settings(const struct sandbox *sandbox);

/* Of a container that is about to be set up, with a token that may be NULL. */
struct warm warm_for(const struct sandbox *sandbox, json_t *container, struct secret *token);

/* What PID 1 is told at set-up, and must still hold when a warm run arrives. */
struct digest warm_stamp(const struct warm *warm);

bool warm_recall(struct sandbox *sandbox, struct warm *warm); /* false: take the long way */
/* Whether the instance is still that container. */
bool warm_is_current(const struct sandbox *sandbox, const struct route *route);
bool warm_remember(const struct sandbox *sandbox, const struct warm *warm, struct err *err);
void warm_forget(const struct sandbox *sandbox);
