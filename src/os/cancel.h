/* Whether this process has been asked to give up. Signals are global, so this is too. */
#pragma once

#include "base/err.h"

#include <poll.h>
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
