#include "policy/github/wall.h"
#include "policy/policy.h"
#include "unit.h"

#include <arpa/inet.h>
#include <netinet/in.h>

static struct authority at(const char *text)
{
    struct authority authority;
    if (!authority_parse(text, strlen(text), 443, &authority))
        fail_msg("%s does not parse", text);
    return authority;
}

static struct egress load(const char *allow, const char *hosts)
{
    OWNED_STRS struct strs items = {0};
    OWNED_STRS struct strs mapped = {0};
    struct egress egress;
    struct err err;
    strs_split(&items, allow, " ");
    strs_split(&mapped, hosts, " ");
    OWNED_STRS struct strs denied = {0};
    strs_split(&denied, "*.ads.test bad.test:8443 8.8.4.0/24", " ");
    struct egress_settings settings = {
        items, denied, mapped, "mirror.test:8080 @npm\r\n\nnot/a/host\n10.1.1.1:3142\n@llm", NULL};
    assert_true(egress_load(&egress, &settings, &err));
    return egress;
}

static void expect_hosts(const char *allow, const char *targets, bool allowed)
{
    OWNED_EGRESS struct egress egress = load(allow, "");
    OWNED_STRS struct strs list = {0};
    strs_split(&list, targets, " ");
    for (size_t i = 0; i < list.count; i++) {
        struct authority target = at(list.items[i]);
        if (egress_allows(&egress, &target, NULL) != allowed)
            fail_msg("\"%s\" is wrong about %s", allow, list.items[i]);
    }
}

static void expect_addresses(const char *allow, const char *hosts, const char *addresses,
                             bool allowed)
{
    OWNED_EGRESS struct egress egress = load(allow, hosts);
    OWNED_STRS struct strs list = {0};
    struct authority target = at("app.test");
    strs_split(&list, addresses, " ");
    for (size_t i = 0; i < list.count; i++) {
        struct address address;
        assert_true(address_parse(list.items[i], &address));
        if (egress_allows_address(&egress, &target, &address, NULL) != allowed)
            fail_msg("\"%s\" is wrong about %s", allow, list.items[i]);
    }
}

static void a_host_has_one_spelling(void **state)
{
    (void)state;
    static const char *const forms[][2] = {
        {"Example.COM.", "example.com:443"},        {"a_b.1x.test:65535", "a_b.1x.test:65535"},
        {"[2001:DB8:0::1]:80", "[2001:db8::1]:80"}, {"[::ffff:192.0.2.1]", "192.0.2.1:443"},
        {"[::ffff:c000:201]:1", "192.0.2.1:1"},
    };
    for (size_t i = 0; i < COUNT(forms); i++) {
        OWNED_BUF struct buf text = {0};
        struct authority parsed = at(forms[i][0]);
        buf_add_authority(&text, &parsed);
        assert_string_equal(text.data, forms[i][1]);
    }
}

static void an_authority_that_could_be_misread_is_refused(void **state)
{
    (void)state;
    OWNED_STRS struct strs odd = {0};
    struct authority parsed;
    strs_split(&odd,
               "2130706433|0x7f000001|0x7F.1|127.1|0177.0.0.1|192.0.2.01|192.0.2.1.|1.2.3.256|0|"
               "a.0x|u@a.test|a.test@b.test|a.test/|a.test#b|a%2etest|a..test|.a.test|a.test..|.|"
               "-a.test|a test|a.test\t|b\xc3\xbc.test|*.test|a.test:|a.test:0|a.test:0443|"
               "a.test:65536|a.test:+1|a.test:1:2|:443|::1|[::1|[::1]x|[::1]]|[]|[a.test]|"
               "[192.0.2.1]|[fe80::1%eth0]|[fe80::1%251]|[::ffff:192.0.2.01]",
               "|");
    strs_addf(&odd, "a%063d.test", 0);
    strs_addf(&odd, "a%062d.a%062d.a%062d.a%061d", 0, 0, 0, 0);
    strs_add(&odd, "");
    for (size_t i = 0; i < odd.count; i++)
        if (authority_parse(odd.items[i], strlen(odd.items[i]), 443, &parsed))
            fail_msg("%s parses", odd.items[i]);
    assert_false(authority_parse("a.test\0.b", 9, 443, &parsed));
    OWNED char *longest = str_fmt("a%062d.a%062d.a%062d.a%060d.:65535", 0, 0, 0, 0);
    assert_int_equal(strlen(at(longest).host), AUTHORITY_HOST_MAX);
}

static void items_match_hosts_and_ports(void **state)
{
    (void)state;
    expect_hosts("", "a.test 192.0.2.1", false);
    expect_hosts("A.test.", "a.test a.test:80 A.TEST.", true);
    expect_hosts("a.test", "a.test:22 b.a.test xa.test a.test.b.test", false);
    expect_hosts("a.test:8443", "a.test:8443", true);
    expect_hosts("a.test:8443", "a.test a.test:80", false);
    expect_hosts("*.a.test", "b.a.test c.b.a.test:80", true);
    expect_hosts("*.a.test", "a.test ba.test b.a.test:8080", false);
    expect_hosts("192.0.2.0/25:22 2001:db8::/32 [::1]:5",
                 "192.0.2.127:22 [::ffff:192.0.2.1]:22 [2001:db8:1::1] [::1]:5", true);
    expect_hosts("192.0.2.0/25:22 ::/0", "192.0.2.128:22 192.0.2.1 a.test [::1]", false);
    expect_hosts("@github", "github.com api.github.com objects.githubusercontent.com", true);
    expect_hosts("@github", "github.com:22 github.com:80 ssh.github.com api.anthropic.com", false);
    expect_hosts("@LLM", "api.anthropic.com chatgpt.com generativelanguage.googleapis.com", true);
    expect_hosts("@llm", "storage.googleapis.com www.googleapis.com", false);
    expect_hosts("@packages", "mirror.test:8080 10.1.1.1:3142", true);
    expect_hosts("@packages", "mirror.test api.anthropic.com", false);
}

static void inner_addresses_must_be_named(void **state)
{
    (void)state;
    static const char inner[] =
        "0.0.0.0 0.1.2.3 10.0.0.1 100.64.0.0 100.127.255.255 127.0.0.1 127.255.0.1 169.254.1.1 "
        "172.16.0.0 172.31.255.255 192.0.0.1 192.168.1.1 198.19.0.1 224.0.0.1 240.0.0.1 "
        "255.255.255.255 :: ::1 ::10.0.0.1 ::ffff:127.0.0.1 ::ffff:0:10.0.0.1 64:ff9b::10.0.0.1 "
        "64:ff9b:1::1 100::1 2001::1 2002:7f00:1:: 2002:c0a8:101::1 fc00::1 fdff::1 fe80::1 "
        "fec0::1 ff02::1";
    expect_addresses("app.test", "other.test:10.0.0.1", inner, false);
    expect_addresses("app.test 0.0.0.0/0 ::/0", "", inner, false);
    expect_addresses("app.test", "App.test:host-gateway", inner, true);
    expect_addresses("app.test", "",
                     "9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 172.15.255.255 172.32.0.0 "
                     "192.0.2.1 198.51.100.1 203.0.113.1 223.255.255.255 ::ffff:203.0.113.1 "
                     "64:ff9b::203.0.113.1 2002:cb00:7101:: 2001:db8::1",
                     true);
    expect_addresses("10.0.0.0/8 127.0.0.1 fd00::/8", "", "10.9.9.9 127.0.0.1 fd00::5", true);
    expect_addresses("10.0.0.0/8:22 127.0.0.1", "", "10.9.9.9 127.0.0.2", false);
    expect_hosts("0.0.0.0/0", "203.0.113.1", true);
    expect_hosts("0.0.0.0/0", "10.0.0.1 [::ffff:127.0.0.1]", false);
}

static void a_socket_gives_its_address(void **state)
{
    (void)state;
    struct sockaddr_in four = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(0x0a000102)};
    struct sockaddr_in6 six = {.sin6_family = AF_INET6};
    struct address from_four, from_six;
    assert_int_equal(inet_pton(AF_INET6, "::ffff:10.0.1.2", &six.sin6_addr), 1);
    assert_true(address_from_socket((struct sockaddr *)&four, &from_four));
    assert_true(address_from_socket((struct sockaddr *)&six, &from_six));
    assert_memory_equal(&from_four, &from_six, sizeof from_four);
    assert_false(address_from_socket(&(struct sockaddr){.sa_family = AF_UNIX}, &from_four));
}

static void a_refusal_says_how_to_allow(void **state)
{
    (void)state;
    OWNED_EGRESS struct egress egress = load("db.test:5432", "");
    OWNED_BUF struct buf why = {0};
    struct authority web = at("a.test"), db = at("db.test:5432");
    struct address address;
    assert_false(egress_allows(&egress, &web, &why));
    assert_contains(why.data, "a.test:443 is not");
    assert_contains(why.data, "`sandbox net allow a.test`");
    assert_true(address_parse("fd00::7", &address));
    assert_false(egress_allows_address(&egress, &db, &address, &why));
    assert_contains(why.data, "db.test:5432 leads to the private address fd00::7");
    assert_contains(why.data, "`sandbox net allow '[fd00::7]:5432'`");
}

static void expect_tidied(bool (*check)(char *, struct err *), const char *item, const char *tidy)
{
    OWNED char *copy = str_dup(item);
    struct err err;
    assert_true(check(copy, &err));
    assert_string_equal(copy, tidy);
}

static void expect_hint(bool (*check)(char *, struct err *), const char *item, const char *hint)
{
    OWNED char *copy = str_dup(item);
    struct err err;
    assert_false(check(copy, &err));
    assert_int_equal(err.kind, ERR_USAGE);
    assert_contains(err.hint, hint);
    assert_null(strstr(err.text, "hunter2"));
    assert_null(strstr(err.hint, "hunter2"));
}

static void items_are_tidied_or_get_a_hint(void **state)
{
    (void)state;
    expect_tidied(egress_check_item, "*.Example.COM.:8443", "*.example.com:8443");
    expect_tidied(egress_check_item, "@GitHub", "@github");
    expect_hint(egress_check_item, "https://me:hunter2@A.test:8443/x?y", "Give a.test:8443;");
    expect_hint(egress_check_item, "a.test/hunter2", "Give a.test;");
    expect_hint(egress_check_item, "https://a.test/@scope/hunter2", "Give a.test;");
    expect_hint(egress_check_item, "*", "SANDBOX_NETWORK open");
    expect_hint(egress_check_item, "@gitlab", "@github");
    expect_hint(egress_check_item, "b\xc3\xbc.test", "xn--");
    static const char *const bad[] = {
        "",       "a.*.test",     "*a.test", "*.192.0.2.1", "10.0.0.0/33",
        "::/129", "10.0.0.0/8:0", "10/8",    "a.test:http"};
    for (size_t i = 0; i < COUNT(bad); i++)
        expect_hint(egress_check_item, bad[i], "*.DOMAIN");

    expect_tidied(github_check_owner, "@Octo-Cat", "Octo-Cat");
    expect_hint(github_check_owner, "octo/cat", "name alone");
    expect_hint(github_check_owner, "https://me:hunter2@github.com/octo", "name alone");
    expect_tidied(github_check_permit, "Merges", "merges");
    expect_hint(github_check_permit, "merge", "workflows releases secrets keys merges deletion");
}

static void a_mask_names_one_host_that_is_not_githubs(void **state)
{
    (void)state;
    const char *host;
    expect_tidied(egress_check_mask, "My_Key@API.test.:8443", "My_Key@api.test:8443");
    OWNED char *name = egress_split_mask("KEY@[::1]:8443", &host);
    assert_string_equal(name, "KEY");
    assert_string_equal(host, "[::1]:8443");
    static const char *const bad[] = {
        "KEY",     "KEY@", "@a.test", "KEY=hunter2@a.test", "KEY@*.a.test", "KEY@https://a.test",
        "KEY@@llm"};
    for (size_t i = 0; i < COUNT(bad); i++)
        expect_hint(egress_check_mask, bad[i], "API_KEY@");
    expect_hint(egress_check_mask, "GH_TOKEN@a.test", "by itself");
    expect_hint(egress_check_mask, "GITHUB_TOKEN@a.test", "by itself");
    expect_hint(egress_check_mask, "KEY@API.GitHub.com.", "by itself");
}

static void no_proxy_is_read_as_curl_reads_it(void **state)
{
    (void)state;
    static const char list[] = "corp.test, .Lan.test,*.x.test,p.test:8080,10.0.0.0/8,::1,,bad host";
    static const char *const direct[] = {"corp.test:22", "a.corp.test", "lan.test", "a.x.test",
                                         "p.test:8080",  "10.2.3.4",    "[::1]"};
    static const char *const proxied[] = {"xcorp.test", "p.test", "11.0.0.1", "test"};
    for (size_t i = 0; i < COUNT(direct); i++) {
        struct authority target = at(direct[i]);
        assert_true(egress_bypasses_proxy(list, &target));
    }
    for (size_t i = 0; i < COUNT(proxied); i++) {
        struct authority target = at(proxied[i]);
        assert_false(egress_bypasses_proxy(list, &target));
        assert_false(egress_bypasses_proxy("", &target));
        assert_true(egress_bypasses_proxy("*", &target));
    }
}

static void each_ecosystem_has_a_preset(void **state)
{
    (void)state;
    static const char *const rows[][2] = {{"@npm", "mirror.test:8080 repo.yarnpkg.com"},
                                          {"@python", "pypi.org files.pythonhosted.org"},
                                          {"@go", "proxy.golang.org sum.golang.org"},
                                          {"@cargo", "index.crates.io static.rust-lang.org"},
                                          {"@maven", "repo.maven.apache.org plugins.gradle.org"},
                                          {"@ruby", "rubygems.org"},
                                          {"@playwright", "cdn.playwright.dev"}};
    for (size_t i = 0; i < COUNT(rows); i++) {
        expect_hosts(rows[i][0], rows[i][1], true);
        expect_hosts("@packages", rows[i][1], true);
        expect_hosts(rows[i][0], rows[(i + 1) % COUNT(rows)][1], false);
    }
    expect_hosts("@github", "npm.pkg.github.com productionresultssa21.blob.core.windows.net", true);
    expect_hosts("@github", "productionresultssa1x.blob.core.windows.net x.s3.amazonaws.com",
                 false);
}

static void public_means_neither_inner_nor_githubs(void **state)
{
    (void)state;
    expect_hosts("@public", "a.test a.test:8443 203.0.113.1:22 github.com", true);
    expect_hosts("@public", "10.0.0.1 169.254.169.254:80 [::1] 140.82.112.3", false);
    expect_addresses("@public", "", "203.0.113.1 2001:db8::1", true);
    expect_addresses("@public", "app.test:10.0.0.1", "10.0.0.1 100.64.0.1 fd00::1 140.82.121.4",
                     false);
    expect_addresses("@public app.test", "", "140.82.121.4", true);
}

static void a_denial_comes_first(void **state)
{
    (void)state;
    expect_hosts("@public *.ads.test bad.test:8443",
                 "a.ads.test a.ads.test:22 bad.test:8443 8.8.4.4", false);
    expect_hosts("@public", "ads.test bad.test", true);
    expect_addresses("app.test", "", "8.8.4.4", false);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_host_has_one_spelling),
        cmocka_unit_test(an_authority_that_could_be_misread_is_refused),
        cmocka_unit_test(items_match_hosts_and_ports),
        cmocka_unit_test(inner_addresses_must_be_named),
        cmocka_unit_test(a_socket_gives_its_address),
        cmocka_unit_test(a_refusal_says_how_to_allow),
        cmocka_unit_test(items_are_tidied_or_get_a_hint),
        cmocka_unit_test(a_mask_names_one_host_that_is_not_githubs),
        cmocka_unit_test(no_proxy_is_read_as_curl_reads_it),
        cmocka_unit_test(each_ecosystem_has_a_preset),
        cmocka_unit_test(public_means_neither_inner_nor_githubs),
        cmocka_unit_test(a_denial_comes_first),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
