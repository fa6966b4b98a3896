/* Every setting, and which values it takes. Defaults are in mounts.env. */
#pragma once

#include "base/err.h"

enum setting {
    SET_LOGIN,
    SET_ACCOUNT,
    SET_WORKSPACE,
    SET_HOME_DIR,
    SET_INBOX_DIR,
    SET_PROJECTS_DIR,
    SET_REFUSE_PATTERNS,
    SET_ENV_ALLOWLIST,
    SET_GIT_NAME,
    SET_GIT_EMAIL,
    SET_GITHUB_API,
    SET_BASE_IMAGE,
    SET_BUILDER_IMAGE,
    SET_PACKAGES,
    SET_CA_FILE,
    SET_HOSTS,
    SET_PORTS,
    SET_MEMORY,
    SET_CPUS,
    SET_PIDS,
    SET_TRANSPORT,
    SET_LOG_LIMIT,
    SET_AUTOSAVE_SECONDS,
    SET_LLM,
    SET_LLM_PERMIT,
    SET_SKILLS,
    SET_HIDE,
    SET_REVEAL,
    SET_NETWORK,
    SET_ALLOW,
    SET_MASK,
    SET_PUSH_OWNERS,
    SET_GITHUB_PERMIT,
    SET_BLOCK,
    SET_STRICT,
    SETTING_COUNT,
};

enum setting_shape {
    SHAPE_TEXT,
    SHAPE_LIST,           /* checked item by item, and kept with single spaces between */
    SHAPE_FILE_LIST,      /* a list whose items may hold spaces; kept one to a line */
    SHAPE_PATH,           /* a relative one starts at the file's folder, or the current one */
    SHAPE_WORKSPACE_PATH, /* a relative one starts at the workspace */
};

struct setting_row {
    const char *name;
    enum setting_shape shape;
    bool empty_is_off;                           /* else an empty value means the default */
    bool (*check)(char *value, struct err *err); /* optional; may tidy the value in place */
};

extern const struct setting_row setting_rows[SETTING_COUNT];
