/* A workspace's log of events, in the state folder. docs/reference.md has the format. */
#pragma once

#include "base/base.h"

#define EVENT_RUN_STARTED "run.started"
#define EVENT_RUN_FINISHED "run.finished"
#define EVENT_SCRATCH_CREATED "scratch.created"
#define EVENT_SCRATCH_MERGED "scratch.merged"
#define EVENT_SCRATCH_RESTORED "scratch.restored"
#define EVENT_SCRATCH_DESTROYED "scratch.destroyed"
#define EVENT_GATE_REFUSED "gate.refused"
#define EVENT_TRIMMED "events.trimmed"

/* Until the descriptor is closed, nobody else reads or writes the log. So what is changed meanwhile
 * shows together with its event. Nothing may wait or fork while it is held. */
int events_lock(const char *workspace, struct err *err);

/* These take that descriptor. facts is a new object, which they take over. */
bool events_append(int log, const char *type, const char *id, json_t *facts, struct err *err);
/* It reads the whole log, so it is only for finishing the work of a process that was killed. */
bool events_have(int log, const char *type, const char *id);

/* Locks and appends. A failure is a warning. */
void events_add(const char *workspace, const char *type, const char *id, json_t *facts);

/* Calls show with each event after *cursor, and moves that on. 0 stands for the oldest one kept. */
typedef bool events_show(json_t *event, struct err *err);
bool events_read(const char *workspace, int64_t *cursor, events_show *show, struct err *err);

void events_delete(const char *workspace);
