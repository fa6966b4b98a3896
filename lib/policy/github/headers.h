/* A request's headers and parameters: whose credentials they carry, and whether they could make
 * GitHub read the request otherwise than the gate does. Each refusal adds a line to `why`. */
#pragma once

#include "policy/github/wall.h"

bool github_check_headers(const struct github_wall *wall, const struct github_request *request,
                          struct buf *why);
/* `parameters` are as form_parse gives them, from the query or from a body. */
bool github_check_parameters(const struct strs *parameters, enum github_host host, struct buf *why);

/* Whether a server could read the body as a form. */
bool github_body_is_form(const struct github_request *request);
/* Whether the body's bytes are its text: not compressed, in parts or in another character set. */
bool github_check_body_readable(const struct github_request *request, struct buf *why);
