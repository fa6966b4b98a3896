/* Parses GraphQL, and judges the mutations that it finds. */
#include "policy/github/graphql.h"

#include "policy/github/routes.h"

#include <ctype.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>

/* GraphQL's tokens. Whatever parsers are known to split differently is LEXEME_BAD. */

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

static void graphql_advance(struct graphql_lexer *lexer)
{
    bool sound = skip_ignored(lexer);
    lexer->start = lexer->at;
    lexer->kind = sound ? scan(lexer) : LEXEME_BAD;
}

/* The parser. */

/* Selections are kept only at the top of a mutation or a fragment, in an array that has an object
 * for each field and a name for each spread. Elsewhere that array is NULL. */
struct graphql_parser {
    struct graphql_lexer lexer;
    json_t *variables;
    json_t *roots;     /* the selections of all mutations */
    json_t *fragments; /* selections by name */
    unsigned depth, kept_count, item_count;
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
    OWNED_JSON json_t *items = json_array();
    while (!take(parser, ']')) {
        OWNED_JSON json_t *item = parse_value(parser);
        if (!item)
            return NULL;
        if (++parser->item_count <= GRAPHQL_KEPT_MAX)
            json_array_append(items, item);
    }
    return parser->item_count <= GRAPHQL_KEPT_MAX ? json_incref(items) : json_true();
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

/* GitHub's mutations. */

/* Taking part in a project. They name their target by an opaque id, so they reach every owner. */
static const char *const open_mutations[] = {
    "__typename",
    "addAssigneesToAssignable",
    "addBlockedBy",
    "addComment",
    "addDiscussionComment",
    "addDiscussionPollVote",
    "addLabelsToLabelable",
    "addPullRequestReview",
    "addPullRequestReviewComment",
    "addPullRequestReviewThread",
    "addPullRequestReviewThreadReply",
    "addReaction",
    "addStar",
    "addSubIssue",
    "addUpvote",
    "closeIssue",
    "closePullRequest",
    "convertPullRequestToDraft",
    "createDiscussion",
    "createIssue",
    "createPullRequest",
    "deleteIssueComment",
    "deletePullRequestReview",
    "dequeuePullRequest",
    "disablePullRequestAutoMerge",
    "followOrganization",
    "followUser",
    "markFileAsViewed",
    "markPullRequestReadyForReview",
    "removeAssigneesFromAssignable",
    "removeBlockedBy",
    "removeLabelsFromLabelable",
    "removeReaction",
    "removeStar",
    "removeSubIssue",
    "removeUpvote",
    "reopenIssue",
    "reopenPullRequest",
    "replaceActorsForAssignable",
    "requestReviews",
    "requestReviewsByLogin",
    "rerequestReviews",
    "resolveReviewThread",
    "submitPullRequestReview",
    "unfollowOrganization",
    "unfollowUser",
    "unmarkFileAsViewed",
    "unresolveReviewThread",
    "updateDiscussion",
    "updateDiscussionComment",
    "updateIssue",
    "updateIssueComment",
    "updateIssueIssueType",
    "updatePullRequest",
    "updatePullRequestReview",
    "updatePullRequestReviewComment",
    "updateSubscription",
};

static bool is_absent(const json_t *value)
{
    return !value || json_is_null(value);
}

/* An id's start shows its type, and the only user for whom a token can make one is its own. */
static bool makes_own_repository(const struct github_wall *wall, json_t *input, struct buf *why)
{
    const char *id = json_text_at(input, "ownerId");
    if (json_is_object(input) && (is_absent(json_object_get(input, "ownerId")) ||
                                  str_starts(id, "U_") || str_starts(id, "MDQ6VXNlc")))
        return github_has_account(wall, why);
    return github_has_permits(wall, PERMIT_UNSCOPED, why) ||
           github_refuse(why, " Or run `gh api orgs/OWNER/repos -f name=NAME`, which names it.");
}

static bool commits_to_owner(const struct github_wall *wall, json_t *input, struct buf *why)
{
    const char *repository = json_text_at(input, "branch.repositoryNameWithOwner");
    const char *slash = strchr(repository, '/');
    if (!slash || strchr(slash + 1, '/') || !is_absent(json_at(input, "branch.id")))
        return github_has_permits(wall, PERMIT_UNSCOPED, why);
    OWNED char *owner = str_ndup(repository, (size_t)(slash - repository));
    return github_has_owner(wall, owner, why);
}

/* Any mutation that is in neither list takes PERMIT_UNSCOPED. */
static const struct {
    const char *name;
    unsigned permits;
    bool (*check)(const struct github_wall *wall, json_t *input, struct buf *why);
} guarded_mutations[] = {
    {"createRepository", 0, makes_own_repository},
    {"cloneTemplateRepository", 0, makes_own_repository},
    {"createCommitOnBranch", 0, commits_to_owner},
    /* gh has no other way to merge, so the one permit has to do. */
    {"mergePullRequest", PERMIT_MERGES, NULL},
    {"enablePullRequestAutoMerge", PERMIT_MERGES, NULL},
    {"enqueuePullRequest", PERMIT_MERGES, NULL},
    {"mergeBranch", PERMIT_MERGES | PERMIT_UNSCOPED, NULL},
    {"updatePullRequestBranch", PERMIT_MERGES | PERMIT_UNSCOPED, NULL},
    {"approveDeployments", PERMIT_WORKFLOWS | PERMIT_UNSCOPED, NULL},
    {"createDeployment", PERMIT_WORKFLOWS | PERMIT_UNSCOPED, NULL},
    {"createDeploymentStatus", PERMIT_WORKFLOWS | PERMIT_UNSCOPED, NULL},
    {"rerequestCheckSuite", PERMIT_WORKFLOWS | PERMIT_UNSCOPED, NULL},
    {"deletePackageVersion", PERMIT_DELETION | PERMIT_UNSCOPED, NULL},
    {"removeEnterpriseOrganization", PERMIT_DELETION | PERMIT_UNSCOPED, NULL},
    {"transferEnterpriseOrganization", PERMIT_DELETION | PERMIT_UNSCOPED, NULL},
    {"regenerateEnterpriseIdentityProviderRecoveryCodes", PERMIT_KEYS | PERMIT_UNSCOPED, NULL},
};

static bool may_assign_agent(const char *name, json_t *input)
{
    if (!str_matches_any("createIssue updateIssue updatePullRequest addAssigneesToAssignable "
                         "replaceActorsForAssignable",
                         name, 0) ||
        is_absent(input))
        return false;
    const char *key;
    json_t *value;
    json_object_foreach (input, key, value)
        if (str_matches_any("assignee* actor* agent*", key, 0) &&
            github_may_name_agent(value, !str_ends(key, "Logins")))
            return true;
    return !json_is_object(input);
}

static bool mutation_allowed(const struct github_wall *wall, const char *name, json_t *input,
                             struct buf *why)
{
    /* The agents' own route takes the first permit, and names its owner. */
    if (may_assign_agent(name, input))
        return github_has_permits(wall, PERMIT_WORKFLOWS | PERMIT_UNSCOPED, why) ||
               github_refuse(why, " " GITHUB_ASSIGNS_AGENT);
    for (size_t i = 0; i < COUNT(open_mutations); i++)
        if (str_eq(name, open_mutations[i]))
            return true;
    for (size_t i = 0; i < COUNT(guarded_mutations); i++)
        if (str_eq(name, guarded_mutations[i].name))
            return github_has_permits(wall, guarded_mutations[i].permits, why) &&
                   (!guarded_mutations[i].check || guarded_mutations[i].check(wall, input, why));
    return github_has_permits(wall, PERMIT_UNSCOPED, why);
}

/* Any other member could name a stored document in place of `query`. */
static bool has_only_known_members(json_t *body)
{
    static const char *const members[] = {"query", "variables", "operationName"};
    size_t known = 0;
    for (size_t i = 0; i < COUNT(members); i++)
        known += json_object_get(body, members[i]) != NULL;
    return known == json_object_size(body);
}

bool github_mutations_allowed(const struct github_wall *wall, json_t *body, struct strs *names,
                              struct buf *why)
{
    json_t *query = json_object_get(body, "query");
    if (!json_is_string(query) || !has_only_known_members(body))
        return github_refuse(why, "The gate passes GraphQL only as one JSON object of query, "
                                  "variables and operationName.");
    OWNED_JSON json_t *fields = graphql_mutations(
        json_string_value(query), json_string_length(query), json_object_get(body, "variables"));
    if (!fields)
        return github_refuse(
            why, "The gate cannot read this GraphQL document. Check its syntax "
                 "and size, and pass text that has quotes or line breaks as a variable.");
    for (size_t i = 0; i < json_array_size(fields); i++) {
        json_t *field = json_array_get(fields, i);
        const char *name = json_text_at(field, "name");
        if (!mutation_allowed(wall, name, json_at(field, "arguments.input"), why))
            return github_refuse(why, " The mutation was %.64s.", name);
        if (!str_eq(name, "__typename"))
            strs_add(names, name);
    }
    return true;
}
