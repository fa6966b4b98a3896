#include "config/service_spec.h"

#include <string.h>

#define FORM "Write `IMAGE [VARIABLE=VALUE]... [-- COMMAND...]`."

static bool read_words(const struct config *config, const struct strs *words, json_t *service,
                       struct err *err)
{
    size_t i = 1;
    if (strchr(words->items[0], '=')) {
        err_usage(err, "it does not start with an image");
        return err_hint(err, FORM);
    }
    if (!setting_rows[SET_BASE_IMAGE].check(words->items[0], err))
        return false;
    for (; i < words->count && !str_eq(words->items[i], "--"); i++) {
        const char *word = words->items[i];
        OWNED char *name = str_ndup(word, strcspn(word, "="));
        if (!variable_name_length(word) || !word[strlen(name)] ||
            !service_name_is_valid(name + (*name == '_'))) {
            err_usage(err, "word %zu is not VARIABLE=VALUE", i + 1); /* it may be a password */
            return err_hint(err, FORM);
        }
        if (!env_guard_check(config->refuse_patterns, (char *[]){name, NULL}, err))
            return false;
        json_object_set_new(json_at(service, "environment"), name,
                            json_text(word + strlen(name) + 1));
    }
    if (i + 1 < words->count)
        json_object_set_new(
            service, "command",
            json_from_strs(&(struct strs){words->items + i + 1, words->count - i - 1}));
    return true;
}

static bool read_one(const struct config *config, const struct envfile_entry *entry,
                     json_t *services, struct err *err)
{
    bool literal = !entry->file;
    OWNED char *text =
        entry->file ? expand_unquote_whole(entry->raw, &literal) : str_dup(entry->raw);
    OWNED char *name = str_dup(entry->name + strlen(SERVICE_PREFIX));
    OWNED_STRS struct strs words = {0};
    struct variables variables = {config_variable, config};
    if (!expand_words(text, " \t\r\n", literal ? NULL : &variables, &words, err))
        return false;
    if (!words.count || (words.count == 1 && !*words.items[0]))
        return true;
    str_lower(name);
    if (!service_name_is_valid(name) || json_array_size(services) == SERVICES_MAX)
        return err_usage(err,
                         "there may be %d services, with names of up to 63 characters that "
                         "start with a letter or a digit",
                         SERVICES_MAX);
    json_t *service = json_pack("{s:s,s:o,s:{}}", "name", name, "image", json_text(words.items[0]),
                                "environment");
    json_array_append_new(services, service);
    return read_words(config, &words, service, err);
}

json_t *service_specs_read(const struct config *config, struct err *err)
{
    OWNED_JSON json_t *services = json_array();
    for (size_t i = 0; i < config->services.count; i++) {
        if (!read_one(config, &config->services.items[i], services, err)) {
            envfile_entry_context(&config->services.items[i], err);
            return NULL;
        }
    }
    return json_incref(services);
}
