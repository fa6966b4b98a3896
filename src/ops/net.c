/* Operations on a running gate. */
#include "ops/ops.h"

#include "egress/egress.h"

#include <string.h>

enum {
    ANSWER_TIMEOUT_MS = 30000,
    GRANTED_MAX = 1000,
    HTTPS_PORT = 443
};

static bool find_gated(struct sandbox *sandbox, struct container_info *container, struct err *err)
{
    if (!sandbox_inspect(sandbox, container, err))
        return false;
    if (!container_is_up(container)) {
        err_set(err, "%s is not up, so it has no gate", sandbox->names.container);
        err_code(err, CODE_NOT_RUNNING);
        return err_hint(err,
                        "Run `sandbox config set SANDBOX_NETWORK allowlist`, then `sandbox up`.");
    }
    OWNED char *network = container_recorded_setting(container, SET_NETWORK);
    if (network_from_name(network) == NETWORK_ALLOWLIST)
        return true;
    err_set(err, "%s has no gate: its network is %s", sandbox->names.container,
            *network ? network : network_name(NETWORK_OPEN));
    err_code(err, CODE_NEEDS_RECREATE);
    return err_hint(
        err, "Run `sandbox config set SANDBOX_NETWORK allowlist`, then `sandbox up --recreate`.");
}

static bool open_and_repair(const struct op *op, const char *scratch_id, struct sandbox *sandbox,
                            struct err *err)
{
    OWNED_CONTAINER struct container_info container = {0};
    OWNED_CONTAINER struct container_info gate = {0};
    if (!op_open_sandbox(op, scratch_id, sandbox, err) || !identity_find_sandbox(sandbox, err))
        return false;
    if (!find_gated(sandbox, &container, err) ||
        !container_inspect(&sandbox->engine, sandbox->names.gate, &gate, err))
        return false;
    return gate.state == CONTAINER_RUNNING ||
           sandbox_up(sandbox, &(struct up_options){0}, &(struct conn_cache){0}, err);
}

static bool open_gate(struct sandbox *sandbox, struct container_info *container,
                      struct gate_control *gate, struct err *err)
{
    if (!find_gated(sandbox, container, err) || !isolation_adopt(sandbox, container, err))
        return false;
    struct sandbox_address address = channel_address_of(sandbox, container);
    return gate_control_open(gate, sandbox, &address, err);
}

bool op_net_rules(struct op *op, const char *scratch_id, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    static const char *const keys[][2] = {{"allow", "allow"},
                                          {"deny", "deny"},
                                          {"owner", "push_owners"},
                                          {"permit", "permit"},
                                          {"secret", "masked"}};
    OWNED_CONTAINER struct container_info container = {0};
    OWNED_GATE_CONTROL struct gate_control gate = GATE_CONTROL_CLOSED;
    struct frame reply;
    if (!open_and_repair(op, scratch_id, &sandbox, err) ||
        !open_gate(&sandbox, &container, &gate, err) ||
        !gate_control_request(&gate, FRAME_GATE_PROBE, NULL, &reply, err))
        return false;
    op->result = json_object();
    for (size_t i = 0; i < COUNT(keys); i++) {
        OWNED_STRS struct strs items = {0};
        field_all(&reply, keys[i][0], &items);
        for (size_t k = 0; k < items.count; k++) /* of a secret, only the name */
            items.items[k][strcspn(items.items[k], " ")] = '\0';
        json_object_set_new(op->result, keys[i][1], json_from_strs(&items));
    }
    return true;
}

/* One of the gate's two lists of hosts. */
struct host_list {
    enum setting setting;
    const char *state_key;
};
static const struct host_list allowlist = {SET_ALLOW, GATE_GRANTED},
                              denylist = {SET_DENY, GATE_DENIED};

struct list_change {
    const struct net_request *request;
    struct strs items;
    struct sandbox sandbox;
    struct container_info container;
    struct gate_control gate; /* closed if there is none */
    int lock;
    bool is_setting; /* the gate has it as a part of the setting, and not beside that */
    char *file;      /* where it was saved */
};

static void change_free(struct list_change *self)
{
    gate_control_close(&self->gate);
    fd_close(&self->lock);
    container_info_free(&self->container);
    sandbox_free(&self->sandbox);
    strs_free(&self->items);
    free(self->file);
}

static bool has_gate(const struct op *op, const char *scratch_id)
{
    OWNED_SANDBOX struct sandbox sandbox = {.layout.is_quiet = true};
    OWNED_CONTAINER struct container_info container = {0};
    struct err err;
    if (scratch_id || !op_open_sandbox(op, NULL, &sandbox, &err))
        return true; /* which lets the next step say what is wrong */
    return identity_find_sandbox(&sandbox, &err) && find_gated(&sandbox, &container, &err);
}

static bool change_begin(const struct op *op, struct list_change *self,
                         const struct host_list *list, struct err *err)
{
    const struct net_request *request = self->request;
    struct sandbox *sandbox = &self->sandbox;
    strs_add_all(&self->items, request->hosts);
    for (size_t i = 0; i < self->items.count; i++)
        if (!setting_rows[list->setting].check(self->items.items[i], err))
            return false;
    if (request->saves && !has_gate(op, request->scratch_id))
        return sandbox_open(sandbox, err);
    self->lock =
        open_and_repair(op, request->scratch_id, sandbox, err) ? sandbox_lock(sandbox, err) : -1;
    if (self->lock < 0 || !open_gate(sandbox, &self->container, &self->gate, err))
        return false;
    self->is_setting =
        request->saves && !request->scratch_id && !sandbox->layout.config->from_env[list->setting];
    /* The other rules stay as the last set-up gave them, whatever this caller's settings are. */
    layout_restore(&sandbox->layout, self->gate.state, KEPT_BY_GATE);
    return true;
}

static void edit_items(struct strs *list, const struct strs *items, bool adds)
{
    for (size_t i = 0; i < items->count && (!adds || list->count <= GRANTED_MAX); i++) {
        if (!adds)
            strs_remove(list, items->items[i]);
        else if (!strs_has(list, items->items[i]))
            strs_add(list, items->items[i]);
    }
}

static bool edit_state(struct list_change *self, const struct host_list *list, bool adds,
                       struct err *err)
{
    OWNED_STRS struct strs items = {0};
    json_to_strs(json_at(self->gate.state, list->state_key), &items);
    edit_items(&items, &self->items, adds);
    json_object_set_new(self->gate.state, list->state_key, json_from_strs(&items));
    if (items.count <= GRANTED_MAX)
        return true;
    err_usage(err, "that passes the limit of %d hosts from `net allow` or `net deny`", GRANTED_MAX);
    return err_hint(err, "Use a wildcard such as *.example.com.");
}

static void edit_setting_in_force(struct list_change *self, const struct host_list *list, bool adds)
{
    OWNED_STRS struct strs items = {0};
    strs_split(&items, config_text(self->sandbox.layout.config, list->setting), " ");
    for (size_t i = 0; i < self->items.count; i++) {
        strs_remove(&items, self->items.items[i]);
        if (adds)
            strs_add(&items, self->items.items[i]);
    }
    OWNED char *text = strs_join(&items, " ");
    layout_set(&self->sandbox.layout, list->setting, text);
}

static bool edit_file(struct list_change *self, const struct host_list *list,
                      enum config_action action, const struct strs *items, struct err *err)
{
    OWNED_OP struct op edit = {0};
    struct config_request request = {action, CONFIG_IN_FORCE, setting_rows[list->setting].name,
                                     *items};
    if (!op_config_edit(&edit, &request, err))
        return false;
    free(self->file);
    self->file = str_dup(json_text_at(edit.result, "file"));
    return true;
}

static bool change_add(struct list_change *self, const struct host_list *list, struct err *err)
{
    struct frame reply;
    bool is_up = self->gate.sandbox != NULL;
    if (is_up && !edit_state(self, list, !self->is_setting, err))
        return false;
    if (self->request->saves && !edit_file(self, list, CONFIG_ADD, &self->items, err))
        return false;
    if (self->is_setting)
        edit_setting_in_force(self, list, true);
    return !is_up ||
           gate_control_send_rules(&self->gate, &self->container, UPSTREAM_UNCHANGED, &reply, err);
}

static bool refuse_in_strict_mode(const struct sandbox *sandbox, struct err *err)
{
    if (!sandbox->layout.config->strict)
        return true;
    err_refuse(err, "to widen the allowlist of a sandbox in strict mode");
    return err_hint(err, "Run `sandbox config add SANDBOX_ALLOW HOST`%s.",
                    sandbox->names.scratch ? ", and create another"
                                           : "; the next command applies it");
}

/* Allowing a host would do nothing while it is denied. */
static bool check_not_denied(struct list_change *self, struct err *err)
{
    OWNED_EGRESS struct egress egress = {0};
    struct egress_settings settings = {.deny = self->sandbox.layout.config->deny};
    if (self->gate.sandbox ? !gate_control_egress(&self->gate, &self->container, &egress, err)
                           : !egress_load(&egress, &settings, err))
        return false;
    for (size_t i = 0; i < self->items.count; i++) {
        const char *item = self->items.items[i];
        struct authority target;
        if (!authority_parse(item, strlen(item), HTTPS_PORT, &target) ||
            egress_judge(&egress, &target) != EGRESS_DENIED)
            continue;
        err_usage(err, "%s is denied, which comes before the allowlist", item);
        return err_hint(err,
                        "Give it as it was denied, and add --save. `sandbox net` shows the items.");
    }
    return true;
}

static bool undo_denials(struct list_change *self, struct err *err)
{
    OWNED_STRS struct strs saved = {0};
    for (size_t i = 0; i < self->items.count; i++)
        if (strs_has(&self->sandbox.layout.requested->deny, self->items.items[i]))
            strs_add(&saved, self->items.items[i]);
    if (self->gate.sandbox && !edit_state(self, &denylist, false, err))
        return false;
    if (self->request->saves)
        edit_setting_in_force(self, &denylist, false);
    if (!check_not_denied(self, err))
        return false;
    return !self->request->saves || !saved.count ||
           edit_file(self, &denylist, CONFIG_REMOVE, &saved, err);
}

static void report_change(struct op *op, const struct list_change *self, const char *verb)
{
    OWNED char *listed = strs_join(&self->items, " ");
    op->result =
        json_pack("{s:o,s:o}", verb, json_from_strs(&self->items), "file", json_text(self->file));
    op->summary = self->file ? str_fmt("%s %s, and saved that in %s", verb, listed, self->file)
                             : str_fmt("%s %s for as long as %s exists", verb, listed,
                                       self->sandbox.names.container);
}

bool op_net_allow(struct op *op, const struct net_request *request, struct err *err)
{
    CLEANUP(change_free)
    struct list_change change = {.request = request, .gate = GATE_CONTROL_CLOSED, .lock = -1};
    if (!change_begin(op, &change, &allowlist, err) ||
        !refuse_in_strict_mode(&change.sandbox, err) || !undo_denials(&change, err) ||
        !change_add(&change, &allowlist, err))
        return false;
    report_change(op, &change, "allowed");
    return true;
}

bool op_net_deny(struct op *op, const struct net_request *request, struct err *err)
{
    CLEANUP(change_free)
    struct list_change change = {.request = request, .gate = GATE_CONTROL_CLOSED, .lock = -1};
    if (!change_begin(op, &change, &denylist, err) ||
        (change.gate.sandbox && !edit_state(&change, &allowlist, false, err)) ||
        !change_add(&change, &denylist, err))
        return false;
    if (!change.gate.sandbox && change.sandbox.layout.config->network == NETWORK_OPEN)
        log_warning("that applies only behind the gate, as in scratch sandboxes. The workspace's "
                    "sandbox reaches every host until you set SANDBOX_NETWORK to allowlist");
    report_change(op, &change, "denied");
    return true;
}

static bool connect_to_gate(const struct op *op, const char *scratch_id, struct sandbox *sandbox,
                            struct gate_control *gate, struct err *err)
{
    OWNED_CONTAINER struct container_info container = {0};
    return open_and_repair(op, scratch_id, sandbox, err) &&
           open_gate(sandbox, &container, gate, err);
}

static bool show_line(void *context, json_t *line, struct err *err)
{
    net_show **show = context;
    return (*show)(line, err);
}

bool op_net_log(const struct op *op, const char *scratch_id, bool follow, net_show *show,
                struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_GATE_CONTROL struct gate_control gate = GATE_CONTROL_CLOSED;
    OWNED_BUF struct buf fields = {0};
    struct frame reply;
    if (!connect_to_gate(op, scratch_id, &sandbox, &gate, err))
        return false;
    field_add_count(&fields, "follow", follow);
    channel_queue(&gate.conn, FRAME_GATE_LOG, &fields);
    return gate_receive_lines(&gate.conn, follow ? 0 : clock_ms() + ANSWER_TIMEOUT_MS, show_line,
                              &show, &reply, err) ||
           (follow && gate.conn.ended);
}

static bool keep_line(void *list, json_t *line, struct err *err)
{
    (void)err;
    return json_array_append(list, line) == 0;
}

bool op_net_pending(struct op *op, const char *scratch_id, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_GATE_CONTROL struct gate_control gate = GATE_CONTROL_CLOSED;
    OWNED_JSON json_t *hosts = json_array();
    struct frame reply;
    if (!connect_to_gate(op, scratch_id, &sandbox, &gate, err))
        return false;
    channel_queue(&gate.conn, FRAME_GATE_PENDING, NULL);
    if (!gate_receive_lines(&gate.conn, clock_ms() + ANSWER_TIMEOUT_MS, keep_line, hosts, &reply,
                            err))
        return false;
    op->result = json_pack("{s:O,s:I}", "hosts", hosts, "left_out",
                           (json_int_t)field_count(&reply, "dropped"));
    return true;
}

/* If it cannot be saved, the waiting requests still get the answer. */
static void save_answer(const struct op *watching, const char *scratch_id, const char *item,
                        bool allows)
{
    OWNED_OP struct op op = {.devcontainer = watching->devcontainer};
    OWNED_STRS struct strs hosts = {0};
    struct net_request request = {scratch_id, &hosts, .saves = true};
    struct err err;
    strs_add(&hosts, item);
    if ((allows ? op_net_allow : op_net_deny)(&op, &request, &err))
        log_note("%s", op.summary);
    else
        log_error(&err);
}

bool op_net_watch(const struct op *op, const char *scratch_id, net_ask *ask, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_GATE_CONTROL struct gate_control gate = GATE_CONTROL_CLOSED;
    struct frame frame;
    if (!connect_to_gate(op, scratch_id, &sandbox, &gate, err) ||
        !refuse_in_strict_mode(&sandbox, err) ||
        !gate_control_request(&gate, FRAME_GATE_WATCH, NULL, &frame, err))
        return false;
    log_note(
        "watching %s: a request for an unlisted host now waits for your answer; Ctrl-C ends that",
        sandbox.names.container);
    while (conn_receive(&gate.conn, &frame, 0, err) && frame.type == FRAME_QUESTION) {
        OWNED char *item = str_dup(field_text(&frame, "item"));
        OWNED_BUF struct buf fields = {0};
        enum net_answer answer = ask(item);
        bool allows = answer == NET_ONCE || answer == NET_ALWAYS;
        if (answer == NET_GONE)
            return true;
        if (answer == NET_ALWAYS || answer == NET_NEVER)
            save_answer(op, scratch_id, item, allows);
        field_add_count(&fields, "allow", allows);
        if (!gate_control_request(&gate, FRAME_GATE_ANSWER, &fields, &frame, err) &&
            !gate.conn.ended)
            return false;
    }
    if (!gate.conn.ended)
        return err_set(err, "unexpected reply from the gate");
    log_note("the gate has stopped");
    return true;
}
