/* The stretches of a line that are to be replaced. */
#pragma once

#include <stddef.h>

#define REDACTED "[REDACTED]"

struct span {
    size_t start;
    size_t end;
};

struct spans {
    struct span *items;
    size_t count;
    size_t room;
};

void spans_add(struct spans *spans, size_t start, size_t end);
void spans_merge(struct spans *spans); /* sorts them, and joins those that touch */
/* Follows the text when its first `length` bytes are dropped. */
void spans_drop(struct spans *spans, size_t length);
void spans_free(struct spans *spans);
