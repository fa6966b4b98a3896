#pragma once

#include "protocol/conn.h"
#include "protocol/run.h"

/* The working folder from before the command, which could put a link in its place. */
struct workdir {
    int fd;
    char *real_path;
};
#define OWNED_WORKDIR CLEANUP(workdir_close)

struct workdir workdir_open(const struct run_request *request);
void workdir_close(struct workdir *workdir);

/* Sends the regular files below the working folder that match the request's globs, and counts in
 * result those that it leaves out. No link is followed. Returns false if the host is gone. */
bool artifacts_send(struct conn *conn, const struct run_request *request,
                    const struct workdir *workdir, struct run_result *result);
