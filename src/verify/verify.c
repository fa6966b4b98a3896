#include "verify/verify.h"

#include "egress/egress.h"
#include "identity/identity.h"
#include "protocol/paths.h"

enum {
    ANSWER_TIMEOUT_MS = 30000
};

static bool open_conn(const struct probe_input *input, struct conn *conn, struct err *err)
{
    const struct sandbox *sandbox = input->sandbox;
    struct sandbox_address address = channel_address_of(sandbox, input->container);
    return channel_open(&address, conn, err);
}

/* The shipped mounts are large, and hold what people put there themselves. */
static void add_socket_folders(const struct probe_input *input, struct buf *payload)
{
    const struct mounts *mounts = &input->plan->mounts;
    for (size_t i = 0; i < mounts->count && mounts->items[i].declared; i++) {
        const char *target = mounts->items[i].target;
        bool is_large = str_eq(target, PATH_WORKSPACE) || str_eq(target, PATH_PROJECTS) ||
                        str_eq(target, PATH_HOME) || str_eq(target, PATH_INBOX) ||
                        str_eq(target, PATH_TOOLCHAINS);
        field_add(payload, is_large ? "sockets_near" : "sockets_in", target);
    }
}

/* No such name can exist, and no account can have such a login. */
static void add_gate_requests(const struct probe_input *input, struct buf *payload)
{
    OWNED_STRS struct strs masked = {0};
    mask_names(input->sandbox->layout.config, &masked);
    field_add_all(payload, "masked", &masked);
    field_add(payload, "stray_request", "http://" GATE_PROBE_HOST "/");
    field_add(payload, "stray_push",
              "https://github.com/sandbox-verify-asks-as-an-owner-who-cannot-exist/x.git"
              "/info/refs?service=git-receive-pack");
    probe_add_agent_requests(input, payload);
}

/* A gate that does not answer is a finding, and no failure. */
static void probe_gate(struct probe_input *input, struct gate_control *gate)
{
    const struct sandbox *sandbox = input->sandbox;
    struct sandbox_address address = channel_address_of(sandbox, input->container);
    struct frame report;
    if (input->gate->state == CONTAINER_RUNNING &&
        gate_control_open(gate, sandbox, &address, ERR_IGNORED) &&
        gate_control_request(gate, FRAME_GATE_PROBE, NULL, &report, ERR_IGNORED))
        input->gate_report = report;
}

/* The report stays in the connection's memory. */
static bool probe_sandbox(struct probe_input *input, struct conn *conn, struct err *err)
{
    OWNED_BUF struct buf payload = {0};
    field_add(&payload, "refuse", input->sandbox->layout.config->refuse_patterns);
    struct engine_traits traits = {0};
    if (!input->sandbox->is_pod && !engine_traits(&input->sandbox->engine, &traits, err))
        return false;
    mount_check_request(&input->sandbox->layout, input->plan, CHECK_EVERYTHING,
                        traits.shares_kernel, &payload);
    add_socket_folders(input, &payload);
    add_gate_requests(input, &payload);
    if (!open_conn(input, conn, err))
        return false;
    if (!channel_request(conn, FRAME_PROBE, &payload, &input->report, err))
        return false;
    mount_report_read(&input->report, &input->mounts);
    return true;
}

/* Sent past the host's own guard, to meet PID 1's. */
static bool try_guard(struct probe_input *input, struct err *err)
{
    OWNED_REQUEST struct run_request request = {
        .workdir = "/", .refuse_patterns = input->sandbox->layout.config->refuse_patterns};
    OWNED_BUF struct buf payload = {0};
    OWNED_CONN struct conn conn = CONN_CLOSED;
    strs_add(&request.argv, "/bin/true");
    strs_add(&request.env, "GITHUB_TOKEN=");
    field_add_count(&payload, "is_probe", 1);
    run_request_encode(&request, &payload);
    if (!open_conn(input, &conn, err))
        return false;
    channel_queue(&conn, FRAME_RUN, &payload);
    struct frame reply;
    int64_t deadline = clock_ms() + ANSWER_TIMEOUT_MS;
    if (!conn_send(&conn, deadline, err) || !conn_receive(&conn, &reply, deadline, err))
        return err_context(err, "probing the guard");
    if (reply.type == FRAME_STALE) {
        err_set(err, "%s was started by something else, and is not set up",
                input->sandbox->names.container);
        err_code(err, CODE_NOT_RUNNING);
        return err_hint(err, "Run `sandbox up --no-attach` first.");
    }
    input->guard_refused = reply.type == FRAME_ERROR && field_count(&reply, "kind") == ERR_REFUSED;
    return true;
}

static void add_finding(json_t *findings, const char *name, enum probe_state state,
                        const struct buf *detail)
{
    static const char *const states[] = {[PROBE_HOLDS] = "holds",
                                         [PROBE_PARTIAL] = "partial",
                                         [PROBE_OFF] = "off by choice",
                                         [PROBE_BROKEN] = "broken"};
    if (state == PROBE_NOT_ENABLED)
        return;
    json_array_append_new(json_at(findings, "walls"),
                          json_pack("{s:s,s:s,s:o}", "name", name, "state", states[state], "detail",
                                    json_text(buf_str(detail))));
    if (state == PROBE_BROKEN)
        json_object_set_new(findings, "ok", json_false());
}

static void evaluate_table(const struct probe *table, const struct probe_input *input,
                           json_t *findings)
{
    for (const struct probe *probe = table; probe->name; probe++) {
        OWNED_BUF struct buf detail = {0};
        add_finding(findings, probe->name, probe->evaluate(input, &detail), &detail);
    }
}

static json_t *evaluate(const struct probe_input *input)
{
    json_t *findings = json_pack("{s:b,s:[]}", "ok", true, "walls");
    evaluate_table(probes, input, findings);
    for (size_t i = 0; i < WALL_COUNT; i++) {
        OWNED_BUF struct buf detail = {0};
        add_finding(findings, walls[i].name, probe_wall(input, &walls[i], &detail), &detail);
    }
    evaluate_table(gate_probes, input, findings);
    return findings;
}

static bool find_running(struct sandbox *sandbox, struct container_info *container, struct err *err)
{
    if (!identity_find_sandbox(sandbox, err) || !sandbox_inspect(sandbox, container, err))
        return false;
    if (container_is_up(container))
        return true;
    err_set(err, "%s is not up, so there is nothing to probe", sandbox->names.container);
    err_code(err, CODE_NOT_RUNNING);
    return err_hint(err, "Run `sandbox up --no-attach` first.");
}

static bool verify_container(const struct sandbox *sandbox, const struct container_info *container,
                             const struct mount_plan *plan, json_t **findings, struct err *err)
{
    OWNED_OBJECT struct object_info image = {0};
    OWNED_CONTAINER struct container_info gate = {0};
    if ((!sandbox->is_pod &&
         !object_inspect(&sandbox->engine, IMAGE, container->image_id, &image, err)) ||
        (sandbox_is_gated(sandbox) &&
         !container_inspect(&sandbox->engine, sandbox->names.gate, &gate, err)))
        return false;
    OWNED_CONN struct conn conn = CONN_CLOSED;
    OWNED_GATE_CONTROL struct gate_control control = GATE_CONTROL_CLOSED;
    struct probe_input input = {
        .sandbox = sandbox, .plan = plan, .container = container, .image = &image, .gate = &gate};
    probe_gate(&input, &control);
    bool ok = probe_sandbox(&input, &conn, err) && try_guard(&input, err);
    if (ok)
        *findings = evaluate(&input);
    mount_report_free(&input.mounts);
    return ok;
}

bool verify_if_strict(const struct sandbox *sandbox, const struct container_info *container,
                      const struct mount_plan *plan, struct err *err)
{
    if (!sandbox->layout.config->strict)
        return true;
    OWNED_JSON json_t *findings = NULL;
    if (!verify_container(sandbox, container, plan, &findings, err))
        return false;
    size_t i;
    json_t *wall;
    json_array_foreach (json_at(findings, "walls"), i, wall) {
        if (str_eq(json_text_at(wall, "state"), "holds"))
            continue;
        err_refuse(err, "to run anything in strict mode: the wall %s is %s: %s",
                   json_text_at(wall, "name"), json_text_at(wall, "state"),
                   json_text_at(wall, "detail"));
        err_code(err, CODE_NEEDS_RECREATE);
        return err_hint(err, "Remove the cause, then run `sandbox up --recreate`.");
    }
    return true;
}

bool verify_sandbox(struct sandbox *sandbox, json_t **findings, struct err *err)
{
    OWNED_CONTAINER struct container_info container = {0};
    OWNED_PLAN struct mount_plan plan = {0};
    if (sandbox->names.scratch)
        mount_plan_for_scratch(&plan);
    return find_running(sandbox, &container, err) && isolation_adopt(sandbox, &container, err) &&
           (sandbox->names.scratch || mount_plan_make(&sandbox->layout, sandbox->names.login,
                                                      sandbox->engine.socket, &plan, err)) &&
           verify_container(sandbox, &container, &plan, findings, err);
}
