/* A scratch sandbox as a `struct sandbox`: its own names, and the walls that it was made with. */
#pragma once

#include "instance/sandbox.h"
#include "protocol/conn.h"
#include "scratch/state.h"

/* After sandbox_name. */
void scratch_name(struct sandbox *sandbox, const char *id);

/* Settles the settings of a new one, and notes them in its record. */
void scratch_choose_settings(struct sandbox *sandbox);
void scratch_save_settings(const struct sandbox *sandbox, struct scratch *scratch);

/* In place of sandbox_open, from any folder. The first is for running commands in it, and refuses
 * one whose walls are lower than the caller's settings ask for. */
bool scratch_enter(const char *id, struct sandbox *sandbox, struct err *err);
bool scratch_open(const char *id, struct scratch *scratch, struct sandbox *sandbox,
                  struct err *err);

/* Takes the sandbox's lock and reads the record again. It fails unless the sandbox is ready and on
 * this engine. A container that was removed is made again. Returns the lock. */
int scratch_find(struct sandbox *sandbox, struct scratch *scratch, json_t **container,
                 struct err *err);
bool scratch_is_on_other_engine(const struct sandbox *sandbox, const struct scratch *scratch);

/* Starts or unpauses the container alone. */
bool scratch_start_container(const struct sandbox *sandbox, json_t *container, struct err *err);

/* For the last look at the work: no command starts inside until link is closed. While anything
 * runs there it is refused, with CODE_BUSY. */
bool scratch_close(struct sandbox *sandbox, struct scratch *scratch, struct conn *conn,
                   struct err *err);
