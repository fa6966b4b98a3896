/* The Kubernetes back end. A sandbox and its gate are the two containers of one bare pod. The
 * gate's name is the sandbox's with GATE_SUFFIX. */
#pragma once

#include "backend/backend.h"

#include <errno.h>

#define CLUSTER_PROXY_OPTION "--cluster-proxy"
#define GATE_SUFFIX "-gate"

extern const struct backend kubernetes_backend;

/* The user's kubectl owns kubeconfig, TLS and logins. Its files must be out of containers' reach.
 */
struct kubectl {
    const char *program;
    struct strs files; /* of kubeconfig */
};
void kubectl_find_files(struct strs *files);

/* CONTEXT/NAMESPACE, for a name that may lack the second. */
char *cluster_resolve(const struct kubectl *kubectl, const char *name, struct err *err);
/* Takes a resolved name. It starts `kubectl proxy` if none runs, and asks the cluster nothing. */
bool cluster_connect(const struct kubectl *kubectl, const char *name, struct engine *engine,
                     struct err *err);
bool cluster_proxy_main(char *const *argv, struct err *err);
struct engine cluster_engine(const char *socket, const char *namespace); /* of a known proxy */

/* Fails with the rights that the user lacks. version gets the server's. */
bool cluster_check_rights(const struct engine *engine, struct buf *version, struct err *err);

/* Returns when both containers run, or fails with the cluster's reason. It is a failure, too, if
 * they have been restarted more often than `restarts`. */
bool pod_await(const struct engine *engine, const char *name, int64_t restarts, struct err *err);
bool pod_refuse(const char *unasked, struct err *err); /* always false */
int64_t pod_restarts(const struct container_info *container);
#define POD_PULL_FAILED ENOEXEC /* the cause of such a failure */
