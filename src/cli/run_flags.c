#include "cli/run_flags.h"

#include "base/fd.h"
#include "base/log.h"
#include "base/parse.h"
#include "base/path.h"
#include "cli/output.h"
#include "identity/identity.h"
#include "os/env.h"
#include "policy/block/block.h"
#include "policy/env_forward.h"
#include "policy/env_guard.h"
#include "protocol/paths.h"
#include "protocol/scratch.h"
#include "run/headless.h"
#include "run/record/lock.h"

#include <string.h>

const struct option option_workdir = {"workdir", 'w', "DIR",
                                      "Run there; a relative path starts at the working folder"};
const struct option option_env = {"env", 'e', "NAME[=VALUE]",
                                  "Set a variable, or pass the host's; repeatable"};
const struct option option_timeout = {"timeout", 0, "DURATION",
                                      "End it after 90, 90s, 500ms, 5m, 2h or 7d"};
const struct option option_block = {"block", 0, "RULE",
                                    "Deny a command, such as git or \"git push\"; repeatable"};

enum {
    WORKDIR_MAX = 2048
};

bool run_flags_env(const struct args *args, struct strs *env, struct err *err)
{
    OWNED_STRS struct strs flags = {0};
    args_all(args, &option_env, &flags);
    for (size_t i = 0; i < flags.count; i++)
        if (!env_forward_requested(flags.items[i], environ, env, err))
            return false;
    return true;
}

bool run_flags_path_is_below(const char *path)
{
    OWNED char *framed = str_fmt("/%s/", path);
    return *path && *path != '/' && !strstr(framed, "/../") && strlen(path) <= WORKDIR_MAX;
}

static bool read_timeout(const struct args *args, int64_t *timeout_ms, struct err *err)
{
    const char *text = args_last(args, &option_timeout);
    if (!text || parse_duration(text, timeout_ms))
        return true;
    err_usage(err, "--timeout: \"%.80s\" is not a duration", text);
    return err_hint(err, "Write one such as 90, 90s, 500ms, 5m, 2h or 7d; 0 means no limit.");
}

static bool read_rules(const struct args *args, struct strs *rules, struct err *err)
{
    args_all(args, &option_block, rules);
    for (size_t i = 0; i < rules->count; i++)
        if (!block_check_rule(rules->items[i], err))
            return err_context(err, "--block");
    return true;
}

/* The real paths of the workspace and the projects folder lead there inside too. One that gets
 * there through a link on the host is given that link's target. */
static char *follow_host_link(const struct layout *layout, const char *workdir)
{
    if (*workdir != '/' || path_below("/workspace", workdir))
        return str_dup(workdir);
    for (size_t length = 0; workdir[length];) {
        struct err ignored;
        length += 1 + strcspn(workdir + length + 1, "/");
        OWNED char *start = str_ndup(workdir, length);
        OWNED char *real = path_resolve(start, NULL, &ignored);
        if (real && (path_below(layout->workspace, real) ||
                     (layout->projects && path_below(layout->projects, real))))
            return str_fmt("%s%s", real, workdir + length);
    }
    return str_dup(workdir);
}

bool run_flags_read(const struct args *args, struct sandbox *sandbox, struct run_request *request,
                    struct err *err)
{
    const char *workdir = args_last(args, &option_workdir);
    if (workdir && (!*workdir || strlen(workdir) > WORKDIR_MAX))
        return err_usage(err, "--workdir needs a folder's path, of at most %d bytes", WORKDIR_MAX);
    if (!read_timeout(args, &request->timeout_ms, err) || !read_rules(args, &request->block, err) ||
        (!sandbox->names.scratch && !scratch_flags_open(args, sandbox, err)))
        return false;
    bool is_scratch = sandbox->names.scratch || args_has(args, &option_scratch);
    /* Before a run's folder is made there. */
    if (!sandbox->names.scratch && !identity_check_workspace(sandbox, err))
        return false;
    OWNED char *inside = !workdir     ? str_dup("")
                         : is_scratch ? str_dup(workdir)
                                      : follow_host_link(&sandbox->layout, workdir);
    request->workdir = pool_keep(&sandbox->layout.pool,
                                 path_join(is_scratch ? PATH_PROJECT : PATH_WORKSPACE, inside));
    request->refuse_patterns = sandbox_setting(sandbox, SET_REFUSE_PATTERNS);
    if (env_guard_is_off(request->refuse_patterns))
        log_warning("SANDBOX_REFUSE_PATTERNS is empty, so the guard on variables is off");
    for (size_t i = 0; i < args->operands.count; i++)
        strs_add(&request->argv, args->operands.items[i]);
    OWNED_STRS struct strs allowlist = {0};
    setting_list(&sandbox->layout.settings, SET_ENV_ALLOWLIST, &allowlist);
    env_forward_allowed(&allowlist, environ, &request->env);
    return run_flags_env(args, &request->env, err);
}

static bool print_record(const struct layout *layout, const char *id, struct err *err)
{
    OWNED_FD int runs = -1;
    OWNED_RECORD struct record record = RECORD_NONE;
    if (!runs_folder_open(layout, &runs, err) ||
        !run_lock_open_record(layout, runs, id, &record, err))
        return false;
    OWNED_JSON json_t *object = record_to_json(&record);
    print_json(object);
    return true;
}

bool run_recorded(const struct args *args, struct sandbox *sandbox, struct run_request *request,
                  const struct headless_options *options, int *status, struct err *err)
{
    struct headless headless;
    request->mode = RUN_HEADLESS;
    request->artifact_limit = setting_number(&sandbox->layout.settings, SET_LOG_LIMIT, parse_size);
    if (!headless_start(sandbox, request, options, &headless, err))
        return false;
    bool as_json = args_has(args, &option_json);
    if (*headless.id && !as_json) {
        print_line("%s/" RUNS_FOLDER "/%s", sandbox->layout.inbox, headless.id);
        (void)output_flush(err); /* main reports it, when the run is over */
    }
    *status = headless_wait(sandbox, &headless);
    return !*headless.id || !as_json || print_record(&sandbox->layout, headless.id, err);
}
