/* What only a scratch sandbox in a cluster needs. */
#include "scratch/work.h"

#include "egress/egress.h"
#include "protocol/paths.h"

#include <fcntl.h>
#include <sodium.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

enum {
    COLLECT_DELAY_MS = 1000
};

bool pod_choose_settings(struct sandbox *sandbox, struct err *err)
{
    const struct config *config = sandbox->layout.config;
    const char *unsupported =
        config->strict               ? "strict mode, in which commands cannot change PID 1's files,"
        : sandbox->devcontainer_file ? "--devcontainer"
        : config->services.count     ? SERVICE_PREFIX "*"
        : strstr(config_text(config, SET_HOSTS), ":host-gateway") ? "host-gateway in SANDBOX_HOSTS"
                                                                  : NULL;
    sandbox->is_pod = true;
    if (unsupported)
        return sandbox_require_docker(sandbox, unsupported, err);
    if (*config->registry)
        return sandbox_choose_cluster(sandbox, err);
    err_usage(err, "SANDBOX_CLUSTER needs a registry that the nodes can pull from");
    return err_hint(err, "Run `sandbox config set SANDBOX_REGISTRY HOST/PATH`.");
}

bool pod_try(struct sandbox *sandbox, const char *image_id, struct err *err)
{
    OWNED char *id = str_fmt("%08x", randombytes_random());
    OWNED_PLAN struct mount_plan plan = {0};
    OWNED_STRS struct strs volumes = {0};
    struct sandbox on_docker;
    struct sandbox_spec spec;
    scratch_name(sandbox, id);
    mount_plan_for_scratch(&plan);
    strs_add(&volumes, "workspace=" PATH_SCRATCH_VOLUME);
    if (!sandbox_spec_init(&spec, sandbox, &plan.mounts, err) ||
        (*image_id && !sandbox_on_docker(sandbox, &on_docker, err)))
        return false;
    const char *any = sandbox->layout.config->registry;
    OWNED_JSON json_t *pushed =
        *image_id ? image_push(&on_docker, image_id, err)
                  : json_pack("{s:s+,s:s+,s:s}", "sandbox", any, "/sandbox", "gate", any,
                              "/sandbox-gate", "architecture", "amd64");
    spec.volumes = &volumes;
    spec.pushed = pushed;
    spec.is_dry_run = !*image_id;
    if (!pushed)
        return false;
    bool ok = sandbox_spec_create(&spec, err) &&
              (spec.is_dry_run || pod_await_ready(sandbox, &(struct container_info){0}, err));
    return (spec.is_dry_run ||
            container_remove(&sandbox->engine, sandbox->names.container, ok ? err : ERR_IGNORED)) &&
           ok;
}

static bool collect(void *context, struct buf *output, struct err *err)
{
    (void)output;
    OWNED_SCRATCH struct scratch scratch = SCRATCH_NONE;
    OWNED_FETCHED_WORK struct fetched_work fetched = FETCHED_WORK_NONE;
    return scratch_fetch_work(context, &scratch, &fetched, err) &&
           (!fetched.is_last_collected || err_set(err, "its pod is lost"));
}

bool pod_collect_work(struct sandbox *sandbox, struct err *err)
{
    return job_run(collect, sandbox, NULL, err) ||
           err_context(err, "the host has no copy of this run's work");
}

/* The lock says that a collection has yet to begin. */
void pod_collect_work_soon(struct sandbox *sandbox)
{
    OWNED_SCRATCH struct scratch scratch = SCRATCH_NONE;
    OWNED char *path = scratch_load(sandbox->names.scratch, &scratch, ERR_IGNORED)
                           ? path_join(scratch.folder, "collecting")
                           : NULL;
    OWNED_FD int waiting = path ? file_open_or_create(AT_FDCWD, path, O_RDONLY, 0600) : -1;
    if (waiting < 0 || flock(waiting, LOCK_EX | LOCK_NB) < 0 || proc_fork_daemon(waiting) != 0)
        return;
    clock_sleep_ms(COLLECT_DELAY_MS);
    close(PROC_KEPT_FD);
    if (scratch_exists(scratch.id) && collect(sandbox, NULL, ERR_IGNORED) &&
        sandbox_is_gated(sandbox))
        gate_collect_refusals(sandbox, &sandbox->engine);
    _exit(0);
}
