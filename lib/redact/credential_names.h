/* Which files are of a kind that holds credentials. */
#pragma once

#include "base/base.h"

enum file_kind {
    FILE_OTHER,
    FILE_CONFIG,      /* by its extension: it could be anyone's settings, or data */
    FILE_CREDENTIALS, /* by its name */
};

/* A backup, such as .npmrc.bak, is of its original's kind. */
enum file_kind credential_file_kind(const char *name);
/* Whether any file in a folder of this name may be a credential, as in .ssh. */
bool credential_folder_is_named(const char *name);
bool credential_file_is_key_store(const char *name);

/* As in .vault-token and master.key: nothing around it says what it is. */
bool credential_text_is_bare_secret(const char *text);
