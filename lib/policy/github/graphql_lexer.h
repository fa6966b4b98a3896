/* GraphQL's tokens. Whatever parsers are known to split differently is LEXEME_BAD. */
#pragma once

#include <stddef.h>

/* A punctuator is its own character. */
enum lexeme {
    LEXEME_END = 256,
    LEXEME_BAD,
    LEXEME_NAME,
    LEXEME_TEXT,   /* a string with no escape */
    LEXEME_SCALAR, /* any other string, or a number */
    LEXEME_SPREAD,
};

struct graphql_lexer {
    const char *at, *end;
    int kind; /* of the current token, which runs from `start` to `at` */
    const char *start;
};

void graphql_advance(struct graphql_lexer *lexer);
