/* Which ports a sandbox has. The list is remembered past `down`; SANDBOX_PORTS adds to it. */
#include "ports/internal.h"

#include "protocol/paths.h"

#include <string.h>

#define KIND "ports"

static struct ports ports_from(const char *text)
{
    struct ports ports = {.count = 0};
    (void)ports_parse(text, strlen(text), &ports, ERR_IGNORED);
    return ports;
}

/* {ports, setting, open}, or NULL. `open` has those that should have a forwarder now. */
static json_t *load(const struct sandbox *sandbox)
{
    json_t *state = NULL;
    (void)state_load(KIND, sandbox_key(sandbox).text, &state, ERR_IGNORED);
    return state;
}

static bool save(const struct sandbox *sandbox, const struct port_choice *choice,
                 const struct ports *open, struct err *err)
{
    OWNED char *all = ports_text(&choice->ports);
    OWNED char *opened = ports_text(open);
    OWNED_JSON json_t *state =
        json_pack("{s:s,s:s,s:s}", "ports", all, "setting", choice->setting, "open", opened);
    if (*all || *choice->setting)
        return state_save(KIND, sandbox_key(sandbox).text, state, err);
    state_delete(KIND, sandbox_key(sandbox).text);
    return true;
}

/* Version 0.1.0 had the engine publish them, for as long as the container lasts. */
static struct ports published_by_engine(const struct container_info *container)
{
    OWNED char *text = container_recorded_setting(container, SET_PORTS);
    return ports_from(text);
}

static void remembered(struct sandbox *sandbox, const struct container_info *kept,
                       struct port_choice *choice)
{
    OWNED_JSON json_t *state = load(sandbox);
    *choice = (struct port_choice){
        .ports =
            state || !kept ? ports_from(json_text_at(state, "ports")) : published_by_engine(kept),
        .setting = arena_fmt(&sandbox->layout.arena, "%s", json_text_at(state, "setting"))};
}

static bool add_items(struct port_choice *choice, const char *text, bool is_required,
                      struct err *err)
{
    struct ports more;
    if (!ports_parse(text, strlen(text), &more, err))
        return false;
    for (size_t i = 0; i < more.count; i++)
        if (!ports_put(&choice->ports, more.items[i], err) ||
            (is_required && !ports_put(&choice->required, more.items[i], err)))
            return false;
    return true;
}

static void drop_items(struct port_choice *choice, const char *text)
{
    struct ports fewer = ports_from(text);
    for (size_t i = 0; i < fewer.count; i++)
        ports_drop(&choice->ports, fewer.items[i].host);
}

static bool suits_network(const struct sandbox *sandbox, struct published_port port,
                          struct err *err)
{
    enum network network = sandbox->layout.config->network;
    if (network == NETWORK_NONE) {
        err_usage(err, "a sandbox with SANDBOX_NETWORK=none cannot publish port %u", port.inside);
        return err_hint(
            err, "Leave the port out, or run `sandbox config set SANDBOX_NETWORK allowlist`.");
    }
    if (network == NETWORK_OPEN || port.inside != GATE_PORT)
        return true;
    err_usage(err, "port %d inside the sandbox is the gate's", GATE_PORT);
    return err_hint(err, "Have the server listen on another.");
}

static bool check_required(const struct sandbox *sandbox, const struct container_info *kept,
                           struct port_choice *choice, struct err *err)
{
    struct ports held = published_by_engine(kept);
    for (size_t i = choice->required.count; i--;) {
        struct published_port port = choice->required.items[i];
        if (ports_find(&held, port.host))
            ports_drop(&choice->required, port.host);
        else if (!suits_network(sandbox, port, err) || !forwarder_check_free(sandbox, port, err))
            return false;
    }
    return true;
}

/* They take the place of SANDBOX_PORTS, which the ordinary sandbox has. */
static char *asked_by_repository(const struct sandbox *sandbox)
{
    OWNED_STRS struct strs items = {0};
    const char *host;
    json_t *inside;
    json_object_foreach (json_at(sandbox->layout.environment, "ports"), host, inside)
        if (!sandbox->names.scratch)
            strs_addf(&items, "%s:%lld", host, (long long)json_integer_value(inside));
    return strs_join(&items, " ");
}

bool ports_choose(struct sandbox *sandbox, const char *flags, bool is_explicit, bool is_start,
                  const struct container_info *kept, struct port_choice *choice, struct err *err)
{
    const char *own = sandbox->names.scratch || sandbox->layout.is_devcontainer
                          ? ""
                          : sandbox->layout.config->ports;
    OWNED char *asked = asked_by_repository(sandbox);
    const char *setting = *asked ? arena_fmt(&sandbox->layout.arena, "%s", asked) : own;
    remembered(sandbox, kept, choice);
    /* A caller that merely lacks the variable, such as an editor, closes nothing. */
    bool has_changed = !str_eq(setting, choice->setting) && (*setting || is_explicit);
    if (flags || has_changed || is_start) {
        drop_items(choice, choice->setting);
        choice->setting = setting;
        if (!add_items(choice, asked, false, err) ||
            !add_items(choice, flags ? flags : own, is_explicit, err))
            return err_context(err, "%s", flags ? "-p" : setting_rows[SET_PORTS].name);
    }
    return check_required(sandbox, kept, choice, err);
}

bool ports_choose_more(struct sandbox *sandbox, const char *items,
                       const struct container_info *kept, struct port_choice *choice,
                       struct err *err)
{
    remembered(sandbox, kept, choice);
    return add_items(choice, items, true, err) && check_required(sandbox, kept, choice, err);
}

bool ports_choose_fewer(struct sandbox *sandbox, const char *items, struct port_choice *choice,
                        struct err *err)
{
    struct ports named, of_setting = ports_from(sandbox->layout.config->ports);
    remembered(sandbox, NULL, choice);
    if (!ports_parse(items, strlen(items), &named, err))
        return false;
    const struct ports before = choice->ports;
    for (const struct published_port *name = named.items; name < named.items + named.count;
         name++) {
        bool is_host_port = ports_find(&before, name->host) != NULL, found = false;
        for (const struct published_port *port = before.items; port < before.items + before.count;
             port++) {
            if ((is_host_port ? port->host : port->inside) != name->host)
                continue;
            found = true;
            ports_drop(&choice->ports, port->host);
            if (!sandbox->names.scratch && ports_find(&of_setting, port->host))
                log_warning(
                    "SANDBOX_PORTS opens %u again at the next start; `sandbox config remove "
                    "SANDBOX_PORTS ITEM` ends that",
                    port->host);
        }
        if (!found)
            log_note("port %u was not forwarded", name->host);
    }
    return true;
}

bool ports_apply(const struct sandbox *sandbox, const struct port_choice *choice,
                 const struct sandbox_address *address, struct err *err)
{
    OWNED_JSON json_t *state = load(sandbox);
    struct ports before = ports_from(json_text_at(state, "ports")), open = {.count = 0};
    if (!state && !choice->ports.count)
        return true;
    for (size_t i = 0; i < before.count; i++)
        if (!ports_find(&choice->ports, before.items[i].host))
            forwarder_stop(sandbox, before.items[i].host);
    /* First, so that a kill leaves no forwarder that the list lacks. */
    if (!save(sandbox, choice, address ? &choice->ports : &open, err))
        return false;
    bool ok = true;
    for (size_t i = 0; address && i < choice->ports.count; i++) {
        struct published_port port = choice->ports.items[i];
        struct err why;
        if (suits_network(sandbox, port, &why) && forwarder_ensure(sandbox, address, port, &why)) {
            open.items[open.count++] = port;
        } else if (ports_find(&choice->required, port.host)) {
            *err = why;
            ok = false;
        } else {
            OWNED char *flag =
                sandbox_flag_text(sandbox->names.scratch, sandbox->layout.is_devcontainer);
            log_warning("%s, so it is not forwarded; `sandbox ports add %s%u:%u` tries again",
                        why.text, flag, port.host, port.inside);
        }
    }
    if (open.count)
        ports_find_listening(sandbox, address, NULL);
    return save(sandbox, choice, &open, ok ? err : ERR_IGNORED) && ok;
}

bool ports_need_repair(const struct sandbox *sandbox)
{
    OWNED_JSON json_t *state = load(sandbox);
    struct ports open = ports_from(json_text_at(state, "open"));
    for (size_t i = 0; i < open.count; i++)
        if (!forwarder_is_running(sandbox, open.items[i].host))
            return true;
    return false;
}

void ports_close(const struct sandbox *sandbox)
{
    OWNED_JSON json_t *state = load(sandbox);
    struct ports ports = ports_from(json_text_at(state, "ports"));
    for (size_t i = 0; i < ports.count; i++)
        forwarder_stop(sandbox, ports.items[i].host);
}

void ports_delete(const struct sandbox *sandbox)
{
    ports_close(sandbox);
    state_delete(KIND, sandbox_key(sandbox).text);
}

json_t *ports_to_json(const struct sandbox *sandbox)
{
    OWNED_JSON json_t *state = load(sandbox);
    struct ports ports = ports_from(json_text_at(state, "ports"));
    json_t *list = json_array();
    for (const struct published_port *port = ports.items; port < ports.items + ports.count; port++)
        json_array_append_new(list,
                              json_pack("{s:i,s:i,s:b}", "host", port->host, "inside", port->inside,
                                        "open", forwarder_is_running(sandbox, port->host)));
    return list;
}

void ports_find_listening(const struct sandbox *sandbox, const struct sandbox_address *address,
                          json_t *listening)
{
    OWNED_JSON json_t *state = load(sandbox);
    OWNED_CONN struct conn conn = CONN_CLOSED;
    OWNED_BUF struct buf fields = {0};
    OWNED_STRS struct strs found = {0};
    struct ports open = ports_from(json_text_at(state, "open"));
    struct frame reply;
    for (size_t i = 0; i < open.count; i++)
        field_add_count(&fields, "port", open.items[i].inside);
    if (channel_open(address, &conn, ERR_IGNORED) &&
        channel_request(&conn, FRAME_PORTS, &fields, &reply, ERR_IGNORED))
        field_all(&reply, "listening", &found);
    for (size_t i = 0; listening && i < found.count && i < PORTS_MAX; i++) {
        int64_t port;
        if (parse_count(found.items[i], UINT16_MAX, &port))
            json_array_append_new(listening, json_integer(port));
    }
}
