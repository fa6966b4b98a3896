/* A snapshot of one kind of thing, and the difference between two. */
#pragma once

#include "base/buf.h"
#include "base/err.h"

enum {
    ITEM_FIELDS = 8,
    ITEMS_MAX = 100000,
};

/* In a list no field is NULL. Place and name identify an item; any other difference but in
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
    struct pool strings;
};
#define OWNED_ITEMS CLEANUP(items_free)

void items_add(struct items *list, struct item item); /* copies the strings */
/* Sorts the list. Of items with one identity, the last added wins. */
void items_sort_unique(struct items *list);
struct item *items_find(const struct items *settled, const char *location, const char *name);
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

/* Fills in the changes from their two settled lists. */
void changes_find(struct changes *changes);
const struct item *change_subject(const struct change *change); /* after, else before */
void changes_free(struct changes *changes);
