#include "base/base.h"
#include "test_github.h"

#define POST "POST api.github.com/graphql"
#define MERGE "mergePullRequest(input: {pullRequestId: \"PR_1\"}) { clientMutationId }"
#define NO_MERGES "add SANDBOX_GITHUB_PERMIT merges"
#define UNSCOPED "add SANDBOX_GITHUB_PERMIT unscoped"
#define UNREADABLE "cannot read this GraphQL"

static void expect_query(const char *permits, const char *query, const char *variables,
                         const char *cause)
{
    OWNED_JSON json_t *text = json_string(query);
    OWNED char *quoted = json_dumps(text, JSON_ENCODE_ANY);
    OWNED char *request =
        str_fmt(POST AS_JSON "\n\n{\"query\": %s, \"variables\": %s}", quoted, variables);
    expect(permits, request, cause);
}

#define EXPECT_QUERIES(permits, cause, ...)                        \
    do {                                                           \
        static const char *const queries[] = {__VA_ARGS__};        \
        for (size_t each = 0; each < COUNT(queries); each++)       \
            expect_query((permits), queries[each], "{}", (cause)); \
    } while (0)

static void reads_and_conversation_pass(void **state)
{
    (void)state;
    EXPECT_QUERIES(
        "", NULL, "{viewer{login}}", "\xef\xbb\xbf query mutation { mutation: viewer { login } }",
        "query Q($a: [[ID!]!] = [[\"x\"]] @d, $n: Int = -1) @d(x: 1.5e+3) { ...F ... on A { b } }\n"
        "fragment F on Query { mergePullRequest }",
        "# mutation { " MERGE " }\r\n{ a(b: \"mutation { \\\" \\\\\", c: \"\") } # end",
        "mutation($input:CloseIssueInput!){closeIssue(input: $input){issue{url}}}",
        "mutation { mergePullRequest: addComment(input: {body: \"\"\"a \"b\"\n} c\"\"\"}) { a } }",
        "mutation { __typename createPullRequest(input: $i) { ...F } } fragment F on P { ref }");
    expect("", POST "\n\n{\"query\": \"{viewer{login}}\", \"operationName\": null}", NULL);
    expect("", "GET api.github.com/graphql", NULL);
}

static void a_mutation_is_found_wherever_it_stands(void **state)
{
    (void)state;
    EXPECT_QUERIES("unscoped", NO_MERGES, "mutation { " MERGE " }",
                   "mutation { createIssue: " MERGE " }", "mutation { addStar { a }, " MERGE " }",
                   "mutation{,a#\n:,mergePullRequest@skip(if:true){a}}",
                   "query A { a } mutation B { " MERGE " }", "mutation { ... { " MERGE " } }",
                   "mutation { ... on Mutation @include(if: true) { " MERGE " } }",
                   "fragment B on M { ...A " MERGE " } mutation { ...A } fragment A on M { ...B }",
                   "mutation { ...A } fragment A on M { " MERGE " } fragment A on M { addStar }",
                   "mutation { addComment(a: \"\\\\\") { a } " MERGE " }",
                   "mutation { addComment(a: \"#\", b: \"\"\"#\"\"\") { a } " MERGE " }",
                   "mutation { enablePullRequestAutoMerge }", "mutation { enqueuePullRequest }",
                   "mutation { mergeBranch }");
    expect("", POST AS_JSON "\n\n{\"\\u0071uery\": \"\\u006dutation{\\u006dergePullRequest}\"}",
           NO_MERGES);
    expect_query("merges", "mutation { " MERGE " }", "null", NULL);
}

static void what_has_only_an_id_fails_closed(void **state)
{
    (void)state;
    static const char *const names[] = {
        "createRef",        "updateRefs",       "deleteRef",
        "mergeBranch",      "updateRepository", "createCommitOnBranch",
        "createRepository", "somethingNew",     "CreateIssue"};
    for (size_t i = 0; i < COUNT(names); i++) {
        OWNED char *query = str_fmt("mutation { %s(input: $missing) { a } }", names[i]);
        expect_query("workflows releases secrets keys merges deletion admin", query, "{}",
                     UNSCOPED);
        expect_query("unscoped merges", query, "{}", NULL);
    }
}

static void an_owner_in_the_input_is_checked(void **state)
{
    (void)state;
    static const char commit[] =
        "mutation($b: B) { createCommitOnBranch(input: {branch: $b}) {a} }";
    expect_query("", commit, "{\"b\": {\"repositoryNameWithOwner\": \"ME/x\"}}", NULL);
    expect_query("unscoped", commit, "{\"b\": {\"repositoryNameWithOwner\": \"corp/x\"}}",
                 "SANDBOX_PUSH_OWNERS corp");
    expect_query("", commit, "{\"b\": {\"repositoryNameWithOwner\": \"me/x\", \"id\": \"R\"}}",
                 UNSCOPED);
    expect_query("", commit, "{\"b\": {\"repositoryNameWithOwner\": \"me/../corp/x\"}}", UNSCOPED);

    static const char create[] = "mutation($input: I) { createRepository(input: $input) { a } }";
    expect_query("", create, "{\"input\": {\"name\": \"x\"}}", NULL);
    expect_query("", create, "{\"input\": {\"ownerId\": \"U_kgDOAA\"}}", NULL);
    expect_query("", create, "{\"input\": {\"ownerId\": \"MDQ6VXNlcjE=\"}}", NULL);
    expect_query("", create, "{\"input\": {\"ownerId\": \"O_kgDOAA\"}}", "orgs/OWNER/repos");
    expect_query("", create, "\"{\\\"input\\\": {}}\"", UNSCOPED);
    EXPECT_QUERIES("", UNSCOPED,
                   "mutation($o: ID = \"O_1\") { createRepository(input: {ownerId: $o}) { a } }",
                   "mutation { createRepository(input: {ownerId: \"\\u004f_1\"}) { a } }",
                   "mutation { createRepository(input: [{ownerId: \"O_1\"}]) { a } }");
}

static void what_parsers_read_differently_is_refused(void **state)
{
    (void)state;
    EXPECT_QUERIES(ALL_PERMITS, UNREADABLE, "", "{ a } }", "{ a", "subscription { a }",
                   "Mutation { a }", "{ a } # \rmutation { b }", "{ a(b: \"\n\") }",
                   "{ a(b: \"\"\" \\\"\"\" \"\"\") }", "{ a(b: \"\"\"c\"\"\"\") }",
                   "{ a(b: \"\\q\") }", "{ a(b: 1c: 2) }", "{ a(b: 1, b: 2) }",
                   "{ a(b: {c: 1, c: 2}) }", "{ \\u0061 }", "{ a\xc2\xa0}", "{ a\f}",
                   "mutation { ...Missing }");
    EXPECT_ALL(
        ALL_PERMITS, "The gate", POST, POST "\n\n[{\"query\": \"{a}\"}]",
        POST "\n\n{\"query\": \"mutation{a}\", \"query\": \"{a}\"}",
        POST "\n\n{\"query\": \"{a}\"} {}", POST "\n\n{\"query\": \"{a}\\u0000\"}",
        POST "\n\n{\"query\": [\"{a}\"]}", POST "\n\n{\"query\": \"{a}\", \"id\": \"stored\"}",
        POST "\n\nquery=mutation{a}", POST "\n\n{\"query\": \"{a}#&query=mutation{b}#\"}",
        POST "?query=mutation{a}" AS_JSON "\n\n{\"query\": \"{a}\"}",
        POST "\nContent-Encoding: gzip\n\n{\"query\": \"{a}\"}",
        POST AS_JSON "; charset=utf-7\n\n{\"query\": \"{a}\"}",
        "GET api.github.com/graphql?query=mutation{a}", "GET api.github.com//GraphQL/\n\n{}");
}

static void expect_repeated(const char *start, const char *piece, size_t count, const char *end,
                            const char *cause)
{
    OWNED_BUF struct buf query = {0};
    buf_add(&query, start);
    for (size_t i = 0; i < count; i++)
        buf_add(&query, piece);
    buf_add(&query, end);
    expect_query("", query.data, "{}", cause);
}

static void size_and_depth_have_limits(void **state)
{
    (void)state;
    expect_repeated("", "{a", 100000, "", UNREADABLE);
    expect_repeated("{a(b:", "[{c:", 100000, "", UNREADABLE);
    expect_repeated("mutation{...A} fragment A on M{", "...A addStar ", 12000, "}", NULL);
    expect_repeated("mutation{", "addStar ", 25001, "}", UNREADABLE);
    expect_repeated("{a}", " ", GITHUB_BODY_MAX - 64, "", NULL);
    expect_repeated("{a}", " ", GITHUB_BODY_MAX, "", "at most 1 MiB");
}

static void assigning_an_agent_is_found_by_id_and_login(void **state)
{
    (void)state;
    EXPECT_QUERIES(
        "workflows", "may assign an agent",
        "mutation { createIssue(input: {assigneeIds: [\"U_1\", \"BOT_kgDO\"]}) }",
        "mutation { updateIssue(input: {assigneeIds: \"MDM6Qm90MQ==\"}) }",
        "mutation { updateIssue(input: {assigneeIds: [\"\\u0042OT_1\"]}) }",
        "mutation { createIssue(input: {agentAssignment: {baseRef: \"a\"}}) }",
        "mutation($i: I = {actorIds: [\"BOT_1\"]}) { replaceActorsForAssignable(input: $i) }");
    const char *by_login = "mutation($input: I!) { replaceActorsForAssignable(input: $input) }";
    expect_query("", by_login, "{\"input\": {\"actorLogins\": [\"copilot-swe-agent[bot]\"]}}",
                 "workflows unscoped");
    expect_query("", by_login, "{\"input\": {\"actorLogins\": [\"me\"], \"actorIds\": null}}",
                 NULL);
    expect_query("", "mutation($input: I!) { createIssue(input: $input) }",
                 "{\"input\": {\"title\": \"a\"}}", NULL);
    EXPECT_QUERIES(
        "", NULL, "mutation { addAssigneesToAssignable(input: {assigneeIds: [\"U_1\"]}) }",
        "mutation { updateIssueIssueType addBlockedBy removeBlockedBy deleteIssueComment }");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_and_conversation_pass),
        cmocka_unit_test(a_mutation_is_found_wherever_it_stands),
        cmocka_unit_test(what_has_only_an_id_fails_closed),
        cmocka_unit_test(an_owner_in_the_input_is_checked),
        cmocka_unit_test(what_parsers_read_differently_is_refused),
        cmocka_unit_test(size_and_depth_have_limits),
        cmocka_unit_test(assigning_an_agent_is_found_by_id_and_login),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
