/* What the host remembers of a gate. */
#include "egress/egress.h"

#include "protocol/paths.h"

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

bool isolation_adopt(struct sandbox *sandbox, const struct container_info *container,
                     struct err *err)
{
    struct layout *layout = &sandbox->layout;
    struct isolation_level has = container_isolation(container);
    bool raises_network = has.network > layout->config->network;
    if (!raises_network && has.strict <= layout->config->strict)
        return true;
    OWNED_JSON json_t *state = gate_state_load(sandbox, err);
    if (!state)
        return false;
    sandbox->adopted = true;
    layout_restore(layout, state, KEPT_BY_GATE);
    if (raises_network)
        layout_set(layout, SET_NETWORK, network_name(has.network));
    if (has.strict)
        layout_set(layout, SET_STRICT, "1");
    return true;
}
