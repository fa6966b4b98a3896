#include "lifecycle/gate/record.h"

#include "lifecycle/warm.h"
#include "wire/gate.h"

#include <sodium.h>

#define KIND "gates"

static const enum setting rules[] = {SET_ALLOW, SET_MASK, SET_PUSH_OWNERS, SET_GITHUB_PERMIT,
                                     SET_LLM};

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

bool gate_record_save(const struct sandbox *sandbox, json_t *record, struct err *err)
{
    return state_save(KIND, warm_key(sandbox).text, record, err);
}

void gate_record_forget(const struct sandbox *sandbox)
{
    state_forget(KIND, warm_key(sandbox).text);
}

void gate_record_note_rules(json_t *record, const struct settings *settings)
{
    for (size_t i = 0; i < COUNT(rules); i++)
        json_object_set_new(record, setting_rows[rules[i]].name,
                            json_text(settings->values[rules[i]]));
}

void gate_record_restore_rules(json_t *record, struct settings *settings)
{
    for (size_t i = 0; i < COUNT(rules); i++) {
        json_t *value = json_object_get(record, setting_rows[rules[i]].name);
        if (value)
            settings->values[rules[i]] =
                json_is_string(value) ? pool_fmt(&settings->pool, "%s", json_string_value(value))
                                      : NULL;
    }
}
