/* The process's own environment. */
#pragma once

extern char **environ; /* NOLINT(readability-redundant-declaration): macOS declares it nowhere */

const char *env_text(const char *name); /* "" if it is unset */
const char *env_home(void);
const char *env_user(void);

/* The folder that a variable such as XDG_STATE_HOME names, else below_home in the home folder. */
char *env_folder(const char *variable, const char *below_home);

/* path with a leading ~ expanded, and made absolute from folder, or with NULL the current one. */
char *env_absolute(const char *path, const char *folder);
