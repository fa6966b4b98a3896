#include "config/pin.h"

#include "config/state.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct account account_from_json(json_t *object)
{
    struct account account = {.id = json_count_at(object, "id")};
    (void)snprintf(account.login, sizeof account.login, "%s", json_text_at(object, "login"));
    (void)snprintf(account.name, sizeof account.name, "%s", json_text_at(object, "name"));
    return account;
}

json_t *account_to_json(const struct account *account)
{
    if (!account->id)
        return json_null();
    return json_pack("{s:I,s:o,s:o}", "id", (json_int_t)account->id, "login",
                     json_text(account->login), "name", json_text(account->name));
}

bool pin_exists(const char *workspace)
{
    OWNED char *path = state_path(PIN_KIND, state_key(workspace).text);
    return access(path, F_OK) == 0;
}

static bool is_whole(json_t *stored)
{
    json_t *account = json_object_get(stored, "account");
    return json_is_null(account) || json_count_at(account, "id") > 0;
}

/* `up` would pin whichever account gh has active now, so the hint must not lead there. */
static bool refuse_damaged(const char *workspace, struct err *err)
{
    OWNED char *path = state_path(PIN_KIND, state_key(workspace).text);
    err_set(err, "%s is damaged, so the GitHub account of %s is not known", path, workspace);
    err_code(err, CODE_DAMAGED);
    return err_hint(err,
                    "Remove it, then name the right account with `sandbox account use LOGIN`.");
}

bool pin_load(const char *workspace, struct pin *pin, struct err *err)
{
    OWNED_JSON json_t *stored = NULL;
    if (!state_load(PIN_KIND, state_key(workspace).text, &stored, err))
        return err->code == CODE_DAMAGED ? refuse_damaged(workspace, err) : false;
    if (stored && !is_whole(stored))
        return refuse_damaged(workspace, err);
    pin_free(pin);
    *pin = (struct pin){.workspace = workspace,
                        .account = account_from_json(json_at(stored, "account"))};
    (void)snprintf(pin->login, sizeof pin->login, "%s", json_text_at(stored, "login"));
    (void)snprintf(pin->gh_user, sizeof pin->gh_user, "%s", json_text_at(stored, "gh_user"));
    json_to_strs(json_at(stored, "homes"), &pin->homes);
    json_to_strs(json_at(stored, "made"), &pin->made);
    return true;
}

bool pin_save(const struct pin *pin, struct err *err)
{
    OWNED_JSON json_t *stored =
        json_pack("{s:o,s:o,s:s,s:s,s:o,s:o}", "workspace", json_text(pin->workspace), "account",
                  account_to_json(&pin->account), "gh_user", pin->gh_user, "login", pin->login,
                  "homes", json_from_strs(&pin->homes), "made", json_from_strs(&pin->made));
    return state_save_synced(PIN_KIND, state_key(pin->workspace).text, stored, err);
}

void pin_delete(const struct pin *pin)
{
    state_delete(PIN_KIND, state_key(pin->workspace).text);
}

void pin_free(struct pin *pin)
{
    strs_free(&pin->homes);
    strs_free(&pin->made);
}

int pin_lock(const char *workspace, struct err *err)
{
    OWNED char *key = str_fmt("workspace-%s", state_key(workspace).text);
    return state_lock(key, err);
}

static void add_pin(struct other_pins *pins, const char *file, const char *but)
{
    struct err ignored; /* a damaged pin is reported in its own workspace */
    OWNED char *key = str_ndup(file, strcspn(file, "."));
    OWNED_JSON json_t *stored = NULL;
    if (!*key || !state_load(PIN_KIND, key, &stored, &ignored))
        return;
    const char *workspace = arena_fmt(&pins->arena, "%s", json_text_at(stored, "workspace"));
    struct pin pin = {0};
    if (str_eq(workspace, but) || !path_is_dir(workspace) || !pin_load(workspace, &pin, &ignored))
        return;
    pins->items = mem_resize(pins->items, pins->count + 1, sizeof *pins->items);
    pins->items[pins->count++] = pin;
}

void other_pins_load(const char *workspace, struct other_pins *pins)
{
    OWNED char *state = state_folder();
    OWNED char *path = path_join(state, PIN_KIND);
    OWNED_FD int folder = dir_open(path, ERR_IGNORED);
    OWNED_STRS struct strs files = {0};
    if (folder >= 0)
        (void)dir_list(folder, &files, ERR_IGNORED);
    for (size_t i = 0; i < files.count; i++)
        add_pin(pins, files.items[i], workspace);
}

void other_pins_free(struct other_pins *pins)
{
    for (size_t i = 0; i < pins->count; i++)
        pin_free(&pins->items[i]);
    free(pins->items);
    arena_free(&pins->arena);
    *pins = (struct other_pins){0};
}

bool other_pins_have_instance(const struct other_pins *pins, const char *login)
{
    for (size_t i = 0; i < pins->count; i++)
        if (str_eq(pins->items[i].login, login) || strs_value(&pins->items[i].homes, login))
            return true;
    return false;
}
