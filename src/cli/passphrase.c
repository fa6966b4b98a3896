#include "cli/passphrase.h"

#include "base/fd.h"
#include "base/parse.h"
#include "os/signals.h"
#include "os/text.h"

#include <fcntl.h>
#include <string.h>
#include <termios.h>
#include <unistd.h>

enum {
    PASSPHRASE_FILE_MAX = 4096
};

const struct option option_passphrase_file = {"passphrase-file", 0, "FILE",
                                              "Take the passphrase from its first line"};
const struct option option_passphrase_fd = {"passphrase-fd", 0, "N",
                                            "Take it from this open descriptor"};

static struct termios modes_before;

bool passphrase_is_named(const struct args *args)
{
    return args_has(args, &option_passphrase_file) || args_has(args, &option_passphrase_fd);
}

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

struct secret *passphrase_get(const struct args *args, bool is_new, struct err *err)
{
    if (passphrase_is_named(args))
        return read_named(args, err);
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
