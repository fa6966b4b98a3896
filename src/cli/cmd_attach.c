/* The commands that lead a browser or an editor into the sandbox. */
#include "cli/cli.h"

#include <string.h>
#include <unistd.h>

char *port_sentence(json_t *port)
{
    return str_fmt("http://localhost:%lld leads to port %lld inside%s",
                   (long long)json_count_at(port, "host"), (long long)json_count_at(port, "inside"),
                   json_is_true(json_at(port, "open")) ? "" : ", and is closed now");
}

static bool ports(const struct args *args, struct op *op, struct err *err)
{
    const char *name = args->command->name;
    enum ports_action action = str_ends(name, " add")      ? PORTS_ADD
                               : str_ends(name, " remove") ? PORTS_REMOVE
                                                           : PORTS_LIST;
    return op_ports(op, args_last(args, &option_in), action, &args->operands, err);
}

static bool is_forwarded(json_t *rows, json_int_t inside)
{
    for (size_t i = 0; i < json_array_size(rows); i++)
        if (json_count_at(json_array_get(rows, i), "inside") == inside)
            return true;
    return false;
}

static void print_ports(const struct args *args, const struct op *op)
{
    size_t i;
    json_t *rows = json_at(op->result, "ports"), *row;
    const char *id = args_last(args, &option_in);
    json_array_foreach (rows, i, row) {
        OWNED char *line = port_sentence(row);
        print_line("%s", line);
    }
    if (!json_array_size(rows))
        log_note("no port is forwarded");
    else if (!json_is_true(json_at(op->result, "up")))
        log_note("the sandbox is not up; its ports open when it starts");
    OWNED char *flag = sandbox_flag_text(id, op->devcontainer != NULL);
    json_array_foreach (json_at(op->result, "listening"), i, row) {
        long long port = json_integer_value(row);
        if (!is_forwarded(rows, port))
            log_note("port %lld is listening; `sandbox ports add %s%lld` forwards it", port, flag,
                     port);
    }
}

static bool ssh_config(const struct args *args, struct op *op, struct err *err)
{
    return op_ssh_config(op, args_last(args, &option_in), err);
}

static void print_block(const struct args *args, const struct op *op)
{
    (void)args;
    const char *block = json_text_at(op->result, "config"),
               *host = json_text_at(op->result, "host");
    OWNED_BUF struct buf text = {0};
    buf_add_printable_lines(&text, block, strlen(block));
    print_text(text.data);
    if (isatty(STDOUT_FILENO) && output_flush(ERR_IGNORED))
        log_note("put that in ~/.ssh/config, above any `Host *`; then run `ssh %s`, or open %s on "
                 "that host in your editor",
                 host, json_text_at(op->result, "folder"));
}

static bool ssh_proxy(const struct args *args, struct op *op, struct err *err)
{
    return op_ssh_proxy(op, args_last(args, &option_in), err);
}

const struct command attach_commands[] = {
    {
        .name = "ports",
        .summary = "Reach servers inside at localhost; alone, list the ports",
        .options = OPTIONS(&option_in, &option_devcontainer, &option_json),
        .run = ports,
        .print = print_ports,
    },
    {
        .name = "ports add",
        .operands = "[HOSTPORT:]PORT...",
        .summary = "Forward a port of the host's loopback, at once and from now on",
        .options = OPTIONS(&option_in, &option_devcontainer, &option_json),
        .least = 1,
        .most = SIZE_MAX,
        .run = ports,
        .print = print_ports,
    },
    {
        .name = "ports remove",
        .operands = "PORT...",
        .summary = "Close a port with its connections, and forget it",
        .options = OPTIONS(&option_in, &option_devcontainer, &option_json),
        .least = 1,
        .most = SIZE_MAX,
        .run = ports,
        .print = print_ports,
    },
    {
        .name = "ssh-config",
        .summary = "Print a Host block for ~/.ssh/config, for editors",
        .details =
            "The connection needs no port, starts the sandbox if it is down, and forwards no\n"
            "agent, display or port of the host's. The block keeps the settings that are in\n"
            "your environment now, and holds no secret.\n",
        .options = OPTIONS(&option_in, &option_devcontainer, &option_json),
        .run = ssh_config,
        .print = print_block,
    },
    {
        .name = "ssh-proxy",
        .summary = "Serve SSH on stdin and stdout, as that block's ProxyCommand",
        .options = OPTIONS(&option_in, &option_devcontainer),
        .runs_command = true,
        .run = ssh_proxy,
    },
    {0},
};
