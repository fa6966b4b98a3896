#include "policy/github/graphql_lexer.h"

#include <ctype.h>
#include <stdbool.h>
#include <string.h>

static int peek(const struct graphql_lexer *lexer)
{
    return lexer->at < lexer->end ? (unsigned char)*lexer->at : 0;
}

static bool skip(struct graphql_lexer *lexer, const char *text)
{
    size_t length = strlen(text);
    if ((size_t)(lexer->end - lexer->at) < length || memcmp(lexer->at, text, length) != 0)
        return false;
    lexer->at += length;
    return true;
}

static bool is_one_of(int c, const char *set)
{
    return c && strchr(set, c);
}

static bool is_in_line(int c)
{
    return c >= ' ' || c == '\t';
}

static bool is_in_name(int c)
{
    return c < 0x80 && (isalnum(c) || c == '_');
}

/* Only some parsers end a comment at a carriage return that stands alone. */
static bool skip_ignored(struct graphql_lexer *lexer)
{
    for (;;) {
        if (is_one_of(peek(lexer), " \t\r\n,")) {
            lexer->at++;
        } else if (skip(lexer, "#")) {
            while (is_in_line(peek(lexer)))
                lexer->at++;
            if (lexer->at < lexer->end && !skip(lexer, "\n") && !skip(lexer, "\r\n"))
                return false;
        } else if (!skip(lexer, "\xef\xbb\xbf")) {
            return true;
        }
    }
}

/* Parsers differ on where one ends if it has \" in it, or a fourth quote at its end. */
static int scan_block_string(struct graphql_lexer *lexer)
{
    while (!skip(lexer, "\"\"\"")) {
        if (skip(lexer, "\\\"") || !(is_in_line(peek(lexer)) || is_one_of(peek(lexer), "\r\n")))
            return LEXEME_BAD;
        lexer->at++;
    }
    return peek(lexer) == '"' ? LEXEME_BAD : LEXEME_SCALAR;
}

static int scan_string(struct graphql_lexer *lexer)
{
    int kind = LEXEME_TEXT;
    while (!skip(lexer, "\"")) {
        if (skip(lexer, "\\")) {
            kind = LEXEME_SCALAR;
            if (!is_one_of(peek(lexer), "\"\\/bfnrtu"))
                return LEXEME_BAD;
        }
        if (!is_in_line(peek(lexer)))
            return LEXEME_BAD;
        lexer->at++;
    }
    return peek(lexer) == '"' ? LEXEME_BAD : kind;
}

static bool skip_digits(struct graphql_lexer *lexer)
{
    const char *start = lexer->at;
    while (isdigit(peek(lexer)))
        lexer->at++;
    return lexer->at > start;
}

static int scan_number(struct graphql_lexer *lexer)
{
    (void)skip(lexer, "-");
    bool sound = skip_digits(lexer) && (!skip(lexer, ".") || skip_digits(lexer));
    if (sound && (skip(lexer, "e") || skip(lexer, "E"))) {
        lexer->at += is_one_of(peek(lexer), "+-");
        sound = skip_digits(lexer);
    }
    return sound && !is_in_name(peek(lexer)) && peek(lexer) != '.' ? LEXEME_SCALAR : LEXEME_BAD;
}

static int scan(struct graphql_lexer *lexer)
{
    int c = peek(lexer);
    if (lexer->at == lexer->end)
        return LEXEME_END;
    if (skip(lexer, "..."))
        return LEXEME_SPREAD;
    if (skip(lexer, "\"\"\""))
        return scan_block_string(lexer);
    if (skip(lexer, "\""))
        return scan_string(lexer);
    if (c == '-' || isdigit(c))
        return scan_number(lexer);
    if (is_one_of(c, "!$():=@[]{}"))
        return *lexer->at++;
    while (is_in_name(peek(lexer)))
        lexer->at++;
    return is_in_name(c) ? LEXEME_NAME : LEXEME_BAD;
}

void graphql_advance(struct graphql_lexer *lexer)
{
    bool sound = skip_ignored(lexer);
    lexer->start = lexer->at;
    lexer->kind = sound ? scan(lexer) : LEXEME_BAD;
}
