#include "entrypoint/identity/auth_store.h"

#include "base/fs.h"
#include "policy/dotenv.h"

enum {
    DOCUMENT_MAX = 64 << 20
};

static bool read_if_present(int folder, const char *name, struct buf *text, struct err *err)
{
    return !file_exists(folder, name) || file_read_beneath(folder, name, text, err);
}

json_t *auth_store_read_json(int folder, const char *name, struct err *err)
{
    OWNED_BUF struct buf text = BUF_CAPPED(DOCUMENT_MAX);
    if (!read_if_present(folder, name, &text, err))
        return NULL;
    OWNED_JSON json_t *document = text.len ? json_from_buf(&text) : json_object();
    if (json_is_object(document))
        return json_incref(document);
    err_set(err, "its %s is damaged; mend or remove that file, then run `sandbox up`", name);
    return NULL;
}

bool auth_store_write_json(int folder, const char *name, json_t *document, struct err *err)
{
    OWNED_BUF struct buf text = {0};
    buf_add_json(&text, document, JSON_INDENT(2));
    buf_add_char(&text, '\n');
    return file_publish(folder, name, &text, 0600, err);
}

static bool split_dotenv(int folder, const struct auth_store *store, struct buf *value,
                         struct buf *rest, struct err *err)
{
    OWNED_BUF struct buf text = BUF_CAPPED(DOCUMENT_MAX);
    if (!read_if_present(folder, store->file, &text, err))
        return false;
    dotenv_split(buf_str(&text), store->member, value, rest);
    return true;
}

bool auth_store_read(int folder, const struct auth_store *store, struct buf *token, struct err *err)
{
    if (!store->token)
        return split_dotenv(folder, store, token, NULL, err);
    OWNED_JSON json_t *document = auth_store_read_json(folder, store->file, err);
    buf_add(token, json_text_at(document, store->token));
    return document != NULL;
}

static bool write_dotenv(int folder, const struct auth_store *store, json_t *content,
                         struct err *err)
{
    OWNED_BUF struct buf old = {0};
    OWNED_BUF struct buf text = {0};
    if (!split_dotenv(folder, store, &old, &text, err))
        return false;
    if (json_is_string(content))
        buf_addf(&text, "%s=%s\n", store->member, json_string_value(content));
    return text.len ? file_publish(folder, store->file, &text, 0600, err)
                    : dir_remove_tree(folder, store->file, err);
}

bool auth_store_write(int folder, const struct auth_store *store, json_t *content, struct err *err)
{
    if (!store->token)
        return write_dotenv(folder, store, content, err);
    OWNED_JSON json_t *document =
        store->member ? auth_store_read_json(folder, store->file, err) : json_incref(content);
    if (store->member && !document)
        return false;
    if (store->member && content)
        json_object_set(document, store->member, content);
    else if (store->member)
        json_object_del(document, store->member);
    return json_object_size(document) ? auth_store_write_json(folder, store->file, document, err)
                                      : dir_remove_tree(folder, store->file, err);
}
