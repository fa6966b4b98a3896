/* Finds the terminal on which the user would see a notice. In tmux, that is a pane's. */
#include "entrypoint/process/process.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

static bool is_shell(const char *name)
{
    OWNED char *framed = str_fmt(" %s ", name);
    return strstr(" bash zsh fish sh dash ash ksh mksh tcsh nu elvish xonsh ", framed) != NULL;
}

int shell_terminal_open(bool is_session)
{
    size_t count;
    OWNED struct terminal_use *uses = tree_terminals(&count);
    OWNED_FD int chosen = -1;
    time_t chosen_at = 0;
    for (const struct terminal_use *use = uses; use < uses + count; use++) {
        if (!is_shell(use->leader_name) && !(is_session && use->leader == getpid()))
            continue;
        OWNED char *path = str_fmt("/dev/pts/%d", use->number);
        OWNED_FD int terminal = open(path, O_WRONLY | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
        struct termios modes;
        struct stat info;
        if (terminal < 0 || tcgetattr(terminal, &modes) < 0 || fstat(terminal, &info) < 0)
            continue;
        bool takes_lines = modes.c_lflag & ICANON || is_shell(use->foreground_name);
        if (!takes_lines || info.st_atim.tv_sec < chosen_at)
            continue;
        fd_close(&chosen);
        chosen = fd_move(&terminal);
        chosen_at = info.st_atim.tv_sec;
    }
    return fd_move(&chosen);
}
