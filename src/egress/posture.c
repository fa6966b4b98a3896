#include "egress/posture.h"

#include "base/log.h"
#include "config/setting_memo.h"
#include "config/strict.h"
#include "container/blueprint.h"
#include "container/container.h"
#include "egress/record.h"

struct posture {
    enum network network;
    bool strict;
};

static struct posture posture_of(json_t *container)
{
    OWNED char *name = blueprint_recorded(container, SET_NETWORK);
    OWNED char *strict = blueprint_recorded(container, SET_STRICT);
    enum network network = network_named(name);
    return (struct posture){network == NETWORK_COUNT ? NETWORK_NONE : network, str_eq(strict, "1")};
}

const char *posture_lacking(const struct sandbox *sandbox, json_t *container)
{
    struct posture has = posture_of(container);
    if (strict_is_on(&sandbox->layout.settings) && !has.strict)
        return setting_rows[SET_STRICT].name;
    return sandbox_network(sandbox) > has.network ? setting_rows[SET_NETWORK].name : NULL;
}

static bool is_higher(const struct sandbox *sandbox, struct posture has)
{
    return has.network > sandbox_network(sandbox) ||
           (has.strict && !strict_is_on(&sandbox->layout.settings));
}

bool posture_adopt(struct sandbox *sandbox, json_t *container, struct err *err)
{
    struct settings *settings = &sandbox->layout.settings;
    struct posture has = posture_of(container);
    if (!is_higher(sandbox, has))
        return true;
    OWNED_JSON json_t *record = gate_record_load(sandbox, err);
    if (!record)
        return false;
    sandbox->adopted = true;
    setting_memo_restore(record, MEMO_GATE, settings);
    if (has.network > sandbox_network(sandbox))
        settings->values[SET_NETWORK] = network_name(has.network);
    if (has.strict)
        strict_impose(settings);
    return true;
}

bool posture_settle(struct sandbox *sandbox, json_t *container, struct err *err)
{
    struct posture has = posture_of(container);
    const char *lacking = container_is_up(container) ? posture_lacking(sandbox, container) : NULL;
    if (lacking) {
        err_refuse(err, "to use %s as it is: it was started without the wall that %s asks for",
                   sandbox->names.container, lacking);
        return err_cure(err,
                        "Run `sandbox up --recreate`. It ends what runs there, after an autosave.");
    }
    if (is_higher(sandbox, has))
        log_warning("%s keeps the %sSANDBOX_NETWORK=%s and the rules that it was started with; "
                    "`sandbox up --recreate` applies your settings",
                    sandbox->names.container, has.strict ? "SANDBOX_STRICT=1, " : "",
                    network_name(has.network));
    return posture_adopt(sandbox, container, err);
}
