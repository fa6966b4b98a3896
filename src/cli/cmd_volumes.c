/* The commands of volumes. A passphrase comes from a file, a descriptor or the terminal, and never
 * from argv. */
#include "cli/cli.h"

#include <fcntl.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

enum {
    PASSPHRASE_FILE_MAX = 4096
};

static const struct option credentials = {"credentials", 0, NULL,
                                          "Include the logins of gh and the agents, and encrypt"};
static const struct option replace = {"replace", 0, NULL,
                                      "Give up the files that the volumes hold"};
static const struct option option_passphrase_file = {"passphrase-file", 0, "FILE",
                                                     "Take the passphrase from its first line"};
static const struct option option_passphrase_fd = {"passphrase-fd", 0, "N",
                                                   "Take it from this open descriptor"};

static struct termios modes_before;

static struct secret *first_line(const struct buf *saved, struct err *err)
{
    OWNED_BUF struct buf text = {0};
    text_normalize(buf_str(saved), saved->len, &text);
    const char *start = buf_str(&text) + strspn(buf_str(&text), " \t\n");
    struct secret *passphrase = secret_from(start, strcspn(start, "\n"));
    if (!secret_length(passphrase)) {
        err_usage(err, "the passphrase is empty");
        secret_free(&passphrase);
    }
    return passphrase;
}

static struct secret *read_named(const struct args *args, struct err *err)
{
    const char *path = args_last(args, &option_passphrase_file);
    const char *number = args_last(args, &option_passphrase_fd);
    int64_t given = -1;
    if (number && (path || !parse_count(number, INT_MAX, &given))) {
        err_usage(err, "--passphrase-fd takes a number, and goes without --passphrase-file");
        return NULL;
    }
    OWNED_FD int file = path ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    OWNED_BUF struct buf saved = BUF_CAPPED(PASSPHRASE_FILE_MAX);
    if ((!path || file >= 0) && fd_read_all(path ? file : (int)given, &saved))
        return first_line(&saved, err);
    /* Not quoted back: it may be the passphrase itself, given by mistake. */
    err_sys(err, "cannot read the passphrase's %s", path ? "file" : "descriptor");
    err_hint(err, "Name one that can be read, with at most %d bytes.", PASSPHRASE_FILE_MAX);
    err->kind = ERR_USAGE;
    return NULL;
}

static void restore_echo(void)
{
    tcsetattr(STDIN_FILENO, TCSANOW, &modes_before);
}

static struct secret *ask(const char *question, struct err *err)
{
    OWNED_BUF struct buf typed = BUF_CAPPED(PASSPHRASE_FILE_MAX);
    tcgetattr(STDIN_FILENO, &modes_before);
    struct termios silent = modes_before;
    silent.c_lflag = (silent.c_lflag & ~(tcflag_t)ECHO) | ECHONL;
    fatal_signal_set_handler(restore_echo);
    tcsetattr(STDIN_FILENO, TCSAFLUSH, &silent);
    (void)fd_write_all(STDERR_FILENO, question, strlen(question));
    for (char byte; read(STDIN_FILENO, &byte, 1) == 1 && byte != '\n';)
        buf_add_char(&typed, byte);
    restore_echo();
    fatal_signal_set_handler(NULL);
    return first_line(&typed, err);
}

/* A new one is typed twice. */
static struct secret *ask_passphrase(bool is_new, struct err *err)
{
    if (!isatty(STDIN_FILENO)) {
        err_usage(err, "a passphrase is needed, and there is no terminal to ask on");
        err_hint(err, "Add --passphrase-file FILE or --passphrase-fd N.");
        return NULL;
    }
    struct secret *passphrase = ask("Passphrase: ", err);
    if (!passphrase || !is_new)
        return passphrase;
    OWNED_SECRET struct secret *again = ask("The same again: ", err);
    if (!again || !str_eq(secret_digest(passphrase).hex, secret_digest(again).hex)) {
        err_usage(err, "the two passphrases differ");
        secret_free(&passphrase);
    }
    return passphrase;
}

static bool is_export(const struct args *args)
{
    return str_eq(args->command->name, "volumes export");
}

static bool fills_stdout(const struct args *args)
{
    const char *path = args->operands.items[0];
    return is_export(args) && (str_eq(path, "-") || str_eq(path, "/dev/stdout"));
}

static bool transfer(const struct args *args, struct op *op, struct err *err)
{
    bool is_named =
        args_has(args, &option_passphrase_file) || args_has(args, &option_passphrase_fd);
    if (fills_stdout(args) && op->is_json) {
        op->is_json = false;
        return err_usage(err, "--json and the volumes cannot both go to stdout");
    }
    if (is_export(args) && is_named && !args_has(args, &credentials))
        return err_usage(err, "a passphrase goes with --credentials");
    /* Before anything is opened, so that a descriptor's number can only be the caller's. */
    OWNED_SECRET struct secret *passphrase = is_named ? read_named(args, err) : NULL;
    if (is_named && !passphrase)
        return false;
    struct volumes_request request = {args->operands.items[0], args_has(args, &credentials),
                                      args_has(args, &replace), passphrase, ask_passphrase};
    return (is_export(args) ? op_volumes_export : op_volumes_import)(op, &request, err);
}

static void print_moved(const struct args *args, const struct op *op)
{
    size_t i;
    json_t *volume;
    json_array_foreach (json_at(op->result, "volumes"), i, volume) {
        long long entries = json_count_at(volume, "entries");
        OWNED char *line =
            str_fmt("%s %s: %lld entr%s, %.1f MB", is_export(args) ? "exported" : "imported",
                    json_text_at(volume, "name"), entries, entries == 1 ? "y" : "ies",
                    (double)json_count_at(volume, "bytes") / 1e6);
        if (fills_stdout(args))
            log_note("%s", line);
        else
            print_line("%s", line);
    }
}

static bool run_bare(const struct args *args, struct op *op, struct err *err)
{
    (void)args, (void)op;
    err_usage(err, "volumes needs export or import");
    return err_hint(err, "`sandbox help volumes` shows how to use it.");
}

const struct command volumes_commands[] = {
    {
        .name = "volumes",
        .summary = "Carry this login's volumes to another engine or machine",
        .run = run_bare,
    },
    {
        .name = "volumes export",
        .operands = "FILE",
        .summary = "Write the volumes to a file, or with - to stdout",
        .details = "Owners, modes, links and times are kept. The volumes with credentials go only\n"
                   "with --credentials, which encrypts the whole file with a passphrase.\n",
        .options =
            OPTIONS(&credentials, &option_passphrase_file, &option_passphrase_fd, &option_json),
        .least = 1,
        .most = 1,
        .run = transfer,
        .print = print_moved,
    },
    {
        .name = "volumes import",
        .operands = "FILE",
        .summary = "Fill the volumes from a file, or with - from stdin",
        .details =
            "The sandbox must be down. Nothing changes until the whole file has been checked.\n"
            "What belonged to the exporting user becomes yours.\n",
        .options = OPTIONS(&replace, &option_passphrase_file, &option_passphrase_fd, &option_json),
        .least = 1,
        .most = 1,
        .run = transfer,
        .print = print_moved,
    },
    {0},
};
