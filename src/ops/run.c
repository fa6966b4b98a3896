/* Operations that run a command inside. */
#include "ops/ops.h"

#include "policy/block/block.h"
#include "protocol/paths.h"
#include "run/run.h"

#include <string.h>

enum {
    WORKDIR_MAX = 2048
};

void command_request_free(struct command_request *command)
{
    strs_free(&command->argv);
    strs_free(&command->env);
    strs_free(&command->block);
}

/* Whether a path or glob is relative, never climbs, and is not too long. */
static bool is_below(const char *path)
{
    OWNED char *framed = str_fmt("/%s/", path);
    return *path && *path != '/' && !strstr(framed, "/../") && strlen(path) <= WORKDIR_MAX;
}

/* The real paths of the workspace and the projects folder lead there inside too. One that gets
 * there through a link on the host is given that link's target. */
static char *follow_host_link(const struct layout *layout, const char *workdir)
{
    if (*workdir != '/' || path_below("/workspace", workdir))
        return str_dup(workdir);
    for (size_t length = 0; workdir[length];) {
        length += 1 + strcspn(workdir + length + 1, "/");
        OWNED char *start = str_ndup(workdir, length);
        OWNED char *real = path_resolve(start, NULL, ERR_IGNORED);
        if (real && (path_below(layout->workspace, real) ||
                     (layout->projects && path_below(layout->projects, real))))
            return str_fmt("%s%s", real, workdir + length);
    }
    return str_dup(workdir);
}

static bool check_command(const struct command_request *command, struct err *err)
{
    const char *workdir = command->workdir;
    if (workdir && (!*workdir || strlen(workdir) > WORKDIR_MAX))
        return err_usage(err, "--workdir needs a folder's path, of at most %d bytes", WORKDIR_MAX);
    for (size_t i = 0; i < command->block.count; i++)
        if (!block_check_rule(command->block.items[i], err))
            return err_context(err, "--block");
    return true;
}

bool op_prepare_run(const struct command_request *command, bool is_new_scratch,
                    struct sandbox *sandbox, struct run_request *run, struct err *err)
{
    if (!check_command(command, err) || !op_open_sandbox(command->scratch_id, sandbox, err))
        return false;
    /* Before a run's folder is made there. */
    if (!command->scratch_id && !identity_check_workspace(sandbox, err))
        return false;
    const struct config *config = sandbox->layout.config;
    bool is_scratch = command->scratch_id || is_new_scratch;
    OWNED char *inside = !command->workdir ? str_dup("")
                         : is_scratch      ? str_dup(command->workdir)
                                           : follow_host_link(&sandbox->layout, command->workdir);
    run->workdir = pool_keep(&sandbox->layout.pool,
                             path_join(is_scratch ? PATH_PROJECT : PATH_WORKSPACE, inside));
    run->timeout_ms = command->timeout_ms;
    run->refuse_patterns = config->refuse_patterns;
    if (env_guard_is_off(config->refuse_patterns))
        log_warning("SANDBOX_REFUSE_PATTERNS is empty, so the guard on variables is off");
    strs_add_all(&run->argv, &command->argv);
    strs_add_all(&run->block, &command->block);
    env_forward_allowed(&config->env_allowlist, environ, &run->env);
    for (size_t i = 0; i < command->env.count; i++)
        if (!env_forward_requested(command->env.items[i], environ, &run->env, err))
            return false;
    return true;
}

bool op_exec(struct op *op, const struct command_request *command, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_REQUEST struct run_request run = {.mode = RUN_EXEC};
    if (!op_prepare_run(command, false, &sandbox, &run, err))
        return false;
    foreground_prepare(&run);
    return foreground_run(&(struct dispatch){.sandbox = &sandbox, .request = &run}, &op->status,
                          err);
}

/* The session is named after the program, so that asking for it again rejoins it. */
static void ask_for_session(struct run_request *request, char *const *command, struct buf *name)
{
    static const char script[] =
        "tmux has-session ${1:+-t \"=$1\"} 2>/dev/null && exit\n"
        "command -v \"$2\" >/dev/null || { echo \"sandbox: $2: not found\" >&2; exit 127; }\n"
        "exec tmux new-session -d -s \"${1:-shell}\" \"$3\"";
    OWNED_BUF struct buf line = {0};
    buf_add_shell_words(&line, *command ? command : (char *const[]){"bash", "-l", NULL});
    for (const char *at = *command ? path_name(*command) : ""; *at; at++)
        buf_add_bytes(name, strchr(".:;#\\$", *at) ? "_" : at, 1);
    struct strs argv = {0};
    const char *words[] = {
        "/bin/sh", "-c", script, "sh", buf_str(name), *command ? *command : "bash", line.data};
    for (size_t i = 0; i < COUNT(words); i++)
        strs_add(&argv, words[i]);
    strs_free(&request->argv);
    request->argv = argv;
}

/* Two commands: closing the terminal cancels only the second, and tmux's server is the first's. */
bool op_scratch_attach(struct op *op, const struct command_request *command, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_REQUEST struct run_request run = {.mode = RUN_EXEC};
    OWNED_BUF struct buf name = {0};
    struct dispatch dispatch = {.sandbox = &sandbox, .request = &run};
    if (!op_prepare_run(command, false, &sandbox, &run, err))
        return false;
    ask_for_session(&run, command->argv.count ? command->argv.items : (char *const[]){NULL}, &name);
    if (!foreground_run(&dispatch, &op->status, err))
        return false;
    if (op->status)
        return true;
    foreground_prepare(&run);
    if (!run.has_terminal) {
        log_note("it runs in tmux; to join it, run `sandbox scratch attach %s` on a terminal",
                 command->scratch_id);
        return true;
    }
    strs_free(&run.argv);
    strs_split(&run.argv, "tmux attach-session", " ");
    if (name.len)
        strs_addf(&run.argv, "-t=%s", name.data);
    return foreground_run(&dispatch, &op->status, err);
}

static bool run_recorded(struct op *op, const struct headless_request *request,
                         struct sandbox *sandbox, struct run_request *run,
                         const struct scratch_request *scratch, struct err *err)
{
    const struct layout *layout = &sandbox->layout;
    struct headless_options options = {request->tee, request->detach, scratch};
    struct headless headless;
    run->mode = RUN_HEADLESS;
    run->has_stdin = request->has_stdin;
    run->artifact_limit = layout->config->log_limit;
    strs_add_all(&run->artifacts, &request->artifacts);
    if (!headless_start(sandbox, run, &options, &headless, err))
        return false;
    OWNED char *folder = str_fmt("%s/" RUNS_FOLDER "/%s", layout->inbox, headless.id);
    if (request->started)
        request->started(folder);
    bool ran = headless_wait(sandbox, &headless, &op->status, err);
    if (!op->is_json)
        return ran;
    struct err *why = ran ? err : ERR_IGNORED;
    OWNED_FD int runs = -1;
    OWNED_RECORD struct record record = RECORD_NONE;
    if (!runs_folder_open(layout, &runs, why) ||
        !run_lock_open_record(layout, runs, headless.id, &record, why))
        return false;
    op->result = record_to_json(&record);
    return ran;
}

bool op_run_headless(struct op *op, const struct headless_request *request, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_REQUEST struct run_request run = {0};
    OWNED_SCRATCH_REQUEST struct scratch_request scratch = {0};
    for (size_t i = 0; i < request->artifacts.count; i++) {
        if (is_below(request->artifacts.items[i]))
            continue;
        err_usage(err, "--artifact: \"%.200s\" is not a pattern below the working folder",
                  request->artifacts.items[i]);
        return err_hint(err, "Give a relative one with no \"..\", such as 'reports/**/*.xml'.");
    }
    if (!op_prepare_run(&request->command, request->new_scratch, &sandbox, &run, err))
        return false;
    if (request->new_scratch &&
        !op_prepare_scratch(&sandbox, NULL, &request->agent_settings, &scratch, err))
        return false;
    return run_recorded(op, request, &sandbox, &run, request->new_scratch ? &scratch : NULL, err);
}

/* On a new workspace this finds the account that `up` is about to pin. If that fails, `up` will
 * fail in the same way, and the run's record will say why. */
static void add_account(struct sandbox *sandbox, struct strs *argv)
{
    OWNED_IDENTITY struct identity identity = {0};
    const char *login = sandbox->pin.account.login;
    if (!*login && identity_resolve(&sandbox->layout, &sandbox->pin, GITHUB_CHECK_IF_UNSEEN,
                                    &identity, ERR_IGNORED))
        login = identity.token_info.account.login;
    strs_add(argv, *login ? login : sandbox->layout.config->account);
}

bool op_test_repo(struct op *op, const struct headless_request *request, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_REQUEST struct run_request run = {0};
    OWNED_POOL struct pool pool = {0};
    struct repo_name repo;
    const char *below = request->command.workdir;
    if (below && !is_below(below))
        return err_usage(err, "--workdir: \"%.200s\" is not a folder below the checkout", below);
    if (!repo_name_parse(request->command.argv.items[0], &pool, &repo, err))
        return false;
    strs_split(&run.argv, PATH_ENTRYPOINT " --test-repo", " ");
    if (!op_prepare_run(&request->command, false, &sandbox, &run, err))
        return false;
    run.workdir = PATH_WORKSPACE;
    strs_add(&run.argv, below ? below : ".");
    if (!repo.url)
        add_account(&sandbox, &run.argv);
    return run_recorded(op, request, &sandbox, &run, NULL, err);
}
