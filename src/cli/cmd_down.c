#include "cli/confirm.h"

#include "cli/output.h"
#include "identity/identity.h"
#include "ops/down.h"
#include "run/dispatch.h"

static json_t *describe_save(const struct sandbox *sandbox, const struct save_result *saved)
{
    OWNED char *folder =
        *saved->folder ? str_fmt("%s/%s", sandbox->layout.inbox, saved->folder) : NULL;
    return json_pack("{s:s,s:o,s:o,s:o}", "container", sandbox->names.container, "folder",
                     json_text(folder), "saved", json_text(folder ? saved->content : NULL),
                     "autosave_error", json_text(*saved->problem ? saved->problem : NULL));
}

static bool down(const struct args *args, int *status, struct err *err)
{
    (void)status;
    OWNED_SANDBOX struct sandbox sandbox = {0};
    struct save_result save_result = {0};
    const char *was;
    OWNED_STRS struct strs ended = {0};
    if (!sandbox_open(&sandbox, err) || !identity_name_sandbox(&sandbox, GITHUB_CHECK_NEVER, err) ||
        !confirm_ending(args, &sandbox, &ended, err) ||
        !sandbox_down(&sandbox, &was, &save_result, err))
        return false;
    OWNED_JSON json_t *result = describe_save(&sandbox, &save_result);
    OWNED char *saved = save_result_text(&sandbox, &save_result);
    json_object_set_new(result, "was", json_string(was));
    json_object_set_new(result, "ended", json_from_strs(&ended));
    if (args_has(args, &option_json))
        print_json(result);
    else if (str_eq(was, "up"))
        print_line("%s is down; %s", sandbox.names.container, saved);
    else
        print_line("%s was already %s", sandbox.names.container,
                   str_eq(was, "down") ? "down" : "stopped, and is removed");
    return true;
}

const struct command cmd_down = {
    .name = "down",
    .summary = "Autosave, then stop and remove the container",
    .details = "The volumes, the home and the inbox stay. What apt installed goes, and the\n"
               "autosave's replay.sh brings it back. It names what still runs inside, and on a\n"
               "terminal asks before it ends that.\n",
    .options = OPTIONS(&option_yes, &option_json),
    .run = down,
};

static bool save(const struct args *args, int *status, struct err *err)
{
    (void)status;
    OWNED_SANDBOX struct sandbox sandbox = {0};
    struct save_result saved;
    bool wrote;
    if (!sandbox_open(&sandbox, err) || !dispatch_save(&sandbox, &saved, &wrote, err))
        return false;
    OWNED_JSON json_t *result = describe_save(&sandbox, &saved);
    OWNED char *text = save_result_text(&sandbox, &saved);
    json_object_set_new(result, "wrote", json_boolean(wrote));
    if (args_has(args, &option_json))
        print_json(result);
    else
        print_line("%s%s", wrote || !*saved.folder ? "" : "nothing new; already ", text);
    return true;
}

const struct command cmd_save = {
    .name = "save",
    .summary = "Autosave now what was installed and typed",
    .options = OPTIONS(&option_json),
    .run = save,
};
