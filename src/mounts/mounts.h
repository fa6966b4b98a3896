/* What is mounted into a sandbox, what is hidden and protected there, and the check from inside. */
#pragma once

#include "instance/instance.h"

/* One walk over the mounted folders, for what needs protecting there. */

/* Each list holds paths with no link in them. */
struct mount_scan {
    struct strs repositories;         /* in the workspace and in other writable binds */
    struct strs project_repositories; /* in the projects folder */
    struct strs hidden;               /* files and folders that must read as empty */
    struct strs hidden_but_committed; /* of those, files that the history has as they are */
    struct strs filtered;             /* files that must read without their secrets */
    struct strs executed; /* in strict mode: untracked files that a host program runs by itself */
    /* Folders that we cannot list, and root inside could, or that lie past the limit on depth. */
    struct strs hidden_whole; /* where there may be files to hide, so they are hidden whole */
    struct strs unlisted;     /* elsewhere */
    /* "INODE.CTIME PATH" of each file and folder whose change could make a credential readable. If
     * there are too many, also the time at which the list expires. */
    struct strs watched;
    struct strs watched_if_room; /* the less likely ones, until the walk has ended */
    size_t watched_bytes;
};

/* Whether path lies in the projects folder, and not in a workspace that the folder holds. */
bool mount_scan_is_work(const struct layout *layout, const char *path);
/* By the names on its way from the projects folder, such as node_modules. */
bool mount_scan_is_in_dependencies(const char *folder);

/* SANDBOX_HIDE's globs. One with a slash in it starts at top, which may be NULL. */
void mount_scan_globs(const struct config *config, struct strs *globs);
void mount_scan_revealed_globs(const struct config *config, struct strs *globs);

/* What SANDBOX_HIDE and SANDBOX_REVEAL keep out of a copy: a scratch sandbox or a build. */
struct hide_rules {
    const struct layout *layout;
    const char *top;
    struct strs hidden, revealed;
    bool hides_by_default; /* SANDBOX_HIDE is not set and empty */
};
struct hide_rules hide_rules_for(const struct layout *layout, const char *top);
void hide_rules_free(struct hide_rules *rules);
bool hide_rules_match(const struct hide_rules *rules, const char *path);
bool hide_rules_match_envrc(const struct hide_rules *rules, const char *path);
/* A file in the projects folder that a mount would show only without its secrets. */
bool hide_rules_match_credential(const struct hide_rules *rules, const char *path);

/* The plan: the mounts that the settings declare, checked, and the walls on top. */

struct mount_plan {
    struct mounts mounts;
    struct mount_scan scan;
    const char *copies;                 /* the folder of this instance's private copies */
    struct strs unprotected;            /* what should have a mount and cannot */
    struct strs unprotected_walls;      /* for each of those, the wall's name */
    size_t tracked_hooks;               /* hooks folders that git tracks, and so has to write */
    struct strs outside_worktrees;      /* the host's, of repositories that are mounted */
    struct strs worktrees_without_repo; /* their repository is not mounted, so git fails there */
};
#define OWNED_PLAN CLEANUP(mount_plan_free)

/* Creates nothing on disk. engine_socket is optional. */
bool mount_plan_make(struct layout *layout, const char *login, const char *engine_socket,
                     struct mount_plan *plan, struct err *err);
void mount_plan_free(struct mount_plan *plan);

/* Outside open mode, the volumes where gh and the agents keep their logins have this suffix. */
#define MASKED_SUFFIX "-masked"
bool mount_holds_credentials(const struct mount *mount);

/* Creates, as the user, what the engine would otherwise create as root. */
bool mount_plan_prepare(const struct layout *layout, const struct mount_plan *plan,
                        struct err *err);
/* The part of mount_plan_prepare that also updates a running sandbox: the private copies. */
bool mount_plan_refresh(const struct layout *layout, const struct mount_plan *plan,
                        struct err *err);

/* Whether a container can write the host's path through a declared bind. */
bool mount_plan_exposes(const struct mount_plan *plan, const char *path);

/* Fails if the engine cannot see a folder that the plan needs. It asks a container of image. */
bool mount_plan_check_shared(const struct sandbox *sandbox, const struct mount_plan *plan,
                             const char *image, struct err *err);

char *mount_plan_empty_file(void);
char *mount_plan_gh_config_folder(void);
/* Where a CLI keeps its login and settings on the host. */
char *mount_plan_agent_folder(enum agent_id id);

/* Nothing of the host's: only the tmpfs that credentials pass through. */
void mount_plan_for_scratch(struct mount_plan *plan);

/* Deletes the workspace's list of hidden files, and its private copies. */
void mount_state_delete(const struct layout *layout);

/* Adds a read-only mount for each skill and instruction file in SANDBOX_SKILLS. */
bool skills_add(struct layout *layout, struct mounts *mounts, struct err *err);
/* Whether a file of this name keeps a skill from being mounted. */
bool skills_name_is_credential(const char *name);

/* The walls: mounts that protect parts of the declared binds. */

struct wall {
    const char *name;    /* a mount's `protects`, and a line of `verify` */
    const char *promise; /* what holds while it stands */
    /* A running sandbox that lacks a required wall is refused. Lacking another, it is only warned
     * of: the audit watches the same things. */
    bool is_required;
    /* Outside strict mode .git/config is writable, so the wall would add nothing there, and it
     * would break ordinary tools. */
    bool is_strict_only;
};

enum wall_id {
    WALL_LAUNCHER,
    WALL_RECORDS,
    WALL_HIDDEN,
    WALL_HOOKS,
    WALL_PROJECTS,
    WALL_GIT_FOLDERS,
    WALL_EXECUTED,
    WALL_WORKTREES,
    WALL_GIT_CONFIG,
    WALL_COUNT,
};

extern const struct wall walls[WALL_COUNT];

const struct wall *wall_of(const struct mount *mount); /* NULL if it belongs to no wall */

/* Notes the plan's private hooks folders that lie in a working tree. */
void mount_hooks_save(const struct mount_plan *plan);
/* Writes their tracked files to the host's folders: each version once, and over no later edit. */
void mount_hooks_write_back(const struct layout *layout, const char *login);

/* A repository that is deleted inside leaves its mount points behind. The first call notes the
 * plan's, and the second removes those whose repository is gone. */
void mount_leftovers_save(const struct layout *layout, const char *login,
                          const struct mount_plan *plan);
void mount_leftovers_remove(const struct layout *layout, const char *login);

/* How an existing container's mounts compare with the plan. Repositories come and go while a
 * sandbox is up, and a container's mounts cannot change. */

bool mount_diff_has_target(const struct container_info *container,
                           const char *target); /* from whatever source */

struct mount_diff {
    bool has_missing;    /* it lacks a mount of the plan */
    bool lacks_required; /* one of a required wall, or an entry of a replaced folder */
    bool has_stale;      /* it mounts something that is no longer in the plan */
};

struct mount_diff mount_diff_of(const struct container_info *container,
                                const struct mount_plan *plan);

/* A plain `docker restart` mounts every source again by its path, unchecked: a stale one may by
 * then lead through a link. key names the instance. */
bool mount_diff_save_start(const char *key, const struct container_info *container,
                           const struct mount_plan *plan, struct err *err);
bool mount_diff_is_our_start(const char *key, const struct container_info *container);
void mount_diff_delete_start(const char *key);

/* What has become of the host's file under a mount since that start. */
enum source_state {
    SOURCE_UNCHANGED,
    SOURCE_WRITTEN,
    SOURCE_REPLACED,
    SOURCE_NEW,
};

/* PID 1's check of the plan's mounts, and what a missing one means. */

enum mount_check_level {
    CHECK_HIDDEN,     /* only that hidden files have their mounts */
    CHECK_WALLS,      /* every wall and volume in a bind; hidden files by other spellings too */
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
    bool is_thorough;          /* else an older PID 1 answered, which cannot tell a missing mount */
    bool is_cut;               /* there were too many to list */
    bool is_idle;              /* nothing runs in the sandbox */
};
#define OWNED_MOUNT_REPORT CLEANUP(mount_report_free)

void mount_report_read(const struct frame *reply, struct mount_report *report);
bool mount_report_lacks(const struct mount_report *report, const struct mount *mount);
void mount_report_free(struct mount_report *report);

struct mount_check {
    const struct sandbox *sandbox;
    const struct mount_plan *plan;
    const struct container_info *container;
    bool just_started;
    bool may_restart;               /* if it is idle */
    const struct mount *lost_mount; /* filled in, with a refusal: a restart would mount it */
};

/* Refuses, or goes on and prints each unprotected path once for each start. */
bool mount_check_evaluate(struct mount_check *check, const struct mount_report *report,
                          struct err *err);

/* Notices a credential that becomes readable while the sandbox is up: a file that the host replaces
 * loses its mount, and a new one has none. */

/* With a plan whose hidden files PID 1 has just confirmed. */
bool credential_watch_save(const struct sandbox *sandbox, const struct mount_plan *plan,
                           struct err *err);
/* Whether nothing that could hold a credential has changed since. */
bool credential_watch_is_current(const struct sandbox *sandbox);
void credential_watch_delete(const struct sandbox *sandbox);

/* Checks in the background for as long as a command runs, and pauses the sandbox if it has to. */
void credential_watch_start(struct job *job, struct sandbox *sandbox,
                            const struct sandbox_address *address);
/* The same in a process that lasts as long as the container, for tmux, servers and editors. */
void credential_watch_leave_running(struct sandbox *sandbox, const struct sandbox_address *address);

bool credential_watch_has_paused(const struct sandbox *sandbox);
/* Refuses if the file for which the sandbox was paused is still to be hidden. */
bool credential_watch_allow_unpause(const struct sandbox *sandbox, const struct mount_plan *plan,
                                    struct err *err);
