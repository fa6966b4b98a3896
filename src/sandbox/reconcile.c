#include "sandbox/reconcile.h"

/* A stopped container stays if it can, since it holds what apt installed. */
static struct decision for_stopped(const struct observed *observed)
{
    if (observed->settings_differ)
        return (struct decision){ACTION_REPLACE, REASON_SETTINGS_DIFFER};
    if (observed->mounts.has_stale || observed->mounts.has_missing)
        return (struct decision){ACTION_REPLACE, REASON_MOUNTS_DIFFER};
    return (struct decision){ACTION_START, REASON_NOT_UP};
}

/* A restart mounts the same paths again. It may not end somebody's work, and neither may a new
 * container apply settings that nobody asked to apply. */
static enum action for_lost_mount(const struct wanted *wanted, const struct observed *observed)
{
    const struct mount_diff *mounts = &observed->mounts;
    if (observed->just_started || !observed->is_idle || observed->settings_differ ||
        wanted->keeps_container)
        return ACTION_REFUSE;
    bool lacks_wall = wanted->isolation.strict ? mounts->has_missing : mounts->lacks_required;
    return mounts->has_stale || lacks_wall ? ACTION_REPLACE : ACTION_RESTART;
}

struct decision reconcile(const struct wanted *wanted, const struct observed *observed)
{
    bool is_up = observed->state == CONTAINER_RUNNING || observed->state == CONTAINER_PAUSED;
    if (observed->lost_mount)
        return (struct decision){for_lost_mount(wanted, observed), REASON_LOST_MOUNT};
    if (observed->state == CONTAINER_NONE || (wanted->keeps_container && !is_up))
        return (struct decision){ACTION_START, REASON_NOT_UP};
    if (wanted->keeps_container)
        return (struct decision){ACTION_KEEP, REASON_CURRENT};
    if (wanted->recreate)
        return (struct decision){ACTION_REPLACE, REASON_RECREATE};
    if (!is_up)
        return for_stopped(observed);
    if (wanted->isolation.strict && !observed->isolation.strict)
        return (struct decision){ACTION_REFUSE, REASON_LACKS_STRICT};
    if (wanted->isolation.network > observed->isolation.network)
        return (struct decision){ACTION_REFUSE, REASON_LACKS_NETWORK_WALL};
    /* The engine has mounted a path that we no longer check, and it may lead anywhere by now. */
    if (observed->mounts.has_stale && observed->started_elsewhere)
        return (struct decision){ACTION_REPLACE, REASON_MOUNTS_DIFFER};
    return (struct decision){ACTION_KEEP,
                             observed->settings_differ ? REASON_SETTINGS_DIFFER : REASON_CURRENT};
}
