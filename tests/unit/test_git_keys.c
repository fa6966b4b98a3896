#include "dotfiles/dotfiles.h"
#include "unit.h"

static void no_key_identifies_signs_or_runs(void **state)
{
    (void)state;
    OWNED_STRS struct strs keys = {0};
    strs_split(
        &keys,
        "user.name user.email user.signingkey author.email committer.name format.from "
        "format.signature format.headers commit.gpgsign tag.gpgsign push.gpgsign gpg.program "
        "credential.helper credential.https://x.username http.extraheader url.x.insteadof "
        "core.editor core.pager core.sshcommand core.hookspath core.fsmonitor core.askpass "
        "diff.external diff.x.textconv diff.x.command merge.x.driver merge.tool "
        "filter.x.clean pager.log sequence.editor interactive.difffilter trailer.x.cmd "
        "trailer.x.command init.templatedir sendemail.smtppass github.user include.path",
        " ");
    for (size_t i = 0; i < keys.count; i++)
        if (git_key_is_allowed(keys.items[i], "x"))
            fail_msg("%s came in", keys.items[i]);
    assert_true(git_key_is_allowed("pull.rebase", NULL));
    assert_true(git_key_is_allowed("remote.pushdefault", "fork"));
    assert_false(git_key_is_allowed("remote.pushdefault", "git@work:team/app"));
}

static void an_alias_is_judged_by_its_words(void **state)
{
    (void)state;
    static const char *const plain[] = {"commit -s",      "log -S word",   "log --author=me",
                                        "-p diff @{u}",   "config --list", "rebase -i @~3",
                                        "tag -l --sort=v"};
    static const char *const others[] = {"!make",
                                         "",
                                         "-c user.email=x commit",
                                         "commit -aS",
                                         "commit --author=Work",
                                         "tag -s",
                                         "rebase -x make",
                                         "submodule foreach ls",
                                         "bisect run make",
                                         "config user.name Work",
                                         "push git@work:team/app",
                                         "fetch https://work.example/app"};
    for (size_t i = 0; i < COUNT(plain); i++)
        if (!git_key_is_allowed("alias.x", plain[i]))
            fail_msg("%s stayed out", plain[i]);
    for (size_t i = 0; i < COUNT(others); i++)
        if (git_key_is_allowed("alias.x", others[i]))
            fail_msg("%s came in", others[i]);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_key_identifies_signs_or_runs),
        cmocka_unit_test(an_alias_is_judged_by_its_words),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
