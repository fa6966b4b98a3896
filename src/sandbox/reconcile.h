/* What `up` has to do with the container that it finds. No I/O. */
#pragma once

#include "instance/container.h"
#include "mounts/mounts.h"

struct wanted {
    struct isolation_level isolation;
    bool recreate;
    bool keeps_container; /* a scratch sandbox's is never replaced: it has what apt installed */
};

struct observed {
    enum container_state state;
    struct isolation_level isolation;
    bool settings_differ; /* in what only a new container can apply */
    struct mount_diff mounts;
    bool started_elsewhere; /* as by `docker restart`, which mounts each path again unchecked */

    /* Known only after a start or a set-up. */
    bool just_started;
    bool lost_mount; /* PID 1 found one missing, as when the host replaces a file */
    bool is_idle;
};

enum action {
    ACTION_KEEP,
    ACTION_START, /* after creating the container, if there is none */
    ACTION_RESTART,
    ACTION_REPLACE,
    ACTION_REFUSE,
};

enum reason {
    REASON_CURRENT,
    REASON_NOT_UP,
    REASON_RECREATE,
    REASON_SETTINGS_DIFFER,
    REASON_MOUNTS_DIFFER,
    REASON_LACKS_STRICT,
    REASON_LACKS_NETWORK_WALL,
    REASON_LOST_MOUNT,
};

struct decision {
    enum action action;
    enum reason reason;
};

struct decision reconcile(const struct wanted *wanted, const struct observed *observed);
