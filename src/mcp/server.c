/* The server's loop. Each call is an operation in a process of its own, which finishes its work
 * even if the server is gone by then. */
#include "mcp/mcp.h"

#include <signal.h>
#include <unistd.h>

enum {
    CALLS_MAX = 64,
    PROGRESS_MS = 5000,
    LAST_CALLS_MS = 3000, /* for those that are open when stdin ends */
};

struct call {
    json_t *request; /* NULL while the slot is free */
    struct job job;
    bool is_cancelled;
    int64_t progress, progress_at;
};

struct server {
    struct mcp_access access;
    struct call calls[CALLS_MAX];
    bool is_stdout_closed; /* stdout is closed */
};

static void send_message(struct server *self, json_t *message)
{
    OWNED_BUF struct buf line = {0};
    buf_add_json(&line, message, JSON_COMPACT);
    buf_add_char(&line, '\n');
    self->is_stdout_closed =
        self->is_stdout_closed || !fd_write_all(STDOUT_FILENO, line.data, line.len);
}

static void send_outcome(struct server *self, json_t *request, json_t *outcome)
{
    OWNED_JSON json_t *reply = mcp_call_reply(request, outcome);
    send_message(self, reply);
}

static void send_failure(struct server *self, json_t *request, const struct err *err)
{
    OWNED_JSON json_t *outcome = json_pack("{s:o}", "error", op_error_to_json(err));
    send_outcome(self, request, outcome);
}

struct tool_job {
    struct server *server;
    const struct mcp_tool *tool;
    struct mcp_call call;
};

static bool perform(void *context, struct buf *output, struct err *err)
{
    struct tool_job *order = context;
    OWNED_OP struct op op = {.is_json = true};

    mcp_access_free(&order->server->access);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (!fd_to_null(fd))
            return err_sys(err, "cannot open /dev/null");
    log_keep_warnings();
    if (!order->call.options->repository) /* and not that of a snapshot */
        order->call.options->repository = ".";
    bool ok = order->tool->run(&order->call, &op, err);
    OWNED_JSON json_t *outcome = op_to_json(&op, ok ? NULL : err);
    buf_add_json(output, outcome, JSON_COMPACT);
    return true;
}

/* *id is the sandbox that the call is about, if any. */
static bool check_access(struct server *self, json_t *arguments, char **id, struct err *err)
{
    const char *run = json_string_value(json_at(arguments, "run_id")),
               *text = json_string_value(json_at(arguments, "id"));
    if (!mcp_access_open(&self->access, err))
        return false;
    if (!run && !text)
        return true;
    *id = run ? mcp_access_run(&self->access, run, err)
              : mcp_access_sandbox(&self->access, text, err);
    return *id != NULL;
}

static bool start_call(struct server *self, json_t *request, struct err *err)
{
    struct call *call = self->calls;
    while (call < self->calls + CALLS_MAX && call->request)
        call++;
    if (call == self->calls + CALLS_MAX) {
        err_set(err, "%d calls are open, which is the limit", CALLS_MAX);
        return err_code(err, CODE_BUSY);
    }
    const struct mcp_tool *tool = mcp_tool_find(json_text_at(request, "params.name"));
    json_t *arguments = json_at(request, "params.arguments");
    OWNED char *id = NULL;
    OWNED_STRS struct strs usable = {0};
    if (!mcp_tool_check(tool, arguments, err) || !check_access(self, arguments, &id, err))
        return false;
    if (!id)
        mcp_access_list(&self->access, &usable);
    struct tool_job order = {self, tool, {arguments, self->access.options, id, &usable}};
    *call = (struct call){.job = JOB_NONE, .progress_at = clock_ms() + PROGRESS_MS};
    if (!job_start(&call->job, JOB_DETACHED, perform, &order, err)) {
        job_release(&call->job);
        return false;
    }
    call->request = json_incref(request);
    return true;
}

static void take_message(void *context, struct mcp_message message)
{
    struct server *self = context;
    struct err err;
    if (message.reply)
        send_message(self, message.reply);
    if (message.call && !start_call(self, message.call, &err))
        send_failure(self, message.call, &err);
    for (struct call *call = self->calls; message.cancelled && call < self->calls + CALLS_MAX;
         call++) {
        if (call->request && json_equal(json_object_get(call->request, "id"), message.cancelled)) {
            call->is_cancelled = true;
            kill(call->job.pid, SIGTERM);
        }
    }
}

static void finish_call(struct server *self, struct call *call)
{
    OWNED_BUF struct buf text = {0};
    OWNED_STRS struct strs made = {0};
    struct err err;
    bool ok = job_finish(&call->job, &text, &err);
    OWNED_JSON json_t *outcome =
        ok ? json_loadb(buf_str(&text), text.len, JSON_ALLOW_NUL, NULL) : NULL;
    strs_add(&made, json_text_at(outcome, "id"));
    json_to_strs(json_at(outcome, "ids"), &made);
    for (size_t i = 0; i < made.count; i++)
        mcp_access_hold(&self->access, made.items[i]);
    if (!call->is_cancelled && ok)
        send_outcome(self, call->request, outcome);
    else if (!call->is_cancelled)
        send_failure(self, call->request, &err);
    job_release(&call->job);
    json_decref(call->request);
    call->request = NULL;
}

static void send_progress(struct server *self, struct call *call)
{
    json_t *token = json_at(call->request, "params._meta.progressToken");
    call->progress_at = clock_ms() + PROGRESS_MS;
    if (!token || call->is_cancelled)
        return;
    OWNED_JSON json_t *message =
        json_pack("{s:s,s:s,s:{s:O,s:I}}", "jsonrpc", "2.0", "method", "notifications/progress",
                  "params", "progressToken", token, "progress", (json_int_t)++call->progress);
    send_message(self, message);
}

/* False at the end of stdin. */
static bool read_input(struct mcp_reader *reader)
{
    char chunk[64 << 10];
    ssize_t got = read(STDIN_FILENO, chunk, sizeof chunk);
    if (got < 0 && fd_would_block())
        return true;
    mcp_reader_feed(reader, got > 0 ? chunk : "\n", got > 0 ? (size_t)got : 1);
    return got > 0;
}

/* end_at is 0 until stdin has ended. False when there is nothing more to wait for. */
static bool turn(struct server *self, struct mcp_reader *reader, int64_t *end_at)
{
    struct pollfd fds[CALLS_MAX + 1];
    int64_t wake_at = *end_at;
    bool has_calls = false;
    for (size_t i = 0; i < CALLS_MAX; i++) {
        const struct call *call = &self->calls[i];
        fds[i] = (struct pollfd){.fd = call->request ? call->job.conn.fd : -1, .events = POLLIN};
        has_calls |= call->request != NULL;
        if (call->request && (!wake_at || call->progress_at < wake_at))
            wake_at = call->progress_at;
    }
    if (self->is_stdout_closed || (*end_at && (!has_calls || clock_left_ms(*end_at) == 0)))
        return false;
    fds[CALLS_MAX] = (struct pollfd){.fd = *end_at ? -1 : STDIN_FILENO, .events = POLLIN};
    platform_poll(fds, COUNT(fds), clock_left_ms(wake_at));
    for (size_t i = 0; i < CALLS_MAX; i++) {
        if (fds[i].revents)
            finish_call(self, &self->calls[i]);
        else if (self->calls[i].request && clock_left_ms(self->calls[i].progress_at) == 0)
            send_progress(self, &self->calls[i]);
    }
    if (fds[CALLS_MAX].revents && !read_input(reader))
        *end_at = clock_ms() + LAST_CALLS_MS;
    return true;
}

bool mcp_serve(struct scratch_options *options, const struct strs *given, struct err *err)
{
    struct server self = {.access = {.options = options, .given = given, .held = json_object()}};
    CLEANUP(mcp_reader_free)
    struct mcp_reader reader = {take_message, &self, .limit = MCP_MESSAGE_MAX};
    OWNED_JSON json_t *labels = labels_parse(&options->labels, err);
    options->is_for_mcp = true;
    if (labels && isatty(STDIN_FILENO))
        log_note("this serves an agent on stdin; to register it, run `claude mcp add sandbox -- "
                 "sandbox mcp`");
    for (int64_t end_at = 0; labels && turn(&self, &reader, &end_at);)
        continue;
    for (struct call *call = self.calls; call < self.calls + CALLS_MAX; call++) {
        if (call->request)
            conn_close(&call->job.conn);
        json_decref(call->request);
    }
    mcp_access_free(&self.access);
    return labels != NULL;
}
