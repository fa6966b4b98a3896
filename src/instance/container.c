/* Starting and stopping the container, and what runs in it. */
#include "instance/container.h"

#include "protocol/paths.h"
#include "run/record/record.h"

#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    READY_TIMEOUT_MS = 60000,
    FINAL_OUTPUT_TIMEOUT_MS = 2000,
    OUTPUT_MAX = 64 << 10,

    STOP_GRACE_S = 25, /* after the last save, PID 1 may have to walk the workspace */
};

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

bool container_start_and_wait(const struct engine *engine, const char *name, struct err *err)
{
    CLEANUP(attachment_close)
    struct attachment attached = {.fd = container_attach(engine, name, false, err)};
    if (attached.fd < 0 || !container_start(engine, name, err))
        return false;
    int64_t deadline = clock_ms() + READY_TIMEOUT_MS;
    while (!strstr(buf_str(&attached.received), INIT_LINE_READY "\n"))
        if (!read_more(&attached, deadline))
            return explain_early_end(name, &attached.demux.stderr_text, err);
    return true;
}

bool container_resume(const struct sandbox *sandbox, const struct container_info *container,
                      struct err *err)
{
    const char *name = sandbox->names.container;
    if (sandbox->is_pod)
        return container_is_up(container) || pod_await_ready(sandbox, container, err);
    if (container_is_up(container))
        return container->state != CONTAINER_PAUSED ||
               container_unpause(&sandbox->engine, name, err);
    return channel_folder_make(channel_address_of(sandbox, container).channel, err) &&
           container_start_and_wait(&sandbox->engine, name, err);
}

bool sandbox_stop(const struct sandbox *sandbox, int grace_s, struct err *err)
{
    return sandbox->is_pod
               ? pod_stop(sandbox, err)
               : container_stop(&sandbox->engine, sandbox->names.container, grace_s, err);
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

bool container_stop_and_save(const struct sandbox *sandbox, const struct container_info *container,
                             struct save_result *save_result, struct err *err)
{
    const char *name = sandbox->names.container;
    if (container->state == CONTAINER_PAUSED && !container_unpause(&sandbox->engine, name, err))
        return false;
    struct err attach_err; /* without PID 1's output it is stopped all the same */
    CLEANUP(attachment_close)
    struct attachment attached = {.fd =
                                      container_attach(&sandbox->engine, name, false, &attach_err)};
    if (!container_stop(&sandbox->engine, name, STOP_GRACE_S, err))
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

static void add_program(const char *line, struct strs *names)
{
    if (str_starts(line, PATH_ENTRYPOINT " --") || str_ends(line, "<defunct>"))
        return;
    OWNED char *program = str_ndup(line, strcspn(line, " :"));
    OWNED char *name = str_fmt("%.40s", path_name(program));
    if (!strs_has(names, name))
        strs_add(names, name);
}

/* The engine's list comes first, since root inside cannot forge it. A rootless Docker without
 * cgroups has none. */
static bool list_processes(const struct sandbox *sandbox, const struct container_info *container,
                           struct strs *lines, struct err *err)
{
    struct engine_traits traits;
    if (sandbox->is_pod)
        return sandbox_list_programs(sandbox, lines, err);
    return container_processes(&sandbox->engine, container->id, lines, err) ||
           (engine_traits(&sandbox->engine, &traits, ERR_IGNORED) && traits.rootless &&
            sandbox_list_programs(sandbox, lines, err));
}

bool activity_list(const struct sandbox *sandbox, const struct container_info *container,
                   struct strs *names, struct err *err)
{
    if (!container_is_up(container))
        return true;
    OWNED_STRS struct strs runs = {0};
    run_lock_list_running(&sandbox->layout, sandbox->names.container, &runs);
    for (size_t i = 0; i < runs.count; i++)
        strs_addf(names, ACTIVITY_RUN "%s", runs.items[i]);

    if (container->state == CONTAINER_PAUSED && sandbox->engine.is_podman) {
        strs_add(names, "whatever is paused"); /* which Podman cannot list */
        return true;
    }
    OWNED_STRS struct strs lines = {0};
    if (!list_processes(sandbox, container, &lines, err))
        return err_context(err, "listing the processes of %s", sandbox->names.container);
    for (size_t i = 0; i < lines.count; i++)
        add_program(lines.items[i], names);
    return true;
}

bool activity_inspect(struct sandbox *sandbox, struct strs *names, struct err *err)
{
    OWNED_CONTAINER struct container_info container = {0};
    if (!sandbox_connect(sandbox, err))
        return false;
    if (sandbox->names.login && sandbox_inspect(sandbox, &container, ERR_IGNORED))
        (void)activity_list(sandbox, &container, names, ERR_IGNORED);
    return true;
}
