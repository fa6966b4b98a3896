/* What run.c, supervise.c and streams.c share. */
#pragma once

#include "entrypoint/ports/ports.h"

#include <poll.h>

/* Carries a command's input and output over the connection without ever waiting, so that a slow
 * reader at either end cannot delay a timeout or a cancellation. */

enum {
    STREAMS_POLLFDS = 4
};

struct streams_pump {
    struct conn *conn;
    struct command *command;
    bool has_terminal;
    bool host_gone; /* output is then read and dropped, so that nothing dies of SIGPIPE */

    struct buf input;
    bool input_ended;
    size_t credit; /* input that was consumed and that the host has not been told of */
    bool pinged;   /* the host wants to be told now, however little it is */
    bool gate_is_down, is_suspended; /* the host is yet to be told */

    /* A frame's body goes from the pipe to the connection by splice, with no copy. */
    int body_from;
    size_t body_left;
    bool enlarged[2];
    size_t next_output;
    size_t output_bytes;

    bool draining;
    size_t drain_left[2];
};

void streams_pollfds(const struct streams_pump *pump, struct pollfd *fds);
void streams_move(struct streams_pump *pump, const struct pollfd *fds);
void streams_take_input(struct streams_pump *pump, const struct frame *frame);
bool streams_are_sending(const struct streams_pump *pump);
void streams_lose_host(struct streams_pump *pump);

/* From now on, only what has already been written is sent. */
void streams_begin_drain(struct streams_pump *pump);
bool streams_drained(const struct streams_pump *pump);

/* Watches over one command: its streams, its deadline, and the end of its process tree. */

struct supervisor {
    const struct run_request *request;
    struct streams_pump streams;
    struct run_result result;
    int signals;
    bool has_children, command_ended, awaits_filters, cut_short, only_hung_up;
    int64_t timeout_at, kill_at, gate_check_at, filter_check_at, port_check_at; /* 0 when not set */
    struct port_watch port_watch;
};

/* Returns when the run is over and its output has been sent. */
void supervise_run(struct supervisor *self);

/* Stays, with the host gone, for as long as anything that the command left is running. */
void supervise_leftovers(struct supervisor *self);
