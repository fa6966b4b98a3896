/* The HTTP headers whose values have parts. Both return the offset that they read up to. */
#pragma once

#include "redact/scan.h"

size_t headers_hide_authorization(struct scan *scan, size_t at);
size_t headers_hide_cookies(struct scan *scan, size_t at);
