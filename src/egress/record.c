#include "egress/record.h"

#include "protocol/gate.h"

#include <sodium.h>

#define KIND "gates"

json_t *gate_record_load(const struct sandbox *sandbox, struct err *err)
{
    OWNED_JSON json_t *record = NULL;
    if (!state_load(KIND, warm_key(sandbox).text, &record, err))
        return NULL;
    if (*json_text_at(record, GATE_SEED))
        return json_incref(record);
    unsigned char seed[GATE_SEED_BYTES];
    char hex[2 * sizeof seed + 1];
    randombytes_buf(seed, sizeof seed);
    return json_pack("{s:s,s:[]}", GATE_SEED, sodium_bin2hex(hex, sizeof hex, seed, sizeof seed),
                     GATE_GRANTED);
}

bool gate_record_exists(const struct sandbox *sandbox)
{
    struct err damaged;
    OWNED_JSON json_t *record = NULL;
    return !state_load(KIND, warm_key(sandbox).text, &record, &damaged) || record;
}

bool gate_record_save(const struct sandbox *sandbox, json_t *record, struct err *err)
{
    return state_save(KIND, warm_key(sandbox).text, record, err);
}

void gate_record_forget(const struct sandbox *sandbox)
{
    state_forget(KIND, warm_key(sandbox).text);
}
