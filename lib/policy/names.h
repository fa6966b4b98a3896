/* Instance names, and the engine objects that are named after them. */
#pragma once

#include "base/mem.h"

#include <stdbool.h>

enum {
    LOGIN_MAX = 64
};

struct names {
    const char *login;
    const char *image, *builder_image, *gate_image;
    const char *container;
    const char *gate;    /* its container, and the volume that the two share */
    const char *scratch; /* a scratch sandbox's id, else NULL */
};

struct names names_for(struct pool *pool, const char *login);

/* An instance name made from a GitHub login or an OS user, which may hold what an image may not. */
char *login_from_name(const char *name);
bool login_is_valid(const char *login);

bool account_name_is_valid(const char *name);
bool account_is_enterprise_managed(const char *name);
bool volume_name_is_valid(const char *name);

/* The length of the variable name at the start of text; 0 if there is none. */
size_t variable_name_length(const char *text);
