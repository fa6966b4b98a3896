/* Has PID 1 check the plan's mounts, and decides what a missing one means. */
#pragma once

#include "instance/channel.h"
#include "instance/sandbox.h"
#include "mounts/walls.h"

enum mount_check_level {
    CHECK_HIDDEN,     /* only that hidden files have their mounts */
    CHECK_WALLS,      /* every wall, and hidden files by other spellings too */
    CHECK_STARTED,    /* also every other bind */
    CHECK_EVERYTHING, /* every wall, by every spelling */
};

/* Adds the fields of a SETUP or PROBE. Only with shares_kernel do inodes mean the same inside. */
void mount_check_request(const struct layout *layout, const struct mount_plan *plan,
                         enum mount_check_level level, bool shares_kernel, struct buf *payload);

/* Targets, from PID 1's answer. */
struct mount_report {
    struct strs broken;        /* the mount is missing, or is another */
    struct strs case_bypassed; /* it is there, and another spelling of the path gets round it */
    bool is_thorough; /* else PID 1 is of a version that knows no mount from its surroundings */
    bool is_cut;      /* there were too many to list */
    bool is_idle;     /* nothing runs in the sandbox */
};
#define OWNED_MOUNT_REPORT CLEANUP(mount_report_free)

void mount_report_read(const struct frame *reply, bool through_relay, struct mount_report *report);
bool mount_report_lacks(const struct mount_report *report, const struct mount *mount);
void mount_report_free(struct mount_report *report);

struct mount_check {
    const struct sandbox *sandbox;
    const struct mount_plan *plan;
    json_t *container;
    bool just_started;
    bool may_restart;            /* if it is idle */
    const struct mount *lacking; /* filled in, with a refusal: a new start would cure it */
};

/* Refuses, or goes on and names once what is left unprotected. */
bool mount_check_evaluate(struct mount_check *check, const struct mount_report *report,
                          struct err *err);
