/* What a repository's own environment needs inside: links, and the variables of its commands. */
#pragma once

#include "entrypoint/process/process.h"

bool devcontainer_serve(struct conn *conn, const struct frame *request, struct user user,
                        struct err *err);
bool links_make(const struct frame *request, struct user user, struct buf *report, struct err *err);
