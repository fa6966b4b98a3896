#include "test_github.h"

#include <sodium.h>

#define API " api.github.com/"
#define MINE API "repos/me/x"
#define THEIRS API "repos/corp/x"
#define NOT_CORP "add SANDBOX_PUSH_OWNERS corp"
#define OWN_TOKEN "ghp_madeup0madeup0madeup0madeup0madeup00"

static void githubs_hosts_are_reached_only_through_tls(void **state)
{
    (void)state;
    OWNED_BUF struct buf why = {0};
    assert_int_equal(github_host_of("ssh.github.com"), GITHUB_OTHER);
    assert_int_equal(github_host_of("notgithub.com"), GITHUB_ELSEWHERE);
    assert_int_equal(github_host_of("github.com.example.test"), GITHUB_ELSEWHERE);
    assert_true(github_gets_token("github.com") && github_gets_token("uploads.github.com"));
    assert_false(github_gets_token("objects.githubusercontent.com") || github_gets_token("a.test"));
    assert_true(github_check_connection("github.com", 443, true, &why));
    assert_true(github_check_connection("a.test", 22, false, &why));
    assert_false(github_check_connection("github.com", 22, true, &why));
    assert_false(github_check_connection("api.github.com", 443, false, &why));
    assert_contains(why.data, "https://");
}

static void git_pushes_only_to_the_owners(void **state)
{
    (void)state;
    EXPECT_ALL("", NULL, "GET github.com/corp/x.git/info/refs?service=git-upload-pack",
               "POST github.com/corp/x/git-upload-pack\nContent-Encoding: gzip\n\nx",
               "GET github.com/ME/x.git/info/refs?service=git-receive-pack",
               "POST github.com/club/x.wiki.git/git-receive-pack\n\nx",
               "POST gist.github.com/0a1b.git/git-receive-pack",
               "POST github.com/corp/x.git/info/lfs/objects/batch\n\n{\"operation\":\"download\"}",
               "POST github.com/me/x.git/info/lfs/objects/batch\n\n{\"operation\":\"upload\"}",
               "POST lfs.github.com/me/x/objects/0a/verify\nAuthorization: RemoteAuth AB==");
    EXPECT_ALL(
        ALL_PERMITS, NOT_CORP, "GET github.com/corp/x.git/info/refs?service=git-receive-pack",
        "GET github.com/corp/x/info/refs?service=git-upload-pack&%73ervice=git%2dreceive-pack",
        "POST github.com/Corp/x/git-receive-pack",
        "POST www.github.com/corp/x.wiki.git/git-receive-pack?me",
        "POST gist.github.com/corp/x.git/git-receive-pack",
        "POST github.com/corp/x.git/info/lfs/objects/batch\n\n{\"operation\":\"upload\"}",
        "POST github.com/corp/x.git/info/lfs/objects/batch\n\n{}",
        "POST github.com/corp/x.git/info/lfs/locks",
        "POST lfs.github.com/corp/x/objects/0a/verify");
    expect("", "POST github.com/me-too/x/git-receive-pack", "SANDBOX_PUSH_OWNERS me-too");
}

static void rest_writes_only_to_the_owners(void **state)
{
    (void)state;
    EXPECT_ALL("", NULL, "GET" THEIRS "/contents/a%2Fb//c", "HEAD" API, "PATCH" MINE,
               "PATCH" MINE "\n\n{\"description\":\"private\"}",
               "PUT" MINE "/contents/secrets/a%20b/releases", "POST" API "repos/CLUB/x/labels/",
               "DELETE" MINE "/git/refs/heads/fix%2Fkeys", "POST" API "user/repos",
               "POST" API "orgs/club/repos", "POST" API "gists", "POST" MINE "/merge-upstream");
    EXPECT_ALL(ALL_PERMITS, NOT_CORP, "PUT" THEIRS "/contents/a", "POST" THEIRS "/git/refs",
               "PATCH" THEIRS, "POST" THEIRS, "DELETE" THEIRS, "PUT" THEIRS "/pulls/1/merge",
               "POST" THEIRS "/releases", "POST" THEIRS "/something-new",
               "POST" API "orgs/corp/repos", "DELETE" THEIRS "/issues/comments/1",
               "PUT" THEIRS "/pulls/1/reviews/2/dismissals",
               "POST uploads.github.com/repos/corp/x/releases/1/assets?name=a");
    EXPECT_ALL(ALL_PERMITS, "cannot tell which", "PUT" API "repositories/7/contents/a",
               "POST" API "organizations/7/repos", "PUT" API "teams/7/repos/me/x",
               "POST" API "api/v3/repos/me/x/issues", "POST" API "graphql.json",
               "POST github.com/corp/x/issues", "PUT raw.githubusercontent.com/me/x/main/a",
               "POST ssh.github.com/me/x/git-receive-pack", "POST" API);
}

static void anyones_project_takes_forks_issues_and_pull_requests(void **state)
{
    (void)state;
    EXPECT_ALL("", NULL, "POST" THEIRS "/forks", "POST" THEIRS "/forks\n\n{}\n",
               "POST" THEIRS "/forks\n\n{\"organization\":\"Club\"}", "POST" THEIRS "/issues",
               "PATCH" THEIRS "/issues/1", "POST" THEIRS "/issues/1/comments",
               "POST" THEIRS "/pulls", "POST" THEIRS "/pulls/1/reviews",
               "POST" THEIRS "/generate\n\n{\"name\":\"y\"}");
    EXPECT_ALL(ALL_PERMITS, NOT_CORP, "POST" MINE "/forks\n\n{\"organization\":\"corp\"}",
               "POST" MINE "/forks\n\n{\"\\u006frganization\":\"corp\"}",
               "POST" MINE "/generate\n\n{\"owner\":\"corp\"}",
               "POST" MINE "/transfer\n\n{\"new_owner\":\"corp\"}");
    EXPECT_ALL("", "The gate", "POST" MINE "/forks?organization=corp",
               "POST" MINE "/forks\n\norganization=corp",
               "POST" MINE "/forks\n\n{\"organization\":7}",
               "POST" MINE "/forks\n\n{\"name\":\"&organization[]=corp&\"}",
               "POST" MINE "/forks\n\n{\"organization\":\"corp\",\"organization\":\"me\"}",
               "POST" MINE "/forks\nContent-Encoding: gzip\n\n{}");
}

static void each_permit_lifts_its_own_refusals(void **state)
{
    (void)state;
    static const char *const rows[][2] = {
        {"workflows", "POST" MINE "/actions/workflows/ci.yml/dispatches"},
        {"workflows", "POST" MINE "/dispatches"},
        {"workflows", "POST" MINE "/actions/runs/1/rerun-failed-jobs"},
        {"workflows", "POST" MINE "/actions/jobs/1/rerun"},
        {"workflows", "POST" MINE "/check-suites/1/rerequest"},
        {"releases", "POST" MINE "/Releases/"},
        {"releases", "DELETE" MINE "/releases/assets/1"},
        {"releases", "POST uploads.github.com/repos/me/x/releases/1/assets?name=a\n\nbytes"},
        {"secrets", "PUT" MINE "/actions/secrets/A"},
        {"secrets", "PUT" MINE "/environments/a%2Fb/secrets/A"},
        {"secrets", "PUT" API "orgs/club/dependabot/secrets/A"},
        {"secrets", "PUT" API "user/codespaces/secrets/A"},
        {"secrets", "GET" THEIRS "/secret-scanning/alerts"},
        {"secrets", "GET" API "repositories/7/secret-scanning/alerts/1"},
        {"keys", "POST" MINE "/keys"},
        {"keys", "POST" API "user/keys"},
        {"keys", "DELETE" API "user/gpg_keys/1"},
        {"keys", "POST" MINE "/actions/runners/registration-token"},
        {"merges", "PUT" MINE "/pulls/1/merge"},
        {"merges", "POST" MINE "/merges"},
        {"deletion", "DELETE" MINE},
        {"deletion", "DELETE" MINE "/?a"},
        {"deletion", "POST" MINE "/transfer\n\n{\"new_owner\":\"club\"}"},
        {"admin", "PUT" MINE "/collaborators/someone"},
        {"admin", "POST" MINE "/hooks"},
        {"admin", "PATCH" MINE "\n\n{\"private\":false}"},
        {"admin", "PATCH" MINE "\n\n{\"visibility\":\"public\"}"},
        {"admin", "POST" API "user/emails"},
        {"unscoped", "POST" API "user/codespaces"},
    };
    for (size_t i = 0; i < COUNT(rows); i++) {
        OWNED_STRS struct strs others = {0};
        strs_split(&others, ALL_PERMITS, " ");
        strs_remove(&others, rows[i][0]);
        OWNED char *permits = strs_join(&others, " ");
        OWNED char *hint = str_fmt("add SANDBOX_GITHUB_PERMIT %s", rows[i][0]);
        expect(permits, rows[i][1], hint);
        expect(rows[i][0], rows[i][1], NULL);
    }
    EXPECT_ALL("", "SANDBOX_GITHUB_PERMIT", "POST" MINE "/releases.json", "POST" MINE "/releases;a",
               "PUT" MINE "/pulls/01/merge.json", "DELETE" MINE ".json");
}

static void a_request_that_reads_two_ways_is_refused(void **state)
{
    (void)state;
    EXPECT_ALL(ALL_PERMITS, "more than one way", "PUT" MINE "/contents/../../../corp/x/contents/a",
               "PUT" MINE "/contents/%2e%2E/a", "PUT" MINE "/contents/..%2fa", "GET" MINE "/./a",
               "PUT" MINE "/contents/%252e%252e/a", "PUT" MINE "/contents/..;/a",
               "PUT" MINE "/contents/..%5ca", "PUT" API "repos//me/x/contents/a",
               "PUT" API "repos/%6de/x/contents/a", "PUT" API "repos/me%2Fx/contents/a",
               "POST" MINE "/%72eleases", "DELETE" MINE "#/contents/a",
               "DELETE" MINE "%00/labels/a", "DELETE" MINE "%2Flabels%2Fa",
               "PUT" MINE "/pulls/1%2Freviews/a", "GET" MINE "/%zz", "POST" THEIRS "/issues%2F1",
               "POST" API "graph%71l", "POST github.com/me/../corp/x/git-receive-pack",
               "POST github.com/corp%2Fx%2Fgit-upload-pack");
    EXPECT_ALL(ALL_PERMITS, "does not pass", "POST" MINE "\nX-HTTP-Method-Override: DELETE",
               "GET" MINE "\nx_http_method_override: DELETE", "POST" MINE "?_method=DELETE",
               "POST" MINE "?a=b;%5Fmethod=DELETE", "POST" MINE "\n\n_method=DELETE",
               "POST" MINE
               "\nContent-Type: application/x-www-form-urlencoded\n\n{\"a\":\"&_method=\"}",
               "GET" MINE "\nX-Original-URL: /a", "GET github.com/\nUpgrade: h2c", "delete" MINE,
               "TRACE" MINE, "CONNECT" MINE);
    expect("", "POST" MINE AS_JSON "\n\n{\"a\":\"&_method=\"}", NULL);
    expect("", "POST" MINE AS_JSON "\nContent-Type: text/plain\n\n{}", "two content-type");
    expect("", "POST" MINE AS_JSON "\nConnection: content-type\n\n{}", "Connection");
    expect("", "POST" MINE "\nContent-Type: multipart/form-data\n\nx", "as JSON");
}

static void only_the_placeholder_passes_as_a_credential(void **state)
{
    (void)state;
    EXPECT_ALL("", NULL, "GET" API "user\nAuthorization: token " PLACEHOLDER,
               "GET" API "user\nauthorization: bearer " PLACEHOLDER,
               "GET github.com/\nCookie: _gh_sess=a%3D; _octo=b; logged_in=no",
               "GET" API "search/code?q=ghp_+access_token",
               "GET codeload.github.com/me/x/legacy.tar.gz/main?token=AABBCC",
               "GET release-assets.githubusercontent.com/a/1?sig=a%2Bb&jwt=a.b.c");
    EXPECT_ALL(ALL_PERMITS, "credentials of its own", "GET" API "user\nAuthorization: token other",
               "GET" API "user\nAuthorization: token " PLACEHOLDER "x",
               "GET" API "user\nAuthorization: token " PLACEHOLDER ", token other",
               "GET" API "user\nAuthorization: " PLACEHOLDER,
               "GET" API "\nAuthorization: RemoteAuth a",
               "GET objects.githubusercontent.com/a\nAuthorization: Bearer other",
               "GET github.com/\nCookie: _octo=b; user_session=c",
               "GET github.com/\nCookie: _octo=b,user%5Fsession=c", "GET" API "\nX-Key: " OWN_TOKEN,
               "GET" API "user?%61ccess_token=a", "GET github.com/me.private.atom?token=a",
               "GET raw.githubusercontent.com/corp/x/main/a?token=" OWN_TOKEN,
               "POST" API "gists\n\naccess_token=a");
    expect("", "GET" API "\nAuthorization: token " PLACEHOLDER "\nAuthorization: token other",
           "two");
    EXPECT_ALL(ALL_PERMITS, "may not log in", "POST github.com/login/device/code",
               "POST github.com/login/oauth/access_token", "GET github.com//LOGIN/oauth/authorize",
               "POST github.com/session", "POST" API "app/installations/1/access_tokens",
               "POST" API "applications/a/token/scoped", "POST" API "authorizations");
}

static void expect_basic(const char *pair, const char *cause)
{
    char encoded[256];
    sodium_bin2base64(encoded, sizeof encoded, (const unsigned char *)pair, strlen(pair),
                      sodium_base64_VARIANT_ORIGINAL);
    OWNED char *text = str_fmt("GET github.com/\nAuthorization: Basic %s", encoded);
    expect("", text, cause);
}

static void neither_half_of_basic_can_hold_another_token(void **state)
{
    (void)state;
    expect_basic("me:" PLACEHOLDER, NULL);
    expect_basic(PLACEHOLDER ":x-oauth-basic", NULL);
    expect_basic("me:other", "credentials of its own");
    expect_basic(PLACEHOLDER, "credentials of its own");
    expect_basic(OWN_TOKEN ":" PLACEHOLDER, "credentials of its own");
    expect_basic(PLACEHOLDER ":" OWN_TOKEN, "credentials of its own");
}

static void with_no_account_nothing_is_a_placeholder(void **state)
{
    (void)state;
    struct strs none = {0};
    struct github_wall wall = {&none, &none, "", ""};
    struct github_header header = {"Authorization", "token "};
    struct github_request read = {"api.github.com", "GET", "/user", &header, 1, NULL, 0, false};
    struct github_request write = {
        "api.github.com", "POST", "/user/repos", NULL, 0, NULL, 0, false};
    OWNED_BUF struct buf why = {0};
    assert_int_equal(github_check_request(&wall, &read, &why), GITHUB_REFUSE);
    assert_int_equal(github_check_request(&wall, &write, &why), GITHUB_REFUSE);
    assert_contains(why.data, "no GitHub account");
}

static void assigning_an_agent_takes_what_its_own_route_does(void **state)
{
    (void)state;
#define ISSUE(path, body) \
    "POST api.github.com/repos/" path "\nContent-Type: application/json\n\n" body
    EXPECT_ALL("workflows", NOT_CORP,
               ISSUE("corp/x/issues", "{\"assignees\": [\"a\", \"Copilot\"]}"),
               ISSUE("corp/x/issues/1", "{\"assignee\": \"\\u0063opilot-swe-agent[bot]\"}"),
               ISSUE("corp/x/issues", "{\"assignees\": [\"other[bot]\"]}"),
               ISSUE("corp/x/issues", "{\"assignees\": [{\"login\": \"copilot\"}]}"),
               ISSUE("corp/x/issues/1/assignees", "{\"assignees\": [\"a\"]}"),
               ISSUE("me/x/issues", "{\"agent_assignment\": {\"target_repo\": \"corp/x\"}}"));
    expect("", ISSUE("corp/x/issues?assignees[]=copilot", "{}"), "from JSON only");
    expect("", ISSUE("me/x/issues/1/assignees", "{\"assignees\": [\"copilot\"]}"),
           "PERMIT workflows");
    expect("workflows", ISSUE("me/x/issues", "{\"assignees\": [\"copilot\"]}"), NULL);
    expect("", ISSUE("corp/x/issues", "{\"title\": \"Copilot\", \"assignees\": [\"bot\"]}"), NULL);
}

static void attachments_packages_and_buckets(void **state)
{
    (void)state;
    EXPECT_ALL("", NULL,
               "POST uploads.github.com/user-attachments/assets?name=a.png&repository_id=1",
               "GET npm.pkg.github.com/@corp%2fapp\nAuthorization: Bearer " PLACEHOLDER,
               "GET productionresultssa3.blob.core.windows.net/a//b?sig=x",
               "PUT github-cloud.s3.amazonaws.com/alambic/a\nAuthorization: AWS4-HMAC-SHA256 x");
    expect("", "PUT productionresultssa3.blob.core.windows.net/a", "only read");
    expect("", "PUT npm.pkg.github.com/@corp%2fapp", "cannot tell");
    assert_true(github_gets_token("maven.pkg.github.com"));
    assert_false(github_gets_token("github-cloud.s3.amazonaws.com"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(githubs_hosts_are_reached_only_through_tls),
        cmocka_unit_test(git_pushes_only_to_the_owners),
        cmocka_unit_test(rest_writes_only_to_the_owners),
        cmocka_unit_test(anyones_project_takes_forks_issues_and_pull_requests),
        cmocka_unit_test(each_permit_lifts_its_own_refusals),
        cmocka_unit_test(a_request_that_reads_two_ways_is_refused),
        cmocka_unit_test(only_the_placeholder_passes_as_a_credential),
        cmocka_unit_test(neither_half_of_basic_can_hold_another_token),
        cmocka_unit_test(with_no_account_nothing_is_a_placeholder),
        cmocka_unit_test(assigning_an_agent_takes_what_its_own_route_does),
        cmocka_unit_test(attachments_packages_and_buckets),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
