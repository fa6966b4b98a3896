#include "cli/command.h"

#include "base/encode.h"
#include "base/log.h"
#include "base/path.h"
#include "cli/output.h"
#include "cli/run_flags.h"
#include "identity/identity.h"
#include "os/signals.h"
#include "run/foreground.h"
#include "scratch/scratch.h"

#include <stdint.h>
#include <string.h>

static const struct option force = {"force", 'f', NULL,
                                    "Even while it is in use, or has unmerged work"};
static const struct option abandoned = {"abandoned", 0, NULL,
                                        "All that killed callers left behind"};

static json_t *list_rows(struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    bool ok = sandbox_open(&sandbox, err) && sandbox_connect(&sandbox, err) &&
              identity_name_sandbox(&sandbox, GITHUB_CHECK_NEVER, err);
    return ok ? scratch_list(&sandbox, err) : NULL;
}

static bool create(const struct args *args, int *status, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_SCRATCH_REQUEST struct scratch_request request = {0};
    OWNED_SCRATCH struct scratch scratch = SCRATCH_NONE;
    const char *repository = args->operands.count ? args->operands.items[0] : NULL;
    if (!sandbox_open(&sandbox, err) ||
        !scratch_flags_request(args, repository, &sandbox, &request, err))
        return false;
    if (!cancel_on_signals())
        return err_sys(err, "cannot watch for signals");
    if (!scratch_create(&sandbox, &request, NULL, &scratch, &(struct conn_cache){0}, err)) {
        *status = cancel_signal() ? STATUS_SIGNAL + cancel_signal() : 0;
        return cancel_signal() ? err_set(err, "cancelled") : false;
    }
    OWNED_JSON json_t *result = json_pack("{s:s,s:s,s:s}", "id", scratch.id, "container",
                                          sandbox.names.container, "repository", request.top);
    if (args_has(args, &option_json))
        print_json(result);
    else
        print_line("%s", scratch.id);
    return true;
}

static bool list(const struct args *args, int *status, struct err *err)
{
    static const struct column columns[] = {
        {"ID", "id"}, {"STATE", "state"}, {"CREATED", "created"}, {"REPOSITORY", "repository"}};
    (void)status;
    OWNED_JSON json_t *rows = list_rows(err);
    if (!rows)
        return false;
    if (args_has(args, &option_json))
        print_json(rows);
    else if (json_array_size(rows))
        print_table(rows, columns, COUNT(columns));
    else
        log_note("there is no scratch sandbox");
    return true;
}

static bool choose_to_remove(const struct args *args, struct strs *ids, struct err *err)
{
    for (size_t i = 0; i < args->operands.count; i++)
        strs_add(ids, args->operands.items[i]);
    if (!args_has(args, &abandoned))
        return ids->count || err_usage(err, "scratch destroy needs ID... or --abandoned");
    OWNED_JSON json_t *rows = list_rows(err);
    size_t i;
    json_t *row;
    json_array_foreach (rows, i, row)
        if (str_eq(json_text_at(row, "state"), "abandoned") &&
            !strs_has(ids, json_text_at(row, "id")))
            strs_add(ids, json_text_at(row, "id"));
    return rows != NULL;
}

static bool destroy(const struct args *args, int *status, struct err *err)
{
    OWNED_STRS struct strs ids = {0};
    OWNED_STRS struct strs destroyed = {0};
    if (!choose_to_remove(args, &ids, err))
        return false;
    for (size_t i = 0; i < ids.count; i++) {
        if (!scratch_destroy(ids.items[i], args_has(args, &force), err)) {
            log_error(err);
            *status = (int)err->kind;
            continue;
        }
        strs_add(&destroyed, ids.items[i]);
        if (!args_has(args, &option_json))
            print_line("destroyed %s", ids.items[i]);
    }
    OWNED_JSON json_t *result = json_pack("{s:o}", "destroyed", json_from_strs(&destroyed));
    if (args_has(args, &option_json))
        print_json(result);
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
static bool attach(const struct args *args, int *status, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_REQUEST struct run_request request = {.mode = RUN_EXEC};
    OWNED_BUF struct buf name = {0};
    struct dispatch dispatch = {.sandbox = &sandbox, .request = &request};
    char *const *command = args->operands.items + 1;
    if (!scratch_enter(args->operands.items[0], &sandbox, err) ||
        !run_flags_read(args, &sandbox, &request, err))
        return false;
    ask_for_session(&request, command + str_eq(*command, "--"), &name);
    if (!foreground_run(&dispatch, status, err))
        return false;
    if (*status)
        return true;
    foreground_prepare(&request);
    if (!request.has_terminal) {
        log_note("it runs in tmux; to join it, run `sandbox scratch attach %s` on a terminal",
                 sandbox.names.scratch);
        return true;
    }
    strs_free(&request.argv);
    strs_split(&request.argv, "tmux attach-session", " ");
    if (name.len)
        strs_addf(&request.argv, "-t=%s", name.data);
    return foreground_run(&dispatch, status, err);
}

const struct command cmd_scratch = {
    .name = "scratch",
    .summary = "Work with scratch sandboxes; alone, list them",
    .details = "A scratch sandbox has a private clone, a fresh home and the gate, and no mount\n"
               "from the host. Run commands in it with `exec --in ID` or `run-headless --in ID`.\n",
    .options = OPTIONS(&option_json),
    .run = list,
};

const struct command cmd_scratch_create = {
    .name = "scratch create",
    .operands = "[REPO]",
    .summary = "Make one from a repository, and print its id",
    .details = "REPO is a folder, by default the current one. The clone has HEAD with your\n"
               "uncommitted and untracked changes, and no ignored files, hooks or git config.\n",
    .options = OPTIONS(&option_agent_settings, &option_json),
    .most = 1,
    .run = create,
};

const struct command cmd_scratch_list = {
    .name = "scratch list",
    .summary = "List them, with what killed callers left behind",
    .options = OPTIONS(&option_json),
    .run = list,
};

const struct command cmd_scratch_attach = {
    .name = "scratch attach",
    .operands = "ID [CMD [ARG...]]",
    .summary = "Start or rejoin a command or shell in tmux inside",
    .details = "Leave with Ctrl-b d, or by closing the terminal: the command goes on.\n",
    .options = OPTIONS(&option_workdir, &option_env),
    .least = 1,
    .most = INT_MAX,
    .runs_command = true,
    .run = attach,
};

const struct command cmd_scratch_destroy = {
    .name = "scratch destroy",
    .operands = "ID...",
    .summary = "Remove one, unless it is in use or has unmerged work",
    .options = OPTIONS(&force, &abandoned, &option_json),
    .most = SIZE_MAX,
    .run = destroy,
};
