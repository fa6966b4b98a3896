/* The pieces of URLs and of HTTP credentials that several checks have to read alike. */
#pragma once

#include "base/buf.h"

/* A URL of git's, SCHEME://[USER@]HOST[:PORT]/PATH or [USER@]HOST:PATH. All point into it. */
struct url_parts {
    bool has_scheme;
    const char *user; /* after the scheme; the same as host if there is no user */
    const char *host; /* and all that follows it */
};
struct url_parts url_split(const char *url);

/* Undoes %XX. False if there was a bad escape, which is kept, or a NUL, which is dropped. */
bool url_decode(const char *bytes, size_t length, struct buf *out);

/* Decodes the credential of Basic authentication. Returns the user, or NULL if it is malformed.
 * *password points into the same allocation. */
char *url_decode_basic_auth(const char *encoded, const char **password);
