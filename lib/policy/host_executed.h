/* Files in a project's folder that a program on the host acts on by itself. */
#pragma once

struct host_executed_file {
    const char *path; /* from the folder; NULL ends the table */
    const char *by;   /* who runs it */
};

extern const struct host_executed_file host_executed_files[];
