/* Which files are of a kind that holds credentials, and whether one does. */
#pragma once

#include "base/buf.h"

enum file_kind {
    FILE_OTHER,
    FILE_CONFIG,      /* by its extension: it could be anyone's settings, or data */
    FILE_CREDENTIALS, /* by its name */
};

enum file_kind credential_file_kind(const char *name);

enum secrets {
    SECRETS_NONE,
    SECRETS_FILTERED, /* the secret filter removes them */
    SECRETS_WHOLE,    /* all of the file is one, or it cannot be read or filtered */
};

/* filtered is optional, and gets the file's content without its secrets. */
enum secrets credential_file_scan(const char *path, struct buf *filtered);

/* Whether it has a token of a known shape or a password in a URL, which no test data needs. */
bool credential_file_has_token(const char *path);
