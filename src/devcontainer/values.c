/* Values that the files may spell in several ways. */
#include "devcontainer/internal.h"

#include <string.h>

char *path_clean(const char *path)
{
    OWNED_STRS struct strs names = {0};
    struct buf clean = {0};
    strs_split(&names, path, "/");
    for (size_t i = 0; i < names.count; i++) {
        if (str_eq(names.items[i], "..") && clean.len)
            buf_truncate(&clean, (size_t)(strrchr(clean.data, '/') - clean.data));
        else if (!str_eq(names.items[i], "..") && !str_eq(names.items[i], "."))
            buf_addf(&clean, "/%s", names.items[i]);
    }
    if (!clean.len)
        buf_add(&clean, "/");
    return buf_take(&clean);
}

char *value_text(json_t *value)
{
    if (json_is_string(value))
        return str_dup(json_string_value(value));
    if (!json_is_number(value) && !json_is_boolean(value))
        return NULL;
    struct buf text = {0};
    buf_add_json(&text, value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));
    return buf_take(&text);
}

void value_to_strs(json_t *value, struct strs *list)
{
    if (json_is_string(value))
        strs_add(list, json_string_value(value));
    else
        json_to_strs(value, list);
}

json_t *value_member(json_t *object, const char *key, json_t *empty)
{
    if (json_object_get(object, key))
        json_decref(empty);
    else
        json_object_set_new(object, key, empty);
    return json_object_get(object, key);
}

void value_split_words(const char *text, char escape, struct strs *words)
{
    for (text += strspn(text, " \t\n"); *text; text += strspn(text, " \t\n")) {
        OWNED_BUF struct buf word = {0};
        for (char quote = 0; *text && (quote || !strchr(" \t\n", *text)); text++) {
            if (*text == escape && text[1] && quote != '\'' && (!quote || strchr("\"\\$", text[1])))
                buf_add_char(&word, *++text);
            else if (quote ? *text == quote : *text == '"' || *text == '\'')
                quote = (char)(quote ? 0 : *text);
            else
                buf_add_char(&word, *text);
        }
        strs_add(words, buf_str(&word));
    }
}
