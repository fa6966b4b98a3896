#include "config/saved_settings.h"

static const struct {
    enum setting which;
    enum saved_settings_scope scope;
} kept[] = {
    {SET_ALLOW, SAVED_FOR_GATE},         {SET_MASK, SAVED_FOR_GATE},
    {SET_PUSH_OWNERS, SAVED_FOR_GATE},   {SET_GITHUB_PERMIT, SAVED_FOR_GATE},
    {SET_LLM, SAVED_FOR_GATE},           {SET_LLM_PERMIT, SAVED_FOR_GATE},
    {SET_NETWORK, SAVED_FOR_SCRATCH},    {SET_HOSTS, SAVED_FOR_SCRATCH},
    {SET_STRICT, SAVED_FOR_SCRATCH},     {SET_TRANSPORT, SAVED_FOR_SCRATCH},
    {SET_BASE_IMAGE, SAVED_FOR_SCRATCH}, {SET_PACKAGES, SAVED_FOR_SCRATCH},
    {SET_MEMORY, SAVED_FOR_SCRATCH},     {SET_CPUS, SAVED_FOR_SCRATCH},
    {SET_PIDS, SAVED_FOR_SCRATCH},
};

void saved_settings_store(json_t *stored, enum saved_settings_scope scope,
                          const struct settings *settings)
{
    for (size_t i = 0; i < COUNT(kept); i++)
        if (kept[i].scope <= scope)
            json_object_set_new(stored, setting_rows[kept[i].which].name,
                                json_text(settings->values[kept[i].which]));
}

void saved_settings_restore(json_t *stored, enum saved_settings_scope scope,
                            struct settings *settings)
{
    for (size_t i = 0; i < COUNT(kept); i++) {
        json_t *value = json_object_get(stored, setting_rows[kept[i].which].name);
        if (value && kept[i].scope <= scope)
            settings->values[kept[i].which] =
                json_is_string(value) ? pool_fmt(&settings->pool, "%s", json_string_value(value))
                                      : NULL;
    }
}
