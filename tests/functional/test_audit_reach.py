"""The audit looks wherever the host's git would, and says so where it cannot."""
import hashlib
import json
import os
import time
from pathlib import Path

import pytest

from support.repositories import git, make_repository

pytestmark = pytest.mark.once


def findings(world, *arguments, **options):
    result = world.json("audit", "--json", *arguments, status=None, **options)
    return {(row["kind"], os.path.relpath(row["path"], world.workspace))
            for row in result["findings"]}


def test_a_further_bind_is_watched_like_the_workspace(world):
    first = make_repository(world, world.root / "first/app", untracked={".mcp.json": "mine\n"})
    make_repository(world, world.root / "second/app", untracked={".mcp.json": "mine\n"})
    make_repository(world, world.root / "reference")
    world.env["SANDBOX_MOUNT_FIRST"] = f"bind {world.root}/first /mnt/first"
    world.env["SANDBOX_MOUNT_REFERENCE"] = f"bind {world.root}/reference /mnt/reference ro"
    other = {"SANDBOX_LOGIN": f"{world.login}-two",
             "SANDBOX_MOUNT_SECOND": f"bind {world.root}/second/app /mnt/second"}
    world.sh("cd /mnt/first; git -C app config core.pager planted; git init -q new; "
             "echo planted >new/.git/hooks/pre-push")
    world.sh("echo planted >/mnt/second/.exrc", env=other)
    world.write(world.root / "reference/.envrc", "the sandbox cannot write here\n")
    del world.env["SANDBOX_MOUNT_FIRST"]
    assert findings(world) == {("git-config", "../first/app/.git/config"),
                               ("hook", "../first/new/.git/hooks/pre-push"),
                               ("settings", "../second/app/.exrc")}
    world.run("audit", "--revert")
    assert "planted" not in (first / ".git/config").read_text()


@pytest.mark.root
def test_any_spelling_counts_on_a_disk_that_ignores_case(world):
    world.ignore_case()
    old = make_repository(world, "old", tracked={".vscode/tasks.json": "{}\n"})
    make_repository(world, "upstream", tracked={".VSCode/Settings.json": "{}\n"})
    world.sh("""
        echo planted >old/.VSCODE/TASKS.JSON; git clone -q upstream new; cd new
        mv .git moved; mv moved .GIT; echo planted >.GIT/HOOKS/x; echo planted >.ENVRC
        mkdir .HUSKY; echo planted >.HUSKY/PRE-COMMIT""")
    assert findings(world) == {
        ("settings", "old/.vscode/tasks.json"), ("checkout", "new"), ("settings", "new/.envrc"),
        ("hook", "new/.git/hooks/x"), ("hook", "new/.husky/PRE-COMMIT")}
    assert findings(world, "OLD/.VSCODE") == {("settings", "old/.vscode/tasks.json")}
    assert findings(world, "--revert") == {("checkout", "new")}
    assert (old / ".vscode/tasks.json").read_text() == "{}\n"
    assert os.listdir(world.workspace / "new/.VSCode") == ["Settings.json"]


def test_the_hooks_path_is_read_as_git_reads_it(world):
    for name, key, value in (("sparse", "extensions.worktreeConfig", "true"),
                             ("relative", "extensions.relativeWorktrees", "true"),
                             ("reftable", "extensions.refStorage", "reftable")):
        repository = make_repository(world, name)
        file = repository / (".git/config.worktree" if name == "sparse" else ".git/config")
        git(world, world.root, "config", "-f", file, "core.hooksPath", "tools")
        git(world, world.root, "config", "-f", repository / ".git/config", key, value)
    outside = world.write(world.root / "outside.gitconfig", "[core]\nhooksPath = included\n")
    git(world, make_repository(world, "includes"), "config", "include.path", outside)
    unmounted = make_repository(world, world.root / "unmounted")
    git(world, unmounted, "config", "core.hooksPath", "tools")
    git(world, unmounted, "worktree", "add", "-q", world.workspace / "tree")
    named = world.write(world.root / "global.gitconfig", "[core]\nhooksPath = global\n")
    world.up(env={"GIT_CONFIG_GLOBAL": named})
    hooks = ["sparse/tools", "relative/tools", "reftable/tools", "includes/included", "tree/tools",
             "includes/global"]
    # On the host's side of any mount, where a determined program's write would land.
    for folder in [*hooks, "includes/tools"]:
        world.write(f"{folder}/pre-commit", "planted\n")
    assert findings(world) == {("hook", f"{folder}/pre-commit") for folder in hooks}


def test_configuration_that_cannot_be_read_is_reported_until_it_is_accepted(world):
    config = make_repository(world, "notes") / ".git/config"
    world.write(config.with_name("large"), "#" * (1 << 20) + "\n[core]\nhooksPath = tools\n")
    git(world, world.root, "config", "-f", config, "include.path", "large")
    world.write(world.home / ".gitconfig", "[core]\nhooksPath = tools\0\n")
    unread = {("unexamined", "notes/.git/large"), ("unexamined", "../home/.gitconfig")}
    for _ in range(2):
        world.up()
        assert findings(world) == unread
        world.run("down")
    world.run("audit", "--accept")
    world.up()
    world.run("audit")


def as_the_release_left_it(world):
    """The files, and the baseline that commit 13f2ddc wrote for them on their second day."""
    notes = make_repository(world, "notes", untracked={
        ".envrc": "planted\n", ".mcp.json": "planted\n", ".exrc": "mine\n",
        ".husky/pre-commit": "mine, which that release did not watch\n"})
    stored = json.loads((Path(__file__).parent / "released_audit.json").read_text()
                        .replace("WORKSPACE", str(world.workspace)))
    record = stored["baseline.json"]
    world.write(notes / ".git/config",
                stored["copies"][record["items"][f"{notes}/.git/config git-config"]["copy"]])
    record["items"][f"{notes}/.git repository"]["sign"] = str((notes / ".git").stat().st_ino)
    # The second day starts now.
    record["spans"] = [[time.time_ns() // 1000, record["spans"][-1][1]]]
    folder = world.state / "audit" / hashlib.sha256(bytes(world.workspace)).hexdigest()[:24]
    world.write(folder / "baseline.json", json.dumps(record))
    for name, text in stored["copies"].items():
        world.write(folder / "copies" / name, text)
    return notes


def test_a_baseline_of_the_release_opens_whole(world):
    notes = as_the_release_left_it(world)
    world.write(notes / ".exrc", "planted on the second day\n")
    expected = {("settings", "notes/.envrc"), ("settings", "notes/.mcp.json"),
                ("settings", "notes/.exrc"), ("git-config", "notes/.git/config"),
                ("commit", "notes/.git")}
    assert findings(world) == expected
    world.up()
    assert findings(world) == expected
    assert findings(world, "--revert") == {("commit", "notes/.git")}
    assert [(notes / name).read_text() for name in (".envrc", ".exrc")] == ["mine\n"] * 2
    assert not (notes / ".mcp.json").exists()
    assert git(world, notes, "config", "--local", "core.pager") == "less"
