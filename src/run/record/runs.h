/* The workspace's recorded runs, as `sandbox runs` sees them. */
#pragma once

#include "run/record/lock.h"

struct runs {
    struct layout layout;
    int folder; /* -1 if there has been no run */
};
#define RUNS_NONE ((struct runs){.folder = -1})
#define OWNED_RUNS CLEANUP(runs_close)

bool runs_open(struct runs *runs, struct err *err);
void runs_close(struct runs *runs);

bool runs_ids(const struct runs *runs, struct strs *ids, struct err *err); /* oldest first */

/* name is a run's id, or its folder as `run-headless` printed it. */
bool runs_find(const struct runs *runs, const char *name, struct record *record, struct err *err);

/* Pauses briefly, then looks at the run again. */
bool runs_refresh(const struct runs *runs, struct record *record, struct err *err);
bool runs_await(const struct runs *runs, struct record *record, struct err *err);

/* Asks the run's recorder to end it, and does not wait. */
bool runs_cancel(const struct runs *runs, struct record *record, struct err *err);

/* Removes the runs that finished longer ago than age_ms, and adds their ids to removed. */
bool runs_prune(const struct runs *runs, int64_t age_ms, struct strs *removed, struct err *err);
