#include "cli/command.h"

#include "audit/audit.h"
#include "base/log.h"
#include "cli/confirm.h"
#include "cli/output.h"
#include "cli/run_flags.h"
#include "run/foreground.h"

static const struct option no_attach = {"no-attach", 0, NULL, "Return when it is ready; no shell"};
static const struct option recreate = {"recreate", 0, NULL,
                                       "Replace the container, to apply changed settings"};
static const struct option publish = {"publish", 'p', "[HOSTPORT:]PORT",
                                      "Reach a server inside at localhost; repeatable"};

/* *text stays NULL if there is no -p. */
static bool read_ports(const struct args *args, char **text, struct err *err)
{
    OWNED_STRS struct strs flags = {0};
    args_all(args, &publish, &flags);
    for (size_t i = 0; i < flags.count; i++)
        if (!ports_check_item(flags.items[i], err))
            return err_context(err, "-p");
    *text = flags.count ? strs_join(&flags, " ") : NULL;
    return true;
}

static json_t *ports_to_json(const struct ports *ports)
{
    json_t *list = json_array();
    for (size_t i = 0; i < ports->count; i++)
        json_array_append_new(list, json_pack("{s:i,s:i}", "host", ports->items[i].host, "inside",
                                              ports->items[i].inside));
    return list;
}

static void report(const struct args *args, const struct sandbox *sandbox,
                   const struct ports *ports)
{
    const struct account *account = &sandbox->pin.account;
    OWNED_JSON json_t *result =
        json_pack("{s:s,s:s,s:s,s:o,s:o}", "login", sandbox->names.login, "container",
                  sandbox->names.container, "image", sandbox->names.image, "workspace",
                  json_text(sandbox->layout.workspace), "account", account_to_json(account));
    if (args_has(args, &option_json)) {
        if (ports->count)
            json_object_set_new(result, "ports", ports_to_json(ports));
        print_json(result);
        return;
    }
    log_note("%s is up on %s%s%s", sandbox->names.container, sandbox->layout.workspace,
             account->id ? ", as " : "", account->login);
    for (size_t i = 0; i < ports->count; i++)
        log_note("http://localhost:%u leads to port %u inside", ports->items[i].host,
                 ports->items[i].inside);
}

static bool run(const struct args *args, int *status, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {.may_add_workspace = true};
    OWNED_REQUEST struct run_request shell = {.mode = RUN_SHELL};
    OWNED_STRS struct strs env = {0};
    OWNED char *ports = NULL;
    struct ports published;
    struct dispatch dispatch = {.sandbox = &sandbox, .request = &shell, .just_up = true};
    bool attach = !args_has(args, &no_attach);
    if (attach && args_has(args, &option_json))
        return err_usage(err, "--json needs --no-attach");
    *status = attach ? STATUS_FAILED : 0;
    if (!read_ports(args, &ports, err) || !run_flags_read(args, &sandbox, &shell, err) ||
        !run_flags_env(args, &env, err) || !dispatch_guard(&sandbox, &shell.env, err))
        return false;
    if (args_has(args, &recreate) && !confirm_ending(args, &sandbox, NULL, err)) {
        *status = ERR_FAILURE;
        return false;
    }
    struct up_options options = {.is_explicit = true,
                                 .recreate = args_has(args, &recreate),
                                 .env = env,
                                 .ports = ports,
                                 .published = &published};
    if (!sandbox_up(&sandbox, &options, &dispatch.cache, err))
        return false;
    report(args, &sandbox, &published);
    if (!attach)
        return true;
    strs_add(&shell.argv, "bash");
    strs_add(&shell.argv, "-l");
    foreground_prepare(&shell);
    bool ok = foreground_run(&dispatch, status, err);
    audit_after_shell(&sandbox);
    return ok;
}

const struct command cmd_up = {
    .name = "up",
    .summary = "Start the sandbox and open a shell in it",
    .details = "Builds the image if it is missing or its inputs changed, verifies the GitHub\n"
               "token and pipes it in. The first `up` pins the workspace to that account.\n"
               "Variables from -e reach every later command, until the container stops.\n"
               "Ports from -p stay published until `down` or --recreate.\n",
    .options = OPTIONS(&no_attach, &recreate, &option_yes, &option_env, &publish, &option_json),
    .run = run,
};
