/* One pass over a line. Each rule registers the few bytes that it starts from, and is called only
 * where they stand. */
#pragma once

#include "redact/redact.h"
#include "redact/text.h"

#include <stdint.h>

/* The parts of a line that are to be replaced. */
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

enum view_kind {
    VIEW_PLAIN,   /* no colour sequences; JSON's \/ and \u003d decoded */
    VIEW_PERCENT, /* %3D decoded */
};

/* A line with its escapes resolved, and the way back to the line's own offsets. The rules read a
 * view, so that none of them has to know about colour. */
struct view {
    enum view_kind kind;
    struct text source;
    struct text text; /* the source itself if seam_count is 0 */
    char *copy;
    struct offset_pair *seams;
    size_t seam_count;
    size_t room;
};

void view_read(struct view *view, struct text source);
void view_free(struct view *view);

struct span view_to_source(const struct view *view, struct span span);

/* The length of the colour sequence that begins here, else 0. */
size_t view_colour_length(struct text text, size_t at);

enum {
    SCAN_FILTER_BITS = 12,
    SCAN_BUCKET_BITS = 10,
    /* A rule looks no further back than this. */
    SCAN_BEHIND = 512,
};

enum block_kind {
    BLOCK_NONE,
    BLOCK_NAMED,        /* below a secret's name: a random value, alone or after a host's name */
    BLOCK_TEXT,         /* the same, but words count too */
    BLOCK_COLLECTION,   /* below a name such as `secrets`: any random value */
    BLOCK_UNKNOWN_DATA, /* the data of a Kubernetes object whose kind is yet to come */
    BLOCK_SECRET_DATA,
};

/* The lines that belong to a name above them: those that are indented further. */
struct block {
    enum block_kind kind;
    size_t column;   /* of the name. A log's prefix is taken to be as wide on each line */
    char margin;     /* the byte before that column */
    bool one_line;   /* it is the next line alone, however that is indented... */
    bool at_margin;  /* ...and it may start left of the name... */
    bool value_only; /* ...or counts only if its label is `value` */
};

/* The Kubernetes object at hand. It is open while it may be a Secret. */
struct object {
    size_t column; /* of its fields */
    bool is_open;
    bool has_version;
    bool has_kind;
    bool is_secret;
};

/* What one line tells the rules about the next. */
struct line_state {
    unsigned key_lines_left; /* in a private key: how many more lines may pass without a row */
    bool key_in_diff;        /* its rows start with a "+" that is not theirs */
    bool key_row_above;      /* the line before held a full row... */
    struct span key_margin;  /* ...with this many bytes before it and after it */
    bool in_netrc;
    bool row_above, row_here;       /* a row of base64 that was kept */
    bool prompt_above, prompt_here; /* a line such as `Your token is:`; empty lines may follow it */
    struct block block;
    struct object object;
};

struct scan {
    struct view view;
    struct text text; /* the view's */
    struct spans *hidden;
    struct line_state carry;
    bool line_has_cue; /* it may hold a word for a credential */

    uint64_t origin; /* of this line, counted over all lines so far */
    struct trigger *triggers;
    uint16_t trigger_count;
    uint16_t buckets[1 << SCAN_BUCKET_BITS];
    uint32_t filter[1 << SCAN_FILTER_BITS];
};

/* Returns the offset before which it need not be called again for this row. A rule that reads far
 * ahead must skip what it read: that keeps the time linear. */
typedef size_t scan_rule(struct scan *scan, size_t at, const void *row);

void scan_init(struct scan *scan, struct spans *hidden); /* of a zeroed scan */
void scan_free(struct scan *scan);

/* The rule is called wherever the literal, of three bytes or more, stands in any case. It is also
 * called where only a part of it stands, so it must compare for itself. */
void scan_register(struct scan *scan, const char *literal, scan_rule *rule, const void *row);

/* Adds to `hidden` the secrets whose rules start within `part` of the line. */
void scan_line(struct scan *scan, struct text line, struct span part);

void scan_hide(struct scan *scan, struct span span);
bool scan_word_starts(const struct scan *scan, size_t at);

static inline struct text scan_slice(const struct scan *scan, struct span span)
{
    return text_slice(scan->text, span.start, span.end);
}

/* The rules. A `_continue` or `_line` function is called at the start of a line. */
void vendors_register(struct scan *scan);
void assignments_register(struct scan *scan);
void blocks_continue(struct scan *scan);
void random_register(struct scan *scan);
void random_start_line(struct scan *scan);
void random_find_words(struct scan *scan, size_t from, size_t to);
void syntax_register(struct scan *scan);
void syntax_read_line(struct scan *scan);
void pem_register(struct scan *scan);
void pem_continue(struct scan *scan, size_t from);
/* For the headers whose values have parts. Both return the offset that they read up to. */
size_t syntax_hide_authorization(struct scan *scan, size_t at);
size_t syntax_hide_cookies(struct scan *scan, size_t at);

/* Exact values that the caller has named, in each encoding. */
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
