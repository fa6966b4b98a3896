#include "cli/command.h"

#include "base/log.h"
#include "cli/output.h"
#include "cli/scratch_flags.h"
#include "ops/net.h"
#include "policy/egress.h"

#include <stdint.h>
#include <string.h>

static const struct option follow = {"follow", 'f', NULL, "Keep printing until the gate stops"};

static bool run_rules(const struct args *args, int *status, struct err *err)
{
    (void)status;
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_JSON json_t *rules = NULL;
    if (!scratch_flags_open(args, &sandbox, err) || !net_rules(&sandbox, &rules, err))
        return false;
    if (args_has(args, &option_json)) {
        print_json(rules);
        return true;
    }
    const char *key;
    json_t *list;
    json_object_foreach (rules, key, list) {
        OWNED_STRS struct strs items = {0};
        json_to_strs(list, &items);
        OWNED char *text = strs_join(&items, " ");
        print_line("%-12s %s", key, items.count ? text : "-");
    }
    return true;
}

static void add_member(struct buf *line, const char *before, json_t *decision, const char *key)
{
    if (*json_text_at(decision, key))
        buf_addf(line, "%s%s", before, json_text_at(decision, key));
}

static bool show_text(void *context, json_t *decision, struct err *err)
{
    (void)context;
    const char *host = json_text_at(decision, "host");
    bool needs_brackets = strchr(host, ':') && *host != '[';
    OWNED_BUF struct buf line = {0};
    buf_addf(&line, "%s  %-7s  %s%s%s:%lld", json_text_at(decision, "time"),
             json_text_at(decision, "decision"), needs_brackets ? "[" : "", host,
             needs_brackets ? "]" : "", (long long)json_count_at(decision, "port"));
    add_member(&line, "  ", decision, "method");
    add_member(&line, " ", decision, "path");
    add_member(&line, "  as ", decision, "masked");
    add_member(&line, "  ", decision, "reason");
    print_line("%s", line.data);
    return output_flush(err);
}

static bool show_json(void *context, json_t *decision, struct err *err)
{
    (void)context;
    OWNED_BUF struct buf line = {0};
    buf_add_json(&line, decision, JSON_COMPACT | JSON_ENSURE_ASCII);
    print_line("%s", line.data);
    return output_flush(err);
}

static bool run_log(const struct args *args, int *status, struct err *err)
{
    (void)status;
    OWNED_SANDBOX struct sandbox sandbox = {0};
    return scratch_flags_open(args, &sandbox, err) &&
           net_log(&sandbox, args_has(args, &follow),
                   args_has(args, &option_json) ? show_json : show_text, NULL, err);
}

static bool run_allow(const struct args *args, int *status, struct err *err)
{
    (void)status;
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_STRS struct strs items = {0};
    for (size_t i = 0; i < args->operands.count; i++) {
        strs_add(&items, args->operands.items[i]);
        if (!egress_check_item(items.items[i], err))
            return false;
    }
    if (!scratch_flags_open(args, &sandbox, err) || !net_allow(&sandbox, &items, err))
        return false;
    OWNED char *listed = strs_join(&items, " ");
    OWNED_JSON json_t *result = json_pack("{s:o}", "allowed", json_from_strs(&items));
    if (args_has(args, &option_json))
        print_json(result);
    else
        log_note("allowed %s for as long as %s exists; SANDBOX_ALLOW makes it last", listed,
                 sandbox.names.container);
    return true;
}

const struct command cmd_net = {
    .name = "net",
    .summary = "Work with the gate; alone, show its rules",
    .options = OPTIONS(&option_in, &option_json),
    .run = run_rules,
};

const struct command cmd_net_log = {
    .name = "net log",
    .summary = "Show what the gate allowed and refused",
    .details = "With --json, it prints one object on each line.\n",
    .options = OPTIONS(&follow, &option_in, &option_json),
    .run = run_log,
};

const struct command cmd_net_allow = {
    .name = "net allow",
    .operands = "HOST...",
    .summary = "Let the running sandbox reach a host, at once",
    .details = "HOST is written as in SANDBOX_ALLOW: NAME[:PORT], *.DOMAIN, an address or a\n"
               "preset. It holds until the sandbox is removed. Strict mode refuses it.\n",
    .options = OPTIONS(&option_in, &option_json),
    .least = 1,
    .most = SIZE_MAX,
    .run = run_allow,
};
