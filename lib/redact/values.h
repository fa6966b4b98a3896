/* Where a value ends, and whether it is a secret. */
#pragma once

#include "redact/scan.h"

/* A value is judged by this much of its start. */
enum {
    VALUE_SAMPLE = 96
};

struct value {
    struct span span; /* without its quotes */
    size_t next;      /* past them */
    bool quoted;
    bool cut_short; /* an unquoted value that is longer than the sample */
};

/* How strongly its surroundings say that a value is a secret. */
enum confidence {
    CONFIDENCE_FAINT,  /* it must be long and random */
    CONFIDENCE_FAIR,   /* it must not read like words or code */
    CONFIDENCE_STRONG, /* words count too, unless they read like prose or code */
    CONFIDENCE_SURE,   /* anything but a reference, a placeholder, a path and the like */
    CONFIDENCE_RANDOM, /* value_is_random has said so */
};

struct value value_read(struct text text, size_t at);
struct value value_read_bare(struct text text, size_t at);
bool value_is_secret(struct text value, enum confidence confidence, bool quoted);
/* Whether it looks made by a machine, and is no path, reference or the like. After an operator a
 * shorter one counts. */
bool value_is_random(struct text value, bool assigned);
/* Hides the value if it is a secret, and returns where it ends; else where it starts. */
size_t value_hide(struct scan *scan, struct value value, enum confidence confidence);
/* For name:password. The name stays. */
void value_hide_pair(struct scan *scan, struct value pair, enum confidence confidence);
