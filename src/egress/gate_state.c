#include "egress/gate_state.h"

#include "protocol/gate.h"

#include <sodium.h>

#define KIND "gates"

json_t *gate_state_load(const struct sandbox *sandbox, struct err *err)
{
    OWNED_JSON json_t *state = NULL;
    if (!state_load(KIND, sandbox_key(sandbox).text, &state, err))
        return NULL;
    if (*json_text_at(state, GATE_SEED))
        return json_incref(state);
    unsigned char seed[GATE_SEED_BYTES];
    char hex[2 * sizeof seed + 1];
    randombytes_buf(seed, sizeof seed);
    return json_pack("{s:s,s:[]}", GATE_SEED, sodium_bin2hex(hex, sizeof hex, seed, sizeof seed),
                     GATE_GRANTED);
}

bool gate_state_exists(const struct sandbox *sandbox)
{
    struct err damaged;
    OWNED_JSON json_t *state = NULL;
    return !state_load(KIND, sandbox_key(sandbox).text, &state, &damaged) || state;
}

bool gate_state_save(const struct sandbox *sandbox, json_t *state, struct err *err)
{
    return state_save(KIND, sandbox_key(sandbox).text, state, err);
}

void gate_state_delete(const struct sandbox *sandbox)
{
    state_delete(KIND, sandbox_key(sandbox).text);
}
