/* The services' containers and volumes. */
#include "services/internal.h"

#include "devcontainer/devcontainer.h"
#include "protocol/paths.h"

#define LABEL_OF "sandbox.service.of"       /* the name of the sandbox's container */
#define LABEL_START "sandbox.service.start" /* which start of that it has joined */

/* PID 1's socket shows in the network namespace that they share, for as long as it runs. */
#define STOP_WITH_SANDBOX                    \
    "while sleep 2; do grep -q " SOCKET_NAME \
    " /proc/net/unix; [ $? != 1 ] || exec sh -c 'kill 1'; done"

/* {volume: when the repository's files were last copied into it, or 0 until they are} */
#define COPIED "service-copies"
#define STARTING "service-starting" /* {name}: one that has not been seen ready yet */

enum {
    STOP_GRACE_S = 10,
    FILE_TIME_LAG_US = 20000 /* the kernel stamps files by a coarse clock */
};

static char *container_name(const struct sandbox *sandbox, const char *name)
{
    return str_fmt("%s-" ROLE_SERVICE "-%s", sandbox->names.container, name);
}

static json_t *find(const struct sandbox *sandbox, const char *name, struct err *err)
{
    size_t i;
    json_t *service;
    json_array_foreach (json_at(sandbox->layout.environment, "services"), i, service)
        if (str_eq(json_text_at(service, "name"), name))
            return service;
    err_usage(err, "%s has no service \"%.80s\"", sandbox->names.container, name);
    err_code(err, CODE_NOT_FOUND);
    err_hint(err, "`sandbox services` lists them while it is up.");
    return NULL;
}

static char *volume_of(const struct sandbox *sandbox, json_t *service, json_t *mount)
{
    const char *source = json_text_at(mount, "source");
    OWNED char *unnamed =
        str_fmt("%s %s", json_text_at(service, "name"), json_text_at(mount, "target"));
    return volume_name_for(sandbox->names.container, *source ? source : unnamed);
}

static bool add_mounts(const struct sandbox *sandbox, json_t *service, struct container_spec *spec,
                       struct err *err)
{
    size_t i;
    json_t *mount;
    json_array_foreach (json_at(service, "mounts"), i, mount) {
        const char *target = json_text_at(mount, "target");
        bool is_volume = str_eq(json_text_at(mount, "type"), "volume");
        const char *source =
            is_volume ? arena_keep(&spec->arena, volume_of(sandbox, service, mount)) : "mode=1777";
        container_mounts_add(&spec->mounts,
                             (struct container_mount){is_volume ? MOUNT_VOLUME : MOUNT_TMPFS,
                                                      source, target, false});
        if (is_volume && !volume_ensure(&sandbox->engine, source, &spec->labels, NULL, err))
            return false;
    }
    return true;
}

static bool create(const struct starting *self, const char *start, struct err *err)
{
    const struct sandbox *sandbox = self->sandbox;
    const struct config *config = sandbox->layout.config;
    json_t *service = self->service, *value;
    OWNED_STRS struct strs words = {0};
    OWNED_STRS struct strs blank = {0};
    const char *name;
    json_to_strs(json_at(service, "command"), &words);
    OWNED_CONTAINER_SPEC struct container_spec spec = {.name = self->container,
                                                       .image = json_text_at(service, "imageId"),
                                                       .user = json_text_at(service, "user"),
                                                       .workdir = json_text_at(service, "workdir"),
                                                       .entrypoint = words.items[0],
                                                       .memory = config->memory,
                                                       .nano_cpus = config->cpus,
                                                       .pids = config->pids,
                                                       .shm = config->shm,
                                                       .has_log = true,
                                                       .copies_files = true,
                                                       .filters_system_calls = true,
                                                       .network_of = self->beside->id,
                                                       .skips_health_check = true};
    strs_add_all(&spec.command, &(struct strs){words.items + 1, words.count - 1});
    json_object_foreach (json_at(service, "environment"), name, value)
        strs_addf(&spec.env, "%s=%s", name, json_string_value(value));
    for (size_t i = 0; capabilities[i].name; i++)
        strs_add(&spec.capabilities, capabilities[i].name);
    strs_split(&spec.capabilities, "NET_BIND_SERVICE SETPCAP SYS_CHROOT", " ");
    sandbox_labels(sandbox, &spec.labels);
    strs_assign(&spec.labels, LABEL_ROLE "=" ROLE_SERVICE);
    strs_addf(&spec.labels, LABEL_OF "=%s", sandbox->names.container);
    if (!add_mounts(sandbox, service, &spec, err))
        return false;
    strs_addf(&spec.labels, LABEL_START "=%s", start);
    json_to_strs(json_at(service, "labels"), &blank);
    strs_add_all(&blank, &spec.labels); /* the later one counts */
    strs_free(&spec.labels);
    strs_add_all(&spec.labels, &blank);
    return container_create(&sandbox->engine, &spec, err);
}

/* Of the volume that lies under a copy; NULL if none does. */
static char *volume_under(const struct starting *self, json_t *copy)
{
    size_t i;
    json_t *mount;
    json_array_foreach (json_at(self->service, "mounts"), i, mount)
        if (str_eq(json_text_at(mount, "target"), json_text_at(copy, "target")))
            return volume_of(self->sandbox, self->service, mount);
    return NULL;
}

/* The service keeps its changes in such a volume, so only files that changed on the host go in
 * again. */
static bool plan_copies(const struct starting *self, json_t *copies, json_t *copied,
                        struct err *err)
{
    const struct sandbox *sandbox = self->sandbox;
    size_t i;
    json_t *copy;
    json_array_foreach (copies, i, copy) {
        OWNED char *name = volume_under(self, copy);
        OWNED_OBJECT struct object_info volume = {0};
        if (!name)
            continue;
        if (!object_inspect(&sandbox->engine, VOLUME, name, &volume, err))
            return false;
        if (!*volume.id) {
            json_object_set_new(copied, name, json_integer(0));
        } else if (!json_object_get(copied, name)) {
            log_warning("it is not known what was copied to the service's %s, so its files stay as "
                        "they are. Only later changes of %s go in.",
                        json_text_at(copy, "target"), json_text_at(copy, "source"));
            json_object_set_new(copied, name, json_integer(clock_wall_us()));
        }
        json_object_set(copy, "since_us", json_object_get(copied, name));
    }
    return state_save(COPIED, sandbox_key(sandbox).text, copied, err);
}

static bool copy_one(struct sandbox *sandbox, const struct starting *self, json_t *copy,
                     json_t *copied, struct err *err)
{
    int64_t began_us = clock_wall_us() - FILE_TIME_LAG_US;
    OWNED char *volume = volume_under(self, copy);
    /* Podman writes to a volume only if the destination itself is in it. */
    OWNED char *into = str_dup(volume ? json_text_at(copy, "target") : "/");
    if (volume)
        json_object_set_new(copy, "target", json_string("/."));
    OWNED_JSON json_t *list = json_pack("[O]", copy);
    OWNED char *state = state_folder();
    OWNED_FD int file = file_create_unnamed(state, err);
    if (file < 0 || !devcontainer_pack_copies(sandbox, list, file, err) ||
        !container_copy_to(&sandbox->engine, self->container, into, file, err))
        return false;
    if (!volume)
        return true;
    json_object_set_new(copied, volume, json_integer(began_us));
    return state_save(COPIED, sandbox_key(sandbox).text, copied, err);
}

static bool create_and_fill(struct sandbox *sandbox, const struct starting *self, const char *start,
                            struct err *err)
{
    OWNED_JSON json_t *copies = json_deep_copy(json_at(self->service, "copies"));
    OWNED_JSON json_t *copied = NULL;
    if (!json_array_size(copies))
        return create(self, start, err);
    if (!state_load(COPIED, sandbox_key(sandbox).text, &copied, ERR_IGNORED) || !copied)
        copied = json_object();
    bool ok = plan_copies(self, copies, copied, err) && create(self, start, err);
    for (size_t i = 0; ok && i < json_array_size(copies); i++)
        ok = copy_one(sandbox, self, json_array_get(copies, i), copied, err);
    return ok;
}

void services_delete_state(const struct sandbox *sandbox)
{
    state_delete(COPIED, sandbox_key(sandbox).text);
    state_delete(STARTING, sandbox_key(sandbox).text);
}

static bool stop_and_remove(const struct engine *engine, const struct container_info *container,
                            struct err *err)
{
    if (container->state == CONTAINER_RUNNING &&
        !container_stop(engine, container->id, STOP_GRACE_S, err))
        return false;
    return !container->state || container_remove(engine, container->id, err);
}

/* Nothing on the host is there when a sandbox stops by itself. */
static void stop_with_sandbox(const struct engine *engine, const char *name)
{
    char *words[] = {"/bin/sh", "-c", STOP_WITH_SANDBOX, NULL};
    (void)container_run(engine, name, &(struct strs){words, COUNT(words) - 1}, clock_ms(),
                        &(int){0}, ERR_IGNORED);
}

static bool follows_built(const struct sandbox *sandbox, json_t *service)
{
    json_t *all = json_at(sandbox->layout.environment, "services");
    for (size_t i = 0; i < json_array_size(all) && json_array_get(all, i) != service; i++)
        if (json_at(json_array_get(all, i), "build"))
            return true;
    return false;
}

/* A command that was killed while it waited leaves the rest of the wait to the next. */
static bool is_starting(const struct sandbox *sandbox, const char *name)
{
    OWNED_JSON json_t *starting = NULL;
    (void)state_load(STARTING, sandbox_key(sandbox).text, &starting, ERR_IGNORED);
    return str_eq(json_text_at(starting, "name"), name);
}

static bool await_ready(const struct starting *self, struct err *err)
{
    const struct sandbox *sandbox = self->sandbox;
    bool ok = health_await(self, err);
    if (ok || !cancel_signal())
        state_delete(STARTING, sandbox_key(sandbox).text);
    if (ok && (sandbox->idle_ms || sandbox->expires_ms))
        stop_with_sandbox(&sandbox->engine, self->container);
    return ok;
}

/* A namespace lasts for one start of the sandbox, so a service is made anew for each. */
static bool ensure(struct sandbox *sandbox, const struct container_info *beside, json_t *service,
                   bool restarts, struct err *err)
{
    const struct engine *engine = &sandbox->engine;
    OWNED char *name = container_name(sandbox, json_text_at(service, "name"));
    OWNED char *start = str_fmt("%s %s", beside->id, beside->started_at);

    OWNED_CONTAINER struct container_info old = {0};
    if (!container_inspect(engine, name, &old, err))
        return false;
    /* One with no port that has ended well was a job, such as a migration. */
    bool is_done = old.state == CONTAINER_STOPPED && !old.exit_code &&
                   (json_at(service, "isJob") || !json_array_size(json_at(service, "listens")));
    if (!restarts && str_eq(label_of(&old.labels, LABEL_START), start) &&
        (old.state == CONTAINER_RUNNING || is_done))
        return is_done || !is_starting(sandbox, name) ||
               await_ready(&(struct starting){sandbox, beside, service, name, false, {0}}, err);
    OWNED_JSON json_t *starting = json_pack("{s:s}", "name", name);
    if (!stop_and_remove(engine, &old, err) ||
        !state_save(STARTING, sandbox_key(sandbox).text, starting, err))
        return false;
    struct starting self = {sandbox, beside, service, name, !follows_built(sandbox, service), {0}};
    log_note("starting the service %s", json_text_at(service, "name"));
    health_listening(&self, &self.before);
    bool ok = (create_and_fill(sandbox, &self, start, err) && container_start(engine, name, err)) ||
              err_context(err, "the service %s", json_text_at(service, "name"));
    ok = ok && await_ready(&self, err);
    strs_free(&self.before);
    return ok;
}

bool services_ensure(struct sandbox *sandbox, const struct container_info *container, bool restarts,
                     struct err *err)
{
    size_t i;
    json_t *service;
    json_array_foreach (json_at(sandbox->layout.environment, "services"), i, service)
        if (!ensure(sandbox, container, service, restarts, err))
            return false;
    return true;
}

bool services_restart(struct sandbox *sandbox, const struct container_info *container,
                      const char *name, struct err *err)
{
    json_t *service = find(sandbox, name, err);
    return service && ensure(sandbox, container, service, true, err);
}

json_t *services_list(const struct sandbox *sandbox, struct err *err)
{
    OWNED_JSON json_t *rows = json_array();
    size_t i;
    json_t *service;
    json_array_foreach (json_at(sandbox->layout.environment, "services"), i, service) {
        OWNED char *name = container_name(sandbox, json_text_at(service, "name"));
        OWNED_CONTAINER struct container_info container = {0};
        if (!container_inspect(&sandbox->engine, name, &container, err))
            return NULL;
        json_array_append_new(
            rows,
            json_pack("{s:O,s:s,s:s,s:s}", "name", json_at(service, "name"), "image",
                      json_text_at(service, json_at(service, "image") ? "image" : "imageId"),
                      "state", container.state ? container.status : "down", "container", name));
    }
    return json_incref(rows);
}

bool services_read_log(const struct sandbox *sandbox, const char *name, int lines, struct buf *text,
                       struct err *err)
{
    OWNED char *container = container_name(sandbox, name);
    return find(sandbox, name, err) &&
           container_read_log(&sandbox->engine, container, lines, text, err);
}

static bool remove_containers(const struct sandbox *sandbox, bool is_gentle, struct err *err)
{
    OWNED char *label = str_fmt(LABEL_OF "=%s", sandbox->names.container);
    OWNED_CONTAINERS struct container_list list = {0};
    if (!container_list(&sandbox->engine, (struct container_filter){.label = label}, &list, err))
        return false;
    for (size_t i = 0; i < list.count; i++) /* the newest first, which is before what it needs */
        if (is_gentle ? !stop_and_remove(&sandbox->engine, &list.items[i], err)
                      : !container_remove(&sandbox->engine, list.items[i].id, err))
            return false;
    return true;
}

bool services_stop(const struct sandbox *sandbox, struct err *err)
{
    return remove_containers(sandbox, true, err);
}

bool services_destroy(const struct sandbox *sandbox, struct err *err)
{
    OWNED char *label = str_fmt(LABEL_OF "=%s", sandbox->names.container);
    OWNED_OBJECTS struct object_list volumes = {0};
    if (!remove_containers(sandbox, false, err) ||
        !object_list(&sandbox->engine, VOLUME, label, &volumes, err))
        return false;
    for (size_t i = 0; i < volumes.count; i++)
        if (!object_remove(&sandbox->engine, VOLUME, volumes.items[i].id, err))
            return false;
    return true;
}
