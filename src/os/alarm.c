#include "os/alarm.h"

#include <signal.h>
#include <stddef.h>
#include <sys/time.h>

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
    alarm_hold(false);
    setitimer(ITIMER_REAL, &(struct itimerval){{seconds, 0}, {seconds, 0}}, NULL);
    return former;
}

int alarm_count(void)
{
    return count;
}

void alarm_hold(bool held)
{
    if (!period)
        return;
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, SIGALRM);
    sigprocmask(held ? SIG_BLOCK : SIG_UNBLOCK, &only, NULL);
}
