/* The settings in force: the shipped file, then the user's, then the environment. */
#pragma once

#include "base/strs.h"
#include "config/envfile.h"
#include "config/setting_table.h"
#include "policy/network.h"

#include <stdint.h>

#define MOUNT_PREFIX "SANDBOX_MOUNT_"

struct settings {
    struct pool pool;
    const char *values[SETTING_COUNT]; /* checked; NULL if nothing sets it */
    struct envfile_entries mounts;     /* one for each name, not yet expanded */
    struct strs file_variables;        /* the file's own variables, as NAME=VALUE */
    struct envfile_entries unused;     /* those of them that no value uses */
    bool from_env[SETTING_COUNT];
    bool file_is_strict;
    struct strs overruled;    /* the variables that yielded to that */
    const char *host_ca_file; /* what SSL_CERT_FILE names; NULL if there is none to trust */
    char *const *env;
    const char *default_workspace;
};
#define OWNED_SETTINGS CLEANUP(settings_free)

struct settings_sources {
    const char *file; /* the user's file, for messages and relative paths */
    const char *bytes;
    size_t length;
    char *const *env;
    const char *default_workspace; /* what $SANDBOX_WORKSPACE gives until something sets it */
};

bool settings_read(const struct settings_sources *sources, struct settings *settings,
                   struct err *err);
void settings_free(struct settings *settings);

const char *setting(const struct settings *settings, enum setting which); /* "" if it is unset */
void setting_list(const struct settings *settings, enum setting which, struct strs *items);
int64_t setting_number(const struct settings *settings, enum setting which,
                       bool (*parse)(const char *, int64_t *)); /* 0 if it is unset */

enum network settings_network(const struct settings *settings);

/* What $name gives in a value, with the settings as context. NULL if it is unset. */
const char *settings_variable(const void *context, const char *name);
