/* One instance on one workspace: what every command starts from. */
#pragma once

#include "backend/docker/docker.h"
#include "backend/kubernetes/kubernetes.h"
#include "config/layout.h"
#include "config/state.h"

#define LABEL_ROLE "sandbox.role" /* on what is not an instance's own sandbox */
#define ROLE_GATE "gate"
#define ROLE_SCRATCH "scratch"

#define LABEL_SETTINGS "sandbox.settings" /* what cannot change while the container exists */
#define LABEL_CHANNEL "sandbox.channel"   /* the name of its socket's folder */

#define LABEL_DEVCONTAINER "sandbox.devcontainer" /* on an image that a repository chose */
#define LABEL_ENVIRONMENT "sandbox.environment"   /* its digest */
#define PROGRESS_KIND "lifecycles"
#define CONN_CACHE_KIND "instances" /* its folder among the host's state */

struct sandbox_kind;

struct sandbox {
    const struct sandbox_kind *kind; /* how `up` opens it; NULL for a workspace's own */
    struct layout layout;
    struct pin pin;
    struct names names; /* empty until sandbox_name */
    struct endpoint endpoint;
    struct engine engine;
    const char *devcontainer_file; /* optional. Set it before the instance is named */
    bool is_for_scratch;   /* the file is for a new scratch sandbox, and so names no instance */
    const char *own_login; /* of the workspace's ordinary sandbox */
    bool adopted;          /* the settings were raised to the running container's */
    int64_t idle_ms, expires_ms; /* of a scratch sandbox; the second is a wall time. 0 is never */
    bool is_pod; /* `engine` is then the cluster of the config, and `endpoint` stays Docker's */
    bool may_add_workspace; /* the command is `up`, or an editor's */
};
#define OWNED_SANDBOX CLEANUP(sandbox_free)

/* Reads the settings and the pin, and names the instance if either has a name. It changes nothing,
 * and asks neither the engine nor GitHub. */
bool sandbox_open(struct sandbox *sandbox, struct err *err);
bool sandbox_open_with(struct sandbox *sandbox, const struct strs *overrides, struct err *err);
void sandbox_free(struct sandbox *sandbox);

/* Whether the workspace is one, or was chosen to become one: it is not merely the current folder.
 */
bool sandbox_workspace_is_explicit(const struct sandbox *sandbox);

/* Names the instance: by the setting, else the pin, else this account, else the OS user. If another
 * workspace has that instance, the folder's name is added. */
bool sandbox_name(struct sandbox *sandbox, const struct account *account, struct err *err);

/* What is stored of layout.environment. Naming a sandbox loads it. */
struct state_key environment_key(const struct sandbox *sandbox);
void environment_load(struct sandbox *sandbox);
bool environment_save(const struct sandbox *sandbox, struct err *err);
void environment_delete(const struct sandbox *sandbox);

bool sandbox_connect(struct sandbox *sandbox, struct err *err);

/* Makes it a pod of SANDBOX_CLUSTER, whose text becomes CONTEXT/NAMESPACE. */
bool sandbox_choose_cluster(struct sandbox *sandbox, struct err *err);
/* A copy on the engine that has its images. It borrows all from the original, and is not freed. */
bool sandbox_on_docker(const struct sandbox *sandbox, struct sandbox *copy, struct err *err);
/* Fails in a pod, and says so. */
bool sandbox_require_docker(const struct sandbox *sandbox, const char *what, struct err *err);

/* Serialises changes to the instance's container, image tag and volumes. */
int sandbox_lock(const struct sandbox *sandbox, struct err *err);

/* A container that is up on another workspace is refused. */
bool sandbox_inspect(const struct sandbox *sandbox, struct container_info *container,
                     struct err *err);
bool sandbox_is_gated(const struct sandbox *sandbox);
void sandbox_labels(const struct sandbox *sandbox, struct strs *labels); /* of all that it makes */

/* A name for this instance on this engine. */
struct state_key sandbox_key(const struct sandbox *sandbox);

void sandbox_invalidate_conn_cache(const struct sandbox *sandbox); /* until it is next saved */

/* Fills in the endpoint. It asks nothing of the engine. */
bool sandbox_choose_endpoint(struct sandbox *sandbox, struct err *err);

/* Only a scratch sandbox can be on a remote engine. This does not connect either. */
bool sandbox_require_local_engine(struct sandbox *sandbox, struct err *err);

/* The control channel to PID 1: its socket where the engine shares our kernel, else the engine. */

struct sandbox_address {
    struct engine engine;
    enum transport transport;
    char container_id[96];
    char image_id[96];
    char channel[96]; /* the name of the socket's folder; empty if there is none */
};

struct sandbox_address channel_address_of(const struct sandbox *sandbox,
                                          const struct container_info *container);
bool channel_open(const struct sandbox_address *address, struct conn *conn, struct err *err);

/* For a process of ours that has to reach the same engine. */

void engine_add_words(const struct engine *engine, struct strs *argv);
bool engine_from_words(char *const *words,
                       struct engine *engine); /* false unless it is a cluster */

/* A request is queued with the protocol's version. fields is optional. */
void channel_queue(struct conn *conn, enum frame_type type, const struct buf *fields);
/* Sends what is queued, and takes the reply, which must be DONE. It is valid until the next. */
bool channel_reply(struct conn *conn, struct frame *reply, struct err *err);
bool channel_request(struct conn *conn, enum frame_type type, const struct buf *fields,
                     struct frame *reply, struct err *err); /* both */

/* Keeps a scratch sandbox from counting as idle, until conn is closed. */
bool channel_hold(const struct sandbox_address *address, struct conn *conn, struct err *err);

char *channel_folder(const char *name);
bool channel_folder_make(const char *name, struct err *err);
void channel_folder_remove(const char *name);

/* For a hint: the flag that makes a command act on such a sandbox, with a space after it, or "". */
char *sandbox_flag_text(const char *scratch_id, bool is_devcontainer);
