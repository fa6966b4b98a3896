#include "run/terminal.h"

#include "base/fd.h"
#include "base/platform.h"

#include <errno.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

/* Leaves the alternate screen; shows the cursor; ends colours, mouse reports, bracketed paste and
 * application keys. */
#define RESET_SCREEN                                                                             \
    "\033[?1047l\033[?25h\033[0m\033[?1000l\033[?1002l\033[?1003l\033[?1006l\033[?2004l\033[?1l" \
    "\033>\r\n"

struct terminal_size terminal_size(void)
{
    struct winsize size = {0};
    ioctl(STDIN_FILENO, TIOCGWINSZ, &size);
    if (!size.ws_row || !size.ws_col)
        return (struct terminal_size){24, 80};
    return (struct terminal_size){size.ws_row, size.ws_col};
}

static _Noreturn void restore_at_eof(const struct termios *before, const struct termios *raw,
                                     int pipe_fd)
{
    enum {
        PIPE_FD = 3
    };
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, NULL);
    setpgid(0, 0);
    dup2(pipe_fd, PIPE_FD);
    platform_close_from(PIPE_FD + 1);
    char byte;
    bool ended_by_itself = read(PIPE_FD, &byte, 1) == 1;
    /* If we were killed, the user's shell may already have set modes of its own. */
    struct termios now;
    if (tcgetattr(STDIN_FILENO, &now) == 0 && now.c_oflag == raw->c_oflag &&
        (now.c_lflag & ISIG) == 0)
        tcsetattr(STDIN_FILENO, TCSANOW, before);
    if (!ended_by_itself)
        (void)fd_write_all(STDOUT_FILENO, RESET_SCREEN, sizeof RESET_SCREEN - 1);
    _exit(0);
}

bool terminal_make_raw(struct terminal *terminal, struct err *err)
{
    struct termios before;
    int ends[2];
    if (tcgetattr(STDIN_FILENO, &before) < 0 || !fd_pipe(ends))
        return err_sys(err, "cannot use the terminal");
    struct termios raw = before;
    cfmakeraw(&raw);
    pid_t restorer = fork();
    if (restorer == 0) {
        close(ends[1]);
        restore_at_eof(&before, &raw, ends[0]);
    }
    fd_close(&ends[0]);
    if (restorer < 0) {
        fd_close(&ends[1]);
        return err_sys(err, "cannot use the terminal");
    }
    setpgid(restorer, restorer); /* whichever of us runs first, a kill of our group misses it */
    *terminal = (struct terminal){restorer, ends[1]};
    return tcsetattr(STDIN_FILENO, TCSANOW, &raw) == 0 || err_sys(err, "cannot use the terminal");
}

void terminal_restore(struct terminal *terminal, bool ended_by_itself)
{
    if (!terminal->restorer)
        return;
    if (ended_by_itself)
        (void)fd_write_all(terminal->pipe_fd, "", 1);
    fd_close(&terminal->pipe_fd);
    while (waitpid(terminal->restorer, NULL, 0) < 0 && errno == EINTR)
        continue;
    terminal->restorer = 0;
}
