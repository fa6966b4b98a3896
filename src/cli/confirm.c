#include "cli/confirm.h"

#include "base/log.h"
#include "lifecycle/activity.h"

#include <stdio.h>
#include <strings.h>
#include <unistd.h>

const struct option option_yes = {"yes", 'y', NULL, "Do not ask before ending what runs inside"};

/* In the background, reading the terminal would stop us. */
bool confirm_is_possible(void)
{
    pid_t owner = tcgetpgrp(STDIN_FILENO);
    return isatty(STDIN_FILENO) && (owner <= 0 || owner == getpgrp());
}

bool confirm_ask(const char *question)
{
    char answer[16] = "";
    (void)fprintf(stderr, "%s [y/N] ", question);
    return fgets(answer, sizeof answer, stdin) &&
           (strcasecmp(answer, "y\n") == 0 || strcasecmp(answer, "yes\n") == 0);
}

bool confirm_ending(const struct args *args, struct sandbox *sandbox, struct strs *ended,
                    struct err *err)
{
    OWNED_STRS struct strs running = {0};
    if (!activity_look(sandbox, &running, err))
        return false;
    if (!running.count)
        return true;
    OWNED char *text = activity_text(&running);
    const char *name = sandbox->names.container;
    if (args_has(args, &option_yes) || !confirm_is_possible() || !isatty(STDERR_FILENO)) {
        log_warning("ending what runs in %s: %s", name, text);
    } else {
        log_note("these run in %s: %s", name, text);
        if (!confirm_ask("End them?"))
            return err_set(err, "%s was left running", name);
    }
    for (size_t i = 0; ended && i < running.count; i++)
        strs_add(ended, running.items[i]);
    return true;
}
