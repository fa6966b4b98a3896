/* What the name of a variable, field, flag or header says about its value. */
#pragma once

#include "redact/text.h"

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
