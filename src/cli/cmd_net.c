/* The commands of the gate. */
#include "cli/cli.h"

#include <string.h>

static const struct option follow = {"follow", 'f', NULL, "Keep printing until the gate stops"};

static bool rules(const struct args *args, struct op *op, struct err *err)
{
    return op_net_rules(op, args_last(args, &option_in), err);
}

static void print_rules(const struct args *args, const struct op *op)
{
    const char *key;
    json_t *list;
    (void)args;
    json_object_foreach (op->result, key, list) {
        OWNED_STRS struct strs items = {0};
        json_to_strs(list, &items);
        OWNED char *text = strs_join(&items, " ");
        print_line("%-12s %s", key, items.count ? text : "-");
    }
}

static void add_member(struct buf *line, const char *before, json_t *decision, const char *key)
{
    if (*json_text_at(decision, key))
        buf_addf(line, "%s%s", before, json_text_at(decision, key));
}

static bool show_text(json_t *decision, struct err *err)
{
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

static bool show_json(json_t *decision, struct err *err)
{
    print_json(decision);
    return output_flush(err);
}

static bool show_log(const struct args *args, struct op *op, struct err *err)
{
    return op_net_log(args_last(args, &option_in), args_has(args, &follow),
                      op->is_json ? show_json : show_text, err);
}

static bool allow(const struct args *args, struct op *op, struct err *err)
{
    return op_net_allow(op, args_last(args, &option_in), &args->operands, err);
}

static void print_allowed(const struct args *args, const struct op *op)
{
    (void)args;
    log_note("%s", op->summary);
}

const struct command net_commands[] = {
    {
        .name = "net",
        .summary = "Work with the gate; alone, show its rules",
        .options = OPTIONS(&option_in, &option_json),
        .run = rules,
        .print = print_rules,
    },
    {
        .name = "net log",
        .summary = "Show what the gate allowed and refused",
        .details = "With --json, it prints one object on each line.\n",
        .options = OPTIONS(&follow, &option_in, &option_json),
        .run = show_log,
    },
    {
        .name = "net allow",
        .operands = "HOST...",
        .summary = "Let the running sandbox reach a host, at once",
        .details = "HOST is written as in SANDBOX_ALLOW: NAME[:PORT], *.DOMAIN, an address or a\n"
                   "preset. It holds until the sandbox is removed. Strict mode refuses it.\n",
        .options = OPTIONS(&option_in, &option_json),
        .least = 1,
        .most = SIZE_MAX,
        .run = allow,
        .print = print_allowed,
    },
    {0},
};
