#include "identity/offer.h"

#include "base/clock.h"
#include "base/fs.h"
#include "base/json_wipe.h"
#include "base/path.h"
#include "base/platform.h"
#include "os/env.h"
#include "os/proc.h"
#include "policy/dotenv.h"
#include "policy/guard.h"
#include "protocol/frame.h"

#include <ctype.h>
#include <errno.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum {
    STORE_MAX = 16 << 20,
    AGENT_TOKEN_MAX = 8192,
    KEYCHAIN_TIMEOUT_MS = 20000 /* long enough for a person to allow it */
};

struct search {
    const struct source *source;
    const struct strs *writable;
    bool use_variables;
};

#define NOTE(offer, ...) (void)snprintf((offer)->note, sizeof(offer)->note, __VA_ARGS__)

static bool is_writable_inside(const struct search *search, const char *path)
{
    for (size_t i = 0; i < search->writable->count; i++)
        if (path_below(search->writable->items[i], path))
            return true;
    return layout_is_exposed(search->source->layout, path);
}

/* Else a container could make us fetch any file of the host's, or plant a login of its choice. */
static bool read_file(const struct search *search, const char *path, struct buf *text,
                      struct err *err)
{
    OWNED_STRS struct strs way = {0};
    OWNED char *real = path_resolve(path, &way, err);
    if (!real)
        return false;
    strs_add(&way, real);
    for (size_t i = 0; i < way.count; i++)
        if (is_writable_inside(search, way.items[i]))
            return access(real, F_OK) < 0 ||
                   err_refuse(err, "to read %s, which the sandbox can write", way.items[i]);
    if (!file_read(real, text, err))
        return err->cause == ENOENT || err->cause == ENOTDIR;
    if (!text->len) /* as when the CLI is half way through writing it */
        buf_add_char(text, '\n');
    return true;
}

/* security prints an item in hexadecimal if it has a byte that is not printable ASCII. */
static void add_item(struct buf *text, const char *printed, size_t length)
{
    OWNED unsigned char *bytes = mem_alloc(length);
    size_t decoded = 0;
    if (sodium_hex2bin(bytes, length, printed, length, NULL, &decoded, NULL) == 0)
        buf_add_bytes(text, bytes, decoded);
    else
        buf_add_bytes(text, printed, length);
    mem_wipe(bytes, length);
}

static bool read_keychain(const struct search *search, const struct place *place, struct buf *text,
                          struct err *err)
{
    OWNED char *program = PLATFORM_IS_MACOS
                              ? str_dup("/usr/bin/security")
                              : token_find_program(search->source->layout, "security");
    OWNED_SECRET struct secret *item = NULL;
    struct proc proc = {
        .argv = ARGV(program, "find-generic-password", "-s", place->service, "-a", place->account,
                     "-w"),
        .env = environ,
        .timeout_ms = KEYCHAIN_TIMEOUT_MS,
    };
    if (program && !proc_read_secret(&proc, &item, err))
        return false;
    if (item) {
        add_item(text, secret_open(item), secret_length(item));
        secret_close(item);
    }
    return true;
}

static bool read_variable(const struct search *search, const char *name, struct buf *text,
                          struct err *err)
{
    const char *value = search->use_variables ? env_text(name) : "";
    OWNED char *assignment = str_fmt("%s=1", name);
    value += strspn(value, " \t\r\n");
    size_t length = strlen(value);
    while (length && isspace((unsigned char)value[length - 1]))
        length--;
    buf_add_bytes(text, value, length);
    return !length || guard_check(setting(&search->source->layout->settings, SET_REFUSE_PATTERNS),
                                  (char *[]){assignment, NULL}, err);
}

static const char *place_name(const struct place *place)
{
    return place->file ? place->file : place->service ? place->service : place->variable;
}

/* *stored stays NULL if the place is empty. No failure quotes what it holds. */
static bool read_place(const struct search *search, const struct place *place, json_t **stored,
                       struct err *err)
{
    OWNED_BUF struct buf text = BUF_CAPPED(STORE_MAX);
    OWNED_BUF struct buf value = {0};
    if (place->file      ? !read_file(search, place->file, &text, err)
        : place->service ? !read_keychain(search, place, &text, err)
                         : !read_variable(search, place->variable, &text, err))
        return false;
    if (!text.len)
        return true;
    if (place->file && place->variable)
        dotenv_split(text.data, place->variable, &value, NULL);
    *stored = place->variable
                  ? json_pack("{s:s}", place->variable, buf_str(place->file ? &value : &text))
                  : json_from_buf(&text);
    return json_is_object(*stored) || err_set(err, "%s is damaged", place_name(place));
}

/* It goes into an HTTP header, and perhaps a .env file, as it is. */
static bool is_token(const char *text)
{
    size_t length = 0;
    while (isalnum((unsigned char)text[length]) ||
           (text[length] && strchr("_.-+/=~", text[length])))
        length++;
    return !text[length] && length <= AGENT_TOKEN_MAX;
}

static bool pack(const struct login *login, struct offer *offer)
{
    OWNED_BUF struct buf content = {0};
    OWNED_BUF struct buf body = BUF_CAPPED(SECRET_MAX);
    buf_add_json(&content, login->content, JSON_COMPACT);
    field_add(&body, "kind", login->is_key ? "key" : "login");
    field_add(&body, "token", login->token);
    field_add(&body, "content", buf_str(&content));
    if (body.overflowed || !content.len || !is_token(login->token))
        return false;
    offer->credential = secret_from(body.data, body.len);
    offer->expires_s = login->expires_s;
    return true;
}

static bool decide(const struct source *source, const struct place *place,
                   const struct login *login, struct offer *offer, struct err *err)
{
    const char *name = llms[source->id].name;
    if (source->choice != LLM_NAMED && (login->is_key || *login->doubt)) {
        NOTE(offer,
             "the host's %s login is left out, since it may be an employer's (%s); "
             "SANDBOX_LLM=\"auto %s\" lets it in",
             name, login->is_key ? "it is an API key" : login->doubt, name);
        return true;
    }
    if (!pack(login, offer))
        return err_set(err, "%s does not hold a well-formed token", place_name(place));
    offer->variable = place->file ? NULL : place->variable;
    if (offer->expires_s && offer->expires_s <= clock_wall_s())
        NOTE(offer,
             "the host's %s login has expired; run `%s` on the host to renew it, and the "
             "sandbox's copy follows",
             name, name);
    else if (offer->variable)
        NOTE(offer, "%s uses the host's %s", name, offer->variable);
    return true;
}

static bool search_places(const struct search *search, struct offer *offer, struct err *err)
{
    const struct source *source = search->source;
    bool previous_exists = false;
    for (size_t i = 0; i < COUNT(source->places.items); i++) {
        const struct place *place = &source->places.items[i];
        OWNED_JSON json_t *stored = NULL;
        if (place_name(place) && !(place->is_fallback && previous_exists) &&
            !read_place(search, place, &stored, err))
            return false;
        previous_exists = stored != NULL;
        struct login login = {.token = ""};
        if (stored)
            providers[source->id]->pick(stored, &login);
        bool found = *login.token, ok = !found || decide(source, place, &login, offer, err);
        json_decref(login.content);
        if (found)
            return ok;
    }
    if (source->choice == LLM_NAMED)
        NOTE(offer, "the host has no %s login or key; log in there or in the sandbox",
             llms[source->id].name);
    return true;
}

void offer_make(const struct source *source, const struct strs *writable, bool use_variables,
                struct offer *offer)
{
    struct err err;
    *offer = (struct offer){0};
    json_wipe_on_free();
    if (search_places(&(struct search){source, writable, use_variables}, offer, &err))
        return;
    offer->is_unreadable = err.kind != ERR_REFUSED;
    NOTE(offer, "the host's %s login is left out: %.800s%s", llms[source->id].name, err.text,
         offer->is_unreadable ? "; log in again on the host" : "");
}
