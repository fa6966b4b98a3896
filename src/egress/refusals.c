/* Copies what a gate has refused from its log into the workspace's events, each refusal once. */
#include "egress/egress.h"

#include "events/events.h"
#include "protocol/paths.h"

#include <stdio.h>
#include <string.h>

#define KIND "refusals"

enum {
    ANSWER_TIMEOUT_MS = 2000,
    EVENTS_MAX = 20, /* at a time, so that a flood does not push other events out of the log */
    LOG_MAX = 4 << 20
};

static bool keep_refusal(void *list, json_t *line, struct err *err)
{
    (void)err;
    if (json_count_at(line, "time_us"))
        json_array_append(list, line);
    return true;
}

static int64_t copied_until(const struct sandbox *sandbox)
{
    OWNED_JSON json_t *state = NULL;
    (void)state_load(KIND, sandbox_key(sandbox).text, &state, ERR_IGNORED);
    return json_count_at(state, "until");
}

/* One row for each host and reason. The last stands for all that are past the limit. */
static json_t *group(json_t *refusals, int64_t after, int64_t *until)
{
    json_t *rows = json_object(), *line;
    size_t i;
    json_array_foreach (refusals, i, line) {
        if (json_count_at(line, "time_us") <= after)
            continue;
        *until = json_count_at(line, "time_us");
        OWNED char *own = str_fmt("%s %d %s", json_text_at(line, "host"),
                                  (int)json_count_at(line, "port"), json_text_at(line, "reason"));
        bool fits = json_object_get(rows, own) || json_object_size(rows) < EVENTS_MAX;
        json_t *row = json_object_get(rows, fits ? own : "");
        if (!row) {
            row = json_pack("{s:O?,s:O?,s:s}", "host", fits ? json_at(line, "host") : NULL, "port",
                            fits ? json_at(line, "port") : NULL, "reason",
                            fits ? json_text_at(line, "reason") : "other hosts or reasons");
            json_object_set_new(rows, fits ? own : "", row);
        }
        json_object_set_new(row, "count", json_integer(json_count_at(row, "count") + 1));
        json_object_set(row, "last_at", json_at(line, "time"));
    }
    return rows;
}

struct batch {
    const struct sandbox *sandbox;
    const char *workspace;
    json_t *refusals;
};

/* As a job, so that a kill of the caller does not part the events from the state. */
static bool add_events(void *context, struct buf *output, struct err *err)
{
    (void)output;
    const struct batch *self = context;
    const struct names *names = &self->sandbox->names;
    OWNED_FD int log = events_lock(self->workspace, err);
    if (log < 0 || !gate_state_exists(self->sandbox))
        return log >= 0;
    int64_t until = copied_until(self->sandbox);
    OWNED_JSON json_t *rows = group(self->refusals, until, &until);
    const char *key;
    json_t *row;
    json_object_foreach (rows, key, row)
        if (!events_append(log, EVENT_GATE_REFUSED,
                           names->scratch ? names->scratch : names->container, json_incref(row),
                           err))
            return false;
    OWNED_JSON json_t *state = json_pack("{s:I}", "until", (json_int_t)until);
    return state_save(KIND, sandbox_key(self->sandbox).text, state, err);
}

static void add_batch(struct batch batch)
{
    struct err err;
    if (json_array_size(batch.refusals) && !job_run(add_events, &batch, NULL, &err))
        log_warning("the gate's refusals are not among the events yet: %s", err.text);
}

static bool ask_gate(const struct sandbox *sandbox, const struct engine *engine, json_t *refusals)
{
    const struct config *config = sandbox->layout.config;
    struct sandbox_address own = {.engine = *engine,
                                  .transport = sandbox->is_pod ? TRANSPORT_ENGINE
                                               : config        ? config->transport
                                                               : TRANSPORT_AUTO};
    (void)snprintf(own.channel, sizeof own.channel, "%s", sandbox_key(sandbox).text);
    struct sandbox_address address = gate_address(sandbox, &own);
    OWNED_CONN struct conn conn = CONN_CLOSED;
    OWNED_BUF struct buf fields = {0};
    struct err err;
    if (!channel_open(&address, &conn, &err))
        return false;
    field_add_count(&fields, "refused_after", copied_until(sandbox));
    channel_queue(&conn, FRAME_GATE_LOG, &fields);
    return gate_receive_lines(&conn, clock_ms() + ANSWER_TIMEOUT_MS, keep_refusal, refusals,
                              &(struct frame){0}, &err);
}

void gate_collect_refusals(const struct sandbox *sandbox, const struct engine *engine)
{
    OWNED_JSON json_t *refusals = json_array();
    if (ask_gate(sandbox, engine, refusals))
        add_batch((struct batch){sandbox, sandbox->layout.workspace, refusals});
}

void gate_collect_last_refusals(const struct sandbox *sandbox, const struct container_info *gate)
{
    static const char *const files[] = {GATE_LOG_NAME ".old", GATE_LOG_NAME};
    OWNED_JSON json_t *refusals = json_array();
    bool has_all =
        gate->state == CONTAINER_CREATED ||
        (gate->state == CONTAINER_RUNNING && ask_gate(sandbox, &sandbox->engine, refusals));
    for (size_t i = 0; !has_all && i < COUNT(files); i++) {
        OWNED_BUF struct buf text = BUF_CAPPED(LOG_MAX);
        OWNED char *path = path_join(PATH_GATE_VOLUME, files[i]);
        if (!i)
            json_array_clear(refusals);
        if (container_read_file(&sandbox->engine, gate->id, path, &text, ERR_IGNORED))
            (void)gate_read_lines(buf_str(&text), text.len, keep_refusal, refusals, ERR_IGNORED);
    }
    add_batch((struct batch){sandbox, label_of(&gate->labels, LABEL_WORKSPACE), refusals});
}

void gate_forget_refusals(const struct sandbox *sandbox)
{
    state_delete(KIND, sandbox_key(sandbox).text);
}
