/* The services that the settings declare: SANDBOX_SERVICE_NAME="IMAGE [VARIABLE=VALUE]... [-- CMD]"
 */
#pragma once

#include "config/config.h"

/* [{name, image, environment, command}], or NULL. */
json_t *service_specs_read(const struct config *config, struct err *err);
