/* The ways to name a repository: NAME, OWNER/NAME, HOST/OWNER/NAME, or a URL of git's. */
#pragma once

#include "base/err.h"

struct repo_name {
    const char *name;      /* fit to be one folder's name */
    const char *host_path; /* HOST/PATH, the same for all of its URLs; NULL for a bare NAME */
    const char *url;       /* NULL for a bare NAME */
};

/* What may hold a credential is refused, and is not quoted back. */
bool repo_name_parse(const char *text, struct pool *pool, struct repo_name *repo, struct err *err);

/* HOST/PATH of a remote's URL, without any credential that it holds. NULL for a local path. */
char *repo_host_path(const char *url);
