/* One run, from its request to its result. */
#include "entrypoint/run/run.h"

#include "entrypoint/autosave/autosave.h"
#include "entrypoint/egress/egress.h"
#include "entrypoint/mounts/mounts.h"
#include "entrypoint/run/blocking.h"
#include "entrypoint/run/supervise.h"
#include "protocol/paths.h"

#include <ctype.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

/* The number after label, which starts a line; 0 if there is none. */
static int64_t read_number(const char *cgroup, const char *file, const char *label)
{
    OWNED char *path = path_join(cgroup, file);
    OWNED char *wanted = str_fmt("\n%s", label);
    OWNED_BUF struct buf text = BUF_CAPPED(4096);
    buf_add_char(&text, '\n');
    const char *line = file_read(path, &text, ERR_IGNORED) ? strstr(text.data, wanted) : NULL;
    return line ? strtoll(line + strlen(wanted), NULL, 10) : 0;
}

struct oom_events oom_events_read(const char *cgroup)
{
    return (struct oom_events){
        .kills = read_number(cgroup, "memory.events", "oom_kill ") +
                 read_number(cgroup, "memory/memory.oom_control", "oom_kill "),
        .limit_hits = read_number(cgroup, "memory.events", "oom "),
    };
}

/* cgroup v1 does not count limit hits, but knows the most that was ever in use. */
static bool reached_v1_limit(const char *cgroup)
{
    int64_t limit = read_number(cgroup, "memory/memory.limit_in_bytes", "");
    return limit && read_number(cgroup, "memory/memory.max_usage_in_bytes", "") >= limit / 10 * 9;
}

const char *oom_kill_reason(const char *cgroup, struct oom_events before)
{
    struct oom_events now = oom_events_read(cgroup);
    if (now.kills <= before.kills)
        return NULL;
    if (now.limit_hits > before.limit_hits || reached_v1_limit(cgroup))
        return "the memory limit killed a process; `sandbox config set SANDBOX_MEMORY SIZE` "
               "changes it";
    return "the engine's machine ran out of memory, and its kernel killed a process; give it "
           "more, or run less at once";
}

static void ensure_locale(const char *assignment)
{
    const char *name = strchr(assignment, '=');
    if (!name++ || !(str_starts(assignment, "LANG=") || str_starts(assignment, "LC_")) ||
        str_starts(assignment, "LC_TERMINAL") || !isalpha((unsigned char)*name) ||
        strchr(name, '/') || str_eq(name, "C") || str_starts(name, "C.") || str_eq(name, "POSIX"))
        return;
    OWNED char *path = path_join("/usr/lib/locale", name);
    OWNED_BUF struct buf unused = {0};
    if (!file_exists(AT_FDCWD, path) && !user_account()->is_of_image) /* its sh is not for root */
        (void)tool_capture(WORDS("/bin/sh", PATH_SCRIPTS "/add-locale", name), &unused);
    /* An image of the user's own may lack that script. */
    if (!file_exists(AT_FDCWD, path) && symlink("C.utf8", path) < 0)
        return;
}

/* Newer terminals, such as kitty and Ghostty, ship their description only on the host. */
static bool lacks_terminfo(const char *name)
{
    static const char *const folders[] = {"/usr/share/terminfo", "/lib/terminfo", "/etc/terminfo",
                                          PATH_HOME "/.terminfo"};
    for (size_t i = 0; name && *name && i < COUNT(folders); i++) {
        OWNED char *path = str_fmt("%s/%c/%s", folders[i], *name, name);
        if (access(path, F_OK) == 0)
            return false;
    }
    return name && *name;
}

static void make_env(const struct run_request *request, struct strs *env)
{
    state_base_env(env);
    OWNED char *pwd = str_fmt("PWD=%s", request->workdir);
    strs_assign(env, pwd);
    if (request->has_terminal)
        strs_assign(env, "TERM=xterm");
    for (size_t i = 0; i < request->env.count; i++) {
        strs_assign(env, request->env.items[i]);
        ensure_locale(request->env.items[i]);
    }
    OWNED char *path = user_account()->is_of_image && strs_value(env, "PATH")
                           ? str_fmt(VAR_PATH "=%s", strs_value(env, "PATH"))
                           : NULL;
    if (path)
        strs_assign(env, path);
    OWNED char *shell = request->shell && !strs_value(&request->env, "SHELL")
                            ? tool_find(strs_value(env, "PATH"), request->shell)
                            : NULL;
    OWNED char *assignment = shell ? str_fmt("SHELL=%s", shell) : NULL;
    if (assignment)
        strs_assign(env, assignment);
    if (lacks_terminfo(strs_value(env, "TERM")))
        strs_assign(env, "TERM=xterm-256color");
}

/* The host filters a run's summary, and on a warm run it has not read the credentials itself. */
static void send_started(struct conn *conn, const struct run_request *request)
{
    OWNED_BUF struct buf payload = {0};
    OWNED_STRS struct strs secrets = {0};
    if (request->mode == RUN_HEADLESS)
        state_get(STATE_SECRETS, &secrets);
    for (size_t i = secrets.count;
         i-- && payload.len + strlen(secrets.items[i]) < FRAME_DATA_MAX / 2;)
        field_add(&payload, "secret", secrets.items[i]);

    conn_queue(conn, FRAME_STARTED, &payload);
}

static void add_usage(struct run_result *result, struct oom_events memory_before)
{
    struct rusage usage = {0};
    getrusage(RUSAGE_CHILDREN, &usage);
    result->cpu_ms = (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000 +
                     (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1000;
    result->peak_rss_kb = usage.ru_maxrss;
    bool failed_by_itself = result->status != 0 && (result->outcome == OUTCOME_EXITED ||
                                                    result->outcome == OUTCOME_SIGNALLED);
    const char *reason = failed_by_itself ? oom_kill_reason(PATH_CGROUP, memory_before) : NULL;
    result->out_of_memory = reason != NULL;
    if (reason)
        run_result_set(result, result->outcome, result->status, reason);
}

static void save_after_shell(struct conn *conn, struct user user)
{
    struct err err;
    if (state_is_stopping() || getenv(VAR_SCRATCH_ID) || autosave_runner_save(user, NULL, &err))
        return;
    OWNED char *text =
        str_fmt("autosave failed: %s%s%s", err.text, *err.hint ? ". " : "", err.hint);
    frame_add(&conn->out, FRAME_NOTE, text, strlen(text));
}

static void queue_denials(struct conn *conn, const struct blocking *blocking)
{
    OWNED_BUF struct buf log = BUF_CAPPED(BLOCKED_LOG_MAX);
    blocking_read_log(blocking, &log);
    for (size_t at = 0; at < log.len; at += FRAME_DATA_MAX)
        frame_add(&conn->out, FRAME_BLOCKED, log.data + at,
                  log.len - at < FRAME_DATA_MAX ? log.len - at : FRAME_DATA_MAX);
}

static void send_result(struct conn *conn, const struct run_result *result)
{
    OWNED_BUF struct buf payload = {0};
    struct err host_gone;
    run_result_encode(result, &payload);
    conn_queue(conn, FRAME_EXIT, &payload);
    (void)conn_send(conn, 0, &host_gone);
}

static void run_to_end(struct conn *conn, const struct run_request *request, const struct strs *env,
                       const struct blocking *blocking, struct user owner, int signals)
{
    struct user user = user_for_commands(owner, request->as_root);
    OWNED_WORKDIR struct workdir workdir = workdir_open(request);
    struct oom_events memory_before = oom_events_read(PATH_CGROUP);
    int64_t gate_log_before = refusals_log_offset();
    int64_t number = state_count_runs(1);
    bool had_others =
        request->mode == RUN_HEADLESS && handoff_is_expected() && tree_count_programs();
    struct command command;
    struct supervisor supervisor = {
        .request = request,
        .streams = {.conn = conn, .command = &command, .has_terminal = request->has_terminal},
        .signals = signals,
    };
    if (!spawn(request, env, user, &command, &supervisor.result)) {
        sshd_clean_up(request);
        send_result(conn, &supervisor.result);
        return;
    }
    send_started(conn, request);
    supervise_run(&supervisor);
    add_usage(&supervisor.result, memory_before);
    ownership_restore_own(owner);
    supervisor.result.overlaps = had_others || state_count_runs(0) != number;
    if (request->mode == RUN_SHELL)
        save_after_shell(conn, owner);
    else if (supervisor.result.outcome == OUTCOME_EXITED && supervisor.result.status != 0)
        refusals_report(conn, gate_log_before);
    queue_denials(conn, blocking);
    if (!supervisor.streams.host_gone &&
        artifacts_send(conn, request, &workdir, &supervisor.result))
        send_result(conn, &supervisor.result);
    sshd_clean_up(request);
    supervise_leftovers(&supervisor);
}

/* A repository's image may lack the shell that the settings name. */
static void use_images_shell(struct run_request *request, const struct strs *env)
{
    if (request->mode != RUN_SHELL || !user_account()->is_of_image)
        return;
    OWNED char *found = tool_find(strs_value(env, "PATH"), request->argv.items[0]);
    if (found)
        return;
    free(request->argv.items[0]);
    request->argv.items[0] = str_dup(user_account()->shell);
}

bool run_serve(struct conn *conn, const struct frame *frame, struct user user, int signals,
               struct err *err)
{
    /* The connection reuses the frame's memory for those that follow. */
    OWNED char *copy = str_ndup(frame->bytes, frame->length);
    OWNED_REQUEST struct run_request request = {0};
    OWNED_STRS struct strs env = {0};
    if (!run_request_decode(&(struct frame){frame->type, copy, frame->length}, &request, err))
        return false;
    make_env(&request, &env);
    if (!env_guard_check(request.refuse_patterns, env.items, err))
        return false;
    if (prctl(PR_SET_CHILD_SUBREAPER, 1) < 0)
        return err_sys(err, "cannot keep hold of the command's children");
    (request.is_lifecycle ? tree_mark_lifecycle : tree_mark)();
    use_images_shell(&request, &env);
    OWNED_BLOCKING struct blocking blocking = {0};
    if (!blocking_begin(&blocking, &request.block, &env, err))
        return false;
    /* A run with no rules of its own may start the wrapper, and does not fail for want of a log. */
    if (request.mode == RUN_HEADLESS && !blocking_keep_log(&blocking, err) && request.block.count)
        return false;
    if (request.ssh_host_key && !sshd_prepare(&request, &env, user_for_commands(user, false), err))
        return false;
    run_to_end(conn, &request, &env, &blocking, user, signals);
    return true;
}
