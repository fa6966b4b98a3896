/* Waits until a service is ready. An engine's own checks come only every 30 seconds or so. */
#include "services/internal.h"

#include "redact/redact.h"

#include <string.h>

#define SILENT_KIND "silent-services" /* those that were waited for in vain */
/* Both servers listen while they still turn every client away. $0 is the port. */
#define IS_LOADING                                                                                \
    "if command -v pg_isready; then pg_isready -h 127.0.0.1 -p \"$0\" -t 1; [ $? != 1 ] || exit " \
    "75; fi\n"                                                                                    \
    "for cli in redis-cli valkey-cli; do\n"                                                       \
    "  case $(timeout 2 $cli -p \"$0\" ping 2>&1) in *LOADING*) exit 75;; esac\n"                 \
    "done"

enum {
    STILL_LOADING = 75,
    HEALTHY_MS = 180000,
    DECLARED_PORT_MS = 90000, /* for a port that the image declares */
    ANY_PORT_MS = 20000,
    CHECK_MS = 30000,
    POLL_MS = 25,
    CHECK_PAUSE_MS = 150,
    LINES_SHOWN = 12
};

void health_listening(const struct starting *self, struct strs *ports)
{
    struct sandbox_address address = channel_address_of(self->sandbox, self->beside);
    OWNED_CONN struct conn conn = CONN_CLOSED;
    struct frame reply;
    if (channel_open(&address, &conn, ERR_IGNORED) &&
        channel_request(&conn, FRAME_PORTS, NULL, &reply, ERR_IGNORED))
        field_all(&reply, "listening", ports);
}

/* An earlier service that nobody waited for may open its port meanwhile. */
static bool is_own_port(json_t *service, const char *port)
{
    OWNED_STRS struct strs declared = {0};
    OWNED_BUF struct buf settings = {0};
    json_to_strs(json_at(service, "listens"), &declared);
    buf_add_json(&settings, json_at(service, "command"), JSON_COMPACT);
    if (json_at(service, "environment"))
        buf_add_json(&settings, json_at(service, "environment"), JSON_COMPACT);
    return !declared.count || strs_has(&declared, port) || strstr(buf_str(&settings), port);
}

static char *find_new_port(const struct starting *self, bool takes_any)
{
    OWNED_STRS struct strs now = {0};
    health_listening(self, &now);
    for (size_t i = 0; i < now.count; i++)
        if (!strs_has(&self->before, now.items[i]) &&
            (takes_any || is_own_port(self->service, now.items[i])))
            return str_dup(now.items[i]);
    return NULL;
}

static bool fail(const struct starting *self, const char *what, struct err *err)
{
    const char *name = json_text_at(self->service, "name");
    OWNED_REDACTOR struct redactor *redactor = redactor_new();
    OWNED_BUF struct buf log = {0};
    OWNED_BUF struct buf clean = {0};
    OWNED_STRS struct strs lines = {0};
    (void)services_read_log(self->sandbox, name, LINES_SHOWN, &log, ERR_IGNORED);
    redact_all(redactor, buf_str(&log), log.len, &clean);
    strs_split(&lines, buf_str(&clean), "\r\n");
    for (size_t i = 0; i < lines.count && i < LINES_SHOWN; i++)
        log_note("    | %.400s", lines.items[i]);
    err_set(err, "the service %s %s", name, what);
    return err_hint(err, "The end of its log is above. Services share the sandbox's ports, so each "
                         "needs one of its own.");
}

/* One that ends by itself was a job. One that the repository builds often needs what the lifecycle
 * commands have yet to install. */
static bool check_end(const struct starting *self, int status, struct err *err)
{
    OWNED char *what = str_fmt("ended with status %d", status);
    if (!status)
        return true;
    (void)fail(self, what, err);
    if (json_at(self->service, "build"))
        log_warning("%s; `sandbox services restart` starts it again", err->text);
    return json_at(self->service, "build") != NULL;
}

static void health_command(json_t *service, struct strs *argv)
{
    OWNED_STRS struct strs test = {0};
    json_to_strs(json_at(service, "health"), &test);
    if (test.count < 2 || str_eq(test.items[0], "NONE"))
        return;
    if (str_eq(test.items[0], "CMD-SHELL"))
        strs_split(argv, "/bin/sh -c", " ");
    strs_add_all(argv, &(struct strs){test.items + 1, test.count - 1});
}

enum stage {
    STAGE_CHECK,
    STAGE_PORT,
    STAGE_LOADING,
    STAGE_END,
    STAGE_READY
};

struct health_wait {
    enum stage stage;
    int64_t deadline;
    struct strs argv;
    struct state_key key;
};

static void wait_free(struct health_wait *wait)
{
    strs_free(&wait->argv);
}

/* A check may pass too early: PostgreSQL's image first runs a server with no port. */
static void begin_port_stage(const struct starting *self, struct health_wait *wait)
{
    OWNED_JSON json_t *silent = NULL;
    bool declares = json_array_size(json_at(self->service, "listens")) != 0;
    (void)state_load(SILENT_KIND, wait->key.text, &silent, ERR_IGNORED);
    bool is_expected =
        !silent && !json_at(self->service, "build") && (declares || !wait->argv.count);
    wait->stage = is_expected ? STAGE_PORT : STAGE_READY;
    wait->deadline = clock_ms() + (declares && !wait->argv.count ? DECLARED_PORT_MS : ANY_PORT_MS);
}

static void look_for_port(const struct starting *self, struct health_wait *wait)
{
    OWNED char *port = find_new_port(self, self->is_alone || !clock_left_ms(wait->deadline));
    if (port) {
        wait->stage = wait->argv.count ? STAGE_READY : STAGE_LOADING;
        wait->deadline = clock_ms() + HEALTHY_MS;
        strs_split(&wait->argv, "/bin/sh -c", " ");
        strs_add(&wait->argv, IS_LOADING);
        strs_add(&wait->argv, port);
    } else if (!clock_left_ms(wait->deadline)) {
        OWNED_JSON json_t *silent = json_object();
        log_warning(
            "the service %s has no health check and opened no port, so it is taken for ready",
            json_text_at(self->service, "name"));
        if (!json_array_size(json_at(self->service, "listens")))
            (void)state_save(SILENT_KIND, wait->key.text, silent, ERR_IGNORED);
        wait->stage = STAGE_READY;
    } else {
        clock_sleep_ms(POLL_MS);
    }
}

static bool step(const struct starting *self, struct health_wait *wait, struct err *err)
{
    int status = -1;
    if (wait->stage == STAGE_PORT) {
        look_for_port(self, wait);
        return true;
    }
    if (wait->stage == STAGE_END) {
        clock_sleep_ms(CHECK_PAUSE_MS);
        return clock_left_ms(wait->deadline) || fail(self, "did not end within 3 minutes", err);
    }
    /* A failure here is of a container that has ended, which the next turn sees. */
    bool ran = container_run(&self->sandbox->engine, self->container, &wait->argv,
                             clock_ms() + CHECK_MS, &status, ERR_IGNORED);
    if (ran && wait->stage == STAGE_CHECK && !status)
        begin_port_stage(self, wait);
    else if (ran && wait->stage == STAGE_LOADING && status != STILL_LOADING)
        wait->stage = STAGE_READY;
    else if (!clock_left_ms(wait->deadline))
        return fail(self, "was not healthy within 3 minutes", err);
    else
        clock_sleep_ms(CHECK_PAUSE_MS);
    return true;
}

bool health_await(const struct starting *self, struct err *err)
{
    OWNED_BUF struct buf all = {0};
    buf_add_json(&all, self->service, JSON_COMPACT);
    CLEANUP(wait_free)
    struct health_wait wait = {STAGE_CHECK, clock_ms() + HEALTHY_MS, {0}, state_key(all.data)};
    health_command(self->service, &wait.argv);
    if (json_at(self->service, "isJob"))
        wait.stage = STAGE_END;
    else if (!wait.argv.count)
        begin_port_stage(self, &wait);
    for (;;) {
        OWNED_CONTAINER struct container_info container = {0};
        if (!container_inspect(&self->sandbox->engine, self->container, &container, err))
            return false;
        if (!container_is_up(&container))
            return check_end(self, container.exit_code, err);
        if (wait.stage == STAGE_READY)
            return true;
        if (!step(self, &wait, err))
            return false;
    }
}
