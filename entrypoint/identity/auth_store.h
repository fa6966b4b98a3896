/* Editing the places in its volume where an agent's CLI finds a login. */
#pragma once

#include "base/err.h"
#include "base/json.h"
#include "policy/agent.h"

/* token stays empty if there is no login, as after a logout. */
bool auth_store_read(int folder, const struct auth_store *store, struct buf *token,
                     struct err *err);
/* With NULL content, it takes the login out. The rest of the file stays. */
bool auth_store_write(int folder, const struct auth_store *store, json_t *content, struct err *err);

/* A missing or empty file reads as an empty object. NULL on failure. */
json_t *auth_store_read_json(int folder, const char *name, struct err *err);
bool auth_store_write_json(int folder, const char *name, json_t *document, struct err *err);
