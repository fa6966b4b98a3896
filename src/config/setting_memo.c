#include "config/setting_memo.h"

static const struct {
    enum setting which;
    enum memo_scope scope;
} kept[] = {
    {SET_ALLOW, MEMO_GATE},         {SET_MASK, MEMO_GATE},          {SET_PUSH_OWNERS, MEMO_GATE},
    {SET_GITHUB_PERMIT, MEMO_GATE}, {SET_LLM, MEMO_GATE},           {SET_LLM_PERMIT, MEMO_GATE},
    {SET_NETWORK, MEMO_SCRATCH},    {SET_HOSTS, MEMO_SCRATCH},      {SET_STRICT, MEMO_SCRATCH},
    {SET_TRANSPORT, MEMO_SCRATCH},  {SET_BASE_IMAGE, MEMO_SCRATCH}, {SET_PACKAGES, MEMO_SCRATCH},
    {SET_MEMORY, MEMO_SCRATCH},     {SET_CPUS, MEMO_SCRATCH},       {SET_PIDS, MEMO_SCRATCH},
};

void setting_memo_note(json_t *record, enum memo_scope scope, const struct settings *settings)
{
    for (size_t i = 0; i < COUNT(kept); i++)
        if (kept[i].scope <= scope)
            json_object_set_new(record, setting_rows[kept[i].which].name,
                                json_text(settings->values[kept[i].which]));
}

void setting_memo_restore(json_t *record, enum memo_scope scope, struct settings *settings)
{
    for (size_t i = 0; i < COUNT(kept); i++) {
        json_t *value = json_object_get(record, setting_rows[kept[i].which].name);
        if (value && kept[i].scope <= scope)
            settings->values[kept[i].which] =
                json_is_string(value) ? pool_fmt(&settings->pool, "%s", json_string_value(value))
                                      : NULL;
    }
}
