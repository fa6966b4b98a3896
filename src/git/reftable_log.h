/* The reflogs in a reftable, which libgit2 cannot read. Git's technical/reftable has the format. */
#pragma once

#include "base/buf.h"
#include "base/err.h"
#include "base/strs.h"

/* Adds the table's entries as lines of a reflog file, the newest of each ref first. */
bool reftable_read_logs(const struct buf *table, struct strs *of_head, struct strs *of_branches,
                        struct err *err);
