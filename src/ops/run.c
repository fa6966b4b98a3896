/* Operations that run a command inside. */
#include "ops/ops.h"

#include "devcontainer/devcontainer.h"

#include "policy/block/block.h"
#include "protocol/paths.h"
#include "run/run.h"
#include "scratch/staging.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    WORKDIR_MAX = 2048
};

void command_request_free(struct command_request *command)
{
    strs_free(&command->argv);
    strs_free(&command->env);
    strs_free(&command->block);
}

void headless_request_free(struct headless_request *request)
{
    command_request_free(&request->command);
    scratch_options_free(&request->scratch);
    strs_free(&request->artifacts);
    strs_free(&request->labels);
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

static char *scratch_repository(const struct sandbox *sandbox, const char *here)
{
    OWNED_SCRATCH struct scratch scratch = SCRATCH_NONE;
    if (!sandbox->names.scratch)
        return staging_find_top(&sandbox->layout, here, ERR_IGNORED);
    return scratch_load(sandbox->names.scratch, &scratch, ERR_IGNORED)
               ? str_dup(scratch_text(&scratch, "repository"))
               : NULL;
}

bool op_know_folders(struct sandbox *sandbox, struct err *err)
{
    json_t **environment = &sandbox->layout.environment;
    if (!sandbox->devcontainer_file || (*environment && !sandbox->is_for_scratch))
        return true;
    if (!sandbox->names.login && !identity_name_sandbox(sandbox, GITHUB_CHECK_IF_UNSEEN, err))
        return false;
    json_release(environment);
    *environment = devcontainer_read(sandbox, err);
    return *environment != NULL;
}

char *op_top_folder(const struct sandbox *sandbox, bool is_scratch)
{
    const char *own = json_text_at(sandbox->layout.environment, "workspaceFolder");
    return str_dup(*own ? own : is_scratch ? PATH_PROJECT : PATH_WORKSPACE);
}

/* Where the sandbox has the current folder, or NULL. */
static char *here_inside(const struct sandbox *sandbox, bool is_scratch)
{
    OWNED char *here = env_absolute("", NULL);
    if (!is_scratch)
        return layout_path_inside(&sandbox->layout, here);
    OWNED char *top = scratch_repository(sandbox, here);
    const char *below = top && *top ? path_below(top, here) : NULL;
    json_t *mount = json_at(sandbox->layout.environment, "workspaceMount");
    const char *mounted = mount ? path_below(json_text_at(mount, "source"), here) : NULL;
    if (mounted)
        return path_join(json_text_at(mount, "target"), mounted);
    return below ? path_join(PATH_PROJECT, below) : NULL;
}

static char *start_folder(const struct sandbox *sandbox, enum start_folder start, bool is_scratch,
                          struct err *err)
{
    /* At the top of its repository, a devcontainer's shell opens where the file says. */
    OWNED char *current = start == START_AT_TOP ? NULL : env_absolute("", NULL);
    if (start == START_HERE_IF_MOUNTED &&
        str_eq(current, json_text_at(sandbox->layout.environment, "workspaceMount.source")))
        start = START_AT_TOP;
    char *here = start == START_AT_TOP ? NULL : here_inside(sandbox, is_scratch);
    if (here || start != START_HERE)
        return here ? here : op_top_folder(sandbox, is_scratch);
    err_usage(err, "--here: the sandbox does not have %s", current);
    err_hint(err, "Run it in a folder of %s, or leave --here out.",
             is_scratch ? "the scratch sandbox's repository" : sandbox->layout.workspace);
    return NULL;
}

bool op_prepare_run(const struct op *op, const struct command_request *command, bool is_new_scratch,
                    struct sandbox *sandbox, struct run_request *run, struct err *err)
{
    sandbox->is_for_scratch = is_new_scratch;
    if (!check_command(command, err) || !op_open_sandbox(op, command->scratch_id, sandbox, err))
        return false;
    /* Before a run's folder is made there. */
    if (!command->scratch_id && !identity_check_workspace(sandbox, err))
        return false;
    const struct config *config = sandbox->layout.config;
    bool is_scratch = command->scratch_id || is_new_scratch;
    OWNED char *inside = !command->workdir ? str_dup("")
                         : is_scratch      ? str_dup(command->workdir)
                                           : follow_host_link(&sandbox->layout, command->workdir);
    if (!op_know_folders(sandbox, err))
        return false;
    OWNED char *start = start_folder(sandbox, command->start, is_scratch, err);
    if (!start)
        return false;
    run->workdir = arena_keep(&sandbox->layout.arena, path_join(start, inside));
    run->shell = config->shell;
    run->umask = umask(0);
    umask(run->umask);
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

static bool is_command_line(const struct strs *argv)
{
    return argv->count && strpbrk(argv->items[0], " |;&<>$*") != NULL;
}

/* A scratch sandbox lacks the toolchains volume, where an agent is usually installed. */
static void hint_missing_agent(const struct sandbox *sandbox, const struct command_request *command,
                               int status)
{
    enum agent_id id = command->argv.count ? agent_from_name(command->argv.items[0]) : AGENT_COUNT;
    if (status == STATUS_NOT_FOUND && id != AGENT_COUNT && !sandbox->layout.is_devcontainer)
        log_note(
            "for new scratch sandboxes to have %s, run `sandbox config add SANDBOX_TOOLS npm:%s`",
            agent_table[id].name, providers[id]->package);
}

/* The two usual mistakes. name is that of our command. */
static void hint_after_failure(const struct sandbox *sandbox, const char *name,
                               const struct command_request *command, int status)
{
    const char *id = command->scratch_id;
    OWNED char *flag = sandbox_flag_text(id, sandbox->layout.is_devcontainer);
    OWNED_BUF struct buf line = {0};
    buf_addf(&line, "sandbox %s %s", name, flag);
    if (id)
        hint_missing_agent(sandbox, command, status);
    if (status == STATUS_NOT_FOUND && is_command_line(&command->argv)) {
        OWNED_REDACTOR struct redactor *redactor = redactor_new();
        OWNED_BUF struct buf clean = {0};
        OWNED char *text = strs_join(&command->argv, " ");
        redact_all(redactor, text, strlen(text), &clean);
        buf_addf(&line, "%ssh -c ", command->start == START_HERE ? "--here " : "");
        buf_add_shell_word(&line, buf_str(&clean));
        log_note("a whole command line needs a shell: %s", line.data);
        return;
    }
    OWNED char *top = op_top_folder(sandbox, id != NULL);
    bool could_be_folder = status && command->start == START_AT_TOP && !command->workdir;
    OWNED char *here = could_be_folder ? here_inside(sandbox, id != NULL) : NULL;
    if (here && !str_eq(here, top))
        log_note("that ran in %s; to run it in this folder: %s--here %s%s", top, line.data,
                 command->argv.items[0], command->argv.count > 1 ? " ..." : "");
}

bool op_exec(struct op *op, const struct command_request *command, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_REQUEST struct run_request run = {.mode = RUN_EXEC};
    struct dispatch dispatch = {.sandbox = &sandbox, .request = &run};
    if (!op_prepare_run(op, command, false, &sandbox, &run, err))
        return false;
    foreground_prepare(&run);
    if (!foreground_run(&dispatch, &op->status, err))
        return false;
    if (dispatch.outcome == OUTCOME_EXITED || dispatch.outcome == OUTCOME_NOT_STARTED)
        hint_after_failure(&sandbox, "exec", command, op->status);
    return true;
}

void op_make_session(const struct sandbox *sandbox, struct run_request *run)
{
    run->mode = run->argv.count ? RUN_EXEC : RUN_SHELL;
    if (!run->argv.count) {
        strs_add(&run->argv, sandbox->layout.config->shell);
        strs_add(&run->argv, "-l");
    }
    foreground_prepare(run);
    run->is_session = run->has_terminal || run->mode == RUN_SHELL;
}

bool op_shell(struct op *op, const struct command_request *command, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_REQUEST struct run_request run = {0};
    struct dispatch dispatch = {.sandbox = &sandbox, .request = &run};
    if (!op_prepare_run(op, command, false, &sandbox, &run, err))
        return false;
    if (!command->scratch_id && !op->devcontainer && !command->argv.count)
        devcontainer_mention(&sandbox.layout);
    op_make_session(&sandbox, &run);
    if (!foreground_run(&dispatch, &op->status, err))
        return false;
    if (dispatch.outcome == OUTCOME_NOT_STARTED && command->argv.count)
        hint_after_failure(&sandbox, "shell", command, op->status);
    if (!command->scratch_id && run.is_session && sandbox_connect(&sandbox, ERR_IGNORED))
        audit_after_shell(&sandbox);
    return true;
}

/* The session is named after the program, so that asking for it again rejoins it. */
static void ask_for_session(struct run_request *request, char *const *command, struct buf *name)
{
    static const char script[] =
        "tmux has-session ${1:+-t \"=$1\"} 2>/dev/null && exit\n"
        "command -v \"$2\" >/dev/null || { echo \"sandbox: $2: not found\" >&2; exit 127; }\n"
        "exec tmux new-session -d -s \"${1:-shell}\" \"$3\"";
    OWNED_BUF struct buf line = {0};
    buf_add_shell_words(&line,
                        *command ? command : (char *const[]){(char *)request->shell, "-l", NULL});
    for (const char *at = *command ? path_name(*command) : ""; *at; at++)
        buf_add_bytes(name, strchr(".:;#\\$", *at) ? "_" : at, 1);
    struct strs argv = {0};
    const char *words[] = {"/bin/sh", "-c",          script,
                           "sh",      buf_str(name), *command ? *command : request->shell,
                           line.data};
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
    if (!op_prepare_run(op, command, false, &sandbox, &run, err))
        return false;
    ask_for_session(&run, command->argv.count ? command->argv.items : (char *const[]){NULL}, &name);
    if (!foreground_run(&dispatch, &op->status, err))
        return false;
    hint_missing_agent(&sandbox, command, op->status);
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

/* A signal ends only the wait: the run is another caller's. */
static bool join_run(struct op *op, const struct headless_request *request, const char *folder,
                     struct err *err)
{
    OWNED_STRS struct strs runs = {0};
    struct logs_request logs = {
        folder, {STDERR_FILENO, STDERR_FILENO}, .follow = true, .lines = -1};
    log_note("the run %s has that name, so nothing was started", path_name(folder));
    strs_add(&runs, folder);
    if (request->tee)
        (void)op_runs_logs(&logs, err);
    if (request->detach ? !op_runs_show(op, folder, err)
                        : !op_runs_wait(op, &(struct wait_request){.runs = &runs}, err))
        return false;
    json_object_set_new(op->result, "existed", json_true());
    return true;
}

static bool run_recorded(struct op *op, const struct headless_request *request,
                         struct sandbox *sandbox, struct run_request *run,
                         const struct scratch_request *scratch, struct err *err)
{
    const struct layout *layout = &sandbox->layout;
    OWNED_JSON json_t *labels = labels_parse(&request->labels, err);
    if (!labels || (request->name && !name_check(request->name, "a run", err)))
        return false;
    struct headless_options options = {request->tee,  request->detach, scratch,
                                       request->keep, request->name,   labels};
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
    if (headless.existed)
        return join_run(op, request, folder, err);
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
    if (request->name)
        json_object_set_new(op->result, "existed", json_false());
    return ran;
}

bool op_run_headless(struct op *op, struct headless_request *request, struct err *err)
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
    if (!op_prepare_run(op, &request->command, request->new_scratch, &sandbox, &run, err))
        return false;
    if (request->new_scratch && !op_prepare_scratch(&sandbox, &request->scratch, &scratch, err))
        return false;
    bool ok =
        run_recorded(op, request, &sandbox, &run, request->new_scratch ? &scratch : NULL, err);
    if (request->new_scratch)
        hint_missing_agent(&sandbox, &request->command, op->status);
    else if (op->status == STATUS_NOT_FOUND)
        hint_after_failure(&sandbox, "run-headless", &request->command, op->status);
    return ok;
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

/* A folder that exists comes before OWNER/NAME. */
static bool names_folder(const char *operand)
{
    return str_eq(operand, ".") || str_eq(operand, "..") || *operand == '/' ||
           str_starts(operand, "./") || str_starts(operand, "../") ||
           (strchr(operand, '/') && path_is_dir(operand));
}

static bool replace_by_path_inside(const struct layout *layout, char **path, struct err *err)
{
    OWNED char *absolute = env_absolute(*path, NULL);
    OWNED char *real = path_is_dir(absolute) ? path_resolve(absolute, NULL, err) : NULL;
    char *inside = real ? layout_path_inside(layout, real) : NULL;
    if (!inside && !real && path_below("/workspace", *path))
        return true;
    if (!inside) {
        err_usage(err, "\"%.200s\" does not name a repository, or a folder that the sandbox has",
                  *path);
        return err_hint(err, "Give NAME, OWNER/NAME, a URL to clone, or a folder in %s.",
                        layout->workspace);
    }
    free(*path);
    *path = inside;
    return true;
}

bool op_test_repo(struct op *op, const struct headless_request *request, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_REQUEST struct run_request run = {0};
    OWNED_ARENA struct arena arena = {0};
    struct repo_name repo = {0};
    const char *below = request->command.workdir;
    if (below && !is_below(below))
        return err_usage(err, "--workdir: \"%.200s\" is not a folder below the checkout", below);
    const char *operand = request->command.argv.items[0];
    bool is_path = names_folder(operand);
    if (!is_path && !repo_name_parse(operand, &arena, &repo, err))
        return false;
    strs_split(&run.argv, PATH_ENTRYPOINT " --test-repo", " ");
    if (!op_prepare_run(op, &request->command, false, &sandbox, &run, err))
        return false;
    if (is_path &&
        !replace_by_path_inside(&sandbox.layout, &run.argv.items[run.argv.count - 1], err))
        return false;
    run.workdir = PATH_WORKSPACE;
    strs_add(&run.argv, below ? below : ".");
    if (!is_path && !repo.url)
        add_account(&sandbox, &run.argv);
    return run_recorded(op, request, &sandbox, &run, NULL, err);
}
