#include "os/fatal_signal.h"

#include "base/mem.h"

#include <signal.h>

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
