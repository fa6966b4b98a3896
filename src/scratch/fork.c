/* `scratch fork`: a snapshot that lasts only until the new sandboxes are made. */
#include "scratch/snapshot.h"

#include "egress/egress.h"

enum {
    AT_ONCE = 4
};

struct forking {
    struct sandbox *sandbox;
    const struct scratch_request *request;
};

static bool make_one(void *context, struct buf *id, struct err *err)
{
    const struct forking *self = context;
    OWNED_SCRATCH struct scratch made = SCRATCH_NONE;
    self->sandbox->names.scratch = NULL; /* the parent takes a place in the queue like any other */
    if (!scratch_create(self->sandbox, self->request, NULL, &made, &(struct conn_cache){0}, err))
        return false;
    buf_add(id, made.id);
    return true;
}

static bool make_some(struct forking *self, size_t count, struct strs *ids, struct err *err)
{
    struct job jobs[AT_ONCE];
    size_t started = 0;
    bool ok = true;
    while (ok && started < count) {
        jobs[started] = JOB_NONE;
        ok = job_start(&jobs[started++], JOB_ATTACHED, make_one, self, err);
    }
    for (size_t i = 0; i < started; i++) {
        OWNED_BUF struct buf id = {0};
        ok = job_finish(&jobs[i], &id, ok ? err : ERR_IGNORED) && ok;
        job_release(&jobs[i]);
        if (id.len)
            strs_add(ids, id.data);
    }
    return ok;
}

bool scratch_fork(struct sandbox *sandbox, struct scratch *scratch, size_t count, struct strs *ids,
                  struct err *err)
{
    static const char *const inherited[] = {"labels", KEY_IDLE, KEY_EXPIRES, KEY_FOR_MCP};
    int64_t most = sandbox->layout.config->scratch_max;
    if (most && (int64_t)count >= most)
        return err_usage(err, "%zu forks and their parent pass SANDBOX_SCRATCH_MAX, which is %lld",
                         count, (long long)most);
    OWNED_JSON json_t *facts = json_object();
    for (size_t i = 0; i < COUNT(inherited); i++)
        json_object_set(facts, inherited[i], json_at(scratch->state, inherited[i]));
    struct snapshot snapshot = SNAPSHOT_NONE;
    OWNED_JSON json_t *gate = gate_state_load(sandbox, err);
    bool ok = gate && snapshot_create(sandbox, scratch, NULL, &snapshot, err);
    struct scratch_request request = {.top = (char *)scratch_text(scratch, "repository"),
                                      .snapshot = &snapshot,
                                      .parent_gate = gate,
                                      .facts = facts};
    for (size_t left = count, some; ok && left; left -= some) {
        some = left < AT_ONCE ? left : AT_ONCE;
        ok = make_some(&(struct forking){sandbox, &request}, some, ids, err);
    }
    snapshot_free(&snapshot);
    if (sandbox->engine.backend && !sandbox->is_pod)
        snapshot_remove_unfinished(sandbox);
    return ok;
}
