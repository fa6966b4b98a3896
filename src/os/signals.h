/* Signals: requests to cancel, clean-up before a fatal one, and an alarm. They are global. */
#pragma once

#include "base/err.h"

#include <poll.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    CANCEL_SOURCES = 3
};

/* From now on INT, TERM, HUP and QUIT are requests to cancel, and WINCH wakes a poll. */
bool cancel_on_signals(void);
/* A byte on fd is a signal's number. Its end counts as SIGKILL: that is how a killed peer looks. */
void cancel_on_fd(int fd);

/* For a forked child that is to finish its work whatever its parent was asked. */
void cancel_reset(void);

void cancel_request(int signal_number);
int cancel_signal(void);   /* the first request's signal, or 0; never waits */
bool cancel_resized(void); /* whether WINCH came since the last call */

/* Waits until fd is ready. Fails at a request to cancel, or at a deadline that may be 0 for never.
 */
bool cancel_await(int fd, short events, int64_t deadline, struct err *err);

/* Fills CANCEL_SOURCES entries that become ready when either answer may have changed. */
void cancel_pollfds(struct pollfd *fds);

/* What to do just before INT, TERM, HUP or QUIT ends the process; NULL for nothing. It runs in a
 * signal handler. For commands that do not call cancel_on_signals. */
void fatal_signal_set_handler(void (*handler)(void));

/* A container can put a FIFO where libgit2 expects a file, and opening that would wait for ever.
 * A signal makes such a call fail. Reading a regular file is never interrupted. */

/* 0 for never. Returns the period that it replaces. A forked child does not inherit it. */
int alarm_every(int seconds);
int alarm_count(void);
void alarm_hold(bool held); /* around a call that cannot be made again, such as stdio's */
