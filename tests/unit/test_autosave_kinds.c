/* What each kind of store yields, in its diff and in replay.sh. */
#include "tests/unit/test_autosave.h"

#define SITE "home/.local/lib/python3.13/site-packages/"
#define MODULES "home/.cache/toolchains/npm/lib/node_modules/"
#define CRATES "home/.cache/toolchains/cargo/.crates2.json"

static void apt_tells_requests_from_dependencies(void **unused)
{
    (void)unused;
    put(STATUS, DPKG INSTALLED("gone", "1") INSTALLED("old", "1"));
    begin();
    put(STATUS, DPKG PACKAGE("gone", "1", "deinstall ok config-files") INSTALLED("old", "2")
                    INSTALLED("tool", "1:3") INSTALLED("libtool", "4")
                        PACKAGE("pinned", "5", "hold ok installed") //
        "Package: libtool\nStatus: install ok installed\nArchitecture: i386\nVersion: 4\n");
    put("root/var/lib/apt/extended_states",
        "Package: libtool\nArchitecture: amd64\nAuto-Installed: 1\n\n"
        "Package: tool\nArchitecture: amd64\nAuto-Installed: 0\n");
    put(APT_ORIGINS, ORIGIN("tool", "1:3", "image") ORIGIN("libtool", "4", "image")
                         ORIGIN("pinned", "5", "image"));
    assert_true(save());
    assert_string_equal(saved("dpkg.diff"), "-gone 1\n+libtool 4 (dependency)\n-old 1\n+old 2\n"
                                            "+pinned 5 (held)\n+tool 1:3\n+libtool 4 [i386]\n");
    assert_contains(saved("replay.sh"),
                    "\ntry apt_hold pinned\ntry apt_install tool\ntry apt_install libtool:i386\n"
                    "# Not replayed, as it was removed");
    assert_lacks(saved("replay.sh"), "apt_install libtool\n");
    assert_contains(saved("summary.md"), "- Changed `old 2`, which was `old 1`\n");
    assert_contains(saved("summary.md"), "- 1 dependency: see `dpkg.diff`\n");
}

static void apt_replays_from_where_each_came(void **unused)
{
    (void)unused;
    begin();
    put(STATUS, DPKG INSTALLED("added", "1") INSTALLED("file", "1")
                    PACKAGE("held", "1", "hold ok installed") INSTALLED("patched", "2"));
    put(APT_ORIGINS, ORIGIN("added", "1", "https://apt.test") ORIGIN("file", "1", "image")
                         ORIGIN("file", "1", "/my debs/f.deb") ORIGIN("held", "1", "/h.deb")
                             ORIGIN("patched", "1", "image"));
    assert_true(save());
    assert_contains(saved("replay.sh"),
                    "\ntry apt_from https://apt.test apt_install added\n"
                    "try apt_install '/my debs/f.deb'\ntry apt_hold held /h.deb\n"
                    "# Not replayed, as its origin is not known");
}

static void apt_journal_overrides_status(void **unused)
{
    (void)unused;
    put(STATUS, DPKG INSTALLED("gone", "1"));
    begin();
    put("root/var/lib/dpkg/updates/0000", PACKAGE("new", "1", "install ok half-installed"));
    put("root/var/lib/dpkg/updates/0001", PACKAGE("new", "1", "install ok unpacked"));
    put("root/var/lib/dpkg/updates/0002", PACKAGE("gone", "1", "purge ok not-installed"));
    put("root/var/lib/dpkg/updates/tmp.i", INSTALLED("unfinished", "1"));
    assert_true(save());
    assert_string_equal(saved("dpkg.diff"), "-gone 1\n+new 1 (unpacked)\n");
}

static void pip_reads_every_layout(void **unused)
{
    (void)unused;
    begin();
    put(SITE "My_Tool-1.0.dist-info/METADATA", "Name: My_Tool\r\nVersion: 1.0\r\n\r\nName: no\n");
    put(SITE "My_Tool-1.0.dist-info/REQUESTED", "");
    put(SITE "dep-2.dist-info/METADATA", "Name: dep\nVersion: 2\n");
    put(SITE "~ep-1.dist-info/METADATA", "Name: aside\nVersion: 1\n");
    put(SITE "half-1.dist-info/RECORD", "");
    put(SITE "ed-1.dist-info/METADATA", "Name: ed\nVersion: 1\n");
    put(SITE "ed-1.dist-info/REQUESTED", "");
    put(SITE "ed-1.dist-info/direct_url.json",
        "{\"url\": \"file:///src/ed\", \"dir_info\": {\"editable\": true}}");
    put(SITE "vc-1.dist-info/METADATA", "Name: vc\nVersion: 1\n");
    put(SITE "vc-1.dist-info/REQUESTED", "");
    put(SITE "vc-1.dist-info/direct_url.json",
        "{\"url\": \"https://git.test/v\", \"vcs_info\": {\"vcs\":\"git\",\"commit_id\":\"abc\"}}");
    put("root/usr/lib/python3/dist-packages/deb-1.egg-info/PKG-INFO", "Name: deb\nVersion: 1\n");
    put("root/usr/local/lib/python3.13/dist-packages/egg.egg-info", "Name: egg\nVersion: 7\n");
    put("dev/dev.egg-info/PKG-INFO", "Name: dev\nVersion: 0\n");
    put(SITE "dev.egg-link", arena_fmt(&fixture.arena, "%s/dev\n.", fixture.scratch));
    put("home/.local/share/pipx/venvs/app/pipx_metadata.json",
        "{\"main_package\": {\"package\": \"app\", \"package_version\": \"3\","
        " \"pip_args\": [\"-i\", \"https://pip.test\"]}}");
    put("root/var/tmp/sandbox-pip-1.json",
        arena_fmt(&fixture.arena,
                  "{\"options\": [], \"installed\": "
                  "[\"%s/.local/lib/python3.13/site-packages/My_Tool-1.0.dist-info\"]}",
                  fixture.autosave.home));
    assert_true(save());
    assert_string_equal(fixture.result.content.data, "8 Python packages");
    assert_contains(saved("pip.diff"), "+dep 2 (dependency)\n");
    assert_contains(saved("pip.diff"), "+deb 1 [apt] (dependency)\n");
    assert_contains(saved("replay.sh"),
                    "/dev\ntry python3 -m pip install --user --editable file:///src/ed\n"
                    "try python3 -m pip install --user -- 'my-tool==1.0'\n"
                    "try python3 -m pip install --user -- git+https://git.test/v@abc\n"
                    "try pipx install '--pip-args=-i https://pip.test' -- 'app==3'\n"
                    "# Not replayed, as its origin is not known");
}

static void npm_reads_scopes_links_and_prefixes(void **unused)
{
    (void)unused;
    begin();
    put(MODULES "@org/cli/package.json", "{\"name\": \"@org/cli\", \"version\": \"1.0.0\"}");
    put(MODULES "alias/package.json", "{\"name\": \"real\", \"version\": \"2.0.0\"}");
    put(MODULES "mine/package.json", "{\"name\":\"mine\", \"version\":\"1\", \"private\":true}");
    put(MODULES ".staging-x/package.json", "{}");
    put(MODULES "torn/package.json", "{\"name\": \"to");
    put("work/package.json", "{\"name\": \"linked\", \"version\": \"0.1.0\"}");
    assert_int_equal(
        symlink(arena_fmt(&fixture.arena, "%s/work", fixture.scratch), MODULES "linked"), 0);
    put("root/usr/local/lib/node_modules/s/package.json", "{\"name\":\"s\",\"version\":\"3\"}");
    put("home/.cache/toolchains/nvm/versions/node/v22/lib/node_modules/npm/package.json",
        "{\"name\":\"npm\",\"version\":\"10\"}");
    put("root/var/tmp/2-debug-0.log",
        "7 verbose argv \"i\" \"--global\"\n"
        "8 http fetch GET 200 https://npm.test/x/@org%2fcli 1ms\n"
        "9 http fetch GET 200 https://registry.npmjs.org/real 1ms\n"
        "10 http cache https://npm.test/s 1ms\n"
        "11 silly placeDep ROOT @org/cli@1.0.0 OK for:  want: *\n"
        "12 silly placeDep ROOT alias@2.0.0 OK for:  want: npm:real@2\n"
        "13 silly placeDep ROOT s@3 OK for:  want: ^3\n14 verbose exit 0\n");
    put("root/var/tmp/3-debug-0.log",
        "7 verbose argv \"i\" \"--global\"\n8 http fetch GET 200 https://npm.test/mine 1ms\n"
        "9 silly placeDep ROOT mine@1 OK for:  want: *\n10 verbose exit 1\n");
    assert_true(save());
    assert_string_equal(fixture.result.content.data, "7 npm packages");
    assert_contains(saved("npm.diff"), "+npm 10 [nvm v22] (dependency)\n");
    const char *script = saved("replay.sh");
    assert_contains(
        script, "try npm install --global '--@org:registry=https://npm.test/x' -- @org/cli@1.0.0\n"
                "try npm install --global -- alias@npm:real@2.0.0\n"
                "try npm install --global -- /");
    assert_contains(script, "/work\ntry as_root npm install --global --prefix /usr/local "
                            "'--registry=https://npm.test' -- s@3\n"
                            "# Not replayed, as its origin is not known");
    assert_contains(script, "not well formed: torn\n");
}

static void cargo_reads_each_source(void **unused)
{
    (void)unused;
    begin();
    put(CRATES, "{\"installs\": {"
                "\"a 1.0.0 (registry+https://github.com/rust-lang/index)\":"
                " {\"features\": [\"x\"], \"no_default_features\": true},"
                "\"b 0.2.0 (git+https://git.test/b?branch=main#abc)\": {},"
                "\"c 0.3.0 (path+file:///my%20src/c)\": {},"
                "\"d 0.4.0 (sparse+https://index.test/)\": {}, \"nonsense\": 1}}");
    assert_true(save());
    assert_contains(
        saved("replay.sh"),
        "try cargo install --no-default-features '--features=x' '--version=1.0.0' -- a\n"
        "try cargo install '--git=https://git.test/b' '--rev=abc' -- b\n"
        "try cargo install '--path=/my src/c'\n"
        "try cargo install '--index=sparse+https://index.test/' '--version=0.4.0' -- d");
}

static void bin_shows_content_modes_and_links(void **unused)
{
    (void)unused;
    put("home/bin/edited", "1\n2\n3\n4\n5\n6\n7\n8\n");
    put("home/bin/touched", "same\n");
    put("home/bin/mode", "same\n");
    put("home/bin/huge", "");
    assert_int_equal(truncate("home/bin/huge", (off_t)1 << 36), 0);
    put_bytes("home/.local/bin/gone", "\0\1", 2);
    begin();
    const struct timespec long_ago[2] = {{.tv_sec = 1}, {.tv_sec = 1}};
    assert_int_equal(utimensat(AT_FDCWD, "home/bin/touched", long_ago, 0), 0);
    assert_false(save());
    assert_int_equal(utimensat(AT_FDCWD, "home/bin/huge", long_ago, 0), 0);
    put("home/bin/edited", "1\n2\n3\n4\nfive\n6\n8\nnine");
    assert_int_equal(chmod("home/bin/mode", 0755) | unlink("home/.local/bin/gone"), 0);
    assert_int_equal(symlink("loop", "home/bin/loop") | mkfifo("home/bin/pipe", 0600), 0);
    assert_true(save());
    assert_string_equal(fixture.result.content.data, "6 bin files");
    const char *diff = saved("bin.diff");
    assert_contains(diff, "-~/.local/bin/gone 600 (binary, 2 bytes)\n");
    assert_contains(diff, "+~/bin/loop (link) <- loop\n-~/bin/mode 600 (text, 5 bytes)\n"
                          "+~/bin/mode 755 (text, 5 bytes)\n+~/bin/pipe (special file)\n");
    assert_contains(diff, "@@ -2,7 +2,7 @@\n 2\n 3\n 4\n-5\n+five\n 6\n-7\n 8\n+nine\n\\ No new");
    assert_contains(saved("replay.sh"), "small text files are kept: ~/bin/huge");
}

static void variables_compare_first_and_last(void **unused)
{
    (void)unused;
    begin();
    log_variables("A\0-\0=1\0"
                  "A\0=1\0=two\nlines\0"
                  "BACK\0=x\0=y\0"
                  "BACK\0=y\0=x\0"
                  "CUT\0-\0"
                  "GONE\0=was\0-\0"
                  "MY_TOKEN\0=1\0=2\0"
                  "TORN\0-\0=unfini");
    assert_true(save());
    assert_string_equal(saved("env.diff"), "+A=two\\x0alines\n-GONE=was\n"
                                           "-MY_TOKEN=[REDACTED]\n+MY_TOKEN=[REDACTED]\n");
    assert_string_equal(names_in(saved_path("")), "env.diff summary.md");
}

static void history_merges_shells_by_time(void **unused)
{
    (void)unused;
    put("home/.sandbox_history", "#1\nearlier\n");
    begin();
    put(HISTORY, "#1\nrecalled\n#101\nfirst\n#103\ncat <<E\n#text\nE\n#104\nexit\n#105\nunfini");
    assert_true(save());
    put("state/shells/102.2.history", "#102\nsecond\n");
    assert_true(save());
    assert_string_equal(saved("history.txt"), "first\nsecond\ncat <<E\n#text\nE\n");
    assert_string_equal(fixture.result.content.data, "3 commands");
    assert_string_equal(text_of("home/.sandbox_history"),
                        "#1\nearlier\n#1\nfirst\n#1\nsecond\n#1\ncat <<E\n#1\n#text\n#1\nE\n");
}

static void an_unreadable_store_is_not_an_empty_one(void **unused)
{
    (void)unused;
    put(CRATES, "{\"installs\": {\"a 1 (path+file:///a)\": {}}}");
    begin();
    put(CRATES, "{\"installs\": {\"a 1");
    assert_false(save());
    put(STATUS, DPKG INSTALLED("tool", "1"));
    assert_true(save());
    put(STATUS, "Package: dp");
    assert_true(save());
    assert_contains(saved("summary.md"), "status is damaged");
    assert_int_equal(truncate(STATUS, (off_t)1 << 36), 0);
    assert_true(save());
    assert_contains(saved("summary.md"), "status is larger than the limit");
    assert_int_equal(unlink(STATUS) || mkfifo(STATUS, 0600), 0);
    assert_true(save());
    assert_contains(saved("summary.md"), "status is not a regular file");
    assert_string_equal(fixture.result.content.data, "1 apt package");
    assert_string_equal(saved("dpkg.diff"), "+tool 1\n");
}

static void a_store_that_was_damaged_at_the_start_is_not_all_new(void **unused)
{
    (void)unused;
    put(STATUS, "Package: dp");
    begin();
    put(STATUS, DPKG);
    assert_false(save());
    put(STATUS, DPKG INSTALLED("tool", "1"));
    assert_true(save());
    assert_string_equal(saved("dpkg.diff"), "+tool 1\n");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(apt_tells_requests_from_dependencies),
        FIXTURE_TEST(apt_replays_from_where_each_came),
        FIXTURE_TEST(apt_journal_overrides_status),
        FIXTURE_TEST(pip_reads_every_layout),
        FIXTURE_TEST(npm_reads_scopes_links_and_prefixes),
        FIXTURE_TEST(cargo_reads_each_source),
        FIXTURE_TEST(bin_shows_content_modes_and_links),
        FIXTURE_TEST(variables_compare_first_and_last),
        FIXTURE_TEST(history_merges_shells_by_time),
        FIXTURE_TEST(an_unreadable_store_is_not_an_empty_one),
        FIXTURE_TEST(a_store_that_was_damaged_at_the_start_is_not_all_new),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
