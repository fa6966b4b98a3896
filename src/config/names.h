/* The names and labels that a caller gives to runs and scratch sandboxes. */
#pragma once

#include "base/base.h"

enum {
    ID_PREFIX_MIN = 4
};

/* kind is for the message, as "a run". */
bool name_check(const char *name, const char *kind, struct err *err);

/* A name's file says what has the name, and is the lock for giving it. */
struct name_file {
    int fd;
    char id[64];           /* "" if it was never given. What it names may be gone */
    struct digest request; /* of what was asked for */
};
#define NAME_FILE_NONE ((struct name_file){.fd = -1})
#define OWNED_NAME_FILE CLEANUP(name_unlock)

/* Names are unique within a scope, which is any text. */
struct name_file name_read(const char *scope, const char *name); /* with no lock */
bool name_lock(const char *scope, const char *name, struct name_file *file, struct err *err);
void name_unlock(struct name_file *file);
/* It is on the disk when this returns. */
bool name_give(struct name_file *file, const char *id, struct digest request, struct err *err);
void name_remove(const char *scope, const char *name, const char *id); /* if that still has it */
void name_remove_scope(const char *scope);

/* The one of ids that starts with text, or NULL. With several, err is set and *is_ambiguous. */
const char *id_by_prefix(const struct strs *ids, const char *text, bool *is_ambiguous,
                         struct err *err);

/* Each of given is KEY=VALUE. The result is an object, or NULL after a failure. */
json_t *labels_parse(const struct strs *given, struct err *err);
/* Each of filters is KEY=VALUE or KEY, and all have to match. */
bool labels_match(json_t *labels, const struct strs *filters);
