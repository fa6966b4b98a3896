"""Nothing that was done in a scratch sandbox is lost with it."""
import json
import shutil
from pathlib import Path

import pytest

from support.records import record
from support.repositories import git, make_repository
from support.scratch import Scratch, files_of, states

pytestmark = pytest.mark.once
COMMIT = "git add -A; git commit -qm Work;"
SIDE = "git checkout -qb side; echo side >README;" + COMMIT + "git checkout -q main;"


@pytest.fixture(autouse=True)
def without_a_gate(world):
    world.env["SANDBOX_NETWORK"] = "none"


def each_in_a_fresh_clone(box, scripts):
    """Yields each script with what `diff` then says."""
    box.sh("cp -a . /tmp/fresh")
    for script in scripts:
        box.sh("find . -mindepth 1 -delete || sudo find . -mindepth 1 -delete;"
               f"cp -a /tmp/fresh/. .; {{ {script}\n}} 2>&1")
        yield script, box.json("diff")


@pytest.mark.root
def test_whatever_the_patch_lacks_is_named(world):
    world.become(1234, 1234)
    box = Scratch(world, make_repository(world, "app", {"dir/file": "1\n"}))
    named = {
        "git checkout -q --detach; echo 1 >README;" + COMMIT + "git checkout -q main;"
        "echo 2 >README": "(Work), which is on no branch",
        SIDE + "git branch -D side; git reflog expire --expire=now --all; git repack -adkq":
            "(Work), which is on no branch",
        SIDE: "the branch side",
        SIDE + "git update-ref refs/remotes/origin/x side; git branch -D side": "origin/x",
        SIDE + "echo 2 >dir/file; git merge -q --no-ff --no-commit --autostash side":
            "an autostash",
        "echo 1 >new; git stash -qu; echo 2 >README; git stash -q; git stash pop": "a stash",
        "echo 1 >new;" + COMMIT + "git reset -q --hard HEAD^": "(Work)",
        "echo 1 >new; git add new; rm new": "staged for new",
        "git tag -am Notes v1": "the tag v1",
        "git notes add -m Notes": "refs/notes",
        "sudo sh -c 'mkdir -m 700 out; echo 1 >out/result'": "out/",
        "sudo sh -c 'umask 77; echo 1 >result'": "result",
        "echo 2 >dir/file; sudo chown 0 dir; sudo chmod 700 dir": "dir/",
        "echo 1 >result; echo result >>.git/info/exclude": "result",
        "echo 1 >result; echo result >/tmp/ignore; git config core.excludesFile /tmp/ignore":
            "result",
        "mkdir .GIT; echo 1 >.GIT/result": ".GIT/result",
        "rm README; git init -q README; cd README; echo 1 >a;" + COMMIT: "README",
        "git worktree add -q task; mv task moved; echo 1 >moved/README":
            "the worktree /workspace/project/moved",
        "git worktree add -q --detach /tmp/task; cd /tmp/task; echo 1 >README;" + COMMIT:
            "(Work), which is on no branch",
        "git clone -q . lib; git add lib; cd lib; echo 1 >README; git stash":
            "commits in the submodule lib",
        "git init -q lib; cd lib; echo 1 >a;" + COMMIT: "the commits of the repository lib/",
    }
    for script, diff in each_in_a_fresh_clone(box, named):
        assert named[script] in "\n".join(diff["left_inside"]), script


@pytest.mark.slow
def test_everyday_git_leaves_nothing_behind_and_no_flag_hides_a_change(world):
    box = Scratch(world, make_repository(world, "app", {"dir/file": "1\n"}))
    edit = "echo 2 >README;"
    for script, diff in each_in_a_fresh_clone(box, [
        "echo 1 >README;" + COMMIT + edit + "git commit -qa --amend -m Again; git gc -q",
        "echo 1 >README;" + COMMIT + edit + COMMIT + "git reset -q --soft HEAD~2;" + COMMIT,
        "echo 1 >README; git stash -qu; git stash pop;" + edit,
        "echo 1 >README; git add README;" + edit,
        SIDE + "git merge --squash side; git commit -qm Squashed;" + edit,
        SIDE + "git commit -qm Empty --allow-empty; git rebase main side;" + edit,
        "git update-index --assume-unchanged README;" + edit,
        "git update-index --skip-worktree README;" + edit,
        "git config core.ignoreStat true; git rm -q --cached README; git add README;" + edit,
        "git sparse-checkout set --sparse-index other;" + edit,
        "git update-index --split-index;" + edit,
        "rm -rf .git; git init -q;" + COMMIT + edit,
    ]):
        assert diff["left_inside"] == [] and "+2" in diff["patch"], script
        assert [file["path"] for file in diff["files"]] == ["README"], script


def test_a_run_keeps_the_sandbox_that_holds_more_than_its_patch(world):
    repo = make_repository(world, "app")
    for script, status, named in [
        (SIDE, 0, "the branch side"),
        ("echo 1 >README;" + COMMIT + "git checkout HEAD^ README", 0, "no longer in the files"),
        ("echo 1 | tee README test;" + COMMIT + "git checkout HEAD^ README", 0,
         "no longer in the files"),
        (SIDE + "echo 1 >README;" + COMMIT + "git merge side; true", 1, "unresolved conflicts"),
        (SIDE + "echo 1 >README;" + COMMIT + "git revert side; git add -A", 1, "`git revert`"),
    ]:
        before = states(world)
        result = world.run("run-headless", "--scratch", "--json", "sh", "-c", script, cwd=repo,
                           status=None)
        kept, = set(states(world)) - set(before)
        assert (result.returncode != 0) == bool(status)
        assert named in result.stdout + result.stderr * status
        run = Path(json.loads(result.stdout)["folder"]).name
        assert named in world.run("runs", "show", "--json", run, status=None).stdout
        world.run("scratch", "destroy", kept, status=77)


def test_git_applies_the_patch_of_each_change_of_mode(world):
    repo = make_repository(world, "app", {
        "binary": "\0\1", "both": "\0\2", "sp ace\t\"": "\0\3", "empty": "", "text": "1\n",
        "to-link": "\0\4", "to-empty": "\0\5"})
    copy = shutil.copytree(repo, world.root / "copy")
    script = ("chmod +x binary both sp* empty text; echo 1 >>both; ln -sf text to-link;"
              ": >to-empty; printf '\\0' >'new one'; : >'new empty'")
    run = record(world, "--scratch", "sh", "-ec", script, cwd=repo)
    git(world, repo, "apply", run / "changes.patch")
    world.host("sh", "-ec", script, cwd=copy)
    assert files_of(repo) == files_of(copy) and states(world) == {}


def test_a_file_past_the_limit_is_refused_by_its_size_and_named(world):
    repo = make_repository(world, "app")
    box = Scratch(world, repo)
    box.sh("truncate -s 200G huge.bin")
    assert "huge.bin" in box.run("diff", status=77).stderr
    for number in range(5):
        world.host("truncate", "-s", f"{500 + number}M", repo / f"data{number}")
    assert "data4" in world.run("scratch", "create", cwd=repo, status=1).stderr
    assert list(states(world)) == [box.id]
