#include "sandbox/environment.h"

#include "config/service_spec.h"
#include "devcontainer/devcontainer.h"
#include "services/services.h"

static void add_digest(json_t *environment, const char *key, json_t *value)
{
    OWNED_BUF struct buf text = {0};
    buf_add_json(&text, value, JSON_COMPACT | JSON_SORT_KEYS);
    json_object_set_new(environment, key, json_string(digest_buf(&text).hex));
}

static void report_dropped(json_t *environment)
{
    size_t i;
    json_t *row;
    json_array_foreach (json_at(environment, "dropped"), i, row) {
        OWNED char *line = devcontainer_dropped_text(row);
        log_warning("dropped %s", line);
    }
}

bool environment_make(struct sandbox *sandbox, enum image_policy policy, struct err *err)
{
    OWNED_JSON json_t *own = service_specs_read(sandbox->layout.config, err);
    if (!own)
        return false;
    json_release(&sandbox->layout.environment);
    if (!sandbox->devcontainer_file && !json_array_size(own))
        return true;
    OWNED_JSON json_t *made =
        sandbox->devcontainer_file ? devcontainer_prepare(sandbox, policy, err) : json_object();
    if (!made || !services_plan(sandbox, made, err))
        return false;
    report_dropped(made);
    json_object_del(made, "dropped");
    if (json_array_size(own))
        add_digest(made, "settings", own);
    add_digest(made, "digest", made);
    sandbox->layout.environment = json_incref(made);
    return true;
}

/* The file is read again only by `up` itself: a command must not fail for an agent's edit. */
static void find_changes(struct up *up)
{
    struct sandbox *sandbox = up->sandbox;
    json_t *kept = sandbox->layout.environment;
    OWNED_JSON json_t *own = service_specs_read(sandbox->layout.config, ERR_IGNORED);
    OWNED_JSON json_t *now = json_object();
    if (json_array_size(own))
        add_digest(now, "settings", own);
    if (!str_eq(json_text_at(now, "settings"), json_text_at(kept, "settings")))
        strs_add(&up->outdated, SERVICE_PREFIX "*");
    if (!sandbox->devcontainer_file || !up->options->is_explicit)
        return;
    OWNED_JSON json_t *file = devcontainer_read(sandbox, ERR_IGNORED);
    if (!str_eq(json_text_at(file, "inputs"), json_text_at(kept, "inputs")))
        strs_add(&up->outdated, "the devcontainer");
}

bool environment_choose(struct up *up, struct err *err)
{
    struct sandbox *sandbox = up->sandbox;
    const struct container_info *container = &up->container;
    bool is_kept = container_is_up(container) && !up->options->recreate;
    if (is_kept && !sandbox->devcontainer_file &&
        *label_of(&container->labels, LABEL_DEVCONTAINER)) {
        err_usage(err, "%s is a repository's own environment", sandbox->names.container);
        return err_hint(
            err,
            "Use it with --devcontainer in that repository, and no SANDBOX_LOGIN of that name.");
    }
    if (!is_kept || !str_eq(label_of(&container->labels, LABEL_ENVIRONMENT),
                            json_text_at(sandbox->layout.environment, "digest")))
        return environment_make(sandbox, IMAGE_IF_NEEDED, err);
    find_changes(up);
    return true;
}

bool environment_start(struct up *up, const struct conn_cache *cache, struct err *err)
{
    struct sandbox *sandbox = up->sandbox;
    const struct container_info *container = &up->container;
    OWNED_CONN struct conn hold = CONN_CLOSED;
    OWNED_JSON json_t *progress = NULL;
    if (!sandbox->layout.environment)
        return true;
    if (!channel_hold(&cache->address, &hold, err))
        return false;
    (void)state_load(PROGRESS_KIND, environment_key(sandbox).text, &progress, ERR_IGNORED);
    if (!str_eq(json_text_at(progress, "container"), container->id)) {
        json_release(&progress);
        progress = json_pack("{s:s}", "container", container->id);
    }
    struct lifecycle lifecycle = {up, cache, progress,
                                  !str_eq(json_text_at(progress, "start"), container->started_at)};
    /* Until this start is noted, a killed command may have left a service half ready. */
    if (!services_ensure(sandbox, container, lifecycle.is_new_start, err))
        return false;
    if (json_at(sandbox->layout.environment, "file"))
        return lifecycle_run(&lifecycle, err);
    json_object_set_new(progress, "start", json_string(container->started_at));
    return lifecycle_save(&lifecycle, err);
}
