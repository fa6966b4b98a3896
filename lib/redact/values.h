/* What a name says about its value, where the value ends, and whether it is a secret. */
#pragma once

#include "redact/scan.h"

enum name_kind {
    NAME_PLAIN,
    NAME_AMBIGUOUS, /* STRIPE_KEY, auth: it often holds something else */
    NAME_TOKEN,     /* made by a machine; parsers use the word too */
    NAME_PASSWORD,  /* may be made of words */
    NAME_AUTHORIZATION,
    NAME_COOKIE,
};

enum name_kind name_kind(struct text name);
bool name_is_capitals(struct text name);
/* What a word says about the "key" or "token" after it. */
bool name_is_secret_key(struct text word);
bool name_is_plain_key(struct text word);
bool name_is_plain_token(struct text word);
/* Whether a field that ends in this word names or describes something: id, hash, file. */
bool name_is_identifying(struct text word);
/* Whether the name that stands here is the user of an address, as in https://x-access-token:v@host.
 */
bool name_is_url_user(struct text text, size_t at);
/* The word that ends at or before `end`, in any joining style. It is empty at the start. */
struct text name_word_before(struct text name, size_t end);

/* Every name that is not plain holds one of these. NULL ends the list. */
extern const char *const NAME_STEMS[];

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
