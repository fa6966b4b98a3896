/* Gathers what the gate tells of a run's network use, into the run's folder. */
#include "run/run.h"

#include "egress/egress.h"

enum {
    QUICK_MS = 2000, /* after which a silent gate is taken for a paused one */
    ANSWER_TIMEOUT_MS = 30000,
};

static void add_if_new(json_t *list, json_t *value)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_equal(json_array_get(list, i), value))
            return;
    json_array_append(list, value);
}

static bool take_line(void *context, json_t *line, struct err *err)
{
    struct receipt *self = context;
    OWNED char *number = str_fmt("%lld", (long long)json_count_at(line, "number"));
    (void)err;
    if (json_at(line, "host"))
        add_if_new(json_at(self->facts, "hosts"), json_at(line, "host"));
    if (json_at(line, "overlap"))
        add_if_new(json_at(self->facts, "overlapping_runs"), json_at(line, "overlap"));
    if (json_at(line, "write")) {
        json_array_append(json_at(self->facts, "github_writes"), json_at(line, "write"));
        json_object_set(self->writes, number, json_at(line, "write"));
    }
    json_object_update(json_object_get(self->writes, number), json_at(line, "reply"));
    self->has_refusal |= str_eq(json_text_at(line, "host.decision"), "refused");
    self->has_news = true;
    return true;
}

/* *is_whole says that the gate has sent all that it had kept. */
static bool ask(struct receipt *self, int timeout_ms, bool *is_whole, struct err *err)
{
    OWNED_BUF struct buf fields = {0};
    struct frame reply;
    field_add(&fields, "run", self->record->id);
    field_add_count(&fields, "keep_ms", self->keep_ms);
    channel_queue(&self->conn, FRAME_GATE_RECEIPT, &fields);
    if (!gate_receive_lines(&self->conn, clock_ms() + timeout_ms, take_line, self, &reply, err))
        return false;
    *is_whole = field_count(&reply, "is_whole");
    self->is_cut = self->is_cut || field_count(&reply, "left_out");
    return true;
}

bool receipt_connect(struct receipt *self, const struct dispatch *dispatch)
{
    if (!sandbox_is_gated(dispatch->sandbox))
        return true;
    struct sandbox_address address = gate_address(dispatch->sandbox, &dispatch->cache.address);
    bool is_again = self->facts || dispatch->was_resumed, is_whole = false;
    if (!self->facts)
        self->facts = json_pack("{s:[],s:[],s:[]}", "hosts", "github_writes", "overlapping_runs");
    OWNED_JSON json_t *earlier = json_incref(json_at(self->facts, "github_writes"));
    json_object_set_new(self->facts, "github_writes", json_array());
    json_decref(self->writes);
    self->writes = json_object();
    bool ok = channel_open(&address, &self->conn, &self->failure) &&
              ask(self, dispatch->just_up || self->keep_ms ? ANSWER_TIMEOUT_MS : QUICK_MS,
                  &is_whole, &self->failure);
    if (ok && !is_whole)
        json_array_extend(earlier, json_at(self->facts, "github_writes"));
    if (!ok || !is_whole)
        json_object_set(self->facts, "github_writes", earlier);
    self->has_gap |= ok && !is_whole && is_again && self->has_started;
    if (ok)
        self->failure = (struct err){0};
    else
        conn_close(&self->conn);
    return ok;
}

static void save(struct receipt *self, bool is_complete, bool overlaps)
{
    OWNED_BUF struct buf text = {0};
    struct err err;
    overlaps = overlaps || json_array_size(json_at(self->facts, "overlapping_runs"));
    json_object_set_new(self->facts, "overlaps", json_boolean(overlaps));
    json_object_set_new(self->facts, "network_complete", json_boolean(is_complete));
    buf_add_json(&text, self->facts, JSON_INDENT(2));
    buf_add_char(&text, '\n');
    self->has_news = !file_publish(self->record->folder, RECORD_NETWORK, &text, 0600, &err);
    if (self->has_news && is_complete)
        strs_addf(&self->record->warnings, "the list of hosts and writes is lost: %s", err.text);
}

/* It does not wait, since the run's output is waiting. */
void receipt_update(struct receipt *self, const struct dispatch *dispatch)
{
    struct frame unused;
    if (!self->facts)
        return;
    if (self->conn.fd >= 0)
        (void)gate_receive_lines(&self->conn, clock_ms() + 1, take_line, self, &unused,
                                 ERR_IGNORED);
    if (self->conn.fd < 0 || self->conn.ended)
        (void)receipt_connect(self, dispatch);
    if (self->has_news)
        save(self, false, false);
}

void receipt_finish(struct receipt *self, const struct dispatch *dispatch, bool overlaps)
{
    if (!self->facts)
        return;
    /* That connection may have been cut in silence too. */
    if (self->keep_ms && (dispatch->was_resumed || self->conn.fd < 0 || self->conn.ended))
        (void)receipt_connect(self, dispatch);
    self->keep_ms = 0;
    if (self->conn.fd < 0 || !ask(self, ANSWER_TIMEOUT_MS, &(bool){false}, &self->failure))
        self->has_gap = true;
    conn_close(&self->conn);
    if (self->has_gap || self->is_cut)
        strs_addf(&self->record->warnings, "the list of hosts and writes may lack some: %s",
                  self->is_cut          ? "there were more than it takes"
                  : *self->failure.text ? self->failure.text
                                        : "the gate was started again");
    save(self, !self->has_gap && !self->is_cut, overlaps);
}

void receipt_free(struct receipt *self)
{
    conn_close(&self->conn);
    json_release(&self->facts);
    json_release(&self->writes);
}
