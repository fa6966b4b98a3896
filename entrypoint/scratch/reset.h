/* The steps that a fill adds where the clone is a snapshot's, in their order. */
#pragma once

#include "base/base.h"

bool reset_folders(struct err *err); /* as root, before anything has run in the sandbox */

/* As the user, in the clone. */
void reset_config(void);
/* So that the checkout leaves equal files alone, and builds stay up to date. */
bool reset_index(const char *tree, struct err *err);
bool reset_other_files(struct err *err);
