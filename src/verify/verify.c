#include "verify/verify.h"

#include "base/clock.h"
#include "config/strict.h"
#include "egress/masking.h"
#include "egress/posture.h"
#include "identity/enrol.h"
#include "instance/channel.h"
#include "protocol/places.h"
#include "protocol/run.h"
#include "verify/gate_probes.h"

enum {
    ANSWER_TIMEOUT_MS = 30000
};

static bool open_link(const struct evidence *evidence, struct link *link, struct err *err)
{
    const struct sandbox *sandbox = evidence->sandbox;
    struct route route = route_to(&sandbox->engine, evidence->container);
    return channel_open(&route, sandbox_setting(sandbox, SET_TRANSPORT), link, err);
}

/* The shipped mounts are large, and hold what people put there themselves. */
static void add_socket_places(const struct evidence *evidence, struct buf *payload)
{
    const struct mounts *mounts = &evidence->plan->mounts;
    for (size_t i = 0; i < mounts->count && mounts->items[i].declared; i++) {
        const char *target = mounts->items[i].target;
        bool is_large = str_eq(target, PLACE_WORKSPACE) || str_eq(target, PLACE_PROJECTS) ||
                        str_eq(target, PLACE_HOME) || str_eq(target, PLACE_INBOX) ||
                        str_eq(target, PLACE_TOOLCHAINS);
        field_add(payload, is_large ? "sockets_near" : "sockets_in", target);
    }
}

/* No such name can exist, and no account can have such a login. */
static void add_gate_trials(const struct evidence *evidence, struct buf *payload)
{
    OWNED_STRS struct strs masked = {0};
    masked_names(&evidence->sandbox->layout.settings, &masked);
    field_add_all(payload, "masked", &masked);
    field_add(payload, "stray_request", "http://sandbox-verify.invalid/");
    field_add(payload, "stray_push",
              "https://github.com/sandbox-verify-asks-as-an-owner-who-cannot-exist/x.git"
              "/info/refs?service=git-receive-pack");
    gate_add_login_trials(evidence, payload);
}

/* A gate that does not answer is a finding, and no failure. */
static void look_at_gate(struct evidence *evidence, struct gate_control *gate)
{
    const struct sandbox *sandbox = evidence->sandbox;
    struct route route = route_to(&sandbox->engine, evidence->container);
    struct err silent;
    struct frame report;
    if (container_is_up(evidence->gate) && !json_is_true(json_at(evidence->gate, "State.Paused")) &&
        gate_control_open(gate, sandbox, &route, &silent) &&
        gate_control_ask(gate, FRAME_GATE_PROBE, NULL, &report, &silent))
        evidence->gate_report = report;
}

/* The report stays in the link's memory. */
static bool look_inside(struct evidence *evidence, struct link *link, struct err *err)
{
    OWNED_BUF struct buf payload = {0};
    field_add_count(&payload, "version", WIRE_VERSION);
    field_add(&payload, "refuse", sandbox_setting(evidence->sandbox, SET_REFUSE_PATTERNS));
    struct engine_traits traits;
    if (!engine_traits(&evidence->sandbox->engine, &traits, err))
        return false;
    mount_check_request(&evidence->sandbox->layout, evidence->plan, CHECK_EVERYTHING,
                        traits.shares_kernel, &payload);
    add_socket_places(evidence, &payload);
    add_gate_trials(evidence, &payload);
    if (!open_link(evidence, link, err))
        return false;
    link_queue(link, FRAME_PROBE, &payload);
    if (!channel_ask(link, &evidence->report, err))
        return false;
    mount_report_read(&evidence->report, link->wrapped, &evidence->mounts);
    return true;
}

/* Sent past the host's own guard, to meet PID 1's. */
static bool try_guard(struct evidence *evidence, struct err *err)
{
    OWNED_REQUEST struct run_request request = {
        .workdir = "/", .refuse_patterns = sandbox_setting(evidence->sandbox, SET_REFUSE_PATTERNS)};
    OWNED_BUF struct buf payload = {0};
    OWNED_LINK struct link link = LINK_CLOSED;
    strs_add(&request.argv, "/bin/true");
    strs_add(&request.env, "GITHUB_TOKEN=");
    field_add_count(&payload, "version", WIRE_VERSION);
    field_add_count(&payload, "is_probe", 1);
    run_request_encode(&request, &payload);
    if (!open_link(evidence, &link, err))
        return false;
    link_queue(&link, FRAME_RUN, &payload);
    struct frame reply;
    int64_t deadline = clock_ms() + ANSWER_TIMEOUT_MS;
    if (!link_send(&link, deadline, err) || !link_receive(&link, &reply, deadline, err))
        return err_context(err, "probing the guard");
    if (reply.type == FRAME_STALE) {
        err_set(err, "%s was started by something else, and is not set up",
                evidence->sandbox->names.container);
        return err_cure(err, "Run `sandbox up --no-attach` first.");
    }
    evidence->guard_refused =
        reply.type == FRAME_ERROR && field_count(&reply, "kind") == ERR_REFUSED;
    return true;
}

static void add_finding(json_t *findings, const char *name, enum standing standing,
                        const struct buf *detail)
{
    static const char *const states[] = {[HOLDS] = "holds",
                                         [PARTIAL] = "partial",
                                         [OFF_BY_CHOICE] = "off by choice",
                                         [BROKEN] = "broken"};
    if (standing == NOT_ASKED_FOR)
        return;
    json_array_append_new(json_at(findings, "walls"),
                          json_pack("{s:s,s:s,s:o}", "name", name, "state", states[standing],
                                    "detail", json_text(buf_str(detail))));
    if (standing == BROKEN)
        json_object_set_new(findings, "ok", json_false());
}

static void judge_by(const struct probe *table, const struct evidence *evidence, json_t *findings)
{
    for (const struct probe *probe = table; probe->name; probe++) {
        OWNED_BUF struct buf detail = {0};
        add_finding(findings, probe->name, probe->judge(evidence, &detail), &detail);
    }
}

static json_t *judge(const struct evidence *evidence)
{
    json_t *findings = json_pack("{s:b,s:[]}", "ok", true, "walls");
    judge_by(probes, evidence, findings);
    for (size_t i = 0; i < WALL_COUNT; i++) {
        OWNED_BUF struct buf detail = {0};
        add_finding(findings, walls[i].name, probe_wall(evidence, &walls[i], &detail), &detail);
    }
    judge_by(gate_probes, evidence, findings);
    return findings;
}

static bool find_running(struct sandbox *sandbox, json_t **container, struct err *err)
{
    if (!sandbox_connect(sandbox, err) || !sandbox_name_by_token(sandbox, ASK_NEVER, err) ||
        !sandbox_inspect(sandbox, container, err))
        return false;
    if (container_is_up(*container))
        return true;
    err_set(err, "%s is not up, so there is nothing to probe", sandbox->names.container);
    return err_cure(err, "Run `sandbox up --no-attach` first.");
}

bool verify_container(const struct sandbox *sandbox, json_t *container,
                      const struct mount_plan *plan, json_t **findings, struct err *err)
{
    OWNED_JSON json_t *image = NULL;
    OWNED_JSON json_t *gate = NULL;
    if (!object_inspect(&sandbox->engine, IMAGE, json_text_at(container, "Image"), &image, err) ||
        (sandbox_network(sandbox) == NETWORK_ALLOWLIST &&
         !object_inspect(&sandbox->engine, CONTAINER, sandbox->names.gate, &gate, err)))
        return false;
    OWNED_LINK struct link link = LINK_CLOSED;
    OWNED_GATE_CONTROL struct gate_control control = GATE_CONTROL_CLOSED;
    struct evidence evidence = {
        .sandbox = sandbox, .plan = plan, .container = container, .image = image, .gate = gate};
    look_at_gate(&evidence, &control);
    bool ok = look_inside(&evidence, &link, err) && try_guard(&evidence, err);
    if (ok)
        *findings = judge(&evidence);
    mount_report_free(&evidence.mounts);
    return ok;
}

bool verify_if_strict(const struct sandbox *sandbox, json_t *container,
                      const struct mount_plan *plan, struct err *err)
{
    if (!strict_is_on(&sandbox->layout.settings))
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
        return err_cure(err, "Remove the cause, then run `sandbox up --recreate`.");
    }
    return true;
}

bool sandbox_verify(struct sandbox *sandbox, json_t **findings, struct err *err)
{
    OWNED_JSON json_t *container = NULL;
    OWNED_PLAN struct mount_plan plan = {0};
    if (sandbox->names.scratch)
        scratch_mount_plan(&plan);
    return find_running(sandbox, &container, err) && posture_adopt(sandbox, container, err) &&
           (sandbox->names.scratch || mount_plan_make(&sandbox->layout, sandbox->names.login,
                                                      sandbox->engine.socket, &plan, err)) &&
           verify_container(sandbox, container, &plan, findings, err);
}
