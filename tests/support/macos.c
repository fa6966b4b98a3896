/* Preloaded, it gives the host tool two faults of macOS. It notes what it does in the file that
 * MACOS_LOG names. Names that end in .test lead to loopback, and no other is found. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool is_ours, is_lookup, is_forked, has_looked_up;

static int real_openat(int dir, const char *name, int flags, mode_t mode)
{
    return (int)syscall(SYS_openat, dir, name, flags, mode);
}

static void note(const char *kind, const char *name, const char *remark)
{
    int log = real_openat(AT_FDCWD, getenv("MACOS_LOG"), O_WRONLY | O_CREAT | O_APPEND, 0666);
    dprintf(log, "%s %s%s\n", kind, name, remark);
    close(log);
}

static void in_child(void)
{
    if (has_looked_up)
        abort();
    is_forked = true;
}

__attribute__((constructor)) static void begin(int argc, char **argv)
{
    is_ours = strncmp(program_invocation_short_name, "sandbox", strlen("sandbox")) == 0;
    is_lookup = argc > 1 && strcmp(argv[1], "--look-up") == 0;
    if (is_ours)
        pthread_atfork(NULL, NULL, in_child);
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

int getaddrinfo(const char *name, const char *port, const struct addrinfo *hints,
                struct addrinfo **found)
{
    __typeof__(getaddrinfo) *real;
    *(void **)&real = dlsym(RTLD_NEXT, "getaddrinfo");
    if (!is_ours)
        return real(name, port, hints, found);
    if (is_forked)
        abort();
    has_looked_up = true;
    note("lookup", name, is_lookup ? " apart" : " in the command");
    const char *domain = strrchr(name, '.');
    return domain && strcmp(domain, ".test") == 0 ? real("127.0.0.1", port, hints, found)
                                                  : EAI_NONAME;
}

/* Another process creates each missing file first, and this one loses the race. */
int openat(int dir, const char *name, int flags, ...)
{
    va_list args;
    va_start(args, flags);
    mode_t mode = flags & O_CREAT ? va_arg(args, mode_t) : 0;
    va_end(args);
    bool loses = is_ours && (flags & (O_CREAT | O_EXCL)) == O_CREAT;
    int winner = loses ? real_openat(dir, name, flags | O_EXCL, mode) : -1;
    if (winner < 0)
        return real_openat(dir, name, flags, mode);
    close(winner);
    note("race", name, "");
    errno = ENOENT;
    return -1;
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
