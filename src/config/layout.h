/* Where things are on the host. Every path here is real: it has no link in it. */
#pragma once

#include "config/config.h"
#include "config/mount_spec.h"
#include "config/pin.h"

#include <sys/types.h>

#define RUNS_FOLDER "headless-runs"

struct layout {
    struct arena arena;
    const struct config *requested; /* what this caller's file and environment ask for */
    const struct config *config; /* in force: a sandbox that exists may keep settings of its own */
    const char *program;
    const char *checkout;       /* the one that the program was built in; NULL if it is installed */
    const char *settings_file;  /* the user's, which need not exist */
    const char *workspace_file; /* this workspace's own settings; likewise */
    const struct buf *settings_draft, *workspace_draft; /* optional: read in place of each file */
    bool is_quiet;                                      /* it warns of nothing */
    const char *workspace;
    bool workspace_is_fallback; /* ~/oss, because the default was too wide */
    const char *projects;       /* NULL if there is none */
    const char *inbox;
    const char *home;     /* NULL until layout_choose_home */
    bool is_devcontainer; /* the instance is a repository's own */
    json_t *environment;  /* optional: the devcontainer and the services in force */
    struct strs env;      /* with overrides: the environment that the config reads */
    struct strs links;    /* where each link that led to one of these lies */
};

/* Reads the settings and finds the folders. It creates nothing. overrides is optional:
 * NAME=VALUE, in place of the environment's. */
bool layout_load(struct layout *layout, const struct strs *overrides, struct err *err);
/* These replace the config in force. */
void layout_set(struct layout *layout, enum setting which, const char *text);
void layout_restore(struct layout *layout, json_t *stored, unsigned flags);
bool layout_choose_home(struct layout *layout, const struct pin *pin, const char *login,
                        struct err *err);
void layout_free(struct layout *layout);

/* The real path, with the links on the way noted for layout_check_tree. */
const char *layout_resolve(struct layout *layout, const char *path, struct err *err);

/* Refuses a tree that holds the home folder. */
bool layout_check_width(const char *tree, struct err *err);
/* Also refuses one that a container may not write: it holds the settings, or a link on which
 * another path depends. */
bool layout_check_tree(const struct layout *layout, const char *tree, struct err *err);

/* Whether path lies where a container can write by default. */
bool layout_is_exposed(const struct layout *layout, const char *path);

/* Opens a folder without following a link that a container could have made since it was resolved.
 * A non-zero mode creates it. */
int layout_open(const struct layout *layout, const char *path, mode_t mode, struct err *err);
/* Also gives it a .gitignore that hides all of it from git. */
int layout_open_ignored(const struct layout *layout, const char *path, struct err *err);

bool layout_declared_mounts(const struct layout *layout, const char *login, struct mounts *mounts,
                            struct err *err);
/* Where the sandbox shows a real path of the host's; NULL if no declared bind holds it. */
char *layout_path_inside(const struct layout *layout, const char *path);

/* The words with which an editor starts this program as it was started now: `env`, the settings of
 * the environment and each of `more`, and its path. */
void layout_own_command(const struct layout *layout, const struct strs *more, struct strs *words);

/* The first program of this name on PATH that no container could have written, or NULL. */
char *layout_find_program(const struct layout *layout, const char *name);
