#include "os/os.h"

#include <string.h>
#include <strings.h>
#include <unistd.h>

bool prompt_is_possible(void)
{
    return isatty(STDERR_FILENO) && tcgetpgrp(STDIN_FILENO) == getpgrp();
}

bool prompt_yes_no(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    OWNED char *question = str_vfmt(format, args);
    va_end(args);
    OWNED_BUF struct buf prompt = {0};
    buf_add_printable(&prompt, question, strlen(question));
    buf_add(&prompt, " [y/N] ");
    if (!fd_write_all(STDERR_FILENO, prompt.data, prompt.len))
        return false;
    /* Not through stdio, which would take what is typed ahead for a shell that follows. */
    char answer[256] = "";
    if (!cancel_await(STDIN_FILENO, POLLIN, 0, ERR_IGNORED) ||
        read(STDIN_FILENO, answer, sizeof answer - 1) <= 0)
        return false;
    return strcasecmp(answer, "y\n") == 0 || strcasecmp(answer, "yes\n") == 0;
}
