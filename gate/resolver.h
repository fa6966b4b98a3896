/* The C library's resolver, on threads, so that a slow name holds up nobody else. */
#pragma once

#include "base/err.h"
#include "gate/peer.h"
#include "policy/authority.h"

enum {
    ADDRESSES_MAX = 16
};

struct addresses {
    struct address items[ADDRESSES_MAX];
    size_t count;
};

struct resolver {
    int answers[2]; /* a pipe, through which each thread hands its lookup back */
    struct event *event;
    size_t running;
};

struct lookup;

bool resolver_open(struct resolver *resolver, struct event_base *base, struct err *err);
void resolver_close(struct resolver *resolver);

/* NULL while too many are running. */
struct lookup *lookup_start(struct resolver *resolver, const struct authority *name,
                            const struct waker *waker);
enum progress lookup_result(const struct lookup *lookup, struct addresses *found,
                            const char **cause);
void lookup_end(struct lookup **lookup); /* at any time */
