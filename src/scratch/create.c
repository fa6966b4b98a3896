/* Making a scratch sandbox: from our image, from a snapshot, or by taking one from a pool. */
#include "scratch/scratch.h"

#include "egress/egress.h"
#include "events/events.h"
#include "sandbox/environment.h"
#include "scratch/fill.h"
#include "scratch/pool.h"
#include "scratch/staging.h"

#include <stdlib.h>

#define KEY_SEEDS "seed_files" /* the digest of those that a pool's sandbox got */

struct creation {
    struct sandbox *sandbox;
    struct scratch *scratch;
    const struct scratch_request *request;
    const struct scratch_run *run;
    struct name_file *name; /* optional; locked */
    int lock;
    struct job packer;
    struct conn cloning;
    bool is_checked; /* a claimed one's clone, against the host */
};
#define CREATION(sandbox, scratch, request, run) \
    ((struct creation){sandbox, scratch, request, run, NULL, -1, JOB_NONE, CONN_CLOSED, false})

static void fill_in_record(const struct creation *self)
{
    const struct sandbox *sandbox = self->sandbox;
    const struct config *config = sandbox->layout.config;
    struct scratch *scratch = self->scratch;
    OWNED char *name = identity_git_name(config, &sandbox->pin, sandbox->names.login);
    OWNED char *email = identity_git_email(config, &sandbox->pin, sandbox->names.login);
    scratch_set(scratch, "login", sandbox->names.login);
    scratch_set(scratch, "workspace", sandbox->layout.workspace);
    scratch_set(scratch, "repository", self->request->top);
    scratch_set(scratch, "engine", sandbox->endpoint.address);
    if (sandbox->is_pod)
        scratch_set(scratch, KEY_CLUSTER, config->cluster);
    scratch_set(scratch, "created", clock_iso(clock_wall_us()).text);
    scratch_set(scratch, "git_name", name);
    scratch_set(scratch, "git_email", email);
    scratch_set(scratch, "run", self->run ? self->run->id : NULL);
    scratch_set(scratch, "name", self->name ? self->request->name : NULL);
    json_object_update(scratch->state, self->request->facts);
    if (self->request->ttl_ms)
        json_object_set_new(scratch->state, KEY_EXPIRES,
                            json_integer(clock_wall_us() / 1000 + self->request->ttl_ms));
    scratch_load_timers(self->sandbox, scratch);
    json_object_set_new(scratch->state, "account_id", json_integer(sandbox->pin.account.id));
    if (self->request->snapshot)
        scratch_set(scratch, KEY_IMAGE, snapshot_text(self->request->snapshot, "image_id"));
    scratch_save_settings(sandbox, scratch);
    storage_choose(scratch, config->skills.count);
}

static bool pack(void *context, struct buf *fields, struct err *err)
{
    const struct creation *self = context;
    return scratch_prepare(&self->sandbox->layout, self->request->top, self->scratch, fields, err);
}

/* The repository is packed while the container starts. */
static bool begin(struct up *up, struct err *err)
{
    struct creation *self = up->options->context;
    struct sandbox *sandbox = up->sandbox;
    scratch_set(self->scratch, KEY_REF, self->request->ref);
    OWNED_FD int runs = runs_folder_make(&sandbox->layout, err);
    if (runs < 0 ||
        (!self->request->parent_gate && !job_start(&self->packer, JOB_DETACHED, pack, self, err)))
        return false;
    if (!sandbox_connect(sandbox, err) || !scratch_identify(up, self->scratch->id, err))
        return false;
    self->lock = sandbox_lock(sandbox, err);
    up->repository = self->request->top;
    fill_in_record(self);
    return self->lock >= 0;
}

/* A snapshot's files fit only the environment that they were made in. */
static bool choose_environment(struct sandbox *sandbox, const struct snapshot *snapshot,
                               struct err *err)
{
    json_t *kept = snapshot ? json_at(snapshot->state, KEY_ENVIRONMENT) : NULL;
    const char *file = sandbox->devcontainer_file;
    if (snapshot && file && !str_eq(file, json_text_at(kept, "file"))) {
        err_usage(err, "the snapshot %s was not made with %s", snapshot->name, file);
        return err_hint(err,
                        "Leave --devcontainer out, or make a snapshot of a sandbox that has it.");
    }
    if (!kept)
        return environment_make(sandbox, IMAGE_IF_NEEDED, err);
    sandbox->layout.environment = json_incref(kept);
    return true;
}

/* The record comes before any container, so that whatever a kill leaves behind can be found. */
static bool open_new(struct up *up, struct err *err)
{
    struct creation *self = up->options->context;
    const struct snapshot *snapshot = self->request->snapshot;
    if (!begin(up, err) || !scratch_save(self->scratch, err))
        return false;
    storage_list_volumes(up->sandbox, self->scratch, &up->volumes);
    if (!choose_environment(up->sandbox, snapshot, err))
        return false;
    if (!snapshot)
        return image_inputs_make(up->sandbox->layout.config, &up->inputs, err);
    up->image = snapshot_text(snapshot, "image_id");
    return snapshot_check_image(up->sandbox, snapshot, err);
}

static bool inspect_new(struct up *up, struct err *err)
{
    return sandbox_inspect(up->sandbox, &up->container, err);
}

/* The sandbox is then set up while git checks the files out. */
static bool send_clone(struct up *up, struct err *err)
{
    struct creation *self = up->options->context;
    OWNED_BUF struct buf fields = {0};
    return cancel_await(self->packer.conn.fd, POLLIN, 0, err) &&
           job_finish(&self->packer, &fields, err) &&
           scratch_fill(up->sandbox, self->scratch, &up->container, &fields,
                        &self->request->seed_files, &self->cloning, err);
}

static bool await_clone(struct up *up, struct err *err)
{
    struct creation *self = up->options->context;
    return self->cloning.fd < 0 || scratch_await_clone(self->scratch, &self->cloning, err);
}

/* A fork has its parent's past, and the hosts that were allowed or denied there. */
static bool inherit(struct up *up, struct err *err)
{
    const struct creation *self = up->options->context;
    json_t *parent = self->request->parent_gate;
    OWNED_JSON json_t *gate = gate_state_load(up->sandbox, err);
    json_object_set(gate, GATE_GRANTED, json_at(parent, GATE_GRANTED));
    json_object_set(gate, GATE_DENIED, json_at(parent, GATE_DENIED));
    return gate && (!sandbox_is_gated(up->sandbox) || gate_state_save(up->sandbox, gate, err)) &&
           snapshot_give_history(self->request->snapshot, self->scratch, err);
}

static bool update_clone(struct up *up, struct err *err)
{
    struct creation *self = up->options->context;
    if (self->is_checked)
        return true;
    self->is_checked = true;
    return send_clone(up, err) && await_clone(up, err);
}

/* Other skills or agents' settings have to be in place before the set-up. */
static bool open_claimed(struct up *up, struct err *err)
{
    struct creation *self = up->options->context;
    bool has_seeds =
        str_eq(scratch_text(self->scratch, KEY_SEEDS), digest_buf(&self->request->seed_files).hex);
    if (!has_seeds || !str_eq(scratch_text(self->scratch, "repository"), self->request->top))
        host_state_begin(self->scratch, "");
    if (!begin(up, err) || !inspect_new(up, err))
        return false;
    if (!up->container.state)
        return err_set(err, "its container was removed");
    return has_seeds || (container_resume(up->sandbox, &up->container, err) &&
                         inspect_new(up, err) && update_clone(up, err));
}

static bool publish_id(const struct creation *self, struct err *err)
{
    if (self->run)
        self->run->has_id(self->run->context, self->scratch);
    return !self->name || name_give(self->name, self->scratch->id, self->request->digest, err);
}

/* The event comes first, so that no kill leaves a sandbox without one. Whoever acts on it waits for
 * our lock. */
static bool make_ready(const struct creation *self, const struct conn_cache *cache, struct err *err)
{
    struct scratch *scratch = self->scratch;
    const struct scratch_request *request = self->request;
    if (request->finish && !request->finish(self->sandbox, scratch, cache, request->context, err))
        return false;
    host_state_begin(scratch, "");
    json_object_del(scratch->state, KEY_POOL);
    json_object_del(scratch->state, KEY_SEEDS);
    scratch_set(scratch, "phase", PHASE_READY);
    scratch_add_event(scratch, EVENT_SCRATCH_CREATED,
                      json_pack("{s:s,s:O?}", "base_commit", scratch_text(scratch, "base"), "run",
                                json_at(scratch->state, "run")));
    return scratch_save(scratch, err);
}

/* On a failure the sandbox is removed, if it got as far as its lock or was a pool's. */
static bool bring_up(struct creation *self, const struct sandbox_kind *kind, bool skips_setup,
                     struct conn_cache *cache, struct err *err)
{
    struct scratch *scratch = self->scratch;
    bool exists = kind->open == open_claimed;
    self->sandbox->kind = kind;
    bool ok =
        publish_id(self, err) &&
        sandbox_up(self->sandbox, &(struct up_options){.skips_setup = skips_setup, .context = self},
                   cache, err);
    job_release(&self->packer);
    conn_close(&self->cloning);
    OWNED_FD int lock = self->lock;
    ok = ok && (skips_setup || make_ready(self, cache, err));
    struct err cleanup;
    if (!ok && !(lock >= 0 ? scratch_remove(self->sandbox, scratch, NULL, &cleanup)
                 : exists  ? scratch_destroy(scratch->id, true, &cleanup)
                           : scratch_delete_state(scratch, &cleanup)))
        log_warning("%s; `sandbox scratch destroy %s` tries again", cleanup.text, scratch->id);
    return ok;
}

static const struct sandbox_kind new_kind = {open_new, inspect_new, send_clone, await_clone};
static const struct sandbox_kind fork_kind = {open_new, inspect_new, inherit, await_clone};
static const struct sandbox_kind claimed_kind = {open_claimed, inspect_new, NULL, update_clone};

/* What is wrong with a pool's sandbox need not be wrong with a new one. */
static bool claim(struct creation self, struct conn_cache *cache, bool *needs_fill)
{
    struct err err;
    if (!sandbox_choose_endpoint(self.sandbox, &err) ||
        !pool_claim(self.sandbox, self.request->snapshot, self.scratch, needs_fill))
        return false;
    if (bring_up(&self, &claimed_kind, false, cache, &err))
        return true;
    log_note("a sandbox of the pool could not be used: %s", err.text);
    scratch_free(self.scratch);
    return false;
}

/* Loads the sandbox that has the name, if one has. What a killed caller left half made goes. */
static bool find_named(const struct name_file *name, struct scratch *found, struct err *err)
{
    OWNED_SCRATCH struct scratch scratch = SCRATCH_NONE;
    if (!*name->id || !scratch_exists(name->id))
        return true;
    if (!scratch_load(name->id, &scratch, err))
        return false;
    if (str_eq(scratch_text(&scratch, "phase"), PHASE_READY))
        return scratch_load(name->id, found, err);
    return scratch_destroy(name->id, true, err) || !scratch_exists(name->id);
}

static bool check_same_request(const struct scratch_request *request, const struct name_file *name,
                               struct err *err)
{
    if (str_eq(name->request.hex, request->digest.hex))
        return true;
    err_usage(err,
              "the name %s belongs to the scratch sandbox %s, which was made of something else",
              request->name, name->id);
    err_code(err, CODE_NAME_TAKEN);
    return err_hint(err, "Choose another name, or destroy that one.");
}

static bool make(struct creation self, struct conn_cache *cache, struct err *err)
{
    const struct scratch_request *request = self.request;
    bool is_fork = request->parent_gate != NULL, needs_fill = false;
    bool may_have_pool = request->snapshot && !is_fork;
    OWNED_FD int ticket = -1;
    if (!scratch_queue_wait(self.sandbox, &ticket, err))
        return false;
    OWNED_FD int hold = may_have_pool ? snapshot_hold(request->snapshot, err) : -1;
    if (may_have_pool && hold < 0)
        return false;
    bool ok = (may_have_pool && claim(self, cache, &needs_fill)) ||
              (scratch_new(self.scratch, err) &&
               bring_up(&self, is_fork ? &fork_kind : &new_kind, false, cache, err));
    if (ok && needs_fill)
        pool_fill_in_background(self.sandbox, request->snapshot);
    return ok;
}

bool scratch_create(struct sandbox *sandbox, const struct scratch_request *request,
                    const struct scratch_run *run, struct scratch *scratch,
                    struct conn_cache *cache, struct err *err)
{
    struct creation self = CREATION(sandbox, scratch, request, run);
    OWNED_NAME_FILE struct name_file name = NAME_FILE_NONE;
    scratch_expire_all();
    if (!request->name)
        return make(self, cache, err);
    if (!name_lock(SCRATCH_NAMES, request->name, &name, err) || !find_named(&name, scratch, err))
        return false;
    if (scratch->state && !run)
        return check_same_request(request, &name, err);
    if (scratch->state) {
        log_note("the run's scratch sandbox has no name, since %s has that one", scratch->id);
        scratch_free(scratch);
        name_unlock(&name);
        return make(self, cache, err);
    }
    self.name = &name;
    bool ok = make(self, cache, err);
    name_unlock(&name);
    if (!ok && !scratch_exists(name.id))
        name_remove(SCRATCH_NAMES, request->name, name.id);
    return ok;
}

bool scratch_create_for_pool(struct sandbox *sandbox, const struct scratch_request *request,
                             struct scratch *scratch, struct err *err)
{
    OWNED_FD int hold = snapshot_hold(request->snapshot, err);
    if (hold < 0 || !scratch_new(scratch, err))
        return false;
    scratch_set(scratch, KEY_POOL, request->snapshot->key.text);
    scratch_set(scratch, KEY_SEEDS, digest_buf(&request->seed_files).hex);
    return bring_up(&CREATION(sandbox, scratch, request, NULL), &new_kind, true,
                    &(struct conn_cache){0}, err);
}
