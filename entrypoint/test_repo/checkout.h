#pragma once

#include "policy/repo_name.h"

/* The path of the repository's checkout, which is cloned if there is none. Nothing that was there
 * before is changed. account owns a bare NAME, and may be empty. */
char *checkout_ensure(const struct repo_name *repo, const char *account, struct err *err);
