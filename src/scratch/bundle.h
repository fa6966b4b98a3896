/* Commits as a git bundle: a header, and a pack with what those commits add. */
#pragma once

#include "scratch/work.h"

struct bundle {
    const struct staging_repo *staging;
    git_oid tip;
    const char *ref;
    struct strs known;    /* commits that whoever reads it has */
    struct strs *shallow; /* optional: gets the commits whose parents the repository lacks */
};
work_writer bundle_write;

/* Writes a bundle, with the commits as a merge would make them, if the sandbox has any. */
bool bundle_save_work(const struct sandbox *sandbox, const struct scratch *scratch,
                      struct fetched_work *fetched, int folder, const char *name, struct err *err);
