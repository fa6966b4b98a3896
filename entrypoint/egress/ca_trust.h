#pragma once

#include "base/err.h"

/* Has the system's bundle trust the gate's authority, in place of any earlier gate's. */
bool ca_trust_install(const char *certificate, struct err *err);
