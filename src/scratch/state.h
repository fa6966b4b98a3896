/* What the host keeps of each scratch sandbox: a record, and a folder that is its store (see
 * staging.h). */
#pragma once

#include "base/json.h"
#include "config/state.h"

enum {
    SCRATCH_ID_LENGTH = 8
};

/* The record's `phase`. Only a ready sandbox can hold work. */
#define PHASE_CREATING "creating"
#define PHASE_READY "ready"
#define PHASE_REMOVING "removing"

struct scratch {
    char id[SCRATCH_ID_LENGTH + 1];
    char *folder;
    json_t *state; /* NULL if there is none */
    int hold;
};
#define SCRATCH_NONE ((struct scratch){.hold = -1})
#define OWNED_SCRATCH CLEANUP(scratch_free)

bool scratch_id_is_valid(const char *id);
void scratch_ids(struct strs *ids);

/* Chooses an id and makes the folder, which counts as held until scratch_free. */
bool scratch_new(struct scratch *scratch, struct err *err);
bool scratch_load(const char *id, struct scratch *scratch, struct err *err);
bool scratch_save(const struct scratch *scratch, struct err *err);
bool scratch_delete_state(const struct scratch *scratch, struct err *err);
void scratch_free(struct scratch *scratch);

bool scratch_is_held(const struct scratch *scratch);   /* by a process that is alive */
bool scratch_unknown(const char *id, struct err *err); /* always false */

const char *scratch_text(const struct scratch *scratch, const char *key);
void scratch_set(struct scratch *scratch, const char *key, const char *value);
