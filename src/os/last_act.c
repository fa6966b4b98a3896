#include "os/last_act.h"

#include "base/mem.h"

#include <signal.h>

static void (*volatile last_act)(void);

static void act_and_die(int number)
{
    if (last_act)
        last_act();
    (void)raise(number);
}

void last_act_set(void (*act)(void))
{
    static const int fatal[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    struct sigaction once = {.sa_handler = act_and_die, .sa_flags = (int)SA_RESETHAND}, before;
    last_act = act;
    for (size_t i = 0; i < COUNT(fatal); i++)
        if (sigaction(fatal[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(fatal[i], &once, NULL);
}
