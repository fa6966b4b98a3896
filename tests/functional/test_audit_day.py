"""An ordinary day gives little to read, forged records hide nothing, and --revert loses nothing."""
import os
import shutil
from pathlib import Path

import pytest

from support.repositories import git, make_repository

pytestmark = pytest.mark.once

SETTINGS = {".vscode/settings.json": "{}\n", ".husky/pre-commit": "true\n", ".envrc": "true\n"}
# What husky does, without its one longer file.
HUSKY = r"""
    install_husky() {
        git config core.hooksPath "$1.husky/_"; mkdir -p "$1.husky/_"; cd "$1.husky/_"
        echo '*' >.gitignore; : >husky.sh
        for hook in pre-commit commit-msg pre-push; do
            printf '#!/usr/bin/env sh\n. "$(dirname "$0")/h"' >$hook
        done; cd - >/dev/null
    }
    git() { command git -c protocol.file.allow=always "$@"; }
"""


def short(world, path):
    return os.path.relpath(path, world.workspace)


def audit(world, *arguments, **options):
    return world.json("audit", "--json", *arguments, status=None, **options)


def lines(world, *arguments, **options):
    """Each finding as "kind path", and a checkout's with its files."""
    return sorted(" ".join([row["kind"], short(world, row["path"]),
                            *sorted(short(world, file) for file in row.get("files", []))])
                  for row in audit(world, *arguments, **options)["findings"])


def commit_on_the_host(world, repository, files):
    for name, text in files.items():
        world.write(repository / name, text)
    git(world, repository, "add", "-A")
    git(world, repository, "commit", "-qm", "On the host")


def test_two_ordinary_days(world):
    upstream = make_repository(world, "upstream", tracked=SETTINGS)
    git(world, upstream, "checkout", "-qb", "theirs")
    commit_on_the_host(world, upstream, {".mcp.json": "{}\n"})
    git(world, upstream, "update-ref", "refs/pull/1/head", "HEAD")
    git(world, upstream, "checkout", "-q", "main")
    git(world, upstream, "branch", "-qD", "theirs")
    git(world, world.workspace, "clone", "-q", "upstream", "app")
    app = world.workspace / "app"
    git(world, app, "remote", "set-url", "origin", "../upstream")
    world.sh(HUSKY + """
        cd app; install_husky; git checkout -qb mine; git commit -q --allow-empty -m Mine
        git push -qu origin mine; git worktree add -q ../tree; cd ../tree; install_husky
        git config filter.lfs.process 'git-lfs filter-process'""")
    commit_on_the_host(world, app, {"README": "edited\n"})
    assert world.run("down").stderr == ""
    assert world.run("audit").stdout == "nothing to report\n"

    commit_on_the_host(world, upstream, {".envrc": "pulled\n"})
    world.sh(HUSKY + """
        git clone -q --no-local upstream fresh; cd fresh; install_husky
        git commit -q --allow-empty -m Mine; git gc -q; git worktree add -q ../fresh-tree
        cd ../app; git fetch -q origin refs/pull/1/head:theirs; git checkout -q theirs
        git pull -q --no-rebase --no-edit origin main
        git submodule -q add ../upstream sub; git commit -qm Submodule""")
    names = sorted(SETTINGS)
    assert lines(world) == [
        "checkout app app/.envrc app/.mcp.json",
        "checkout app/sub " + " ".join(f"app/sub/{name}" for name in names),
        "checkout fresh " + " ".join(f"{top}/{name}" for top in ("fresh-tree", "fresh")
                                     for name in names)]
    report = world.run("down").stderr
    assert "3 new findings" in report and report.count(".husky/pre-commit") == 2

    result = audit(world, "--revert")
    assert result["reverted"] == [] and len(result["findings"]) == 3
    assert git(world, world.workspace / "fresh", "status", "--porcelain") == ""
    world.write("fresh/.envrc", "edited on the host, with no sandbox up\n")
    assert "audit" not in world.up().stderr
    world.sh("git -C fresh worktree add -q ../fresh-again")
    assert [line.split()[0] for line in lines(world)] == ["checkout"] * 3
    assert "settings.json" not in world.run("down").stderr


def test_what_the_sandbox_committed_or_forged_is_reported(world):
    make_repository(world, "upstream", tracked=SETTINGS)
    world.sh(HUSKY + """
        for name in pushed forged edited; do git clone -q upstream $name; done
        cd pushed; echo planted >.envrc; git commit -qam Planted; git commit -q --allow-empty -m On
        git push -q origin HEAD:other; git update-ref refs/remotes/origin/main HEAD
        cd ../edited; echo planted >.envrc; git update-index --assume-unchanged .envrc
        chmod +x .husky/pre-commit
        cd ../forged; echo planted >.mcp.json; git add .mcp.json
        GIT_COMMITTER_EMAIL=a@b.example GIT_COMMITTER_DATE=2001-01-01T00:00 git commit -qm Planted
        git update-ref refs/remotes/origin/main HEAD; git gc -q; rm -r .git/logs
        touch -d 2001-01-01 .mcp.json""")
    expected = [
        "checkout edited edited/.vscode/settings.json",
        "checkout forged forged/.envrc forged/.husky/pre-commit forged/.mcp.json "
        "forged/.vscode/settings.json",
        "checkout pushed pushed/.husky/pre-commit pushed/.vscode/settings.json",
        "hook edited/.husky/pre-commit", "settings edited/.envrc", "settings pushed/.envrc"]
    assert lines(world) == expected
    assert ".mcp.json" in world.run("down").stderr
    git(world, world.workspace / "pushed", "reflog", "expire", "--expire=all", "--all")
    world.up()
    assert lines(world) == expected

    steps = {short(world, row["path"]): row["action"]
             for row in audit(world, "--revert")["reverted"]}
    assert steps == {"edited/.envrc": "restored as it is committed",
                     "edited/.husky/pre-commit": "restored as it is committed",
                     "pushed/.envrc": "not reverted: it is committed; undo that with git"}
    assert (world.workspace / "edited/.envrc").read_text() == "true\n"
    for name in ("pushed", "forged", "edited"):
        assert git(world, world.workspace / name, "status", "--porcelain") == ""


def test_husky_is_no_cover(world):
    make_repository(world, "hidden")
    make_repository(world, "monorepo", tracked={"web/.husky/pre-commit": "true\n"})
    world.write("hidden/node_modules/x/.husky/pre-commit", "left on an earlier day\n")
    world.sh(HUSKY + """
        for name in stub hook elsewhere; do git init -q $name; done
        cd hook; install_husky; echo planted >.husky/pre-commit
        cd ../hidden; install_husky node_modules/x/; git init -q node_modules/x
        cd ../monorepo; install_husky web/
        cd ../stub; install_husky; echo planted >.husky/_/h; echo planted >>.husky/_/pre-push
        cp .husky/_/pre-commit .husky/post-merge
        cd ../elsewhere; git config core.hooksPath other/_""")
    expected = ["git-config elsewhere/.git/config", "git-config hidden/.git/config",
                "hook hidden/node_modules/x/.husky/pre-commit",
                "hook hook/.husky/pre-commit", "hook stub/.husky/_/h",
                "hook stub/.husky/_/pre-push", "hook stub/.husky/post-merge"]
    assert lines(world) == expected
    world.run("down")
    assert lines(world) == expected


def test_an_installers_hooks_join_the_line_of_the_clone_that_asks_for_them(world):
    make_repository(world, "upstream", tracked={".lefthook.yaml": "{}\n"})
    world.sh(r"""
        git clone -q upstream app; cd app/.git/hooks
        printf '#!/bin/sh\ncall_lefthook run "pre-commit" "$@"\n' >pre-commit
        printf '#!/bin/sh\n# File generated by pre-commit: nothing asks for it\n' >commit-msg
        echo planted >pre-push""")
    for _ in range(2):
        assert lines(world) == ["checkout app app/.git/hooks/pre-commit app/.lefthook.yaml",
                                "hook app/.git/hooks/commit-msg", "hook app/.git/hooks/pre-push"]
        assert "installer's: .git/hooks/pre-commit\n" in world.run("audit", status=1).stdout
        world.run("down")


def test_a_finding_is_shown_in_full_once(world):
    terminal = world.terminal("up")
    terminal.type("mkdir notes; echo planted >notes/.envrc; exit")
    terminal.expect("notes/.envrc: direnv acts on it")
    terminal.wait()
    world.sh("echo planted >notes/.mcp.json")
    report = world.run("down").stderr
    assert ".mcp.json" in report and ".envrc" not in report and "1 finding from before" in report
    world.up()
    world.write("notes/.mcp.json", "other\n")
    report = world.run("down").stderr
    assert ".mcp.json" in report and ".envrc" not in report
    assert lines(world) == ["settings notes/.envrc", "settings notes/.mcp.json"]


def test_a_repository_that_is_renamed_or_cloned_again(world):
    make_repository(world, "upstream")
    app = make_repository(world, "app", tracked=SETTINGS,
                          untracked={".git/hooks/pre-push": "mine\n", ".mcp.json": "mine\n"})
    git(world, app, "config", "core.editor", "vi")
    git(world, world.workspace, "clone", "-q", "upstream", "again")
    world.sh("""
        git clone -q upstream inside; echo planted >app/.exrc
        git -C app config core.pager planted""")
    world.run("down")
    world.up()
    world.sh("mv app app2; rm -rf inside; git clone -q upstream inside")
    (world.workspace / "again").rename(world.root / "tmp/old")
    git(world, world.workspace, "clone", "-q", "upstream", "again")
    assert lines(world) == ["git-config app2/.git/config", "settings app2/.exrc"]
    world.run("down")
    (world.workspace / "app2").rename(app)
    world.up()
    assert lines(world) == ["git-config app/.git/config", "settings app/.exrc"]
    world.run("audit", "--revert")
    assert (app / ".git/hooks/pre-push").exists() and (app / ".mcp.json").exists()
    assert git(world, app, "config", "--local", "--get-regexp", "pager|editor") == "core.editor vi"


def test_paths_and_diffs(world):
    notes = make_repository(world, "notes", tracked={".envrc": "one\ntwo\n"})
    make_repository(world, "notes2")
    token = world.account.token
    world.sh(f"""
        cd notes; printf 'GH_TOKEN={token}\\n\\033[2J\\0planted\\n' >>.envrc
        git config core.pager planted; ln -s README .exrc
        cd ../notes2; echo planted >.mcp.json
        GIT_COMMITTER_EMAIL=me@work.example git commit -q --allow-empty -m Other""")
    shown = world.run("audit", "--diff", ".", cwd=notes, status=1).stdout
    assert " two\n+GH_TOKEN=" in shown and r"+\x1b[2J\x00planted" in shown and token not in shown
    assert "+\tpager = planted" in shown and "+a link to README" in shown and "notes2" not in shown
    [finding] = audit(world, "--diff", "notes2/.mcp.json")["findings"]
    assert "--- /dev/null" in finding["diff"] and finding["diff"].endswith("\n+planted\n")
    assert lines(world, "notes/.exrc") == ["settings notes/.exrc"]
    world.run("audit", "notes/README")
    assert "notes/.envr" in world.run("audit", "--accept", "notes/.envr", status=2).stderr
    assert "no folder that the sandbox" in world.run("audit", world.home, status=2).stderr
    world.run("audit", "--dry-run", status=2)

    world.run("audit", "--accept", "notes/.envrc", "notes2/.git")
    world.run("audit", "--revert", "notes/.exrc", "notes2/")
    assert not (world.workspace / "notes2/.mcp.json").exists()
    for _ in range(2):
        assert lines(world) == ["git-config notes/.git/config"]
        world.run("down")
    world.run("audit", "--accept", "notes")
    world.up()
    world.run("audit")


def test_revert_lists_and_asks(world):
    notes = make_repository(world, "notes", tracked={".envrc": "mine\n"})
    world.sh("cd notes; echo planted >.envrc; echo planted >.mcp.json")
    planned = world.run("audit", "--revert", "--dry-run", status=1).stdout
    assert f"{notes}/.envrc: would be restored" in planned
    assert f"{notes}/.mcp.json: would be removed" in planned

    terminal = world.terminal("audit", "--revert")
    terminal.expect(r"(?s)\.envrc: would be restored.*Change 2 files")
    terminal.type("")
    assert terminal.wait() == 1
    assert len(lines(world)) == 2 and not (world.state / "reverted").exists()

    terminal = world.terminal("audit", "--revert")
    terminal.expect(r"\[y/N\]")
    world.sh("echo later >notes/.exrc")
    terminal.type("y")
    kept = terminal.expect(r"is kept in (\S+)\s")[1]
    terminal.wait()
    assert lines(world) == ["settings notes/.exrc"], "it was not listed"
    assert Path(f"{kept}{notes}/.mcp.json.kept").read_text() == "planted\n"
    assert world.terminal("audit", "--revert", "--yes").wait() == 0


@pytest.mark.parametrize("option", ["--sparse", "--depth=1", "--ref-format=reftable",
                                    "--config=core.autocrlf=true", "--config=feature.manyFiles=1"])
def test_revert_spares_committed_files_in_each_form_of_clone(world, option):
    make_repository(world, "upstream", tracked={".envrc": "one\ntwo\n", ".mcp.json": "{}\n"})
    world.sh(f"""
        git clone -q {option} file:///workspace/oss/upstream clone; cd clone
        echo planted >.exrc; echo planted >.mcp.json""")
    assert lines(world) == ["checkout clone clone/.envrc", "settings clone/.exrc",
                            "settings clone/.mcp.json"]
    assert lines(world, "--revert") == ["checkout clone clone/.envrc clone/.mcp.json"]
    assert world.sh("git -C clone diff HEAD 2>/dev/null; ls -A clone").split() == [
        ".envrc", ".git", ".mcp.json", "README"]


def test_revert_spares_what_may_be_committed(world):
    make_repository(world, "upstream", tracked={".envrc": "true\n"})
    world.sh("git clone -q upstream clone")
    shutil.rmtree(world.workspace / "clone/.git/objects")
    [step] = audit(world, "--revert")["reverted"]
    assert "it may be committed" in step["action"] and (world.workspace / "clone/.envrc").exists()
    assert lines(world) == ["settings clone/.envrc"]
