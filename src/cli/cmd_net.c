/* The commands of the gate. */
#include "cli/cli.h"

#include <stdio.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

enum {
    PENDING_SHOWN = 30
};

static const struct option follow = {"follow", 'f', NULL, "Keep printing until the gate stops"};
static const struct option save = {"save", 0, NULL,
                                   "Add it to SANDBOX_ALLOW too, so that it lasts"};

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
    return op_net_log(op, args_last(args, &option_in), args_has(args, &follow),
                      op->is_json ? show_json : show_text, err);
}

static bool allow(const struct args *args, struct op *op, struct err *err)
{
    struct net_request request = {args_last(args, &option_in), &args->operands,
                                  args_has(args, &save)};
    return op_net_allow(op, &request, err);
}

static bool deny(const struct args *args, struct op *op, struct err *err)
{
    struct net_request request = {args_last(args, &option_in), &args->operands,
                                  !args_has(args, &option_in)};
    return op_net_deny(op, &request, err);
}

static bool pending(const struct args *args, struct op *op, struct err *err)
{
    return op_net_pending(op, args_last(args, &option_in), err);
}

static void print_pending(const struct args *args, const struct op *op)
{
    static const struct column columns[] = {{"HOST", "host"},
                                            {"PORT", "port"},
                                            {"COUNT", "count"},
                                            {"LAST", "last_at"},
                                            {"NEXT STEP", "step"}};
    json_t *hosts = json_at(op->result, "hosts");
    OWNED_JSON json_t *rows = json_array();
    size_t count = json_array_size(hosts), left_out = (size_t)json_count_at(op->result, "left_out");
    (void)args;
    for (size_t i = 0; i < count && i < PENDING_SHOWN; i++) {
        json_t *row = json_copy(json_array_get(hosts, i));
        json_object_set(row, "step",
                        json_at(row, *json_text_at(row, "command") ? "command" : "reason"));
        json_array_append_new(rows, row);
    }
    if (count)
        print_table(op, rows, columns, COUNT(columns));
    else
        log_note("no refusal is pending");
    left_out += count - json_array_size(rows);
    if (left_out)
        log_note("%zu more hosts were refused earlier; see `sandbox net log`", left_out);
}

static enum net_answer read_answer(const char *host, bool is_json)
{
    static const char *const words[] = {
        [NET_ONCE] = "o once", [NET_ALWAYS] = "a always", [NET_NO] = "n no", [NET_NEVER] = "never"};
    OWNED_JSON json_t *question = json_pack("{s:o}", "host", json_text(host));
    for (char line[64];;) {
        (void)tcflush(STDIN_FILENO, TCIFLUSH); /* what was typed earlier is no answer to this */
        if (is_json)
            print_json(question);
        else
            print_line("Allow %s? [o]nce, [a]lways, [n]o or never", host);
        if (!output_flush(ERR_IGNORED) || !fgets(line, sizeof line, stdin))
            return NET_GONE;
        line[strcspn(line, " \r\n")] = '\0';
        str_lower(line);
        for (size_t i = 0; i < COUNT(words); i++)
            if (str_matches_any(words[i], line, 0))
                return (enum net_answer)i;
    }
}

static enum net_answer ask_text(const char *host)
{
    return read_answer(host, false);
}

static enum net_answer ask_json(const char *host)
{
    return read_answer(host, true);
}

static bool watch(const struct args *args, struct op *op, struct err *err)
{
    return op_net_watch(op, args_last(args, &option_in), op->is_json ? ask_json : ask_text, err);
}

static void print_change(const struct args *args, const struct op *op)
{
    (void)args;
    log_note("%s", op->summary);
}

const struct command net_commands[] = {
    {
        .name = "net",
        .summary = "Work with the gate; alone, show its rules",
        .options = OPTIONS(&option_in, &option_devcontainer, &option_json),
        .run = rules,
        .print = print_rules,
    },
    {
        .name = "net log",
        .summary = "Show what the gate allowed and refused",
        .details = "With --json, it prints one object on each line.\n",
        .options = OPTIONS(&follow, &option_in, &option_devcontainer, &option_json),
        .run = show_log,
    },
    {
        .name = "net allow",
        .operands = "HOST...",
        .summary = "Let the running sandbox reach a host, at once",
        .details = "HOST is written as in SANDBOX_ALLOW: NAME[:PORT], *.DOMAIN, an address or a\n"
                   "preset. Without --save, it holds until the sandbox is removed. Strict mode\n"
                   "refuses it.\n",
        .options = OPTIONS(&save, &option_in, &option_devcontainer, &option_json),
        .least = 1,
        .most = SIZE_MAX,
        .run = allow,
        .print = print_change,
    },
    {
        .name = "net deny",
        .operands = "HOST...",
        .summary = "Refuse a host from now on, whatever allows it",
        .details = "It goes into SANDBOX_DENY, or with --in holds for that sandbox alone. Its\n"
                   "connections end, and you are not asked or told about it again.\n"
                   "`sandbox net allow --save HOST` takes it back.\n",
        .options = OPTIONS(&option_in, &option_devcontainer, &option_json),
        .least = 1,
        .most = SIZE_MAX,
        .run = deny,
        .print = print_change,
    },
    {
        .name = "net pending",
        .summary = "List the refused hosts that are neither allowed nor denied yet",
        .options = OPTIONS(&option_in, &option_devcontainer, &option_json),
        .run = pending,
        .print = print_pending,
    },
    {
        .name = "net watch",
        .summary = "Hold each request for an unlisted host until you answer",
        .details =
            "`once` and `no` are for the requests that wait. `always` is `net allow --save`,\n"
            "and `never` is `net deny`. With --json, each question is one object on a line,\n"
            "and the answers are still those words. Strict mode refuses it.\n",
        .options = OPTIONS(&option_in, &option_devcontainer, &option_json),
        .run = watch,
    },
    {0},
};
