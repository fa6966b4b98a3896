/* What the host remembers, under $XDG_STATE_HOME/sandbox. No container sees any of it. */
#pragma once

#include "base/base.h"

enum {
    STATE_VERSION = 1,
    LOCK_WITHOUT_BUILD_MS = 5 * 60 * 1000
};

char *state_folder(void);
char *state_path(const char *kind, const char *key); /* of a record */

/* *stored is NULL if there is none. One that is damaged, or of a newer format, is a failure; the
 * first has CODE_DAMAGED. */
bool state_load(const char *kind, const char *key, json_t **stored, struct err *err);
bool state_save(const char *kind, const char *key, json_t *stored, struct err *err);
/* For what cannot be worked out again: it is on the disk before the call returns. */
bool state_save_synced(const char *kind, const char *key, json_t *stored, struct err *err);
void state_delete(const char *kind, const char *key);

/* Waits for a lock, which lasts until the descriptor is closed. The first waits for as long as
 * the holder may need to build an image. */
int state_lock(const char *key, struct err *err);
int state_lock_shared(const char *key, struct err *err); /* with others who ask in this way */
int state_try_lock(const char *key);
int state_lock_within(const char *key, int64_t timeout_ms, struct err *err);
void state_delete_lock(const char *key); /* one that nobody will ask for again */

bool state_await_lock(int file, struct err *err); /* the same wait, for a file that is open */

/* A short file name that stands for any text. */
struct state_key {
    char text[25];
};
struct state_key state_key(const char *text);

/* Holds what containers are given of the tool's own: sockets, and what covers other files. */
char *state_shared_folder(void);

/* Makes a private folder whose path is short enough for sockets: in the state folder, if that will
 * do. */
char *state_socket_folder(const char *name, struct err *err);
