#include "container/container.h"

#include "base/clock.h"
#include "base/fd.h"
#include "base/log.h"
#include "container/seccomp.h"
#include "protocol/paths.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    READY_TIMEOUT_MS = 60000,
    FINAL_OUTPUT_TIMEOUT_MS = 2000,
    OUTPUT_MAX = 64 << 10
};

static bool prepare_volumes(struct container_spec *spec, struct err *err)
{
    const struct sandbox *sandbox = spec->sandbox;
    OWNED_JSON json_t *labels = container_spec_labels(sandbox);
    OWNED char *prefix = str_fmt("%s-", sandbox->names.login);
    for (size_t i = 0; i < spec->plan->mounts.count; i++) {
        const struct mount *mount = &spec->plan->mounts.items[i];
        if (mount->kind != MOUNT_VOLUME)
            continue;
        /* A user may mount a volume of their own, but the instance's names hold its credentials. */
        bool ours = true;
        if (!volume_ensure(&sandbox->engine, mount->source, labels,
                           str_starts(mount->source, prefix) ? NULL : &ours, err))
            return false;
        if (ours)
            strs_add(&spec->own_folders, mount->target);
    }
    return true;
}

/* An engine makes the container all the same. Rootless Podman even claims limits that it lacks. */
static void warn_of_dropped_limit(const struct container_spec *spec, enum setting limit,
                                  const char *ability)
{
    const struct sandbox *sandbox = spec->sandbox;
    struct engine_call call = {.method = "GET", .path = "/info"};
    struct err ignored;
    OWNED_JSON json_t *info = NULL;
    if (!*sandbox_setting(sandbox, limit) || !engine_call(&sandbox->engine, &call, &info, &ignored))
        return;
    if (json_is_false(json_at(info, ability)) ||
        (spec->traits.rootless && str_eq(json_text_at(info, "CgroupVersion"), "1")))
        log_warning("this engine cannot enforce %s; a rootless one needs cgroup v2, with its "
                    "controllers delegated to you",
                    setting_rows[limit].name);
}

bool container_create_from_spec(struct container_spec *spec, struct err *err)
{
    const struct sandbox *sandbox = spec->sandbox;
    warn_of_dropped_limit(spec, SET_MEMORY, "MemoryLimit");
    warn_of_dropped_limit(spec, SET_CPUS, "CpuCfsQuota");
    bool prepared = prepare_volumes(spec, err) && channel_folder_make(spec->channel, err);
    OWNED_JSON json_t *config = container_spec_to_json(spec);
    strs_free(&spec->own_folders);
    return prepared && seccomp_add_profile(&sandbox->engine, json_at(config, "HostConfig"), err) &&
           container_create(&sandbox->engine, sandbox->names.container, config, err);
}

struct attachment {
    int fd;
    struct demux demux;
    struct buf received;
};

static void attachment_close(struct attachment *attached)
{
    fd_close(&attached->fd);
    demux_free(&attached->demux);
    buf_free(&attached->received);
}

/* False when no more will come in time. */
static bool read_more(struct attachment *attached, int64_t deadline)
{
    char chunk[4096];
    struct pollfd fd = {.fd = attached->fd, .events = POLLIN};
    if (attached->received.len > OUTPUT_MAX || poll(&fd, 1, clock_left_ms(deadline)) == 0)
        return false;
    ssize_t got = read(attached->fd, chunk, sizeof chunk);
    if (got > 0)
        buf_add_bytes(&attached->received, chunk,
                      demux_strip(&attached->demux, chunk, (size_t)got));
    return got > 0 || (got < 0 && fd_would_block());
}

static bool explain_early_end(const char *name, const struct buf *stderr_text, struct err *err)
{
    const char *text = buf_str(stderr_text);
    for (const char *next; (next = strstr(text, "sandbox: "));)
        text = next + strlen("sandbox: ");
    int length = (int)strcspn(text, "\n");
    err_set(err, "%s did not start: %.*s", name, length,
            length ? text : "it never said that it was ready");
    if (str_starts(text, "refusing "))
        err->kind = ERR_REFUSED;
    text += length + (int)strspn(text + length, "\n ");
    return err_hint(err, "%.*s", (int)strcspn(text, "\n"), text);
}

bool container_start(const struct engine *engine, const char *name, struct err *err)
{
    CLEANUP(attachment_close)
    struct attachment attached = {.fd = container_attach(engine, name, err)};
    if (attached.fd < 0 || !container_action(engine, name, "start", err))
        return false;
    int64_t deadline = clock_ms() + READY_TIMEOUT_MS;
    while (!strstr(buf_str(&attached.received), INIT_LINE_READY "\n"))
        if (!read_more(&attached, deadline))
            return explain_early_end(name, &attached.demux.stderr_text, err);
    return true;
}

static void read_save_result(struct buf *received, struct save_result *save_result)
{
    char *rest = NULL;
    for (char *line = received->len ? strtok_r(received->data, "\n", &rest) : NULL; line;
         line = strtok_r(NULL, "\n", &rest)) {
        if (str_starts(line, INIT_LINE_NOT_SAVED)) {
            *save_result = (struct save_result){.received = true};
            (void)snprintf(save_result->problem, sizeof save_result->problem, "%s",
                           line + strlen(INIT_LINE_NOT_SAVED));
        } else if (str_starts(line, INIT_LINE_SAVED)) {
            const char *folder = line + strlen(INIT_LINE_SAVED);
            int length = (int)strcspn(folder, " ");
            *save_result = (struct save_result){.received = true};
            (void)snprintf(save_result->folder, sizeof save_result->folder, "%.*s", length, folder);
            (void)snprintf(save_result->content, sizeof save_result->content, "%s",
                           folder + length + (folder[length] == ' '));
        }
    }
}

bool container_stop(const struct sandbox *sandbox, json_t *container,
                    struct save_result *save_result, struct err *err)
{
    const char *name = sandbox->names.container;
    if (json_is_true(json_at(container, "State.Paused")) &&
        !container_action(&sandbox->engine, name, "unpause", err))
        return false;
    struct err attach_err; /* not hearing the last words is no reason to leave it running */
    CLEANUP(attachment_close)
    struct attachment attached = {.fd = container_attach(&sandbox->engine, name, &attach_err)};
    if (!container_action(&sandbox->engine, name, "stop?t=10", err))
        return false;
    int64_t deadline = clock_ms() + FINAL_OUTPUT_TIMEOUT_MS;
    while (attached.fd >= 0 && read_more(&attached, deadline))
        continue;
    read_save_result(&attached.received, save_result);
    return true;
}

char *save_result_text(const struct sandbox *sandbox, const struct save_result *save_result)
{
    if (!save_result->received)
        return str_dup("no last autosave was made");
    if (*save_result->problem)
        return str_fmt("autosave failed: %s", save_result->problem);
    if (!*save_result->folder)
        return str_dup("nothing to save");
    return str_fmt("saved %s to %s/%s", save_result->content, sandbox->layout.inbox,
                   save_result->folder);
}
