/* A devcontainer's variables, entrypoints and lifecycle commands. A command counts as done only
 * once it has succeeded. */
#include "sandbox/environment.h"

#include "devcontainer/devcontainer.h"
#include "egress/egress.h"
#include "protocol/paths.h"

#include <string.h>
#include <sys/stat.h>

enum stage {
    ON_CREATE,
    UPDATE_CONTENT,
    POST_CREATE,
    POST_START,
    POST_ATTACH,
};
static const char *const stage_names[] = {"onCreateCommand", "updateContentCommand",
                                          "postCreateCommand", "postStartCommand",
                                          "postAttachCommand"};

enum {
    ENTRYPOINT_TIMEOUT_MS = 60000,
    NOTES_MAX = 20,
    COMMAND_SHOWN = 100
};

/* These are often servers. One that takes over five seconds goes on, with its output in a file. */
#define DETACH_IF_SLOW                                                                            \
    "log=$(mktemp) || exit; \"$@\" >\"$log\" 2>&1 </dev/null & n=0\n"                             \
    "while kill -0 $! 2>/dev/null && [ $n -lt 100 ]; do sleep 0.05; n=$((n + 1)); done\n"         \
    "cat \"$log\"; if kill -0 $! 2>/dev/null; then echo \"It goes on, writing to $log.\"; exit; " \
    "fi\n"                                                                                        \
    "rm -f \"$log\"; wait $!"
#define IN_BACKGROUND "\"$@\" >/tmp/sandbox-command.log 2>&1 </dev/null &"
/* What only keeps a container alive, which PID 1 does here. */
#define IDLE_COMMANDS                                                                          \
    "sleep?inf* tail?-f?/dev/null *sh?-c?sleep?inf* *sh?-c?while?sleep* sh bash zsh /bin/?sh " \
    "/bin/??sh /bin/sh"

static json_t *plan_of(const struct lifecycle *self)
{
    return self->up->sandbox->layout.environment;
}

bool lifecycle_save(const struct lifecycle *self, struct err *err)
{
    return state_save(PROGRESS_KIND, environment_key(self->up->sandbox).text, self->progress, err);
}

static void add_link(struct buf *fields, const char *path, const char *target)
{
    field_add(fields, "link", path);
    field_add(fields, "link_to", target);
}

/* A scratch sandbox has its clone elsewhere, and plain folders in place of volumes. */
static void add_folders(const struct lifecycle *self, struct buf *fields)
{
    json_t *plan = plan_of(self), *value;
    const char *inside = json_text_at(plan, "workspaceMount.target"), *path;
    bool is_scratch = self->up->sandbox->names.scratch != NULL;
    const char *real = is_scratch ? PATH_PROJECT : inside;
    size_t i;
    if (is_scratch)
        add_link(fields, inside, real);
    json_object_foreach (json_at(plan, "links"), path, value)
        add_link(fields, path, json_string_value(value));
    json_array_foreach (json_at(plan, "mounts"), i, value)
        if (is_scratch && !path_below(inside, json_text_at(value, "target")) &&
            !str_eq(json_text_at(value, "target"), "/workspace"))
            field_add(fields, "folder", json_text_at(value, "target"));
    field_add(fields, "repository", real);
    if (str_eq(json_text_at(plan, "workspaceMount.asked"), "/workspace"))
        field_add(fields, "entries_of", json_text_at(plan, "workspaceMount.folder"));
}

static bool send_environment(const struct lifecycle *self, bool names_missing, struct err *err)
{
    const struct sandbox *sandbox = self->up->sandbox;
    const char *probe = json_text_at(plan_of(self), "userEnvProbe");
    CLEANUP(devcontainer_env_free) struct devcontainer_env env = {0};
    OWNED_CONN struct conn conn = CONN_CLOSED;
    OWNED_BUF struct buf fields = {0};
    OWNED_STRS struct strs notes = {0};
    OWNED_STRS struct strs missing = {0};
    struct frame reply;
    devcontainer_env_make(sandbox, &self->up->container.env, &env);
    field_add_all(&fields, "before", &env.before);
    field_add_all(&fields, "after", &env.after);
    field_add(&fields, "refuse", sandbox->layout.config->refuse_patterns);
    field_add(&fields, "probe",
              str_eq(probe, "none")               ? ""
              : str_eq(probe, "loginShell")       ? "-lc"
              : str_eq(probe, "interactiveShell") ? "-ic"
                                                  : "-lic");
    field_add(&fields, "user", json_text_at(plan_of(self), "remoteUser"));
    add_folders(self, &fields);
    if (!channel_open(&self->cache->address, &conn, err) ||
        !channel_request(&conn, FRAME_DEVCONTAINER, &fields, &reply, err))
        return false;
    field_all(&reply, "note", &notes);
    for (size_t i = 0; i < notes.count && i < NOTES_MAX; i++)
        log_warning("%.1000s", notes.items[i]);
    field_all(&reply, "lacks", &missing);
    OWNED char *names = strs_join_some(&missing);
    if (names_missing && missing.count)
        log_note("the repository's image lacks %.1000s", names);
    return true;
}

static void print_lines(struct buf *pending, bool is_last)
{
    enum {
        LINE_BYTES_MAX = 2000
    };
    while (pending->len) {
        const char *end = memchr(pending->data, '\n', pending->len);
        size_t length = end ? (size_t)(end - pending->data) : pending->len;
        if (!end && !is_last && length < LINE_BYTES_MAX)
            return;
        log_note("    | %.*s", (int)(length - (length && pending->data[length - 1] == '\r')),
                 pending->data);
        buf_drop(pending, length + (end != NULL));
    }
}

static bool await_end(struct conn *conn, struct run_result *result, struct err *err)
{
    OWNED_BUF struct buf pending = {0};
    struct frame frame;
    for (;;) {
        while (!conn_next(conn, &frame)) {
            if (conn->ended)
                return err_set(err, "the sandbox stopped meanwhile");
            if (!cancel_await(conn->fd, POLLIN, 0, err))
                return false;
            conn_fill(conn);
        }
        if (frame.type == FRAME_ERROR)
            return frame_read_error(&frame, err);
        if (frame.type == FRAME_STALE)
            return err_set(err, "the sandbox's mounts changed meanwhile") || err_transient(err);
        if (frame.type == FRAME_STDOUT || frame.type == FRAME_STDERR || frame.type == FRAME_NOTE)
            buf_add_bytes(&pending, frame.bytes, frame.length);
        print_lines(&pending, frame.type == FRAME_EXIT || frame.type == FRAME_NOTE);
        if (frame.type == FRAME_EXIT) {
            *result = run_result_decode(&frame);
            return true;
        }
    }
}

/* The request has its argv. False if it did not run for a reason of ours. */
static bool run(const struct lifecycle *self, struct run_request *request,
                struct run_result *result, struct err *err)
{
    const struct sandbox *sandbox = self->up->sandbox;
    const struct config *config = sandbox->layout.config;
    OWNED_STRS struct strs allowed = {0};
    OWNED_CONN struct conn conn = CONN_CLOSED;
    OWNED_BUF struct buf payload = {0};
    request->workdir = request->as_root ? "/" : json_text_at(plan_of(self), "workspaceFolder");
    request->refuse_patterns = config->refuse_patterns;
    request->joins_outputs = request->is_lifecycle = true;
    request->umask = 022;
    env_forward_allowed(&config->env_allowlist, environ, &allowed);
    gate_filter_env(config, &allowed, &request->env);
    sandbox_block_rules(sandbox, &request->block);
    if (!mask_check_env(config, &allowed, err) || !channel_open(&self->cache->address, &conn, err))
        return false;
    run_request_encode(request, &payload);
    channel_queue(&conn, FRAME_RUN, &payload);
    return conn_send(&conn, 0, err) && await_end(&conn, result, err);
}

static void add_command(json_t *command, struct strs *argv)
{
    if (json_is_string(command)) {
        strs_split(argv, "/bin/sh -c", " ");
        strs_add(argv, json_string_value(command));
    }
    json_to_strs(command, argv);
    if (!json_is_object(command))
        return;
    /* All at once, and each is awaited. */
    OWNED_BUF struct buf script = {0};
    const char *name;
    json_t *part;
    json_object_foreach (command, name, part) {
        OWNED_STRS struct strs words = {0};
        add_command(part, &words);
        if (!words.count)
            continue;
        buf_add(&script, "(exec ");
        buf_add_shell_words(&script, words.items);
        buf_add(&script, ") & set -- \"$@\" $!\n");
    }
    buf_add(&script, "status=0; for job; do wait \"$job\" || status=$?; done; exit $status");
    strs_split(argv, "/bin/sh -c", " ");
    strs_add(argv, script.data);
}

static void wrap(const char *script, struct strs *argv)
{
    strs_split(argv, "/bin/sh -c", " ");
    strs_add(argv, script);
    strs_add(argv, "sh");
}

static bool start_entrypoints(const struct lifecycle *self, struct err *err)
{
    json_t *plan = plan_of(self), *line;
    struct run_result result = {0};
    size_t i;
    json_array_foreach (json_at(plan, "entrypoints"), i, line) {
        OWNED_REQUEST struct run_request request = {.as_root = true,
                                                    .timeout_ms = ENTRYPOINT_TIMEOUT_MS};
        add_command(line, &request.argv);
        if (!run(self, &request, &result, err))
            return false;
        if (result.status)
            log_warning("the entrypoint %.200s ended with status %d", json_string_value(line),
                        result.status);
    }
    OWNED_REQUEST struct run_request request = {0};
    OWNED_STRS struct strs words = {0};
    json_to_strs(json_at(plan, "command"), &words);
    OWNED char *text = strs_join(&words, " ");
    if (!json_is_false(json_at(plan, "overrideCommand")) || !words.count ||
        str_matches_any(IDLE_COMMANDS, text, 0))
        return true;
    request.as_root = str_matches_any("root root:* 0 0:*", json_text_at(plan, "containerUser"), 0);
    wrap(IN_BACKGROUND, &request.argv);
    strs_add_all(&request.argv, &words);
    return run(self, &request, &result, err);
}

static char *describe(json_t *command)
{
    struct buf text = {0};
    if (json_is_string(command))
        buf_add(&text, json_string_value(command));
    else
        buf_add_json(&text, command, JSON_COMPACT);
    if (text.len > COMMAND_SHOWN) {
        buf_truncate(&text, COMMAND_SHOWN);
        buf_add(&text, "...");
    }
    return buf_take(&text);
}

/* At each start, one that fails for want of what was dropped would keep the rest from starting. */
static bool run_one(const struct lifecycle *self, enum stage stage, json_t *command,
                    struct err *err)
{
    OWNED_REQUEST struct run_request request = {0};
    OWNED char *text = describe(command);
    struct run_result result = {0};
    if (!json_string_length(command) && !json_array_size(command) && !json_object_size(command))
        return true;
    if (stage == POST_ATTACH)
        wrap(DETACH_IF_SLOW, &request.argv);
    add_command(command, &request.argv);
    log_note("%s: %s", stage_names[stage], text);
    if (!run(self, &request, &result, err))
        return err_context(err, "running the %s", stage_names[stage]);
    if (!result.status)
        return true;
    err_set(err, "the %s `%s` ended with status %d%s%s", stage_names[stage], text, result.status,
            *result.reason ? ": " : "", result.reason);
    if (stage == POST_ATTACH) { /* often an editor's command, such as `code` */
        log_warning("%s", err->text);
        return true;
    }
    if (stage == POST_START && json_at(plan_of(self), "lacksPrivileges")) {
        log_warning("%s; it may need a privilege that was dropped", err->text);
        return true;
    }
    json_object_set_new(self->progress, "failure", json_text(err->text));
    err_code(err, CODE_LIFECYCLE_FAILED);
    if (self->up->sandbox->names.scratch)
        return err_hint(err, "Its output is above. Behind the gate, it may need a host of "
                             "`sandbox config add SANDBOX_ALLOW HOST`.");
    return err_hint(err,
                    "`sandbox shell --devcontainer` opens the sandbox as it is, and `sandbox up "
                    "--devcontainer` tries again; with --recreate, from the file as it is now.");
}

/* The progress has, for each stage, how many of its commands are done. */
static bool run_stage(const struct lifecycle *self, enum stage stage, bool *has_run,
                      struct err *err)
{
    const char *name = stage_names[stage];
    OWNED char *key = str_fmt("%ss", name);
    json_t *commands = json_at(plan_of(self), key);
    for (int64_t done = json_count_at(self->progress, name);
         done < (int64_t)json_array_size(commands); done++) {
        *has_run = true;
        bool ok = run_one(self, stage, json_array_get(commands, (size_t)done), err);
        if (stage < POST_ATTACH)
            json_object_set_new(self->progress, name, json_integer(done + ok));
        if (!lifecycle_save(self, ok ? err : ERR_IGNORED) || !ok)
            return false;
    }
    return true;
}

/* A snapshot has what the commands made, but for what they put in a service. */
static enum stage first_stage(const struct lifecycle *self)
{
    if (!*label_of(&self->up->container.labels, LABEL_BASE_IMAGE))
        return ON_CREATE;
    return json_array_size(json_at(plan_of(self), "services")) ? POST_CREATE : POST_START;
}

bool lifecycle_run(const struct lifecycle *self, struct err *err)
{
    const struct up_options *options = self->up->options;
    json_t *progress = self->progress;
    bool has_run = false;
    if (self->is_new_start) {
        if (!send_environment(self, !json_at(progress, "start"), err) ||
            !start_entrypoints(self, err))
            return false;
        json_object_set_new(progress, "start", json_string(self->up->container.started_at));
        json_object_del(progress, stage_names[POST_START]);
        if (!lifecycle_save(self, err))
            return false;
    }
    if (json_at(progress, "failure") && !options->is_explicit &&
        !self->up->sandbox->names.scratch) {
        log_warning("%s; `sandbox up --devcontainer` tries again",
                    json_text_at(progress, "failure"));
        return true;
    }
    json_object_del(progress, "failure");
    for (enum stage stage = first_stage(self); stage <= POST_START; stage++) {
        if (!run_stage(self, stage, &has_run, err))
            return false;
        /* They may have added to the shell's files, or to the repository. */
        if (stage == POST_CREATE && has_run && !send_environment(self, false, err))
            return false;
    }
    return !options->is_explicit || run_stage(self, POST_ATTACH, &has_run, err);
}
