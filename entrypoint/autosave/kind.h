/* What the kinds of saved things (apt.c, pip.c and so on) are written with. */
#pragma once

#include "entrypoint/autosave/autosave.h"

/* A snapshot of one kind of thing, and the difference between two. */

enum {
    ITEM_FIELDS = 8,
    ITEMS_MAX = 100000,
};

/* In a list no field is NULL. Location and name identify an item; any other difference but in
 * the origin is a change. */
struct item {
    union {
        struct {
            const char *location; /* which of the kind's stores holds it; "" for the usual one */
            const char *name;
            const char *version; /* for a variable, its value */
            const char *detail;
            const char *source;      /* where it came from, unless that is the usual registry */
            const char *text;        /* a small text file's content */
            const char *fingerprint; /* compared, and never shown */
            const char *origin;      /* for replay: where its name was looked up; "" if unknown */
        };
        const char *fields[ITEM_FIELDS];
    };
    bool dependency; /* it came with something else, and nobody asked for it */
    bool absent;     /* cancels an earlier item of the same identity */
    size_t order;
};

struct items {
    struct item *items;
    size_t count;
    bool overflowed; /* ITEMS_MAX was passed */
    struct arena strings;
};
#define OWNED_ITEMS CLEANUP(items_free)

void items_add(struct items *list, struct item item); /* copies the strings */
/* Sorts the list. Of items with one identity, the last added wins. */
void items_sort_unique(struct items *list);
struct item *items_find(const struct items *sorted, const char *location, const char *name);
void items_free(struct items *list);

void items_encode(const struct items *list, struct buf *out);
bool items_decode(const struct buf *encoded, struct items *list);

struct change {
    struct item *before; /* NULL: added */
    struct item *after;  /* NULL: removed */
    bool filtered;       /* a secret was taken out of `after` */
};

struct changes {
    struct change *items; /* they point into the two lists */
    size_t count;
    struct items before, after;
};

/* Fills in the changes from their two sorted lists. */
void changes_find(struct changes *changes);
const struct item *change_subject(const struct change *change); /* after, else before */
void changes_free(struct changes *changes);

/* A kind of thing that autosave watches. Each is one file, and one row in `kinds`. */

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
     * location. It is called only if something has changed. */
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

/* Takes the kind's snapshot, sorted. */
bool kind_snapshot(const struct kind *kind, const struct autosave *autosave, struct items *items,
                   struct err *err);
/* Fills in the origin of each item that was added or changed. */
void kind_find_origins(const struct kind *kind, const struct autosave *autosave,
                       struct changes *changes);

#define REPLAY_NO_ORIGIN "its origin is not known, and its name may be somebody else's elsewhere"
#define REPLAY_MALFORMED "its name, version or source is not well formed"

/* Reading files that other programs own, and may be writing or may have damaged. */

enum {
    SCAN_DATABASE_MAX = 32 << 20,
    SCAN_JSON_MAX = 4 << 20,
};

/* Appends to paths what matches the pattern beneath base, in order. Wildcards match no hidden
 * name. */
void scan_paths(const char *base, const char *pattern, struct strs *paths);

/* These follow links, and read only regular files. A missing file reads as empty. */
bool scan_file(const char *path, size_t limit, struct buf *out, struct err *err);
void scan_head(const char *path, struct buf *out); /* the first 4 KiB, or nothing */
json_t *scan_json(const char *path);               /* NULL if it is missing or damaged */

/* Text in the form of mail headers: "Name: value" lines, with an empty line after each stanza. */
struct stanza_field {
    const char *name;
    const char *value; /* of its first line; "" if the stanza lacks it */
};
/* Reads the stanza at the cursor, cutting the text up in place. False once none is left. */
bool scan_stanza(char **cursor, struct stanza_field *fields, size_t count);

/* Whether text starts with a letter or digit, and goes on with those and the others given. */
bool scan_is_word(const char *text, const char *others);

/* What interactive shells record through /etc/sandbox/autosave.bash, in the state folder:
 *   shells/variables          NAME, OLD and NEW, each ended by a NUL; a value is "=text" or "-"
 *   shells/START.ID.history   one shell's history file, with time stamps; START is in seconds */

#define SHELLS "shells"
#define SHELLS_VARIABLES "variables"

/* Tells the redactor every value that a secret-named variable has had. */
void variables_add_secrets(const struct autosave *autosave);

struct history {
    struct buf text; /* every shell's commands in order of time, filtered */
    size_t count;
};
void history_read(const struct autosave *autosave, struct history *history);
/* Keeps a copy in the home, for the up arrow of later shells. */
void history_save_copy(const struct autosave *autosave, const struct history *history);
