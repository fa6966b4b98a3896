#include "policy/policy.h"

#include <stddef.h>

const struct capability capabilities[] = {
    /* dpkg gives files their owners and modes. */
    {"CHOWN", 0},
    {"DAC_OVERRIDE", 1},
    {"FOWNER", 3},
    {"FSETID", 4},
    /* PID 1 ends the user's processes. */
    {"KILL", 5},
    /* sudo changes user, and complains if it cannot log that. */
    {"SETGID", 6},
    {"SETUID", 7},
    {"AUDIT_WRITE", 29},
    {NULL, 0},
};
