#include "container/container.h"

#include "base/clock.h"
#include "base/fd.h"
#include "base/log.h"
#include "container/seccomp.h"
#include "instance/channel.h"
#include "protocol/places.h"

#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    READY_TIMEOUT_MS = 60000,
    LAST_WORDS_TIMEOUT_MS = 2000,
    HEARD_MAX = 64 << 10
};

static bool prepare_volumes(struct blueprint *blueprint, struct err *err)
{
    const struct sandbox *sandbox = blueprint->sandbox;
    OWNED_JSON json_t *labels = blueprint_labels(sandbox);
    OWNED char *prefix = str_fmt("%s-", sandbox->names.login);
    for (size_t i = 0; i < blueprint->plan->mounts.count; i++) {
        const struct mount *mount = &blueprint->plan->mounts.items[i];
        if (mount->kind != MOUNT_VOLUME)
            continue;
        /* A user may mount a volume of their own, but the instance's names hold its credentials. */
        bool ours = true;
        if (!volume_ensure(&sandbox->engine, mount->source, labels,
                           str_starts(mount->source, prefix) ? NULL : &ours, err))
            return false;
        if (ours)
            strs_add(&blueprint->own_folders, mount->target);
    }
    return true;
}

/* An engine makes the container all the same. Rootless Podman even claims limits that it lacks. */
static void warn_of_dropped_limit(const struct blueprint *blueprint, enum setting limit,
                                  const char *ability)
{
    const struct sandbox *sandbox = blueprint->sandbox;
    struct engine_call call = {.method = "GET", .path = "/info"};
    struct err ignored;
    OWNED_JSON json_t *info = NULL;
    if (!*sandbox_setting(sandbox, limit) || !engine_call(&sandbox->engine, &call, &info, &ignored))
        return;
    if (json_is_false(json_at(info, ability)) ||
        (blueprint->traits.rootless && str_eq(json_text_at(info, "CgroupVersion"), "1")))
        log_warning("this engine cannot enforce %s; a rootless one needs cgroup v2, with its "
                    "controllers delegated to you",
                    setting_rows[limit].name);
}

bool container_make(struct blueprint *blueprint, struct err *err)
{
    const struct sandbox *sandbox = blueprint->sandbox;
    warn_of_dropped_limit(blueprint, SET_MEMORY, "MemoryLimit");
    warn_of_dropped_limit(blueprint, SET_CPUS, "CpuCfsQuota");
    bool prepared = prepare_volumes(blueprint, err) && channel_folder_make(blueprint->channel, err);
    OWNED_JSON json_t *spec = blueprint_spec(blueprint);
    strs_free(&blueprint->own_folders);
    return prepared && seccomp_add_profile(&sandbox->engine, json_at(spec, "HostConfig"), err) &&
           container_create(&sandbox->engine, sandbox->names.container, spec, err);
}

struct listener {
    int fd;
    struct wrapping wrapping;
    struct buf heard;
};

static void listener_close(struct listener *listener)
{
    fd_close(&listener->fd);
    wrapping_free(&listener->wrapping);
    buf_free(&listener->heard);
}

/* False when no more will come in time. */
static bool listen_more(struct listener *listener, int64_t deadline)
{
    char chunk[4096];
    struct pollfd fd = {.fd = listener->fd, .events = POLLIN};
    if (listener->heard.len > HEARD_MAX || poll(&fd, 1, clock_left_ms(deadline)) == 0)
        return false;
    ssize_t got = read(listener->fd, chunk, sizeof chunk);
    if (got > 0)
        buf_add_bytes(&listener->heard, chunk,
                      wrapping_strip(&listener->wrapping, chunk, (size_t)got));
    return got > 0 || (got < 0 && fd_would_block());
}

static bool explain_early_end(const char *name, const struct buf *said, struct err *err)
{
    const char *text = buf_str(said);
    for (const char *next; (next = strstr(text, "sandbox: "));)
        text = next + strlen("sandbox: ");
    int length = (int)strcspn(text, "\n");
    err_set(err, "%s did not start: %.*s", name, length,
            length ? text : "it never said that it was ready");
    if (str_starts(text, "refusing "))
        err->kind = ERR_REFUSED;
    text += length + (int)strspn(text + length, "\n ");
    return err_cure(err, "%.*s", (int)strcspn(text, "\n"), text);
}

bool container_start(const struct engine *engine, const char *name, struct err *err)
{
    CLEANUP(listener_close)
    struct listener listener = {.fd = container_attach(engine, name, err)};
    if (listener.fd < 0 || !container_act(engine, name, "start", err))
        return false;
    int64_t deadline = clock_ms() + READY_TIMEOUT_MS;
    while (!strstr(buf_str(&listener.heard), SAYS_READY "\n"))
        if (!listen_more(&listener, deadline))
            return explain_early_end(name, &listener.wrapping.stderr_text, err);
    return true;
}

static void read_farewell(struct buf *heard, struct farewell *farewell)
{
    char *rest = NULL;
    for (char *line = heard->len ? strtok_r(heard->data, "\n", &rest) : NULL; line;
         line = strtok_r(NULL, "\n", &rest)) {
        if (str_starts(line, SAYS_NOT_SAVED)) {
            *farewell = (struct farewell){.heard = true};
            (void)snprintf(farewell->problem, sizeof farewell->problem, "%s",
                           line + strlen(SAYS_NOT_SAVED));
        } else if (str_starts(line, SAYS_SAVED)) {
            const char *folder = line + strlen(SAYS_SAVED);
            int length = (int)strcspn(folder, " ");
            *farewell = (struct farewell){.heard = true};
            (void)snprintf(farewell->folder, sizeof farewell->folder, "%.*s", length, folder);
            (void)snprintf(farewell->content, sizeof farewell->content, "%s",
                           folder + length + (folder[length] == ' '));
        }
    }
}

bool container_stop(const struct sandbox *sandbox, json_t *container, struct farewell *farewell,
                    struct err *err)
{
    const char *name = sandbox->names.container;
    if (json_is_true(json_at(container, "State.Paused")) &&
        !container_act(&sandbox->engine, name, "unpause", err))
        return false;
    struct err unheard; /* not hearing the last words is no reason to leave it running */
    CLEANUP(listener_close)
    struct listener listener = {.fd = container_attach(&sandbox->engine, name, &unheard)};
    if (!container_act(&sandbox->engine, name, "stop?t=10", err))
        return false;
    int64_t deadline = clock_ms() + LAST_WORDS_TIMEOUT_MS;
    while (listener.fd >= 0 && listen_more(&listener, deadline))
        continue;
    read_farewell(&listener.heard, farewell);
    return true;
}

char *farewell_text(const struct sandbox *sandbox, const struct farewell *farewell)
{
    if (!farewell->heard)
        return str_dup("no last autosave was made");
    if (*farewell->problem)
        return str_fmt("autosave failed: %s", farewell->problem);
    if (!*farewell->folder)
        return str_dup("nothing to save");
    return str_fmt("saved %s to %s/%s", farewell->content, sandbox->layout.inbox, farewell->folder);
}
