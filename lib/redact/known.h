/* Exact values that the caller has named, in the forms that they may travel in. */
#pragma once

#include "base/buf.h"
#include "redact/view.h"

struct known {
    struct buf forms;
    struct piece *pieces; /* of the forms; each is looked for by itself */
    size_t count;
    size_t stride;
    struct known_index *index;
    struct view decoded;
};

void known_add(struct known *known, struct text secret);
void known_find(struct known *known, const struct view *line, struct spans *hidden);
void known_free(struct known *known);
