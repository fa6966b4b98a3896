/* The settings that a running sandbox keeps, into its records and back. */
#pragma once

#include "base/json.h"
#include "config/settings.h"

/* Each takes in those before it. */
enum memo_scope {
    MEMO_GATE,    /* the gate's rules */
    MEMO_SCRATCH, /* all that a scratch sandbox was made with */
};

void setting_memo_note(json_t *record, enum memo_scope scope, const struct settings *settings);
/* What the record does not name stays as it is. */
void setting_memo_restore(json_t *record, enum memo_scope scope, struct settings *settings);
