/* The tokens that are known by their shape. */
#pragma once

#include <stddef.h>

/* What follows the prefix. */
enum shape_body {
    BODY_HEX,
    BODY_UPPER,  /* capitals and digits */
    BODY_ALNUM,  /* letters and digits */
    BODY_URL,    /* those, - and _ */
    BODY_DOTTED, /* those and . */
    BODY_BASE64, /* either alphabet, with padding and dots */
    BODY_JWT,    /* as BODY_DOTTED, with at least one dot */
    BODY_AROUND, /* the "prefix" is a mark inside a token, which goes on to both sides */
    BODY_PATH,   /* the prefix is a webhook's address and stays; the rest of the path goes */
};

struct shape {
    char prefix[38];        /* at least three bytes */
    unsigned char body;     /* an enum shape_body */
    unsigned char shortest; /* body that counts; kept below the usual length */
};

extern const struct shape VENDOR_SHAPES[];
extern const size_t VENDOR_SHAPE_COUNT;

/* Services whose name alone is often that of their key: `cloudflare: "v"`. NULL ends the list. */
extern const char *const VENDOR_NAMES[];
