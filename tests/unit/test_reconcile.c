#include "unit.h"

#include "sandbox/reconcile.h"

#define STOPPED .state = CONTAINER_STOPPED
#define RUNNING .state = CONTAINER_RUNNING
#define LOST_IDLE RUNNING, .lost_mount = true, .is_idle = true
#define GATED .isolation = {NETWORK_ALLOWLIST, false}
#define STRICT .isolation = {NETWORK_ALLOWLIST, true}

static const struct row {
    const char *name;
    struct wanted wanted;
    struct observed observed;
    enum action action;
    enum reason reason;
} rows[] = {
    {"none", {.recreate = false}, {.state = CONTAINER_NONE}, ACTION_START, REASON_NOT_UP},
    {"none, recreate", {.recreate = true}, {.state = CONTAINER_NONE}, ACTION_START, REASON_NOT_UP},
    {"never started",
     {.recreate = false},
     {.state = CONTAINER_CREATED},
     ACTION_START,
     REASON_NOT_UP},
    {"stopped", {.recreate = false}, {STOPPED}, ACTION_START, REASON_NOT_UP},
    {"stopped, other settings",
     {GATED},
     {STOPPED, .settings_differ = true},
     ACTION_REPLACE,
     REASON_SETTINGS_DIFFER},
    {"stopped, new repository",
     {.recreate = false},
     {STOPPED, .mounts.has_missing = true},
     ACTION_REPLACE,
     REASON_MOUNTS_DIFFER},
    {"stopped, old mount",
     {.recreate = false},
     {STOPPED, .mounts.has_stale = true},
     ACTION_REPLACE,
     REASON_MOUNTS_DIFFER},
    {"running", {.recreate = false}, {RUNNING}, ACTION_KEEP, REASON_CURRENT},
    {"paused", {.recreate = false}, {.state = CONTAINER_PAUSED}, ACTION_KEEP, REASON_CURRENT},
    {"other settings",
     {.recreate = false},
     {RUNNING, .settings_differ = true},
     ACTION_KEEP,
     REASON_SETTINGS_DIFFER},
    {"recreate", {.recreate = true, STRICT}, {RUNNING}, ACTION_REPLACE, REASON_RECREATE},
    {"open, gate wanted", {GATED}, {RUNNING}, ACTION_REFUSE, REASON_LACKS_NETWORK_WALL},
    {"gated, strict wanted", {STRICT}, {RUNNING, GATED}, ACTION_REFUSE, REASON_LACKS_STRICT},
    {"higher walls than wanted",
     {.recreate = false},
     {RUNNING, STRICT},
     ACTION_KEEP,
     REASON_CURRENT},
    {"old mount",
     {.recreate = false},
     {RUNNING, .mounts.has_stale = true},
     ACTION_KEEP,
     REASON_CURRENT},
    {"old mount, docker restart",
     {.recreate = false},
     {RUNNING, .mounts.has_stale = true, .started_elsewhere = true},
     ACTION_REPLACE,
     REASON_MOUNTS_DIFFER},
    {"lost mount", {.recreate = false}, {LOST_IDLE}, ACTION_RESTART, REASON_LOST_MOUNT},
    {"lost mount, busy",
     {.recreate = false},
     {RUNNING, .lost_mount = true},
     ACTION_REFUSE,
     REASON_LOST_MOUNT},
    {"lost mount after a start",
     {.recreate = false},
     {LOST_IDLE, .just_started = true},
     ACTION_REFUSE,
     REASON_LOST_MOUNT},
    {"lost mount, other settings",
     {.recreate = false},
     {LOST_IDLE, .settings_differ = true},
     ACTION_REFUSE,
     REASON_LOST_MOUNT},
    {"lost mount, and an old one",
     {.recreate = false},
     {LOST_IDLE, .mounts.has_stale = true},
     ACTION_REPLACE,
     REASON_LOST_MOUNT},
    {"lost mount, new hidden file",
     {.recreate = false},
     {LOST_IDLE, .mounts.has_missing = true, .mounts.lacks_required = true},
     ACTION_REPLACE,
     REASON_LOST_MOUNT},
    {"lost mount, new hooks",
     {.recreate = false},
     {LOST_IDLE, .mounts.has_missing = true},
     ACTION_RESTART,
     REASON_LOST_MOUNT},
    {"lost mount, new hooks, strict",
     {STRICT},
     {LOST_IDLE, STRICT, .mounts.has_missing = true},
     ACTION_REPLACE,
     REASON_LOST_MOUNT},
    {"scratch, stopped",
     {.keeps_container = true},
     {STOPPED, .settings_differ = true},
     ACTION_START,
     REASON_NOT_UP},
    {"scratch, running",
     {.keeps_container = true},
     {RUNNING, .settings_differ = true},
     ACTION_KEEP,
     REASON_CURRENT},
    {"scratch, lost mount",
     {.keeps_container = true},
     {LOST_IDLE, .mounts.has_stale = true},
     ACTION_REFUSE,
     REASON_LOST_MOUNT},
};

static void each_state_has_its_action(void **state)
{
    (void)state;
    for (const struct row *row = rows; row < rows + COUNT(rows); row++) {
        struct decision decision = reconcile(&row->wanted, &row->observed);
        if (decision.action != row->action || decision.reason != row->reason)
            fail_msg("%s: action %d, reason %d", row->name, decision.action, decision.reason);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(each_state_has_its_action)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
