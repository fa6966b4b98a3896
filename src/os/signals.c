#include "os/os.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>

static const int caught[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGWINCH};
static struct pollfd sources[CANCEL_SOURCES];
static nfds_t source_count;
static int own_pipe = -1;
static int first_signal;
static bool resized;

static void on_signal(int number)
{
    int saved = errno;
    unsigned char byte = (unsigned char)number;
    ssize_t wrote = write(own_pipe, &byte, 1);
    (void)wrote;
    errno = saved;
}

bool cancel_on_signals(void)
{
    int ends[2];
    if (!fd_pipe(ends) || !fd_set_nonblocking(ends[1]))
        return false;
    own_pipe = ends[1];
    cancel_on_fd(ends[0]);
    for (size_t i = 0; i < COUNT(caught); i++) {
        struct sigaction before;
        sigaction(caught[i], &(struct sigaction){.sa_handler = on_signal}, &before);
        if (caught[i] == SIGHUP && before.sa_handler == SIG_IGN)
            sigaction(SIGHUP, &before, NULL); /* nohup */
    }
    return true;
}

void cancel_on_fd(int fd)
{
    if (source_count == CANCEL_SOURCES)
        abort();
    sources[source_count++] = (struct pollfd){.fd = fd, .events = POLLIN};
}

void cancel_reset(void)
{
    source_count = 0;
    first_signal = 0;
    own_pipe = -1;
}

void cancel_restore_signals(void)
{
    for (size_t i = 0; i < COUNT(caught); i++) {
        struct sigaction now;
        if (sigaction(caught[i], NULL, &now) == 0 && now.sa_handler == on_signal)
            (void)signal(caught[i], SIG_DFL);
    }
}

void cancel_request(int signal_number)
{
    if (signal_number == SIGWINCH)
        resized = true;
    else if (!first_signal)
        first_signal = signal_number;
}

int cancel_signal(void)
{
    if (!source_count || poll(sources, source_count, 0) <= 0)
        return first_signal;
    for (nfds_t i = 0; i < source_count; i++) {
        if (!sources[i].revents)
            continue;
        unsigned char bytes[64];
        ssize_t got = read(sources[i].fd, bytes, sizeof bytes);
        for (ssize_t at = 0; at < got; at++)
            cancel_request(bytes[at] & 0x7f);
        if (got == 0 || (got < 0 && !fd_would_block())) {
            cancel_request(SIGKILL);
            sources[i].fd = -1;
        }
    }
    return first_signal;
}

bool cancel_resized(void)
{
    bool was = resized;
    resized = false;
    return was;
}

bool cancel_await(int fd, short events, int64_t deadline, struct err *err)
{
    while (!cancel_signal()) {
        struct pollfd fds[CANCEL_SOURCES + 1];
        cancel_pollfds(fds);
        fds[CANCEL_SOURCES] = (struct pollfd){.fd = fd, .events = events};
        if (poll(fds, COUNT(fds), clock_left_ms(deadline)) == 0)
            return err_set(err, "no answer in time");
        if (fds[CANCEL_SOURCES].revents)
            return true;
    }
    err_set(err, "cancelled");
    return err_code(err, CODE_CANCELLED);
}

void cancel_pollfds(struct pollfd *fds)
{
    for (nfds_t i = 0; i < CANCEL_SOURCES; i++)
        fds[i] = (struct pollfd){.fd = i < source_count ? sources[i].fd : -1, .events = POLLIN};
}

static void (*volatile fatal_handler)(void);

static void handle_and_die(int number)
{
    if (fatal_handler)
        fatal_handler();
    (void)raise(number);
}

void fatal_signal_set_handler(void (*handler)(void))
{
    static const int fatal[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    struct sigaction once = {.sa_handler = handle_and_die, .sa_flags = (int)SA_RESETHAND}, before;
    fatal_handler = handler;
    for (size_t i = 0; i < COUNT(fatal); i++)
        if (sigaction(fatal[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(fatal[i], &once, NULL);
}

static volatile sig_atomic_t count;
static int period;

static void on_alarm(int number)
{
    (void)number;
    count++;
}

int alarm_every(int seconds)
{
    int former = period;
    period = seconds;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL);
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, SIGALRM);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{seconds, 0}, {seconds, 0}}, NULL);
    return former;
}

int alarm_count(void)
{
    return count;
}
