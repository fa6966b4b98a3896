/* `up`: open the sandbox, build its spec, let reconcile decide, apply that, and set it up. */
#include "sandbox/up.h"

#include "audit/audit.h"
#include "egress/egress.h"
#include "policy/block/block.h"
#include "protocol/paths.h"
#include "run/record/record.h"
#include "sandbox/environment.h"
#include "sandbox/reconcile.h"
#include "services/services.h"
#include "verify/verify.h"
#include "volumes/volumes.h"

#include <stdio.h>
#include <string.h>

enum {
    MOUNTS_SETTLE_MS = 1500
};

/* Only a workspace's sandbox has mounts from the host, and with them an audit. */
static bool is_workspace_sandbox(const struct up *up)
{
    return !up->sandbox->names.scratch;
}

static struct wanted wanted_of(const struct up *up)
{
    const struct config *config = up->sandbox->layout.config;
    return (struct wanted){
        {config->network, config->strict}, up->options->recreate, !is_workspace_sandbox(up)};
}

static bool refuse(const struct up *up, enum reason reason, struct err *err)
{
    if (reason == REASON_LOST_MOUNT)
        return false; /* the set-up has named it */
    err_refuse(err, "to use %s as it is: it was started without the wall that %s asks for",
               up->sandbox->names.container,
               setting_rows[reason == REASON_LACKS_STRICT ? SET_STRICT : SET_NETWORK].name);
    err_code(err, CODE_NEEDS_RECREATE);
    return err_hint(err,
                    "Run `sandbox up --recreate`. It ends what runs there, after an autosave.");
}

/* A refusal comes before the pin or an image is touched. A container with higher walls than the
 * settings keeps them, even if it is stopped, so that a restart of the engine lowers none. */
static bool inspect_workspace(struct up *up, struct err *err)
{
    struct sandbox *sandbox = up->sandbox;
    if (!sandbox_inspect(sandbox, &up->container, err))
        return false;
    struct wanted wanted = wanted_of(up);
    struct isolation_level has = container_isolation(&up->container);
    struct decision decision =
        reconcile(&wanted, &(struct observed){.state = up->container.state, .isolation = has});
    if (decision.action == ACTION_REFUSE)
        return refuse(up, decision.reason, err);
    if (wanted.recreate)
        return true;
    if (has.network > wanted.isolation.network || has.strict > wanted.isolation.strict)
        log_warning("%s keeps the %sSANDBOX_NETWORK=%s and the rules that it was started with; "
                    "`sandbox up --recreate` applies your settings",
                    sandbox->names.container, has.strict ? "SANDBOX_STRICT=1, " : "",
                    network_name(has.network));
    return isolation_adopt(sandbox, &up->container, err);
}

static bool lock_workspace(struct up *up, struct err *err)
{
    struct sandbox *sandbox = up->sandbox;
    if (!sandbox_name(sandbox, &up->identity.token_info.account, err))
        return false;
    up->lock = sandbox_lock(sandbox, err);
    if (up->lock < 0)
        return false;
    mount_leftovers_remove(&sandbox->layout, sandbox->names.login);
    mount_hooks_write_back(&sandbox->layout, sandbox->names.login);
    return inspect_workspace(up, err);
}

/* Everything that can refuse comes before the pin is written. */
static bool open_workspace(struct up *up, struct err *err)
{
    struct sandbox *sandbox = up->sandbox;
    struct layout *layout = &sandbox->layout;
    if (!image_inputs_make(layout->config, &up->inputs, err) ||
        !sandbox_require_local_engine(sandbox, err) || !sandbox_connect(sandbox, err))
        return false;
    OWNED_FD int lock = pin_lock(layout->workspace, err);
    if (lock < 0 || !pin_load(layout->workspace, &sandbox->pin, err))
        return false;
    bool is_named = *layout->config->login || *sandbox->pin.login;
    if (is_named && !lock_workspace(up, err))
        return false;
    enum github_check_policy policy = !up->options->is_explicit         ? GITHUB_CHECK_IF_UNSEEN
                                      : container_is_up(&up->container) ? GITHUB_CHECK_IF_OLD
                                                                        : GITHUB_CHECK_ALWAYS;
    if (!identity_resolve(layout, &sandbox->pin, policy, &up->identity, err) ||
        (!is_named && !lock_workspace(up, err)))
        return false;
    if (layout->is_devcontainer) { /* its build must not hold up the workspace's other sandboxes */
        if (!identity_register(sandbox, &up->identity, err))
            return false;
        fd_close(&lock);
    }
    return environment_choose(up, err) &&
           mount_plan_make(layout, sandbox->names.login, sandbox->engine.socket, &up->plan, err) &&
           (layout->is_devcontainer || identity_register(sandbox, &up->identity, err));
}

static const struct sandbox_kind workspace_kind = {.open = open_workspace,
                                                   .inspect = inspect_workspace};

static void warn_unused_rules(const struct sandbox *sandbox)
{
    if (sandbox->layout.config->network != NETWORK_OPEN)
        return;
    if (sandbox->layout.config->mask.count)
        log_warning("the variables of SANDBOX_MASK are left out: masking needs "
                    "`sandbox config set SANDBOX_NETWORK allowlist`");
    if (*config_text(sandbox->layout.config, SET_DENY))
        log_warning("SANDBOX_DENY restricts nothing here: it needs "
                    "`sandbox config set SANDBOX_NETWORK allowlist`");
    if (sandbox->layout.config->text[SET_PUSH_OWNERS])
        log_warning("SANDBOX_PUSH_OWNERS restricts nothing here: it needs "
                    "`sandbox config set SANDBOX_NETWORK allowlist`");
}

static void warn_at_start(const struct sandbox *sandbox, const struct identity *identity,
                          const struct mount_plan *plan)
{
    const struct layout *layout = &sandbox->layout;
    if (!identity->token.secret)
        log_warning("no GitHub token was found, so gh, pushes and private clones will not work%s; "
                    "run `gh auth login` or set GH_TOKEN, then `sandbox up`",
                    sandbox->layout.config->network == NETWORK_OPEN ? " without a login inside"
                                                                    : "");
    warn_unused_rules(sandbox);
    if (*layout->config->cluster && !sandbox->names.scratch)
        log_note("this sandbox mounts your workspace, so it runs on the engine; only scratch "
                 "sandboxes run in SANDBOX_CLUSTER");
    if (layout->workspace_is_fallback)
        log_note("the workspace is %s, since the default would hold your whole home folder",
                 layout->workspace);
    if (mounts_at(&plan->mounts, PATH_PROJECTS))
        log_note("mounting the work projects in %s at " PATH_PROJECTS
                 ", to be tested and not committed to",
                 mounts_at(&plan->mounts, PATH_PROJECTS)->source);
    if (plan->unprotected.count)
        log_note(
            "no mount can protect %s%s; `sandbox audit` watches, and `sandbox doctor` lists them",
            plan->unprotected.items[0], plan->unprotected.count > 1 ? " and more" : "");
    for (size_t i = 0; i < plan->worktrees_without_repo.count; i++)
        log_note("git will not work inside in %s: it is a linked worktree of a repository that is "
                 "not mounted",
                 plan->worktrees_without_repo.items[i]);
}

static bool ensure_image(struct up *up, struct err *err)
{
    OWNED_OBJECT struct object_info image = {0};
    struct sandbox on_docker;
    up->has_image = sandbox_on_docker(up->sandbox, &on_docker, err) &&
                    image_ensure(&on_docker, &up->inputs, IMAGE_IF_NEEDED, &image, err);
    (void)snprintf(up->spec.image_id, sizeof up->spec.image_id, "%.95s", image.id);
    return up->has_image;
}

static bool build_spec(struct up *up, struct err *err)
{
    const struct container_info *container = &up->container;
    up->has_image = false;
    if (!sandbox_spec_init(&up->spec, up->sandbox, &up->plan.mounts, err))
        return false;
    up->spec.volumes = &up->volumes;
    if (!ports_choose(up->sandbox, up->options->ports, up->options->is_explicit,
                      !container_is_up(container) || up->options->recreate, container, &up->ports,
                      err))
        return false;
    const char *of_repository = json_text_at(up->sandbox->layout.environment, "imageId");
    if (*of_repository && !up->image) {
        (void)snprintf(up->spec.image_id, sizeof up->spec.image_id, "%s", of_repository);
        up->has_image = true;
        return true;
    }
    if (up->image) {
        (void)snprintf(up->spec.image_id, sizeof up->spec.image_id, "%s", up->image);
        up->has_image = up->spec.is_snapshot = true;
    }
    if (!is_workspace_sandbox(up))
        return true;
    /* A command does not wait for a build that it could not use. */
    if (!container_is_up(container) || up->options->is_explicit)
        return ensure_image(up, err);
    if (image_inputs_matches(&up->inputs, &container->labels))
        memcpy(up->spec.image_id, container->image_id, sizeof up->spec.image_id);
    return true;
}

static struct observed observe(struct up *up)
{
    const struct container_info *container = &up->container;
    struct observed observed = {.state = container->state,
                                .isolation = container_isolation(container)};
    strs_free(&up->changed);
    if (!container->state || !is_workspace_sandbox(up))
        return observed;
    audit_note_container(up->sandbox, container);
    sandbox_spec_drift(&up->spec, container, &up->changed);
    strs_add_all(&up->changed, &up->outdated);
    observed.settings_differ = up->changed.count != 0;
    observed.mounts = mount_diff_of(container, &up->plan);
    observed.started_elsewhere = observed.mounts.has_stale &&
                                 !mount_diff_is_our_start(sandbox_key(up->sandbox).text, container);
    return observed;
}

/* For a container that is up, whose gate may not be. */
static bool keep(struct up *up, struct err *err)
{
    const struct sandbox *sandbox = up->sandbox;
    OWNED char *changed = strs_join(&up->changed, ", ");
    if (*changed)
        log_warning("%s changed, and the running sandbox does not have that; "
                    "`sandbox up --recreate` applies it",
                    changed);
    if (up->container.state == CONTAINER_PAUSED &&
        !credential_watch_allow_unpause(sandbox, &up->plan, err))
        return false;
    if (!container_resume(sandbox, &up->container, err))
        return false;
    up->container.state = CONTAINER_RUNNING;
    if (is_workspace_sandbox(up) && !mount_plan_refresh(&sandbox->layout, &up->plan, err))
        return false;
    return !sandbox_is_gated(sandbox) || gate_ensure(&up->spec, &up->container, err);
}

static bool push_images(struct up *up, struct err *err)
{
    struct sandbox on_docker;
    if (!up->pushed && sandbox_on_docker(up->sandbox, &on_docker, err))
        up->pushed = image_push(&on_docker, up->spec.image_id, err);
    up->spec.pushed = up->pushed;
    return up->pushed != NULL;
}

/* The gate's connection opens while the clone goes in. */
static bool start_pod(struct up *up, struct err *err)
{
    const struct sandbox *sandbox = up->sandbox;
    OWNED_JOB struct job gate = JOB_NONE;
    up->is_new = !up->container.state;
    if (up->is_new && ((!up->has_image && !ensure_image(up, err)) || !push_images(up, err)))
        return false;
    up->started = up->is_new;
    if (up->is_new && !sandbox_spec_create(&up->spec, err))
        return false;
    if (!container_resume(sandbox, &up->container, err)) {
        if (err->cause == POD_PULL_FAILED) /* the registry may have dropped it */
            image_forget_pushed(sandbox, up->spec.image_id);
        return false;
    }
    if (!sandbox_inspect(sandbox, &up->container, err) ||
        !gate_ensure_async(&up->spec, &up->container, &gate, err))
        return false;
    up->is_filled = up->kind->fill != NULL;
    return (!up->kind->fill || up->kind->fill(up, err)) && job_finish(&gate, NULL, err);
}

/* The gate starts, and the audit takes its baseline, while the container does. */
static bool start(struct up *up, struct err *err)
{
    const struct sandbox *sandbox = up->sandbox;
    bool is_new = up->is_new = !up->container.state;
    OWNED_JOB struct job gate = JOB_NONE;
    OWNED_JOB struct job baseline = JOB_NONE;
    if (is_new && !up->has_image && !ensure_image(up, err))
        return false;
    /* Something else may have removed the last container, and left its state and its gate. In
     * strict mode, no warm command may come before `verify`. */
    if (is_new || sandbox->layout.config->strict)
        conn_cache_delete(sandbox);
    if (is_new && !environment_save(sandbox, err))
        return false;
    if (is_new && gate_state_exists(sandbox) && !gate_remove(sandbox, err))
        return false;
    if (!gate_ensure_async(&up->spec, &up->container, &gate, err))
        return false;
    if (is_workspace_sandbox(up) && (!mount_plan_prepare(&sandbox->layout, &up->plan, err) ||
                                     !audit_begin_async(sandbox, &up->plan.mounts, &baseline, err)))
        return false;
    /* A stopped container may run what was left in it as soon as it starts. */
    if (is_new ? !sandbox_spec_create(&up->spec, err) : !job_finish(&baseline, NULL, err))
        return false;
    up->started = true;
    if (!container_resume(sandbox, &up->container, err) ||
        !sandbox_inspect(sandbox, &up->container, err))
        return false;
    int64_t settled_at = clock_ms() + MOUNTS_SETTLE_MS;
    if (is_workspace_sandbox(up) &&
        !mount_diff_save_start(sandbox_key(sandbox).text, &up->container, &up->plan, err))
        return false;
    up->is_filled = up->kind->fill != NULL;
    if (up->kind->fill && !up->kind->fill(up, err))
        return false;
    if (!job_finish(&baseline, NULL, err) || !job_finish(&gate, NULL, err))
        return false;
    /* Checked any sooner, they would pass, and the first command would then run without them. */
    if (is_workspace_sandbox(up) && up->spec.traits.may_drop_mounts)
        clock_sleep_ms(clock_left_ms(settled_at));
    return true;
}

void sandbox_block_rules(const struct sandbox *sandbox, struct strs *rules)
{
    const struct config *config = sandbox->layout.config;
    strs_add_all(rules, &config->block);
    bool is_off = config->text[SET_BLOCK] && !config->strict;
    if (sandbox->names.scratch && !rules->count && !is_off)
        strs_add(rules, BLOCK_DEPLOY);
}

bool sandbox_discard(const struct sandbox *sandbox, const struct container_info *container,
                     struct save_result *save_result, struct err *err)
{
    conn_cache_delete(sandbox);
    ports_close(sandbox);
    mount_diff_delete_start(sandbox_key(sandbox).text);
    if (container_is_up(container) &&
        !container_stop_and_save(sandbox, container, save_result, err))
        return false;
    if (*label_of(&container->labels, LABEL_ENVIRONMENT) && !services_stop(sandbox, err))
        return false;
    if (!container_remove(&sandbox->engine, container->id, err))
        return false;
    environment_delete(sandbox);
    channel_folder_remove(channel_address_of(sandbox, container).channel);
    mount_leftovers_remove(&sandbox->layout, sandbox->names.login);
    mount_hooks_write_back(&sandbox->layout, sandbox->names.login);
    if (!gate_remove(sandbox, err))
        return false;
    image_remove_if_untagged(&sandbox->engine, container->image_id);
    return true;
}

static bool apply(struct up *up, struct decision decision, const struct mount *lost_mount,
                  struct err *err)
{
    const struct sandbox *sandbox = up->sandbox;
    const char *name = sandbox->names.container;
    struct save_result saved = {0};
    switch (decision.action) {
    case ACTION_REFUSE:
        return refuse(up, decision.reason, err);
    case ACTION_KEEP:
        return keep(up, err);
    case ACTION_START:
        return sandbox->is_pod ? start_pod(up, err) : start(up, err);
    case ACTION_RESTART:
        log_note("restarting the idle %s: %s lost its mount", name,
                 lost_mount ? lost_mount->source : "");
        if (!container_stop_and_save(sandbox, &up->container, &saved, err))
            return false;
        up->container.state = CONTAINER_STOPPED;
        return start(up, err);
    case ACTION_REPLACE:
        break;
    }
    if (lost_mount)
        log_note("replacing the idle %s: it lacks the right mount for %s", name,
                 lost_mount->source);
    else if (decision.reason == REASON_MOUNTS_DIFFER && container_is_up(&up->container))
        log_note("replacing %s: it was restarted outside this tool, with an outdated mount", name);
    if (!sandbox_discard(sandbox, &up->container, &saved, err))
        return false;
    OWNED char *text = save_result_text(sandbox, &saved);
    log_note("removed the old %s%s%s", name, saved.received ? "; " : "",
             saved.received ? text : "");
    container_info_free(&up->container);
    return start(up, err);
}

/* It loops, since a lost mount and idleness are known only after a set-up. */
static bool converge(struct up *up, struct conn_cache *cache, struct err *err)
{
    struct wanted wanted = wanted_of(up);
    struct observed observed = observe(up);
    struct secret *token = up->identity.token.secret;
    /* Without a gate, a scratch sandbox gets no credential. */
    bool takes_token = is_workspace_sandbox(up) || wanted.isolation.network != NETWORK_OPEN;
    for (struct sandbox_setup setup = {0};;) {
        if (!apply(up, reconcile(&wanted, &observed), setup.lost_mount, err))
            return false;
        *cache = conn_cache_for(up->sandbox, &up->container, token);
        if (up->options->skips_setup)
            return true;
        setup = (struct sandbox_setup){.spec = &up->spec,
                                       .plan = &up->plan,
                                       .container = &up->container,
                                       .token = takes_token ? token : NULL,
                                       .env = &up->options->env,
                                       .settings = &up->settings,
                                       .cache = cache,
                                       .just_started = up->started && is_workspace_sandbox(up),
                                       .may_restart = !up->started && !observed.settings_differ};
        if (sandbox_setup_run(&setup, err))
            return true;
        /* Its gate may have forgotten its rules just now, as the pod stopped by itself. */
        if (up->sandbox->is_pod && err->code == CODE_NOT_RUNNING)
            return err_transient(err);
        if (!setup.lost_mount)
            return false;
        observed.just_started = up->started;
        observed.lost_mount = true;
        observed.is_idle = setup.is_idle;
    }
}

/* Leaves nothing running half set up. */
static void undo_start(const struct up *up)
{
    const struct sandbox *sandbox = up->sandbox;
    bool is_new = up->is_new;
    if (up->started && sandbox->layout.environment)
        (void)services_stop(sandbox, ERR_IGNORED);
    if (up->started && is_new)
        (void)container_remove(&sandbox->engine, sandbox->names.container, ERR_IGNORED);
    else if (up->started)
        (void)container_stop(&sandbox->engine, sandbox->names.container, 1, ERR_IGNORED);
    if (sandbox_is_gated(sandbox))
        (void)(is_new ? gate_remove(sandbox, ERR_IGNORED) : gate_stop(sandbox, ERR_IGNORED));
}

static bool verify_or_uncache(struct up *up, struct err *err)
{
    if (verify_if_strict(up->sandbox, &up->container, &up->plan, err))
        return true;
    conn_cache_delete(up->sandbox);
    return false;
}

static bool save_state(const struct up *up, const struct conn_cache *cache, struct err *err)
{
    const struct sandbox *sandbox = up->sandbox;
    if (!is_workspace_sandbox(up))
        return conn_cache_save(sandbox, cache, &up->settings.watched, err);
    mount_leftovers_save(&sandbox->layout, sandbox->names.login, &up->plan);
    mount_hooks_save(&up->plan);
    return credential_watch_save(sandbox, &up->plan, err) &&
           conn_cache_save(sandbox, cache, &up->settings.watched, err);
}

static bool try_up(struct up *up, struct conn_cache *cache, struct err *err)
{
    const struct sandbox *sandbox = up->sandbox;
    bool was_up = container_is_up(&up->container);
    up->started = up->is_new = false;
    if (is_workspace_sandbox(up)) {
        OWNED_FD int runs = runs_folder_make(&sandbox->layout, err);
        if (runs < 0 || (!was_up && !volumes_recover_import(sandbox, err)))
            return false;
    }
    if (!build_spec(up, err))
        return false;
    if (sandbox->layout.environment) /* no warm command may come before it is ready */
        sandbox_invalidate_conn_cache(sandbox);
    bool is_running =
        converge(up, cache, err) && (!up->kind->await_fill || up->kind->await_fill(up, err));
    if (is_running && up->options->skips_setup)
        return true;
    if (is_running && verify_or_uncache(up, err)) {
        if (environment_start(up, cache, err))
            return ports_apply(sandbox, &up->ports, &cache->address, err) &&
                   save_state(up, cache, err);
        if (err->code == CODE_LIFECYCLE_FAILED) { /* it stays up, to be looked into */
            (void)ports_apply(sandbox, &up->ports, &cache->address, ERR_IGNORED);
            return false;
        }
    }
    if (!is_workspace_sandbox(up))
        conn_cache_delete(sandbox);
    if (up->started || up->is_new || !was_up)
        undo_start(up);
    return false;
}

static void up_free(struct up *up)
{
    fd_close(&up->lock);
    fd_close(&up->ticket);
    image_inputs_free(&up->inputs);
    identity_free(&up->identity);
    mount_plan_free(&up->plan);
    host_settings_free(&up->settings);
    strs_free(&up->volumes);
    json_release(&up->pushed);
    strs_free(&up->outdated);
    strs_free(&up->changed);
    container_info_free(&up->container);
}

bool sandbox_up(struct sandbox *sandbox, const struct up_options *options, struct conn_cache *cache,
                struct err *err)
{
    CLEANUP(up_free)
    struct up up = {.sandbox = sandbox,
                    .options = options,
                    .kind = sandbox->kind ? sandbox->kind : &workspace_kind,
                    .lock = -1,
                    .ticket = -1};
    if (!up.kind->open(&up, err) ||
        !host_settings_read(sandbox, &up.plan, up.repository, &up.settings, err))
        return false;
    OWNED char *expiry = identity_expiry_warning(&up.identity);
    if (expiry)
        log_warning("%s", expiry);
    if (options->is_explicit || (up.kind->await_fill && !options->skips_setup) ||
        (is_workspace_sandbox(&up) && !container_is_up(&up.container)))
        warn_at_start(sandbox, &up.identity, &up.plan);
    if (is_workspace_sandbox(&up))
        run_lock_finish_lost(&sandbox->layout);
    for (struct backoff backoff = {0}; !try_up(&up, cache, err);)
        if (up.is_filled || !backoff_retry(&backoff, err) || !up.kind->inspect(&up, err))
            return false;

    return true;
}
