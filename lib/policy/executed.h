/* Files in a project's folder that a program on the host acts on by itself. */
#pragma once

struct executed_file {
    const char *path; /* from the folder; NULL ends the table */
    const char *by;   /* who runs it */
};

extern const struct executed_file executed_files[];
