/* The folders in which `audit --revert` keeps what it replaces: one for each time. */
#pragma once

#include "base/err.h"
#include "base/strs.h"

char *kept_new_path(const char *workspace);
void kept_list(const char *workspace, struct strs *paths);
bool kept_remove(const char *path, struct err *err);
