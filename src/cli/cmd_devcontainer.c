#include "cli/command.h"

#include "cli/output.h"
#include "container/editor_labels.h"
#include "devcontainer/devcontainer.h"

static const struct option check = {"check", 0, NULL,
                                    "Write nothing; exit with 1 unless it is current"};
static const struct option force = {"force", 0, NULL, "Replace a file of your own"};
static const struct option start = {"start", 0, "FOLDER",
                                    "What the file has the editor run: `up`, for that folder"};

static bool bring_up_to_date(const struct args *args, const struct sandbox *sandbox,
                             const struct devcontainer *file, enum devcontainer_state state,
                             struct err *err)
{
    if (state == DEVCONTAINER_FOREIGN && !args_has(args, &force)) {
        err_set(err, "%s is your own, or has changes of yours; it is left as it is", file->path);
        return err_hint(err, "Move it away, or add --force to replace it.");
    }
    if (state != DEVCONTAINER_CURRENT && !devcontainer_write(sandbox, file, err))
        return false;
    return !sandbox->names.login ||
           editor_save(sandbox->layout.workspace, sandbox->names.container, file->folder, err);
}

static bool run(const struct args *args, int *status, struct err *err)
{
    static const char *const states[] = {[DEVCONTAINER_MISSING] = "missing",
                                         [DEVCONTAINER_CURRENT] = "current",
                                         [DEVCONTAINER_OUTDATED] = "outdated",
                                         [DEVCONTAINER_FOREIGN] = "edited"};
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_DEVCONTAINER struct devcontainer file = {0};
    bool checks = args_has(args, &check), starts = args_has(args, &start);
    if ((starts && args->given.count > 1) || (checks && args_has(args, &force)))
        return err_usage(err, "--start goes alone, and --check without --force");
    if (!sandbox_open(&sandbox, err))
        return false;
    if (starts)
        return devcontainer_start(&sandbox, args_last(args, &start), err);
    if (!devcontainer_plan(&sandbox, &file, err))
        return false;
    enum devcontainer_state state = devcontainer_compare(&sandbox, &file);
    if (!checks && !bring_up_to_date(args, &sandbox, &file, state, err))
        return false;
    bool wrote = !checks && state != DEVCONTAINER_CURRENT;
    OWNED_JSON json_t *result = json_pack("{s:o,s:s,s:b}", "file", json_text(file.path), "was",
                                          states[state], "wrote", wrote);
    if (args_has(args, &option_json))
        print_json(result);
    else if (wrote)
        print_line("wrote %s", file.path);
    else
        print_line("%s is %s", file.path, states[state]);
    *status = checks && state != DEVCONTAINER_CURRENT ? ERR_FAILURE : 0;
    return true;
}

const struct command cmd_devcontainer = {
    .name = "devcontainer",
    .summary = "Write .devcontainer/devcontainer.json, for editors",
    .details = "It goes in the current folder, if that is in the workspace. An editor that\n"
               "opens the folder then runs `up`, and works in that very container. The file keeps\n"
               "the settings that are in your environment now, and holds no secret.\n",
    .options = OPTIONS(&check, &force, &start, &option_json),
    .run = run,
};
