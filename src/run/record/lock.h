/* Whether a run is alive. Its recorder holds a FIFO open, where no container can reach it. The
 * kernel closes it however the recorder ends, and a byte written to it cancels the run. */
#pragma once

#include "run/record/record.h"

int run_lock_acquire(const char *id, struct err *err); /* before the run's folder exists */
void run_lock_release(const char *id);                 /* after its exit_code does */

/* False if nobody holds it. */
bool run_lock_cancel(const char *id, int signal_number);

/* Opens a run's record. If it has no holder and no exit_code, it is first finished as lost. */
bool run_lock_open_record(const struct layout *layout, int runs, const char *id,
                          struct record *record, struct err *err);

/* Settles the workspace's runs whose recorders have died. It does not read finished ones. */
void run_lock_finish_lost(const struct layout *layout);

/* Adds the ids of the workspace's runs whose commands have started in that container. */
void run_lock_list_running(const struct layout *layout, const char *container, struct strs *ids);
