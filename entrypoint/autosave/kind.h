/* A kind of thing that autosave watches. Each is one file, and one row in kinds.c. */
#pragma once

#include "entrypoint/autosave/autosave.h"
#include "entrypoint/autosave/items.h"

/* Beneath the home. The image's environment and npmrc send the package managers there. */
#define TOOLCHAINS ".cache/toolchains"

struct kind {
    const char *name; /* its file in a saved folder is NAME.diff */
    const char *title;
    const char *noun; /* takes an s in the plural */
    bool assigns;     /* its items read NAME=VALUE */

    /* A kind has one of these two: a snapshot to compare with the first, or its own record of
     * both sides. A failure means that the store is unreadable, which is not to say empty. */
    bool (*snapshot)(const struct autosave *autosave, struct items *items, struct err *err);
    bool (*record)(const struct autosave *autosave, struct changes *changes, struct err *err);

    /* Optional. Adds an item for each package whose origin is on record, with its version as the
     * place. It is called only if something has changed. */
    void (*origins)(const struct autosave *autosave, struct items *origins);

    /* For an item that was asked for, and added or changed. Gives the words of the command that
     * installs it and returns NULL, or returns the reason why there is no such command. */
    const char *(*replay)(const struct change *change, struct strs *command);
    const char *preamble; /* shell code that those commands need; may be NULL */
};

extern const struct kind kind_apt, kind_pip, kind_npm, kind_cargo, kind_bin, kind_variables;

/* In the order of replay, since each may need what those before it install. */
extern const struct kind *const kinds[];
extern const size_t kind_count;

/* Takes the kind's snapshot, settled. */
bool kind_snapshot(const struct kind *kind, const struct autosave *autosave, struct items *items,
                   struct err *err);
/* Fills in the origin of each item that was added or changed. */
void kind_trace(const struct kind *kind, const struct autosave *autosave, struct changes *changes);
/* Adds each of the space-separated words to a command. */
void command_add(struct strs *command, const char *words);

#define REPLAY_UNTRACED "its origin is not known, and its name may be somebody else's elsewhere"
#define REPLAY_ODD "its name, version or source is not well formed"
