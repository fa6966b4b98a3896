/* Names that come from a repository which we do not trust. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum {
    GIT_NAME_MAX = 255
};

/* Why an entry of a tree may not be checked out on Linux, macOS or Windows; NULL if it may. */
const char *git_name_problem(const char *name, size_t length, bool is_link);

/* A remote's address without its credentials; NULL if it names no other machine. */
char *git_url_public(const char *url);
