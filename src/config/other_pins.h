/* The pins of the user's other workspaces. One whose folder is gone does not count, so a workspace
 * that was moved gets its instance back. */
#pragma once

#include "config/pin.h"

struct other_pins {
    struct pin *items;
    size_t count;
    struct pool pool;
};
#define OWNED_OTHER_PINS CLEANUP(other_pins_free)

void other_pins_load(const char *workspace, struct other_pins *pins);
void other_pins_free(struct other_pins *pins);

bool other_pins_have_instance(const struct other_pins *pins, const char *login);
