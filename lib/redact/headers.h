/* The HTTP headers whose values have parts. Both return the offset that they read up to. */
#pragma once

#include "redact/scan.h"

size_t hide_authorization(struct scan *scan, size_t at);
size_t hide_cookies(struct scan *scan, size_t at);
