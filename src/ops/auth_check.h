/* Whether an agent's CLI works inside. Its status command passes a dead token, so it is asked a
 * real question. */
#pragma once

#include "base/json.h"
#include "run/dispatch.h"

/* Brings the sandbox up. *rows has each provider's name, status, login and detail; *ok says
 * whether one works and none that is wanted fails. base gives the variables. */
bool auth_check_run(struct sandbox *sandbox, const struct run_request *base, json_t **rows,
                    bool *ok, struct err *err);
