/* Which files are of a kind that holds credentials, and whether one does. */
#pragma once

#include "base/buf.h"

enum file_kind {
    FILE_OTHER,
    FILE_CONFIG,      /* by its extension: it could be anyone's settings, or data */
    FILE_CREDENTIALS, /* by its name */
};

/* A backup, such as .npmrc.bak, is of its original's kind. */
enum file_kind credential_file_kind(const char *name);
/* Whether any file in a folder of this name may be a credential, as in .ssh. */
bool credential_folder_is_named(const char *name);

enum secrets {
    SECRETS_NONE,
    SECRETS_FILTERED, /* the secret filter removes them */
    SECRETS_WHOLE,    /* all of the file is one, or it cannot be read or filtered */
};

/* filtered is optional, and gets the file's content without its secrets. */
enum secrets credential_file_scan(const char *path, struct buf *filtered);

/* Whether it has a token of a known shape or a password in a URL, which no test data needs. */
bool credential_file_has_token(const char *path);
/* For a text file of any name: the same, or a private key. */
bool credential_file_has_token_or_key(const char *path);
