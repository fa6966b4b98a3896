/* Watches over one command: its streams, its deadline, and the end of its process tree. */
#pragma once

#include "entrypoint/run/streams.h"

struct supervisor {
    const struct run_request *request;
    struct streams_pump streams;
    struct run_result result;
    int signals;
    bool has_children, command_ended, awaits_filters, cut_short, only_hung_up;
    int64_t timeout_at, kill_at, gate_check_at, filter_check_at; /* 0 when not set */
};

/* Returns when the run is over and its output has been sent. */
void supervise_run(struct supervisor *self);

/* Stays, with the host gone, for as long as anything that the command left is running. */
void supervise_leftovers(struct supervisor *self);
