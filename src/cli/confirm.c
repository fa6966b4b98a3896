#include "cli/confirm.h"

#include "base/log.h"
#include "container/activity.h"
#include "os/prompt.h"

const struct option option_yes = {"yes", 'y', NULL, "Do not ask before ending what runs inside"};

bool confirm_ending(const struct args *args, struct sandbox *sandbox, struct strs *ended,
                    struct err *err)
{
    OWNED_STRS struct strs running = {0};
    if (!activity_inspect(sandbox, &running, err))
        return false;
    if (!running.count)
        return true;
    OWNED char *text = activity_text(&running);
    const char *name = sandbox->names.container;
    if (args_has(args, &option_yes) || !prompt_is_possible()) {
        log_warning("ending what runs in %s: %s", name, text);
    } else {
        log_note("these run in %s: %s", name, text);
        if (!prompt_yes_no("End them?"))
            return err_set(err, "%s was left running", name);
    }
    for (size_t i = 0; ended && i < running.count; i++)
        strs_add(ended, running.items[i]);
    return true;
}
