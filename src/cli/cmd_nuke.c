#include "cli/command.h"

#include "base/log.h"
#include "cli/output.h"
#include "container/activity.h"
#include "ops/down.h"
#include "os/prompt.h"
#include "scratch/instance.h"

static const struct option all = {"all", 0, NULL,
                                  "Also the home; and the inbox and pin, unless they are shared"};
static const struct option yes = {"yes", 'y', NULL, "Do not ask; needed without a terminal"};

static void name_what_runs(struct sandbox *sandbox, const char *verb)
{
    struct err ignored;
    OWNED_STRS struct strs running = {0};
    (void)activity_inspect(sandbox, &running, &ignored);
    OWNED char *text = activity_text(&running);
    if (running.count)
        log_warning("%s what runs in %s: %s", verb, sandbox->names.container, text);
}

static void name_what_runs_in_scratch(const char *id)
{
    struct err ignored;
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_SCRATCH struct scratch scratch = SCRATCH_NONE;
    if (scratch_open(id, &scratch, &sandbox, &ignored))
        name_what_runs(&sandbox, "would end");
}

static bool confirm(struct sandbox *sandbox, json_t *to_remove, struct err *err)
{
    size_t i;
    json_t *item;
    json_array_foreach (to_remove, i, item) {
        const char *kind = json_text_at(item, "kind"), *name = json_text_at(item, "name");
        bool is_scratch = str_eq(kind, KIND_SCRATCH);
        log_note("would remove the %s %s%s", kind, name,
                 is_scratch ? ", after saving its unmerged work" : "");
        if (is_scratch)
            name_what_runs_in_scratch(name);
    }
    name_what_runs(sandbox, "would end");
    if (!prompt_is_possible()) {
        err_usage(err, "nothing was removed: there is no terminal to ask on");
        return err_hint(err, "Add --yes.");
    }
    return prompt_yes_no("Remove these for good?") || err_set(err, "nothing was removed");
}

static void print_removed(json_t *item)
{
    size_t i;
    json_t *path;
    print_line("removed the %s %s", json_text_at(item, "kind"), json_text_at(item, "name"));
    json_array_foreach (json_at(item, "unmerged_work"), i, path)
        print_line("  its unmerged work is kept in %s", json_string_value(path));
}

static bool run(const struct args *args, int *status, struct err *err)
{
    (void)status;
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_JSON json_t *to_remove = NULL;
    if (!sandbox_open(&sandbox, err) || !nuke_plan(&sandbox, args_has(args, &all), &to_remove, err))
        return false;
    if (args_has(args, &yes))
        name_what_runs(&sandbox, "ending");
    else if (json_array_size(to_remove) && !confirm(&sandbox, to_remove, err))
        return false;
    OWNED_JSON json_t *result = json_pack("{s:s,s:[]}", "login", sandbox.names.login, "removed");
    json_t *removed = json_at(result, "removed"), *item;
    bool ok = nuke_apply(&sandbox, args_has(args, &all), to_remove, removed, err);
    if (args_has(args, &option_json)) {
        print_json(result);
        return ok;
    }
    size_t i;
    json_array_foreach (removed, i, item)
        print_removed(item);
    if (!json_array_size(to_remove))
        print_line("nothing of %s to remove", sandbox.names.login);
    return ok;
}

const struct command cmd_nuke = {
    .name = "nuke",
    .summary = "Remove this login's container, image and volumes",
    .details = "Its scratch sandboxes go too. Their unmerged work is first saved as a patch in\n"
               "~/.local/state/sandbox/unmerged.\n",
    .options = OPTIONS(&all, &yes, &option_json),
    .run = run,
};
