#include "unit.h"

#include "audit/history.h"
#include "audit/internal.h"
#include "git/git.h"

#define ID "0123456789abcdef0123456789abcdef01234567"

static bool is_dangerous(const char *key, const char *before, const char *after)
{
    OWNED_JSON json_t *old = before ? json_pack("[s]", before) : NULL;
    OWNED_JSON json_t *new = after ? json_pack("[s]", after) : NULL;
    return config_key_danger(key, old, new) != NULL;
}

static void keys_that_run_or_redirect(void **state)
{
    (void)state;
    OWNED_STRS struct strs keys = {0};
    strs_split(
        &keys,
        "core.fsmonitor core.hookspath core.sshcommand core.editor core.pager core.askpass "
        "core.gitproxy core.worktree core.alternaterefscommand sequence.editor pager.log "
        "filter.a.b.smudge filter.x.process diff.x.textconv diff.x.command diff.external "
        "merge.x.driver mergetool.x.cmd difftool.x.path credential.helper gpg.program "
        "credential.https://a.b.helper gpg.ssh.defaultkeycommand include.path hook.a.command "
        "includeif.gitdir:/a.path url.a.insteadof url.a.pushinsteadof remote.o.pushurl "
        "remote.o.uploadpack remote.o.proxy remote.pushdefault http.proxy http.sslverify "
        "http.https://a.b.proxy protocol.ext.allow uploadpack.packobjectshook lfs.url "
        "trailer.x.cmd interactive.difffilter lfs.customtransfer.x.args",
        " ");
    for (size_t i = 0; i < keys.count; i++)
        if (!is_dangerous(keys.items[i], NULL, "x") || !is_dangerous(keys.items[i], "y", "x") ||
            is_dangerous(keys.items[i], "x", "x"))
            fail_msg("%s", keys.items[i]);
}

static void keys_that_depend_on_their_values(void **state)
{
    (void)state;
    static const struct {
        const char *key, *before, *after;
        bool dangerous;
    } rows[] = {
        {"core.fsmonitor", NULL, "true", false},
        {"core.hookspath", ".githooks", NULL, true},
        {"alias.l", NULL, "log --oneline --graph", false},
        {"alias.l", NULL, "!sh", true},
        {"alias.l", NULL, "-c core.pager=x log", true},
        {"alias.l", NULL, "rebase -x make", true},
        {"alias.l", NULL, "fetch --upload-pack=x .", true},
        {"submodule.a.update", NULL, "rebase", false},
        {"submodule.a.update", NULL, "!x", true},
        {"remote.o.url", NULL, "git@github.com:a/b", false},
        {"remote.o.url", NULL, "https://[::1]/b", false},
        {"remote.o.url", "https://a/b", NULL, false},
        {"remote.o.url", "https://a/b", "https://a/c", true},
        {"remote.o.url", NULL, "ext::sh -c x", true},
        {"remote.o.url", NULL, "helper://a", true},
        {"remote.o.url", NULL, "ssh://-oProxyCommand=x/a", true},
        {"branch.main.remote", "origin", "fork", false},
        {"branch.main.remote", "origin", "ext::x", true},
        {"branch.fix.proxy.editor.merge", NULL, "refs/heads/a", false},
        {"remote.proxy.fetch", NULL, "+refs/*:refs/*", false},
        {"user.name", "a", "b", false},
    };
    for (size_t i = 0; i < COUNT(rows); i++)
        if (is_dangerous(rows[i].key, rows[i].before, rows[i].after) != rows[i].dangerous)
            fail_msg("%s = %s", rows[i].key, rows[i].after);
}

static void a_rewrite_changes_only_its_keys(void **state)
{
    (void)state;
    OWNED_BUF struct buf text = {0};
    OWNED_BUF struct buf out = {0};
    OWNED_GITCONFIG struct gitconfig config = {0};
    OWNED_JSON json_t *values =
        json_pack("{s:[],s:[],s:[s],s:[s,n]}", "core.pager", "filter.x.clean", "remote.o.url",
                  "old", "a.b\"c.d", "1\n\\");
    buf_add(&text,
            "# mine\n[Core]\n\tPager = a\\\n b\n\tbare = false\n[filter \"x\"]\n\tclean = y\n"
            "[remote \"o\"] url = new\n\turl = more\n\tfetch = z\\");
    assert_true(gitconfig_parse(&text, &config));
    gitconfig_rewrite(&text, &config, values, &out);
    assert_string_equal(out.data, "# mine\n[Core]\n\tbare = false\n[remote \"o\"]\turl = \"old\"\n"
                                  "\tfetch = z\\\n\n[a \"b\\\"c\"]\n\td = \"1\\n\\\\\"\n\td\n");
}

static void a_nul_or_a_passed_limit_is_not_parsed(void **state)
{
    (void)state;
    static const char hiding[] = "[core \"pager\0\"]\nx = y\n";
    struct buf texts[3] = {{0}};
    buf_add_bytes(&texts[0], hiding, sizeof hiding - 1);
    buf_addf(&texts[1], "[a \"%*s\"]\nb\n", GITCONFIG_KEY_MAX, "");
    for (int i = 0; i <= GITCONFIG_ENTRIES_MAX; i++)
        buf_add(&texts[2], "[a]b\n");
    for (size_t i = 0; i < COUNT(texts); i++) {
        OWNED_GITCONFIG struct gitconfig config = {0};
        assert_false(gitconfig_parse(&texts[i], &config));
        buf_free(&texts[i]);
    }
}

static void reflog_messages_give_a_commits_origin(void **state)
{
    (void)state;
    static const struct {
        const char *message;
        enum commit_origin origin;
    } rows[] = {
        {"\tcommit (initial): fast-forward", ORIGIN_AUTHORED},
        {"\tclone: from https://a/b", ORIGIN_NO_COMMIT},
        {"\tpull https://a/b: Fast-forward", ORIGIN_NO_COMMIT},
        {"\tpull: Merge made by the 'ort' strategy.", ORIGIN_AUTHORED},
        {"\tcherry-pick: fast-forward", ORIGIN_NO_COMMIT},
        {"\tpull --rebase (start): checkout a", ORIGIN_NO_COMMIT},
        {"\tpull --rebase (pick): A", ORIGIN_PICKED},
        {"\tcommit: A", ORIGIN_PICKED},
        {"\trebase (abort): returning", ORIGIN_NO_COMMIT},
        {"\tcommit: A", ORIGIN_AUTHORED},
        {"\tcommit (amend): A", ORIGIN_AMENDED},
        {"", ORIGIN_PLUMBING},
    };
    bool rebasing = false;
    struct reflog_entry entry;
    for (size_t i = 0; i < COUNT(rows); i++) {
        OWNED char *line = str_fmt(ID " " ID " A B <A@b.c> 17 +0100%s", rows[i].message);
        assert_true(reflog_parse(line, &rebasing, &entry));
        assert_int_equal(entry.origin, rows[i].origin);
    }
    assert_string_equal(entry.who.email, "a@b.c");
    assert_int_equal(entry.who.time, 17);
    assert_false(reflog_parse(ID " ../../x A <a> 1 +0000", &rebasing, &entry));
    assert_false(reflog_commit_signature("tree a\n\nauthor A <a> 1 +0000\n", "author", &entry.who));
}

static void remotes_that_look_like_work(void **state)
{
    (void)state;
    static const struct {
        const char *url, *owner;
        bool is_work;
    } rows[] = {
        {"https://me:word@GitHub.com/Acme/a", "github.com/acme", false},
        {"ssh://git@ssh.github.com:443/acme/a", "github.com/acme", false},
        {"git@github.com:me_corp/a", "github.com/me_corp", true},
        {"git@github.com-work:acme/a", "github.com/acme", true},
        {"https://acme.ghe.com/t/a", "acme.ghe.com/t", true},
        {"git@gitlab.com:t/a", "gitlab.com/t", false},
    };
    struct remote_url remote;
    for (size_t i = 0; i < COUNT(rows); i++) {
        assert_true(remote_url_parse(rows[i].url, &remote));
        OWNED char *owner = remote_url_owner(&remote);
        assert_string_equal(owner, rows[i].owner);
        assert_int_equal(remote_url_looks_like_work(&remote) != NULL, rows[i].is_work);
    }
    assert_false(remote_url_parse("../a:b", &remote));
}

static void any_bytes_survive_json(void **state)
{
    (void)state;
    char name[256] = "";
    for (int i = 1; i < 256; i++)
        name[i - 1] = (char)i;
    OWNED_JSON json_t *record = json_object();
    OWNED_BUF struct buf text = {0};
    json_bytes_set(record, name, name);
    json_bytes_dump(record, &text);
    OWNED_JSON json_t *loaded = json_bytes_load(&text);
    assert_true(json_equal(record, loaded));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(keys_that_run_or_redirect),
        cmocka_unit_test(keys_that_depend_on_their_values),
        cmocka_unit_test(a_rewrite_changes_only_its_keys),
        cmocka_unit_test(a_nul_or_a_passed_limit_is_not_parsed),
        cmocka_unit_test(reflog_messages_give_a_commits_origin),
        cmocka_unit_test(remotes_that_look_like_work),
        cmocka_unit_test(any_bytes_survive_json),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
