#include "identity/logins.h"

#include "base/clock.h"
#include "base/fd.h"
#include "base/log.h"
#include "os/env.h"

#define KIND "logins"

/* An item may lie in another keychain than the one whose file is watched. */
enum {
    KEYCHAIN_RECHECK_S = 15 * 60
};

void logins_free(struct logins *logins)
{
    fd_close(&logins->lock);
    json_release(&logins->record);
    for (enum llm_id id = 0; id < LLM_COUNT; id++)
        secret_free(&logins->offers[id].credential);
}

bool logins_recall(struct logins *logins)
{
    struct err ignored;
    json_release(&logins->record);
    return state_load(KIND, warm_key(logins->sandbox).text, &logins->record, &ignored) &&
           logins->record;
}

void logins_forget(const struct sandbox *sandbox)
{
    state_forget(KIND, warm_key(sandbox).text);
}

static json_t *entry_of(const struct logins *logins, enum llm_id id)
{
    return json_object_get(logins->record, llms[id].name);
}

static bool says(json_t *entry, const char *name, const char *text)
{
    return str_eq(json_text_at(entry, name), text);
}

static void put(json_t *entry, const char *name, const char *text)
{
    if (text && *text)
        json_object_set_new(entry, name, json_text(text));
    else
        json_object_del(entry, name);
}

/* What is left out costs a warm command no parsing. */
static void put_time(json_t *entry, const char *name, int64_t seconds)
{
    if (seconds)
        json_object_set_new(entry, name, json_integer(seconds));
    else
        json_object_del(entry, name);
}

static bool is_due(const struct logins *logins, json_t *entry, const struct marks *marks)
{
    const char *variable = json_text_at(entry, "variable");
    int64_t due = json_count_at(entry, "due");
    bool is_same_source = says(entry, "where", marks->where.text);
    bool has_changed = !says(entry, "files", marks->files) || (due && due <= clock_wall_s());
    if (logins->occasion == DURING_RUN)
        return is_same_source && !*variable && has_changed;
    if (logins->occasion == AT_SET_UP || !is_same_source)
        return true;
    if (*variable && !*env_text(variable))
        return false;
    return has_changed || !says(entry, "variables", marks->variables.text);
}

static bool has_news(const struct logins *logins, json_t *entry)
{
    return logins->occasion != DURING_RUN && json_object_get(entry, "untold");
}

bool logins_are_current(const struct logins *logins)
{
    for (enum llm_id id = 0; id < LLM_COUNT; id++) {
        OWNED_SOURCE struct source source = {0};
        source_open(&source, &logins->sandbox->layout, id);
        struct marks marks = source_marks(&source);
        if (is_due(logins, entry_of(logins, id), &marks) || has_news(logins, entry_of(logins, id)))
            return false;
    }
    return true;
}

static int64_t next_look(const struct source *source, const struct offer *offer)
{
    int64_t now = clock_wall_s();
    int64_t expiry = offer->expires_s > now ? offer->expires_s : 0;
    if (source->places.has_keychain && (!expiry || expiry > now + KEYCHAIN_RECHECK_S))
        return now + KEYCHAIN_RECHECK_S;
    return expiry;
}

static void examine(struct logins *logins, const struct source *source, const struct marks *marks)
{
    json_t *entry = entry_of(logins, source->id);
    struct offer *offer = &logins->offers[source->id];
    OWNED_STRS struct strs writable = {0};
    json_to_strs(json_at(logins->record, "writable"), &writable);
    offer_make(source, &writable, logins->occasion != DURING_RUN, offer);
    struct state_key sent = {""};
    if (offer->credential)
        sent = state_key(secret_digest(offer->credential).hex);
    bool is_news = logins->occasion == AT_SET_UP || !says(entry, "note", offer->note);
    /* A file that is being rewritten is no logout. */
    if (!offer->is_unreadable || !says(entry, "where", marks->where.text)) {
        logins->in_exchange[source->id] = is_news || !says(entry, "sent", sent.text);
        put(entry, "sent", sent.text);
        put(entry, "variable", offer->variable);
        put_time(entry, "expires", offer->expires_s);
    }
    if (is_news)
        put(entry, "untold", *offer->note ? "yes" : "");
    if (logins->occasion != DURING_RUN)
        put(entry, "variables", marks->variables.text);
    put(entry, "note", offer->note);
    put(entry, "where", marks->where.text);
    put(entry, "files", marks->files);
    put_time(entry, "due", next_look(source, offer));
}

/* A running container keeps the mounts that the settings have since dropped. */
static void note_writable_trees(json_t *record, const struct layout *layout,
                                const struct mounts *mounts)
{
    OWNED_STRS struct strs trees = {0};
    json_to_strs(json_at(record, "writable"), &trees);
    for (size_t i = 0; i < mounts->count; i++) {
        const struct mount *mount = &mounts->items[i];
        if (mount->kind == MOUNT_BIND && !mount->read_only &&
            !layout_is_exposed(layout, mount->source) && !strs_has(&trees, mount->source))
            strs_add(&trees, mount->source);
    }
    json_object_set_new(record, "writable", json_from_strs(&trees));
}

bool logins_gather(struct logins *logins, const struct mounts *mounts, struct err *err)
{
    const struct layout *layout = &logins->sandbox->layout;
    OWNED char *key = str_fmt(KIND "-%s", logins->sandbox->names.login);
    /* A run's output must not wait; the next tick tries again. */
    logins->lock =
        state_lock_within(key, logins->occasion == DURING_RUN ? 0 : LOCK_WITHOUT_BUILD_MS, err);
    if (logins->lock < 0)
        return false;
    if (!logins_recall(logins) && !mounts)
        return err_set(err, "the sandbox was taken down");
    if (!logins->record)
        logins->record = json_object();
    if (mounts)
        note_writable_trees(logins->record, layout, mounts);
    for (enum llm_id id = 0; id < LLM_COUNT; id++) {
        OWNED_SOURCE struct source source = {0};
        source_open(&source, layout, id);
        /* Before reading, so that a change in between is noticed next time. */
        struct marks marks = source_marks(&source);
        if (!json_is_object(entry_of(logins, id)))
            json_object_set_new(logins->record, llms[id].name, json_object());
        if (is_due(logins, entry_of(logins, id), &marks))
            examine(logins, &source, &marks);
    }
    return true;
}

bool logins_need_exchange(const struct logins *logins)
{
    for (enum llm_id id = 0; id < LLM_COUNT; id++)
        if (logins->in_exchange[id])
            return true;
    return false;
}

void logins_add_fields(const struct logins *logins, struct buf *payload)
{
    OWNED_STRS struct strs permits = {0};
    setting_list(&logins->sandbox->layout.settings, SET_LLM_PERMIT, &permits);
    field_add_all(payload, "llm_permit", &permits);
    for (enum llm_id id = 0; id < LLM_COUNT; id++)
        if (logins->in_exchange[id] && !logins->offers[id].credential)
            field_add(payload, "withdraw", llms[id].name);
}

static void take_report(json_t *entry, const char *name, const struct frame *reply)
{
    OWNED char *key = str_fmt("%s_problem", name);
    const char *holds = field_text(reply, name), *problem = field_text(reply, key);
    put(entry, "holds", str_eq(holds, "copy") || str_eq(holds, "own") ? holds : "");
    if (!*problem)
        return;
    OWNED char *note = str_fmt("%s is not set up in the sandbox: %.500s", name, problem);
    put(entry, "note", note);
    put(entry, "untold", "yes");
}

bool logins_settle(struct logins *logins, const struct frame *reply, struct err *err)
{
    for (enum llm_id id = 0; id < LLM_COUNT; id++) {
        json_t *entry = entry_of(logins, id);
        if (reply)
            take_report(entry, llms[id].name, reply);
        if (!has_news(logins, entry))
            continue;
        /* With a login of its own, the sandbox has no use for the host's. */
        if (!says(entry, "holds", "own"))
            log_note("%s", json_text_at(entry, "note"));
        put(entry, "untold", "");
    }
    return state_save(KIND, warm_key(logins->sandbox).text, logins->record, err);
}

struct login_standing logins_standing(const struct logins *logins, enum llm_id id)
{
    json_t *entry = entry_of(logins, id);
    int64_t expires = json_count_at(entry, "expires");
    bool is_copy = says(entry, "holds", "copy");
    return (struct login_standing){.has_login = !says(entry, "holds", ""),
                                   .is_copy = is_copy,
                                   .has_expired = is_copy && expires && expires <= clock_wall_s(),
                                   .note = json_text_at(entry, "note")};
}
