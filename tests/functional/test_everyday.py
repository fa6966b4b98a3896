"""The walls are not in the way of ordinary tools, on the first day or the next."""
import os
import shutil

import pytest

from support.observe import assert_says, inspect, walls_not_holding
from support.repositories import git, make_repository

pytestmark = pytest.mark.once
on_either_disk = pytest.mark.usefixtures("either_disk")

# What husky does, and what pre-commit and lefthook do.
INSTALL_IN_TREE = """git config core.hooksPath .husky/_; mkdir -p .husky/_
echo '*' >.husky/_/.gitignore
printf '#!/bin/sh\\nexec sh .husky/pre-commit\\n' >.husky/_/pre-commit; chmod +x .husky/_/pre-commit
"""
INSTALL_IN_GIT = """printf '#!/bin/sh\\necho installed hook >&2\\n' >.git/hooks/draft
chmod +x .git/hooks/draft; mv .git/hooks/draft .git/hooks/pre-commit
"""
COMMIT = "git commit -q --allow-empty -m Try 2>&1"


def next_day(world):
    world.run("down")
    world.up()


def husky_repository(world, name="app"):
    return make_repository(world, name, {".husky/pre-commit": "echo husky hook >&2\n",
                                         "install": INSTALL_IN_TREE})


@on_either_disk
def test_hook_installers_work_and_their_hooks_run_inside_alone(world):
    husky = husky_repository(world)
    plain = make_repository(world, "plain")
    for _ in range(2):
        assert world.sh(f"cd app; sh -e install; {COMMIT}; git status --short") == "husky hook"
        next_day(world)
    assert world.sh(f"cd plain; {INSTALL_IN_GIT}{COMMIT}; mv ../plain ../moved") == "installed hook"
    next_day(world)
    assert world.sh(f"cd moved; {COMMIT}") == "installed hook"
    assert os.listdir(husky / ".husky/_") == []
    assert not (plain.with_name("moved") / ".git/hooks/pre-commit").exists()


def test_the_hosts_hooks_run_inside_as_they_change(world):
    def install(name, text):
        world.write(f"app/.git/hooks/{name}", f"#!/bin/sh\n{text}\n").chmod(0o755)

    app = make_repository(world, "app", {"scripts/check": "#!/bin/sh\necho linked\n"})
    (app / "scripts/check").chmod(0o755)
    install("pre-commit.d/first", "echo one")
    install("pre-commit", "exec .git/hooks/pre-commit.d/first")
    (app / ".git/hooks/commit-msg").symlink_to("../../scripts/check")
    assert world.sh(f"cd app; {COMMIT}").split() == ["one", "linked"]
    install("pre-commit.d/first", "echo two")
    (app / ".git/hooks/commit-msg").unlink()
    world.up()
    assert world.sh(f"cd app; {COMMIT}") == "two"


@on_either_disk
def test_repositories_and_worktrees_can_be_moved_and_removed(world):
    origin = husky_repository(world, world.root / "oss/origin")
    for name in ("app", "second", "org/third"):
        git(world, world.workspace, "clone", "-q", origin, name)
    app = world.workspace / "app"
    git(world, app, "submodule", "add", "-q", origin, "lib")
    git(world, app, "worktree", "add", "-q", "../tree")
    world.sh("for name in app tree; do (cd $name; sh -e install); done")
    next_day(world)
    started = inspect(world)["State"]["StartedAt"]
    result = world.run("exec", "bash", "-ec", """
        git -C app worktree remove ../tree; git -C app clean -qxdf; (cd app; sh -e install)
        mv app moved; rm -rf moved org; test ! -e tree -a ! -e moved -a ! -e org
        git clone -q origin moved; python3 -c 'import shutil; shutil.rmtree("second", True)'""")
    assert result.stderr == ""
    world.sh("git clone -q origin second")
    assert sorted(os.listdir(world.workspace)) == [
        ".sandbox-home", "learnings-inbox", "moved", "origin", "second"]
    assert inspect(world)["State"]["StartedAt"] == started


def test_removing_a_part_of_a_repository_keeps_the_rest_and_the_wall(world):
    app = make_repository(world, "app", untracked={".husky/_/h": "host\n"})
    make_repository(world, "leaving")
    world.write(".sandbox-removed/mine/notes", "kept")
    result = world.run("exec", "bash", "-ec", f"""mv leaving /tmp; test ! -e leaving; cd app
        git clean -qxdf; rm -rf .git/hooks; {INSTALL_IN_TREE} {INSTALL_IN_GIT}""")
    assert_says(result, "emptied", "core.hooksPath")
    world.run("down")
    assert os.listdir(app / ".husky/_") == ["h"] and not (app / ".git/hooks/pre-commit").exists()
    assert sorted(os.listdir(world.workspace / ".sandbox-removed")) == [".gitignore", "mine"]


def test_a_hook_that_is_committed_inside_reaches_the_hosts_working_tree(world):
    app = make_repository(world, "app")
    git(world, app, "config", "core.hooksPath", ".githooks")
    world.sh("""cd app/.githooks; echo one >pre-push; chmod +x pre-push; echo no >draft
                git add pre-push; git commit -qm Hook""")
    world.up()
    world.sh("cd app; echo two >>.githooks/pre-push; git commit -qam More")
    next_day(world)
    assert git(world, app, "status", "--short") == world.sh("git -C app status --short") == ""
    assert os.listdir(app / ".githooks") == ["pre-push"]


@on_either_disk
def test_untracked_settings_can_be_edited_and_stashed_and_are_audited(world):
    make_repository(world, "app", untracked={".vscode/tasks.json": "{}\n"})
    world.sh("mkdir app/.claude; echo {} >app/.claude/settings.local.json")
    next_day(world)
    world.sh("""cd app; echo '{"hooks": {"Stop": "x"}}' >.claude/settings.local.json
                git stash -qu; test ! -e .claude; git stash pop -q""")
    assert "settings.local.json" in world.run("audit", status=1).stdout


@on_either_disk
def test_a_worktree_made_inside_works_on_both_sides(world):
    app = make_repository(world, "app")
    tool = make_repository(world, world.root / "extra/tool")
    world.env["SANDBOX_MOUNT_EXTRA"] = f"bind {tool.parent} /extra"
    world.sh("""git -C app worktree add -q ../first; git -C /extra/tool worktree add -q ../other
                cd app; git config alias.tree 'worktree add -q'; git tree .trees/second
                git worktree move ../first ../moved""")
    for folder in ("moved", "app/.trees/second", "../extra/other"):
        git(world, world.workspace / folder, "commit", "-q", "--allow-empty", "-m", "Host")
    assert "prunable" not in git(world, app, "worktree", "list")
    next_day(world)
    world.sh(f"cd moved; {COMMIT}; cd ../app; git gc -q; git worktree remove ../moved")
    git(world, app, "worktree", "remove", ".trees/second")


def test_everyday_git_works(world):
    library = make_repository(world, "library")
    app = make_repository(world, "app", {".vscode/settings.json": "{}\n", "web/a": "", "web/b": ""},
                          {".vscode/tasks.json": "", "web/.env": "SECRET"})
    git(world, app, "submodule", "add", "-q", library, "lib")
    git(world, app, "commit", "-qm", "Submodule")
    git(world, app, "worktree", "add", "-q", "../linked")
    world.env["SANDBOX_HIDE"] = ".env"
    world.sh("""
        git init -q --bare remote.git && git clone -q app cloned && cd app
        git config --global protocol.file.allow always
        git mv web/a a && git mv web site && git commit -qm Move
        git switch -qc topic && git rm -q .vscode/settings.json && git commit -qm Remove
        git switch -q main && echo more >>README && git commit -qam More
        git rebase -q main topic && git remote add origin ../remote.git && git push -qu origin topic
        git submodule update --init && git -C lib commit -q --allow-empty -m Inner
        git submodule add -q /workspace/oss/library second
        git worktree add -q ../inner && git -C ../inner commit -q --allow-empty -m Tree
        git worktree remove ../inner && git stash -q && git stash pop -q && git gc -q
        git -C ../linked commit -q --allow-empty -m Linked""")
    assert world.sh("cat app/site/.env") == ""
    assert git(world, app, "config", "branch.topic.remote") == "origin"
    assert git(world, app, "log", "-1", "--format=%ae %s", "linked") == (
        f"{world.account.noreply} Linked")
    git(world, app, "fsck")


def test_git_inside_sees_no_change_in_a_hidden_file(world):
    tracked = {".env": "A=1\n", "web/.env": "B=1\n", "vault/key": "C\n", "mine": "1\n"}
    app = make_repository(world, "app", tracked, {"new [1]/.env": "D=1\n", "junk.tmp": ""})
    world.write(app / ".env", "A=edited\n")
    git(world, app, "update-index", "--skip-worktree", "mine")
    world.write(".sandbox-home/.config/git/ignore", "*.tmp\n")
    world.env["SANDBOX_HIDE"] = ".env vault"
    assert world.sh("""cd app/web; cat .env ../.env; git status --short; git diff; cd ..
        echo more >>README; git commit -qam More; echo more >>README; touch new; git stash -qu
        git add -A; git reset -q --hard; git checkout -q .; git clean -qfd; git status --short
        for n in 1 2 3 4; do git status --short & done; wait""") == ""
    assert git(world, app, "show", "--format=", "--name-only") == "README"
    assert git(world, app, "ls-files", "-t", ".env", "mine") == "H .env\nS mine"
    git(world, app, "stash", "pop", "-q")
    assert git(world, app, "diff", "--name-only").split() == [".env", "README"]
    assert [(app / name).read_text() for name in (".env", "web/.env", "new [1]/.env")] == [
        "A=edited\n", "B=1\n", "D=1\n"]

    (app / ".git/index.lock").touch()
    assert_says(world.run("exec", "-w", "app", "git", "diff", status=128), "index.lock")


def test_a_hidden_file_is_safe_from_what_a_hook_left_running(world):
    app = make_repository(world, "app", {".env": "A=1\n"})
    world.env["SANDBOX_HIDE"] = ".env"
    world.sh("""cd app; git -c 'alias.leave=!export -p >/tmp/left' leave
        . /tmp/left; echo more >>README; PATH=${PATH#*git-core:} git commit -qam Later""")
    assert git(world, app, "show", "--format=", "--name-only") == "README"


def test_a_hidden_file_is_safe_from_sparse_checkouts_renames_and_forced_adds(world):
    app = make_repository(world, "app", {"web/.env": "B=1\n", "web/a": "", "other/a": ""},
                          {".env": "A=1\n", ".gitignore": "!.env\n"})
    git(world, app, "sparse-checkout", "set", "web", "site")
    world.env["SANDBOX_HIDE"] = ".env"
    world.sh("cd app; git add -A; git add -f .env; git commit -qam Add")
    assert git(world, app, "show", "--format=", "--name-only") == ".gitignore"
    git(world, app, "sparse-checkout", "disable")
    world.sh("cd app; git mv web site; git commit -qam Move; git worktree add -q ../tree")
    assert git(world, app, "ls-files", "-t", "site/.env") == "H site/.env"
    assert git(world, app, "show", "HEAD:site/.env") == "B=1"


@on_either_disk
def test_a_new_clone_on_the_host_restarts_nothing(world):
    app = make_repository(world, "app")
    world.sh("touch /tmp/kept")
    shutil.rmtree(app)
    make_repository(world, "app")
    said = world.up().stderr + world.run("exec", "cat", "/tmp/kept").stderr + world.up().stderr
    assert said.count(f"{app}/.git/hooks") == 1
    assert walls_not_holding(world) == {"git-hooks"}
    next_day(world)
    assert walls_not_holding(world) == set()


def test_a_volume_keeps_the_owner_that_the_image_gives_it(world):
    world.env.update(SANDBOX_MOUNT_MAN=f"volume {world.login}-man /var/cache/man",
                     SANDBOX_MOUNT_DATA=f"volume {world.login}-data /data")
    if os.geteuid() == 0:
        world.become(1234, 1234)
    for _ in range(2):
        assert world.sh("touch /data/new; stat -c %U /var/cache/man") == "man"
        world.run("down")
