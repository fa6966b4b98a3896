/* The tools `run` and `wait`. A command is a detached run, so it outlives the call and the server.
 */
#include "mcp/mcp.h"

#include "run/run.h"

enum {
    HEAD_BYTES = 1500,
    TAIL_BYTES = 2500,
    POLL_MS = 5,
    HOSTS_SHOWN = 10,
};

void mcp_trim_page(struct buf *page)
{
    for (size_t back = 1; back < 4 && back < page->len; back++) {
        size_t start = page->len - back;
        if (((unsigned char)page->data[start] & 0xc0) == 0x80)
            continue;
        if ((page->data[start] & 0x80) && !utf8_length(page->data + start, back))
            buf_truncate(page, start);
        return;
    }
}

/* *next is where the text stops being whole. */
static bool read_both_ends(const struct log_view *view, const char *parameter, struct buf *text,
                           int64_t *next, struct err *err)
{
    OWNED_BUF struct buf tail = {0};
    bool is_short = view->size <= HEAD_BYTES + TAIL_BYTES && !view->is_cut;
    if (!log_view_read(view, 0, is_short ? HEAD_BYTES + TAIL_BYTES : HEAD_BYTES, text, err))
        return false;
    if (!is_short)
        mcp_trim_page(text);
    *next = (int64_t)text->len;
    if (is_short)
        return true;
    int64_t from = view->size - TAIL_BYTES > *next ? view->size - TAIL_BYTES : *next;
    if (view->is_cut && !view->awaits_tail && from < view->tail)
        from = view->tail;
    if (!log_view_read(view, from, TAIL_BYTES, &tail, err))
        return false;
    for (int i = 0; i < 3 && tail.len && ((unsigned char)*tail.data & 0xc0) == 0x80; i++)
        buf_drop(&tail, 1);
    buf_addf(text, "\n[%lld bytes are left out here; `wait` with %s %lld reads on]\n",
             (long long)(from - *next), parameter, (long long)*next);
    buf_add_bytes(text, buf_str(&tail), tail.len);
    return true;
}

static bool read_page(const struct log_view *view, int64_t from, struct buf *text, int64_t *next,
                      struct err *err)
{
    OWNED_BUF struct buf page = {0};
    if (from >= view->gap && from < view->tail) {
        buf_add(text, RUN_LOG_GAP);
        from = view->tail;
    }
    if (!log_view_read(view, from, MCP_PAGE_BYTES, &page, err))
        return false;
    if (page.len == MCP_PAGE_BYTES)
        mcp_trim_page(&page);
    buf_add_bytes(text, buf_str(&page), page.len);
    *next = from + (int64_t)page.len;
    return true;
}

/* With an offset for one of the two, the other is left out. */
static bool add_output(const struct record *record, json_t *arguments, json_t *result,
                       struct err *err)
{
    static const char *const keys[][4] = {
        {"offset", "stdout", "stdout_bytes", "next_offset"},
        {"stderr_offset", "stderr", "stderr_bytes", "next_stderr_offset"}};
    for (size_t i = 0; i < COUNT(keys); i++) {
        OWNED_LOG_VIEW struct log_view view = LOG_VIEW_NONE;
        OWNED_BUF struct buf text = {0};
        json_t *offset = json_at(arguments, keys[i][0]);
        int64_t next;
        if (!offset && json_at(arguments, keys[1 - i][0]))
            continue;
        if (!log_view_open(record, i, &view, err) ||
            !(offset ? read_page(&view, json_integer_value(offset), &text, &next, err)
                     : read_both_ends(&view, keys[i][0], &text, &next, err)))
            return false;
        bool has_more = next < view.size || !*record_text(record, "OUTCOME");
        json_object_update_new(result, json_pack("{s:o,s:I,s:o*}", keys[i][1],
                                                 json_bytes(buf_str(&text), text.len), keys[i][2],
                                                 (json_int_t)view.size, keys[i][3],
                                                 has_more ? json_integer(next) : NULL));
    }
    return true;
}

static json_t *refused_hosts(json_t *record)
{
    json_t *hosts = NULL, *host;
    size_t i;
    json_array_foreach (json_at(record, "hosts"), i, host) {
        if (!str_eq(json_text_at(host, "decision"), "refused") ||
            json_array_size(hosts) == HOSTS_SHOWN)
            continue;
        hosts = hosts ? hosts : json_array();
        json_array_append(hosts, json_at(host, "host"));
    }
    return hosts;
}

static json_t *describe(const struct record *record, const char *id)
{
    OWNED_JSON json_t *all = record_to_json(record);
    json_t *warnings = json_at(all, "warnings");
    return json_pack("{s:s,s:s,s:O,s:O?,s:O*,s:O*,s:o*}", "id", id, "run_id", record->id, "outcome",
                     json_at(all, "outcome"), "exit_code", json_at(all, "exit_code"), "reason",
                     json_at(all, "reason"), "warnings",
                     json_array_size(warnings) ? warnings : NULL, "refused_hosts",
                     refused_hosts(all));
}

/* is_own says that this call started the run, which a cancellation of the call then ends. */
static bool follow(const struct mcp_call *call, const char *run, bool is_own, int64_t deadline,
                   struct op *op, struct err *err)
{
    OWNED_RUNS struct runs runs = RUNS_NONE;
    OWNED_RECORD struct record record = RECORD_NONE;
    if (!runs_open_one(run, &runs, &record, err))
        return false;
    for (bool has_ended = false; !has_ended; clock_sleep_ms(has_ended ? 0
                                                            : is_own  ? POLL_MS
                                                                      : RUNS_POLL_MS)) {
        bool cancels =
            json_is_true(json_at(call->arguments, "cancel")) || (is_own && cancel_signal());
        if (cancels && (!runs_cancel(&runs, &record, err) || !runs_await(&runs, &record, err)))
            return false;
        if (!runs_refresh(&runs, &record, &has_ended, err))
            return false;
        if (clock_left_ms(deadline) == 0)
            break;
    }
    op->result = describe(&record, call->id);
    return add_output(&record, call->arguments, op->result, err);
}

static int64_t deadline_of(const struct mcp_call *call)
{
    json_t *seconds = json_at(call->arguments, "wait_seconds");
    return clock_ms() + 1000 * (seconds ? json_integer_value(seconds) : MCP_WAIT_S);
}

bool mcp_run(const struct mcp_call *call, struct op *op, struct err *err)
{
    int64_t deadline = deadline_of(call);
    OWNED_OP struct op started = {.is_json = true};
    OWNED_HEADLESS_REQUEST struct headless_request request = {
        .command = {.scratch_id = call->id,
                    .timeout_ms = 1000 * json_count_at(call->arguments, "timeout_seconds")},
        .detach = true};
    strs_split(&request.command.argv, "bash -c", " ");
    strs_add(&request.command.argv, json_text_at(call->arguments, "command"));
    /* Before the recorder exists, so that no cancellation ends us and misses that. */
    if (!cancel_on_signals())
        return err_sys(err, "cannot watch for signals");
    return op_run_headless(&started, &request, err) &&
           follow(call, json_text_at(started.result, "folder"), true, deadline, op, err);
}

bool mcp_wait(const struct mcp_call *call, struct op *op, struct err *err)
{
    return follow(call, json_text_at(call->arguments, "run_id"), false, deadline_of(call), op, err);
}
