/* A container can put a FIFO where libgit2 expects a file, and opening that would wait for ever.
 * A signal makes such a call fail. Reading a regular file is never interrupted. */
#pragma once

#include <stdbool.h>

/* 0 for never. Returns the period that it replaces. A forked child does not inherit it. */
int alarm_every(int seconds);
int alarm_count(void);
void alarm_hold(bool held); /* around a call that cannot be made again, such as stdio's */
