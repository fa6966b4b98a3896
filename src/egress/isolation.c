#include "egress/isolation.h"

#include "base/log.h"
#include "config/saved_settings.h"
#include "config/strict.h"
#include "container/spec.h"
#include "egress/gate_state.h"

struct isolation_level {
    enum network network;
    bool strict;
};

static struct isolation_level isolation_of(json_t *container)
{
    OWNED char *name = container_recorded_setting(container, SET_NETWORK);
    OWNED char *strict = container_recorded_setting(container, SET_STRICT);
    enum network network = network_from_name(name);
    return (struct isolation_level){network == NETWORK_COUNT ? NETWORK_NONE : network,
                                    str_eq(strict, "1")};
}

const char *isolation_missing_setting(const struct sandbox *sandbox, json_t *container)
{
    struct isolation_level has = isolation_of(container);
    if (strict_is_on(&sandbox->layout.settings) && !has.strict)
        return setting_rows[SET_STRICT].name;
    return sandbox_network(sandbox) > has.network ? setting_rows[SET_NETWORK].name : NULL;
}

static bool is_higher(const struct sandbox *sandbox, struct isolation_level has)
{
    return has.network > sandbox_network(sandbox) ||
           (has.strict && !strict_is_on(&sandbox->layout.settings));
}

bool isolation_adopt(struct sandbox *sandbox, json_t *container, struct err *err)
{
    struct settings *settings = &sandbox->layout.settings;
    struct isolation_level has = isolation_of(container);
    if (!is_higher(sandbox, has))
        return true;
    OWNED_JSON json_t *state = gate_state_load(sandbox, err);
    if (!state)
        return false;
    sandbox->adopted = true;
    saved_settings_restore(state, SAVED_FOR_GATE, settings);
    if (has.network > sandbox_network(sandbox))
        settings->values[SET_NETWORK] = network_name(has.network);
    if (has.strict)
        strict_apply(settings);
    return true;
}

bool isolation_enforce(struct sandbox *sandbox, json_t *container, struct err *err)
{
    struct isolation_level has = isolation_of(container);
    const char *lacking =
        container_is_up(container) ? isolation_missing_setting(sandbox, container) : NULL;
    if (lacking) {
        err_refuse(err, "to use %s as it is: it was started without the wall that %s asks for",
                   sandbox->names.container, lacking);
        return err_hint(err,
                        "Run `sandbox up --recreate`. It ends what runs there, after an autosave.");
    }
    if (is_higher(sandbox, has))
        log_warning("%s keeps the %sSANDBOX_NETWORK=%s and the rules that it was started with; "
                    "`sandbox up --recreate` applies your settings",
                    sandbox->names.container, has.strict ? "SANDBOX_STRICT=1, " : "",
                    network_name(has.network));
    return isolation_adopt(sandbox, container, err);
}
