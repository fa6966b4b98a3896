/* The settings that a running sandbox keeps, into its records and back. */
#pragma once

#include "base/json.h"
#include "config/settings.h"

/* Each takes in those before it. */
enum saved_settings_scope {
    SAVED_FOR_GATE,    /* the gate's rules */
    SAVED_FOR_SCRATCH, /* all that a scratch sandbox was made with */
};

void saved_settings_store(json_t *stored, enum saved_settings_scope scope,
                          const struct settings *settings);
/* What the record does not name stays as it is. */
void saved_settings_restore(json_t *stored, enum saved_settings_scope scope,
                            struct settings *settings);
