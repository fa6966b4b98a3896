/* A line with its escapes resolved, and the way back to the line's own offsets. The rules read a
 * view, so that none of them has to know about colour. */
#pragma once

#include "redact/spans.h"
#include "redact/text.h"

enum view_kind {
    VIEW_PLAIN,   /* no colour sequences; JSON's \/ and \u003d decoded */
    VIEW_PERCENT, /* %3D decoded */
};

struct view {
    enum view_kind kind;
    struct text source;
    struct text text; /* the source itself if seam_count is 0 */
    char *copy;
    struct seam *seams;
    size_t seam_count;
    size_t room;
};

void view_read(struct view *view, struct text source);
void view_free(struct view *view);

struct span view_to_source(const struct view *view, struct span span);
size_t view_from_source(const struct view *view, size_t at);
bool view_follows_escape(const struct view *view, size_t at);

/* The length of the colour sequence that begins here, else 0. */
size_t view_colour_length(struct text text, size_t at);
