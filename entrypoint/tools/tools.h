/* The tool versions that a repository names. mise reads the files; this only finds them, so that a
 * folder with none costs nothing. */
#pragma once

#include "base/base.h"

/* Lists have spaces between their items. */
struct tool {
    const char *name;  /* mise's; NULL ends the table */
    const char *alias; /* optional: its name in .tool-versions */
    const char *commands;
    const char *files;       /* its own version files */
    bool is_package_manager; /* package.json names it */
    bool is_always_offered;  /* else its commands exist only once a folder has named it */
    const char *otherwise;   /* optional: what to install if nothing names or provides it */
};
extern const struct tool tool_table[];

bool tool_has_command(const struct tool *tool, const char *command);

/* Adds the path and then the text of each file that may name the tool, for the current folder. With
 * NULL, of each that may name any tool. */
void tools_find_files(const struct tool *tool, struct strs *files);

/* These put shims on the path. The first is for PID 1, and the others run as the user. */
void tools_prepare(uid_t uid, gid_t gid);
void tools_offer_here(void);
void tools_offer_below(const char *folder); /* for it, and for each folder in it */
