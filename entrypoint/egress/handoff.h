/* The sandbox's one way out: a port on its own loopback, on which the gate accepts. */
#pragma once

#include "base/err.h"

bool handoff_is_expected(void); /* the container was made to stand behind a gate */
bool handoff_is_open(void);

/* Hands the gate a listening socket, unless it still has one. gate_has_one is its own word. */
bool handoff_open(bool gate_has_one, struct err *err);
