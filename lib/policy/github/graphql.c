#include "policy/github/graphql.h"

#include "policy/github/graphql_lexer.h"

#include <string.h>

/* Selections are kept only at the top of a mutation or a fragment, in an array that has an object
 * for each field and a name for each spread. Elsewhere that array is NULL. */
struct graphql_parser {
    struct graphql_lexer lexer;
    json_t *variables;
    json_t *roots;     /* the selections of all mutations */
    json_t *fragments; /* selections by name */
    unsigned depth, kept_count;
};

static bool take(struct graphql_parser *parser, int kind)
{
    if (parser->lexer.kind != kind)
        return false;
    graphql_advance(&parser->lexer);
    return true;
}

static size_t token_length(const struct graphql_parser *parser)
{
    return (size_t)(parser->lexer.at - parser->lexer.start);
}

static bool take_word(struct graphql_parser *parser, const char *word)
{
    return token_length(parser) == strlen(word) &&
           memcmp(parser->lexer.start, word, strlen(word)) == 0 && take(parser, LEXEME_NAME);
}

static char *take_name(struct graphql_parser *parser)
{
    const char *start = parser->lexer.start;
    size_t length = token_length(parser);
    return take(parser, LEXEME_NAME) ? str_ndup(start, length) : NULL;
}

static json_t *parse_value(struct graphql_parser *parser);

/* NAME: VALUE up to the closing bracket. */
static json_t *parse_pairs(struct graphql_parser *parser, int close)
{
    OWNED_JSON json_t *pairs = json_object();
    while (!take(parser, close)) {
        OWNED char *name = take_name(parser);
        if (!name || json_object_get(pairs, name) || !take(parser, ':') ||
            json_object_set_new(pairs, name, parse_value(parser)) != 0)
            return NULL;
    }
    return json_incref(pairs);
}

static json_t *parse_list(struct graphql_parser *parser)
{
    while (!take(parser, ']')) {
        OWNED_JSON json_t *item = parse_value(parser);
        if (!item)
            return NULL;
    }
    return json_true();
}

static json_t *parse_leaf(struct graphql_parser *parser)
{
    const char *start = parser->lexer.start;
    size_t length = token_length(parser);
    if (take(parser, '$')) {
        /* One that is not given may have a default, so it is not the same as null. */
        OWNED char *name = take_name(parser);
        json_t *given = name ? json_object_get(parser->variables, name) : NULL;
        return given ? json_incref(given) : name ? json_true() : NULL;
    }
    if (take(parser, LEXEME_TEXT))
        return json_stringn(start + 1, length - 2);
    if (take_word(parser, "null"))
        return json_null();
    return take(parser, LEXEME_SCALAR) || take(parser, LEXEME_NAME) ? json_true() : NULL;
}

static json_t *parse_value(struct graphql_parser *parser)
{
    if (++parser->depth > GRAPHQL_DEPTH_MAX)
        return NULL;
    json_t *value = take(parser, '{')   ? parse_pairs(parser, '}')
                    : take(parser, '[') ? parse_list(parser)
                                        : parse_leaf(parser);
    parser->depth--;
    return value;
}

static json_t *parse_arguments(struct graphql_parser *parser)
{
    return take(parser, '(') ? parse_pairs(parser, ')') : json_null();
}

static bool parse_directives(struct graphql_parser *parser)
{
    while (take(parser, '@')) {
        OWNED_JSON json_t *arguments = take(parser, LEXEME_NAME) ? parse_arguments(parser) : NULL;
        if (!arguments)
            return false;
    }
    return true;
}

static bool parse_selections(struct graphql_parser *parser, json_t *kept);

static bool parse_spread(struct graphql_parser *parser, json_t *kept)
{
    bool conditioned = take_word(parser, "on");
    OWNED char *name = take_name(parser);
    if ((conditioned && !name) || !parse_directives(parser))
        return false;
    if (conditioned || !name)
        return parse_selections(parser, kept);
    return !kept || json_array_append_new(kept, json_string(name)) == 0;
}

static bool parse_field(struct graphql_parser *parser, json_t *kept)
{
    OWNED char *first = take_name(parser);
    bool aliased = first && take(parser, ':');
    OWNED char *second = aliased ? take_name(parser) : NULL;
    const char *name = aliased ? second : first;
    OWNED_JSON json_t *arguments = name ? parse_arguments(parser) : NULL;
    if (!arguments || !parse_directives(parser) ||
        (parser->lexer.kind == '{' && !parse_selections(parser, NULL)))
        return false;
    return !kept || json_array_append_new(
                        kept, json_pack("{s:s, s:O}", "name", name, "arguments", arguments)) == 0;
}

static bool parse_selections(struct graphql_parser *parser, json_t *kept)
{
    if (!take(parser, '{') || ++parser->depth > GRAPHQL_DEPTH_MAX)
        return false;
    while (!take(parser, '}'))
        if ((kept && ++parser->kept_count > GRAPHQL_KEPT_MAX) ||
            !(take(parser, LEXEME_SPREAD) ? parse_spread(parser, kept) : parse_field(parser, kept)))
            return false;
    parser->depth--;
    return true;
}

static bool parse_type(struct graphql_parser *parser)
{
    size_t lists = 0;
    while (take(parser, '['))
        lists++;
    if (!take(parser, LEXEME_NAME))
        return false;
    for ((void)take(parser, '!'); lists && take(parser, ']'); lists--)
        (void)take(parser, '!');
    return !lists;
}

static bool parse_variable(struct graphql_parser *parser)
{
    if (!take(parser, '$') || !take(parser, LEXEME_NAME) || !take(parser, ':') ||
        !parse_type(parser))
        return false;
    OWNED_JSON json_t *fallback = take(parser, '=') ? parse_value(parser) : json_null();
    return fallback && parse_directives(parser);
}

static bool parse_operation(struct graphql_parser *parser, json_t *kept)
{
    (void)take(parser, LEXEME_NAME);
    if (take(parser, '('))
        while (!take(parser, ')'))
            if (!parse_variable(parser))
                return false;
    return parse_directives(parser) && parse_selections(parser, kept);
}

/* Fragments of one name add up, whichever of them a server would choose. */
static bool parse_fragment(struct graphql_parser *parser)
{
    OWNED char *name = take_name(parser);
    if (!name || !take_word(parser, "on") || !take(parser, LEXEME_NAME))
        return false;
    if (!json_object_get(parser->fragments, name))
        json_object_set_new(parser->fragments, name, json_array());
    return parse_directives(parser) &&
           parse_selections(parser, json_object_get(parser->fragments, name));
}

static bool parse_definition(struct graphql_parser *parser)
{
    if (take_word(parser, "fragment"))
        return parse_fragment(parser);
    if (take_word(parser, "mutation"))
        return parse_operation(parser, parser->roots);
    return take_word(parser, "query") ? parse_operation(parser, NULL)
                                      : parse_selections(parser, NULL);
}

/* Each fragment is emptied as it is spread, so cycles end and the work stays linear. */
static json_t *spread_fragments(json_t *roots, json_t *fragments)
{
    OWNED_JSON json_t *fields = json_array();
    for (size_t i = 0; i < json_array_size(roots); i++) {
        json_t *selection = json_array_get(roots, i);
        if (json_is_object(selection)) {
            json_array_append(fields, selection);
            continue;
        }
        json_t *fragment = json_object_get(fragments, json_string_value(selection));
        if (json_array_extend(roots, fragment) != 0)
            return NULL;
        json_array_clear(fragment);
    }
    return json_incref(fields);
}

json_t *graphql_mutations(const char *bytes, size_t length, json_t *variables)
{
    OWNED_JSON json_t *roots = json_array();
    OWNED_JSON json_t *fragments = json_object();
    struct graphql_parser parser = {.lexer = {.at = bytes, .end = bytes + length},
                                    .variables = variables,
                                    .roots = roots,
                                    .fragments = fragments};
    graphql_advance(&parser.lexer);
    do {
        if (!parse_definition(&parser))
            return NULL;
    } while (parser.lexer.kind != LEXEME_END);
    return spread_fragments(roots, fragments);
}
