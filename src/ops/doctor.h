#pragma once

#include "base/json.h"

/* {ok, checks: [{name, status, detail, cure}], layout: {...}}. It changes nothing. */
json_t *doctor_run(void);
