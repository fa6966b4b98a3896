#include "base/log.h"
#include "cli/command.h"
#include "cli/output.h"
#include "lifecycle/teardown.h"

#include <stdio.h>
#include <strings.h>
#include <unistd.h>

static const struct option all = {"all", 0, NULL,
                                  "Also the home; and the inbox and pin, unless they are shared"};
static const struct option yes = {"yes", 'y', NULL, "Do not ask; needed without a terminal"};

static bool confirm(json_t *doomed, struct err *err)
{
    size_t i;
    json_t *item;
    json_array_foreach (doomed, i, item)
        log_note("would remove the %s %s", json_text_at(item, "kind"), json_text_at(item, "name"));
    if (!isatty(STDIN_FILENO)) {
        err_usage(err, "nothing was removed: there is no terminal to ask on");
        return err_cure(err, "Add --yes.");
    }
    char answer[16] = "";
    (void)fputs("Remove these for good? [y/N] ", stderr);
    bool agreed = fgets(answer, sizeof answer, stdin) &&
                  (strcasecmp(answer, "y\n") == 0 || strcasecmp(answer, "yes\n") == 0);
    return agreed || err_set(err, "nothing was removed");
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
    OWNED_JSON json_t *doomed = NULL;
    if (!sandbox_open(&sandbox, err) || !nuke_plan(&sandbox, args_has(args, &all), &doomed, err) ||
        (json_array_size(doomed) && !args_has(args, &yes) && !confirm(doomed, err)))
        return false;
    OWNED_JSON json_t *result = json_pack("{s:s,s:[]}", "login", sandbox.names.login, "removed");
    json_t *removed = json_at(result, "removed"), *item;
    bool ok = nuke_apply(&sandbox, args_has(args, &all), doomed, removed, err);
    if (args_has(args, &option_json)) {
        print_json(result);
        return ok;
    }
    size_t i;
    json_array_foreach (removed, i, item)
        print_removed(item);
    if (!json_array_size(doomed))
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
