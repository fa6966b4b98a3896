/* One walk over the workspace and the projects folder, for what needs protecting there. */
#pragma once

#include "workspace/layout.h"

/* Each list holds paths with no link in them. */
struct survey {
    struct strs repositories;         /* in the workspace */
    struct strs project_repositories; /* in the projects folder */
    struct strs hidden;               /* files and folders that must read as empty */
    struct strs executed;             /* untracked files that a host program runs by itself */
    /* Folders that we cannot list, and root inside could. */
    struct strs masked;   /* where there may be files to hide, so they are hidden whole */
    struct strs unlisted; /* elsewhere */
};

bool survey_make(const struct layout *layout, struct survey *survey, struct err *err);
void survey_free(struct survey *survey);

/* SANDBOX_HIDE's globs. One with a slash in it starts at top, which may be NULL. */
void survey_globs(const struct settings *settings, struct strs *globs);
bool survey_glob_matches(const char *glob, const char *top, const char *path);
