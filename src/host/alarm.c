#include "host/alarm.h"

#include <signal.h>
#include <stddef.h>
#include <sys/time.h>

static volatile sig_atomic_t count;
static bool is_set;

static void on_alarm(int number)
{
    (void)number;
    count++;
}

void alarm_every(int seconds)
{
    is_set = seconds != 0;
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL);
    alarm_hold(false);
    setitimer(ITIMER_REAL, &(struct itimerval){{seconds, 0}, {seconds, 0}}, NULL);
}

int alarm_count(void)
{
    return count;
}

void alarm_hold(bool held)
{
    if (!is_set)
        return;
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, SIGALRM);
    sigprocmask(held ? SIG_BLOCK : SIG_UNBLOCK, &only, NULL);
}
