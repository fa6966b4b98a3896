/* One instance on one workspace: what every command starts from. */
#pragma once

#include "backend/docker/objects.h"
#include "config/layout.h"
#include "config/state.h"
#include "policy/names.h"

#define LABEL_ROLE "sandbox.role" /* on what is not an instance's own sandbox */
#define ROLE_GATE "gate"
#define ROLE_SCRATCH "scratch"
#define LABEL_SCRATCH "sandbox.scratch" /* its id, also on its gate */

#define CONN_CACHE_KIND "instances" /* its folder among the host's state */

struct sandbox {
    struct layout layout;
    struct pin pin;
    struct names names; /* empty until sandbox_name */
    struct endpoint endpoint;
    struct engine engine;
    bool adopted;           /* the settings were raised to the running container's */
    bool may_add_workspace; /* the command is `up`, or an editor's */
};
#define OWNED_SANDBOX CLEANUP(sandbox_free)

/* Reads the settings and the pin, and names the instance if they settle that. It changes nothing,
 * and asks neither the engine nor GitHub. */
bool sandbox_open(struct sandbox *sandbox, struct err *err);
void sandbox_free(struct sandbox *sandbox);

/* Whether the workspace is one, or was chosen to become one: it is not merely the current folder.
 */
bool sandbox_workspace_is_explicit(const struct sandbox *sandbox);

/* Names the instance: by the setting, else the pin, else this account, else the OS user. If another
 * workspace has that instance, the folder's name is added. */
bool sandbox_name(struct sandbox *sandbox, const struct account *account, struct err *err);

bool sandbox_connect(struct sandbox *sandbox, struct err *err);

/* Serialises changes to the instance's container, image tag and volumes. */
int sandbox_lock(const struct sandbox *sandbox, struct err *err);

/* *container is NULL if there is none. One that is up on another workspace is refused. */
bool sandbox_inspect(const struct sandbox *sandbox, json_t **container, struct err *err);
bool container_is_up(json_t *container);

enum network sandbox_network(const struct sandbox *sandbox);
const char *sandbox_setting(const struct sandbox *sandbox, enum setting which);

/* A name for this instance on this engine. */
struct state_key sandbox_key(const struct sandbox *sandbox);

void sandbox_invalidate_conn_cache(const struct sandbox *sandbox); /* until it is next saved */
