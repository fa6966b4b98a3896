"""What comes in of the host's git configuration, and what never does."""
import pytest

from support.github import made_up_token
from support.observe import assert_says, walls_not_holding
from support.repositories import git, make_repository
from support.scratch import Scratch

pytestmark = pytest.mark.once

HABITS = """
[include]
    path = .git-more
[alias]
    st = status --short
    find = log -S
[pull]
    rebase
[diff]
    noprefix = true
[color]
    ui = always
[core]
    autocrlf = input
"""
HOSTS_ALONE = """
[user]
    email = me@acme.example
    signingKey = acme
[credential]
    helper = acme-store
[core]
    editor = acme-edit
    sshCommand = ssh -i acme
    hooksPath = /acme
[url "git@acme.example:"]
    insteadOf = https://github.com/
[http]
    extraHeader = X-Acme: 1
[diff "x"]
    textconv = acme
[remote]
    pushDefault = git@acme.example:a/b
[alias]
    a = !acme
    b = -c user.email=acme commit
    c = commit --author=acme
    d = commit -aS -m acme
    e = rebase -x acme
    f = config user.name acme
    g = push https://acme.example/x
    h = tag -s acme
[includeIf "gitdir:~/acme/"]
    path = .git-work
[includeIf "hasconfig:remote.*.url:git@github.com:acme/**"]
    path = .git-work
"""


def test_habits_come_in_at_once_and_nothing_else_does(world):
    world.write(world.home / ".gitconfig", HABITS + HOSTS_ALONE)
    more = world.write(world.home / ".git-more", "[push]\nautoSetupRemote = true\n"
                       f"[pretty]\nleak = {made_up_token()}\n")
    world.write(world.home / ".git-work", "[alias]\nacme = status\n")
    world.write(world.home / ".config/git/ignore", "# acme\n*.private\n")
    world.write(world.sandbox_home / ".config/git/ignore", "*.inside\n")
    world.write(world.home / ".config/git/attributes", "*.bat eol=crlf\n")
    repo = make_repository(world, "app", untracked={"a.private": "", "b.inside": ""})
    ask = ("for key in alias.st alias.find push.autosetupremote; do git config $key; done; "
           "git config --bool pull.rebase; git check-attr eol a.bat")
    expected = ["status --short", "log -S", "true", "true", "a.bat: eol: crlf"]
    assert world.sh(f"cd app; {ask}; git add -A; git st").splitlines() == expected
    inside = world.sh("git config --list; cat /etc/sandbox/host-git/*")
    assert "acme" not in inside and "leak" not in inside

    box = Scratch(world, repo)
    assert box.sh(ask).splitlines() == expected
    box.sh("printf 'a\\r\\n' >crlf; touch c.private; git add -A; git commit -qm More; echo b >new")
    assert "+++ b/new" in box.run("diff").stdout
    box.run("merge")
    assert git(world, repo, "cat-file", "-s", "HEAD:crlf") == "2"
    assert not (repo / "c.private").exists()

    more.write_text("[push]\ndefault = current\n")
    assert world.sh("git config --get-regexp '^push.(auto|default)'") == "push.default current"
    world.sh("git config --global pull.rebase false")
    assert world.sh("git config pull.rebase") == "false"


def test_conditional_includes_apply_where_the_hosts_git_applies_them(world):
    conditions = [f"gitdir:{world.workspace}/", f"gitdir:{world.workspace}/one/", "gitdir:two/",
                  f"gitdir/i:{str(world.workspace).upper()}/ONE/",
                  f"gitdir:{world.root}/*/two/.git",
                  f"gitdir:{world.root}/projects/", "onbranch:topic/",
                  "hasconfig:remote.*.url:https://github.com/friend/**"]
    config = ""
    for number, condition in enumerate(conditions):
        world.write(world.home / f"include{number}", f"[alias]\na{number} = status\n")
        config += f'[includeIf "{condition}"]\npath = include{number}\n'
    named = world.write(world.home / "named", config)
    world.env["GIT_CONFIG_GLOBAL"] = named
    repos = [make_repository(world, name) for name in ("one", "two", "../projects/work")]
    git(world, repos[0], "remote", "add", "origin", "https://github.com/friend/one")
    git(world, repos[1], "switch", "-c", "topic/a")
    seen = set()
    for repo in repos:
        outside = sorted(git(world, repo, "config", "--get-regexp", "alias").splitlines())
        inside = world.run("shell", "git", "config", "--get-regexp", "alias", cwd=repo).stdout
        assert sorted(set(inside.splitlines())) == outside
        seen.update(outside)
    assert len(seen) == len(conditions)
    assert Scratch(world, repos[1]).sh("git config --name-only --get-regexp alias | sort -u"
                                       ).split() == [f"alias.a{n}" for n in (0, 2, 4, 6)]


def test_a_configuration_that_the_sandbox_can_write_reads_no_secret_in(world):
    secret = world.write(world.home / ".netrc", "plain-secret-words\n")
    own = world.write("dotfiles/gitconfig", "[commit]\ntemplate = ~/.gitmessage\n")
    world.write(world.home / ".gitmessage", "Subject\n\nSigned-off-by: me@acme.example\n")
    (world.home / ".gitconfig").symlink_to(own)
    assert world.sh('cat "$(git config commit.template)"') == "Subject"
    world.sh(f"""ln -s {secret} dotfiles/ignore; mkfifo dotfiles/fifo
        git config -f dotfiles/gitconfig core.attributesFile {secret}
        git config -f dotfiles/gitconfig core.excludesFile {own.parent}/ignore
        git config -f dotfiles/gitconfig include.path fifo""")
    assert "plain-secret" not in world.sh("cat /etc/sandbox/host-git/*")


def test_the_account_is_forced_in_the_mounts_and_the_default_elsewhere(world):
    extra = world.write("../extra/x", "").parent
    world.env["SANDBOX_MOUNT_EXTRA"] = f"bind {extra} /extra"
    found = world.sh("""for folder in /tmp /extra ~ .; do
        git init -q $folder/r; git -C $folder/r var GIT_AUTHOR_IDENT
        git -C $folder/r config user.email test@example.com; git -C $folder/r var GIT_AUTHOR_IDENT
        done | grep -o '<.*>'""").split()
    own = f"<{world.account.noreply}>"
    assert found == [own, "<test@example.com>"] + [own] * 6
    world.sh("git config --global user.email me@work.example")
    assert "git-identity" in walls_not_holding(world)


@pytest.mark.parametrize("network", ["open", "allowlist"])
def test_lfs_keeps_its_pointers_and_pushes_by_an_ssh_alias(world, git_server, network):
    name = f"{world.login}/art"
    url = git_server.create(name, {".gitattributes": "*.bin filter=lfs -text\n"})
    world.env.update(SANDBOX_NETWORK=network, SANDBOX_HOSTS=git_server.hosts)
    world.write(world.home / ".ssh/config",
                "Include conf.d/*\nHost github-box\n HostName box.test\n")
    world.write(world.home / ".ssh/conf.d/me", "Host me other\r\n\tHostname = GitHub.com\r\n")
    world.sh(f"""git clone -q git@me:{name} art; cd art; echo pixels >a.bin
        git add a.bin; git commit -qm Art; git push -q""")
    git(world, "art", "remote", "set-url", "origin", f"git@github-personal:{name}.git")
    git(world, "art", "remote", "add", "box", "git@github-box:a/b")
    world.run("down")
    world.sh("cd art; touch a.bin; echo x >>.gitattributes; git commit -qam Touch; git push -q")
    assert git_server.git(name, "show", "HEAD:a.bin").startswith("version https://git-lfs")
    assert world.sh(f"git clone -q {url} /tmp/again; cat /tmp/again/a.bin") == "pixels"
    assert world.sh("cd art; git remote get-url box") == "git@github-box:a/b"
    assert "A change" in world.sh("cd art; gh issue view 1")


def test_a_filter_that_only_the_host_has_stops_a_commit_of_raw_bytes(world):
    world.write(world.home / ".gitconfig", '[filter "crypt"]\nclean = rev\nsmudge = rev\n')
    make_repository(world, "app", {".gitattributes": "*.key filter=crypt\n"}, {"a.key": "plain\n"})
    assert_says(world.run("exec", "-w", "app", "git", "add", "-A", status=128), "only the host has")
    assert world.sh("cd app; git config --global filter.crypt.clean rev; git add -A; "
                    "git show :a.key") == "nialp"


def test_up_says_why_git_inside_cannot_read_a_repository(world):
    config = make_repository(world, "new") / ".git/config"
    config.write_text(config.read_text().replace("version = 0", "version = 1")
                      + "[extensions]\nrelativeWorktrees = true\n")
    said = world.up().stderr
    works = world.run("exec", "-w", "new", "git", "status", status=None).returncode == 0
    assert works != ("config add SANDBOX_TOOLS git" in said)
