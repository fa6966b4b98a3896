#pragma once

/* What to do just before INT, TERM, HUP or QUIT ends the process; NULL for nothing. It runs in a
 * signal handler. For commands that do not use os/cancel.h. */
void fatal_signal_set_handler(void (*handler)(void));
