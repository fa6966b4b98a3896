"""What a sandbox leaves for the host to run is reported, and everyday work is not."""
import os
import stat
from pathlib import Path

import pytest

from support.repositories import git, make_repository
from support.wait import wait_until

pytestmark = pytest.mark.once

OTHER = "GIT_COMMITTER_EMAIL=me@work.example GIT_AUTHOR_EMAIL=me@work.example"


def short(world, path):
    return os.path.relpath(path, world.workspace)


def findings(world, *arguments, **options):
    """As a set of (kind, path), with the key after that for git's configuration."""
    result = world.json("audit", "--json", *arguments, status=None, **options)
    return {(row["kind"], short(world, row["path"]), *([row["key"]] if "key" in row else []))
            for row in result["findings"]}


def kill(world):
    world.engine.kill(world.container)
    wait_until(lambda: not world.engine.container(world.container)["State"]["Running"],
               "the container's end")


def test_everyday_git_is_silent(world):
    assert "no sandbox has been up" in world.run("audit").stdout
    upstream = make_repository(world, "upstream", untracked={".git/hooks/pre-push": "true\n"})
    git(world, upstream, "config", "alias.hello", "!echo hello")
    project = make_repository(world, world.root / "projects/app")
    world.up()
    git(world, upstream, "checkout", "-qb", "theirs")
    git(world, project, "commit", "--allow-empty", "-m", "Work, on the host")
    # As if it had been fetched: somebody else's commit, of which no log here tells.
    for text in ("theirs", "more"):
        world.write(upstream / "README", text)
        git(world, upstream, "-c", "core.logAllRefUpdates=false", "commit", "-qam", text)
    git(world, upstream, "reflog", "expire", "--expire=all", "--all")
    git(world, upstream, "checkout", "-q", "main")
    world.sh("""
        export GIT_EDITOR=true; git() { command git -c protocol.file.allow=always "$@"; }
        git init -q fresh; git init -q --bare fork.git; git clone -q upstream clone; cd clone
        git checkout -qb mine; echo mine >README; git commit -qam Mine
        git cherry-pick origin/theirs~ || { git add README; git cherry-pick --continue; }
        git commit -q --amend -m Reworded; git revert HEAD
        git checkout -q theirs; git rebase mine || { git add README; git commit; git rebase \\
            --continue || { git add README; git rebase --continue; }; }
        git checkout -q main; git merge --no-ff origin/theirs; git pull -q --rebase
        git remote add fork ../fork.git; git push -qu fork main; git remote rename origin up
        git config alias.st status; git config user.name Me; git config pull.rebase true
        git worktree add -q ../tree; git -C ../tree commit --allow-empty -m Tree
        git submodule -q add /workspace/oss/upstream libs/sub; git commit -qm Sub
        git mv libs/sub libs/moved; git commit -qm Moved; git gc -q
        cd ..; git clone -q --recurse-submodules clone again
        cd upstream; git remote add origin https://github.com/a/b; git commit --allow-empty -m Up
        mkdir -p node_modules/pkg/.vscode; echo {} >node_modules/pkg/.vscode/settings.json
        mkdir -p ~/.vscode; echo {} >~/.vscode/settings.json""")
    assert world.run("audit").stdout == "nothing to report\n"
    assert world.run("down").stderr == ""


def test_each_kind_is_reported_and_reverted(world):
    old = make_repository(world, "old", tracked={".vscode/tasks.json": "{}\n", "lint": "true\n"},
                          untracked={".husky/pre-commit": "true\n", ".husky/_/h": "true\n"})
    git(world, old, "config", "core.hooksPath", ".husky/_")
    git(world, old, "config", "include.path", "../common.gitconfig")
    git(world, old, "config", "alias.two", "!echo one\necho two")
    git(world, old, "remote", "add", "origin", "https://github.com/a/b")
    world.write(old / "common.gitconfig", "[pull]\n\trebase = true\n")
    world.write(world.home / ".gitconfig", f"[include]\npath = {world.workspace}/.gitconfig\n")
    project = make_repository(world, world.root / "projects/app")
    world.up()
    (old / ".husky/pre-commit").write_text("planted\n")
    token = world.account.token
    world.sh(f"""
        printf '[core]\\nsshCommand = planted\\n' >.gitconfig
        echo planted >../projects/app/.envrc
        git init -q new; git init -q old/docs/inner --bare; mkdir -p a/b/c/d/e/f/node_modules/x
        cd new; echo planted >.git/hooks/post-checkout; ln -s ../old/lint .envrc
        git config core.fsmonitor planted; git config filter.x.clean planted
        git config remote.x.url 'ext::sh -c planted'; git config core.autocrlf input
        echo /elsewhere >.git/objects/info/alternates; echo ../../old/.git >.git/commondir
        printf '[core]\\npager = planted\\n' >.git/config.worktree
        cd ../old; echo planted >.vscode/tasks.json; echo edited >lint
        git remote set-url origin https://me:{token}@github.com/c/d; git config push.default simple
        git config alias.two '!planted'; printf '[core]\\neditor = planted\\n' >>common.gitconfig
        cd ../a; echo 'gitdir: /elsewhere' >.git; cd b/c/d/e/f; echo planted >.mcp.json
        cp /bin/true node_modules/x/tool; sudo chown root node_modules/x/tool
        sudo chmod 4755 node_modules/x/tool""")
    assert findings(world) == {
        ("git-config", ".gitconfig", "core.sshcommand"),
        ("settings", "../projects/app/.envrc"),
        ("bare-repository", "old/docs/inner/HEAD"),
        ("hook", "new/.git/hooks/post-checkout"),
        ("settings", "new/.envrc"), ("settings", "old/lint"),
        ("git-config", "new/.git/config", "core.fsmonitor"),
        ("git-config", "new/.git/config", "filter.x.clean"),
        ("git-config", "new/.git/config", "remote.x.url"),
        ("git-config", "new/.git/config.worktree", "core.pager"),
        ("redirect", "new/.git/objects/info/alternates"),
        ("commondir", "new/.git/commondir"),
        ("hook", "old/.husky/pre-commit"),
        ("settings", "old/.vscode/tasks.json"),
        ("git-config", "old/.git/config", "remote.origin.url"),
        ("git-config", "old/.git/config", "alias.two"),
        ("git-config", "old/common.gitconfig", "core.editor"),
        ("git-file", "a/.git"),
        ("settings", "a/b/c/d/e/f/.mcp.json"),
        ("setuid", "a/b/c/d/e/f/node_modules/x/tool"),
    }
    listed = world.run("audit", status=1).stdout
    assert "core.fsmonitor = planted (runs a command)" in listed and token not in listed
    world.run("audit", "--accept", "--revert", status=2)

    result = world.json("audit", "--revert", "--json")
    kept = Path(result["kept"])
    assert result["findings"] == [] and world.state in kept.parents
    assert Path(f"{kept}{old}/.vscode/tasks.json.kept").read_text() == "planted\n"
    assert (old / ".vscode/tasks.json").read_text() == "{}\n"
    assert (old / ".husky/pre-commit").read_text() == "true\n"
    assert (old / "lint").read_text() == "edited\n", "only the link led to it"
    assert (old / "common.gitconfig").read_text() == "[pull]\n\trebase = true\n"
    assert git(world, old, "config", "remote.origin.url") == "https://github.com/a/b"
    assert git(world, old, "config", "alias.two") == "!echo one\necho two"
    assert git(world, old, "config", "push.default") == "simple"
    config = git(world, world.workspace / "new", "config", "--local", "--list")
    assert "autocrlf=input" in config and "planted" not in config
    assert not (project / ".envrc").exists()
    tool = world.workspace / "a/b/c/d/e/f/node_modules/x/tool"
    assert stat.S_IMODE(tool.stat().st_mode) == 0o755
    world.run("audit")


@pytest.mark.parametrize("options", ["", "--object-format=sha256"])
def test_commits_in_a_reftable(world, options):
    ids = world.sh(f"""
        git init -q --ref-format=reftable {options} notes; cd notes
        {OTHER} git commit -q --allow-empty -m Other; git rev-parse HEAD
        for number in $(seq 60); do git commit -q --allow-empty -m "Mine $number"; done
        git pack-refs; git worktree add -q ../tree; cd ../tree
        {OTHER} git commit -q --allow-empty -m Other; git rev-parse HEAD""").split()
    result = world.json("audit", "--json", status=1)
    assert sorted(row["commit"] for row in result["findings"]) == sorted(ids)
    next(world.workspace.glob("notes/.git/reftable/*.ref")).write_text("damaged")
    assert ("unexamined", "notes/.git") in findings(world)


def test_the_hosts_commit_is_told_from_one_inside_under_the_same_address(world):
    repository = make_repository(world, "notes")
    inside = world.sh("""
        cd notes; GIT_COMMITTER_EMAIL=host@example.com git commit -q --allow-empty -m Inside
        git rev-parse HEAD""")
    git(world, repository, "commit", "--allow-empty", "-m", "On the host")
    [finding] = world.json("audit", "--json", status=1)["findings"]
    assert finding["commit"] == inside


def test_commits_under_another_identity(world):
    repository = make_repository(world, "notes")
    world.up(env={"SANDBOX_GIT_EMAIL": "Me@home.example"})
    ids = world.sh(f"""
        cd notes; made() {{ env "$@" >/dev/null; git rev-parse HEAD; }}
        began=$EPOCHSECONDS; while [ $EPOCHSECONDS = $began ]; do sleep 0.05; done
        git commit -q --allow-empty -m Mine
        made {OTHER} git commit --allow-empty -m Committer
        made git commit --allow-empty -m Author --author 'Me <me@work.example>'
        git commit -q --allow-empty -m Mine; git gc -q
        made git commit --allow-empty --amend -m Amended --author 'Me <me@work.example>'
        made {OTHER} GIT_COMMITTER_DATE=2001-01-01T00:00 git commit --allow-empty -m Backdated
        made {OTHER} git update-ref HEAD $({OTHER} git commit-tree -p HEAD -m Plumbing HEAD:)""",
                   env={"SANDBOX_GIT_EMAIL": "Me@home.example"}).split()
    assert "committer <me@work.example>" in world.run("down").stderr
    result = world.json("audit", "--revert", "--json", status=1)
    assert sorted(row["commit"] for row in result["findings"]) == sorted(ids)
    assert git(world, repository, "rev-parse", "HEAD") == ids[-1]
    assert len(world.json("audit", "--accept", "--json")["accepted"]) == len(ids)
    world.run("audit")


def test_findings_outlive_the_sandbox_and_the_hosts_changes_are_none(world):
    repository = make_repository(world, "notes")
    planted = {("settings", "notes/.envrc"), ("git-config", "notes/.git/config", "core.pager")}
    world.sh("cd notes; echo planted >.envrc; git config core.pager planted")
    assert "notes/.envrc" in world.run("down").stderr
    git(world, repository, "config", "core.editor", "vi")
    world.write("notes/.git/hooks/pre-commit", "true\n")
    assert findings(world) == planted
    assert "sandbox audit" in world.up().stderr
    assert findings(world) == planted

    world.sh("echo planted >notes/.mcp.json")
    planted.add(("settings", "notes/.mcp.json"))
    kill(world)
    world.write("notes/.vscode/tasks.json", "{}\n")
    world.up()
    assert findings(world) == planted
    world.run("audit", "--revert")
    assert git(world, repository, "config", "--local", "--get-regexp", "pager|editor") == (
        "core.editor vi")

    world.sh("echo mine >notes/.envrc")
    assert "accepted: settings" in world.run("audit", "--accept").stdout
    world.run("audit")
    world.sh("echo planted >notes/.envrc")
    world.run("audit", "--revert")
    assert (repository / ".envrc").read_text() == "mine\n"

    [record] = world.state.glob("audit/*/baseline.json")
    record.write_text("{")
    assert "--accept" in world.run("audit", status=1).stderr
    world.run("audit", "--accept")
    world.run("nuke", "--all", "--yes")
    assert not record.parent.exists()


def test_instances_share_a_baseline_and_a_shell_reports(world):
    second = {"SANDBOX_LOGIN": f"{world.login}-two", "SANDBOX_GIT_EMAIL": "two@home.example"}
    world.sh("git init -q notes; echo planted >notes/.envrc")
    world.sh("git -C notes commit --allow-empty -m Two", env=second)
    assert "notes/.envrc" in world.run("down").stderr
    terminal = world.terminal("up", env=second)
    terminal.type("echo planted >notes/.mcp.json; exit 3")
    terminal.expect("notes/.mcp.json: Claude Code acts on it")
    assert terminal.wait() == 3
    assert findings(world) == {("settings", "notes/.envrc"), ("settings", "notes/.mcp.json")}


def test_odd_files_are_reported_and_nothing_outside_is_touched(world):
    outside = world.write(world.root / "outside/tasks.json", "[core]\npager = private\n")
    notes = make_repository(world, "notes", tracked={".vscode/tasks.json": "{}\n"})
    swapped = make_repository(world, "swapped")
    substitute = make_repository(world, world.root / "tmp/substitute")
    world.up()
    swapped.rename(world.root / "tmp/swapped")
    substitute.rename(swapped)
    world.sh(f"""
        rm -r notes/.vscode; ln -s {outside.parent} notes/.vscode
        git init -q odd; cd odd; git commit --allow-empty -m One
        mkfifo .envrc .git/objects/pack/pack-1.idx; truncate -s 10G .mcp.json
        printf '[include]\\npath = config\\npath = ./config\\npath = {outside}\\n' >>.git/config
        printf '[core' >.git/config.worktree; ln -s loop .git/hooks/loop
        name=$(printf 'a\\033[2J\\n\\377'); mkdir "$name"; touch "$name/.envrc"
        mkdir -p $(printf 'd/%.0s' $(seq 120))""")
    unrevertable = {("repository", "swapped/.git"), ("settings", "odd/.mcp.json"),
                    ("unexamined", "odd/.git"), ("unexamined", "odd" + "/d" * 100)}
    assert findings(world) == unrevertable | {
        ("settings", "notes/.vscode"), ("settings", "odd/.envrc"), ("hook", "odd/.git/hooks/loop"),
        ("git-config", "odd/.git/config", "include.path"),
        ("git-config", "odd/.git/config.worktree"), ("settings", "odd/a\033[2J\n\ufffd/.envrc")}
    report = world.run("down").stderr
    assert r"a\x1b[2J\x0a\xff/.envrc" in report and "private" not in report
    assert "not reverted: it is larger than" in world.run("audit", "--revert", status=1).stdout
    assert findings(world) == unrevertable
    assert outside.read_text() == "[core]\npager = private\n"
    assert (notes / ".vscode/tasks.json").read_text() == "{}\n"


def test_below_the_levels_that_up_lists(world):
    for number in range(301):
        (world.workspace / f"big/src/{number}").mkdir(parents=True)
    world.write("big/src/1/.envrc", "mine\n")
    world.write("big/src/2/.envrc", "mine\n")
    world.sh("echo planted >big/src/3/.envrc")
    [finding] = world.json("audit", "--json", status=1)["findings"]
    assert (short(world, finding["path"]), finding["change"]) == (
        "big/src/3/.envrc", "new or changed")
    world.run("down")
    world.up()
    world.write("big/src/2/.envrc", "planted\n")
    world.run("audit", "--revert")
    assert [path.read_text() for path in world.workspace.glob("big/src/*/.envrc")] == ["mine\n"] * 2


def test_setuid_among_dependencies(world):
    old = world.write("app/node_modules/old/tool", "true\n")
    world.write("app/node_modules/mine/tool", "true\n").chmod(0o4755)
    world.sh("cd app/node_modules; chmod g+s old/tool; install -Dm 4755 /bin/true new/tool")
    assert "new/tool" in world.run("down").stderr
    world.write("app/node_modules/later/tool", "true\n").chmod(0o4755)
    world.up()
    assert findings(world) == {("setuid", short(world, old)),
                               ("setuid", "app/node_modules/new/tool")}


@pytest.mark.root
def test_what_root_left_and_the_user_cannot_read(world):
    world.become(4321, 4321)
    world.sh("""
        mkdir shut listed; touch shut/.envrc listed/.envrc; sudo chown root shut listed
        sudo chmod 700 shut; sudo chmod 744 listed; sudo install -m 4755 /bin/true tool""")
    unexamined = {("unexamined", "shut"), ("unexamined", "listed")}
    assert findings(world) == unexamined | {("setuid", "tool")}
    assert findings(world, "--revert") == unexamined
    world.run("audit", "--accept")
    world.run("down")
    world.up()  # the folders are the user's now, and nobody has accepted what was in them
    assert findings(world) == {("settings", "shut/.envrc"), ("settings", "listed/.envrc")}


def test_doctor_warns_of_the_work_identity(bare_world):
    world = bare_world
    token = world.account.token
    remotes = {
        "../projects/app": "git@github.com:Acme/app", "tool": "https://github.com/acme/tool",
        "alias": "git@github-work:team/alias", "ghe": f"https://me:{token}@github.corp.example/t/r",
        "library": "https://github.com/someone/library"}
    for name, url in remotes.items():
        git(world, make_repository(world, name), "remote", "add", "origin", url)
    git(world, world.workspace / "tool", "config", "user.email", "me@work.example")
    git(world, world.root / "projects/app", "config", "user.email", "me@work.example")
    for name in ("tool/.env", "tool/.envrc", "alias/.env.local", ".envrc", "../projects/.envrc"):
        world.write(name, f"export GH_TOKEN={token}\n")
    world.write("library/.env", "PORT=8080\n")
    result = world.json("doctor", "--json", env={"SANDBOX_HIDE": ".env.local"})
    warned = {(check["name"], short(world, check["detail"].split()[0]))
              for check in result["checks"]
              if check["name"] in ("work-remote", "work-email", "token-file")}
    assert warned == {
        ("work-remote", "tool/.git/config"), ("work-remote", "alias/.git/config"),
        ("work-remote", "ghe/.git/config"), ("work-email", "tool/.git/config"),
        ("token-file", "tool/.env"), ("token-file", "tool/.envrc")}
    assert token not in str(result) and "me@work.example" not in str(result)
    assert not (world.state / "audit").exists()


def test_configuration_is_read_as_git_reads_it(world):
    """git is the reference for which of these spellings set core.pager."""
    spellings = [
        "[CORE]\nPager=x", "\ufeff[core]pager=x", "[a][core] pager = x", "[core]\r\npager = x\r\n",
        "[core]\n#a\\\npager = x", "[core]\na = b\\\npager = x", "[core]\na = b #\\\npager = x",
        '[core]\na = "b#\\\npager = x"', "[core]\na = b\\\\\npager = x", "[core]\na=b\rpager=x",
        "[core]\na = b\\\r\npager = x", "[core]\n\rpager = x", '[core ""]\npager = x',
        '[a "]\\""] [core]\npager = x', "[a]\n;[core]\npager = x", "[core]\na\npager = x"]
    world.up()
    expected = set()
    for number, text in enumerate(spellings):
        file = world.write(f"{number}/.git/config", text)
        if "\0core.pager\n" in "\0" + git(world, world.root, "config", "-zlf", file):
            expected.add(("git-config", f"{number}/.git/config", "core.pager"))
    assert 5 < len(expected) < len(spellings) - 5
    assert {found for found in findings(world) if found[-1] == "core.pager" or not found[2:]} == (
        expected)
