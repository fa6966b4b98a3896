/* The caller's side of a recorded run. */
#pragma once

#include "run/record/record.h"
#include "run/recorder.h"

struct headless {
    pid_t recorder;
    int channel;
    bool command_started; /* said only of a detached run */
    char id[64];          /* empty if no record could be made; the recorder has then said why */
};

/* Returns once the run's folder exists. */
bool headless_start(struct sandbox *sandbox, const struct run_request *request,
                    const struct headless_options *options, struct headless *headless,
                    struct err *err);

/* Passes signals on until the run ends, or, if it is detached, until its command has started. */
int headless_wait(const struct sandbox *sandbox, struct headless *headless);
