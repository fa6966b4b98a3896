#pragma once

#include "base/err.h"

/* In strict mode, sees to it that nothing PID 1 executes from now on has or gains a privilege. */
bool confine_if_strict(struct err *err);
