"""Guarded merges, `scratch sync`, --ref, and what a --scratch run keeps."""
import json
import pytest

from support.observe import assert_says
from support.records import record
from support.repositories import git, make_repository
from support.scratch import Scratch, files_of, states, traces

pytestmark = pytest.mark.transport("engine")

TWO_COMMITS = "for n in One Two; do echo $n >$n; git add $n; git commit -qm $n -m Why; done"


@pytest.fixture
def repo(world):
    return make_repository(world, "app", {"file": "1\n2\n3\n"})


def commit(world, repo, name, text="host\n"):
    world.write(repo / name, text)
    git(world, repo, "add", name)
    git(world, repo, "commit", "-qm", f"Host {name}")
    return git(world, repo, "rev-parse", "HEAD")


def subjects(world, repo, *revisions):
    return git(world, repo, "log", "--format=%s", *revisions).splitlines()


def test_a_dry_run_and_a_moved_head_change_nothing(world, repo):
    start = git(world, repo, "rev-parse", "HEAD")
    scratch = Scratch(world, repo)
    scratch.sh(r"printf '1\nx\ny\n' >file; printf '\0' >blob")
    assert scratch.run("diff", "--stat").stdout.split("\n")[:3] == [
        "binary         blob", "+2 -2          file",
        "2 files changed, 2 insertions(+), 2 deletions(-)"]
    head = commit(world, repo, "other")
    before = files_of(repo, with_git=True)
    report = scratch.json("merge", "--dry-run", "--branch", "try")
    assert (report["outcome"], report["dry_run"], len(report["files"])) == ("merged", True, 2)
    assert scratch.json("merge", "--expect-head", start, status=77)["error"]["code"] == "head_moved"
    for bad in (["--expect-head", "HEAD"], ["--expect-head", ""], ["--branch", "a..b"],
                ["--branch", "main"], ["-m", " "]):
        scratch.run("merge", *bad, status=2)
    assert files_of(repo, with_git=True) == before
    scratch.run("destroy", status=77)

    world.write(repo / "file", "mine\n")
    assert scratch.json("merge", "--dry-run", status=1)["outcome"] == "dirty"
    assert git(world, repo, "branch", "--list", "sandbox/*") == ""
    git(world, repo, "checkout", "file")
    report = scratch.json("merge", "--expect-head", head[:8], "-m", "Take it")
    assert subjects(world, repo, "-1") == ["Take it"]
    assert report["head"] == git(world, repo, "rev-parse", "HEAD")


def test_squash_makes_one_commit_each_time(world, repo):
    scratch = Scratch(world, repo)
    scratch.sh(TWO_COMMITS)
    commit(world, repo, "other")
    scratch.run("merge", "--squash")
    assert git(world, repo, "log", "-1", "--format=%B").split() == ["One", "Why", "Two", "Why"]
    assert scratch.json("merge", "--squash")["outcome"] == "up-to-date"
    scratch.run("sync")
    scratch.sh("git merge -q --no-edit host; echo more >>One")
    scratch.run("merge", "--squash", "-m", "More")
    assert subjects(world, repo) == ["More", "One", "Host other", "First"]
    assert git(world, repo, "show", "--format=", "--name-only") == "One"
    assert git(world, repo, "status", "--short") == ""
    scratch.run("destroy")
    assert git(world, repo, "branch", "--format=%(refname:short)") == "main"


def test_a_message_is_used_where_git_would_fast_forward(world, repo):
    scratch = Scratch(world, repo)
    scratch.sh("echo >new")
    scratch.run("merge", "-m", "Add new")
    assert subjects(world, repo) == ["Add new", "First"]
    scratch.sh(TWO_COMMITS)
    scratch.run("merge", "-m", "Merge two")
    assert subjects(world, repo, "--first-parent") == ["Merge two", "Add new", "First"]
    scratch.run("destroy")


def test_no_merge_leaves_a_branch_that_outlives_the_sandbox(world, repo):
    scratch = Scratch(world, repo)
    scratch.sh(TWO_COMMITS + "; echo x >.envrc")
    commit(world, repo, "One", "conflicts\n")
    before = files_of(repo)
    result = scratch.run("merge", "--no-merge", "--branch", "fix/one")
    assert_says(result, ".envrc")
    assert subjects(world, repo, "fix/one")[1:] == ["Two", "One", "First"]
    assert scratch.json("merge", "--no-merge", "--squash", "-m", "All", "--branch",
                        "fix/one")["outcome"] == "branch"
    assert subjects(world, repo, "fix/one") == ["All", "First"] and files_of(repo) == before
    kept = git(world, repo, "rev-parse", "fix/one")
    git(world, repo, "branch", "-D", "fix/one")
    scratch.run("destroy", status=77)
    git(world, repo, "branch", "renamed", kept)
    scratch.run("destroy")
    assert git(world, repo, "show", "renamed:Two") == "Two"


@pytest.mark.parametrize("how", ["merge --no-edit", "rebase"])
def test_sync_lets_a_conflict_be_resolved_inside(world, repo, how):
    scratch = Scratch(world, repo)
    scratch.run("sync")
    scratch.sh("echo inside >file; git commit -qam Inside")
    commit(world, repo, "deep/other")
    head = commit(world, repo, "file")
    assert scratch.json("merge", status=1)["outcome"] == "conflict"
    assert scratch.json("sync")["commit"] == head
    assert scratch.sh("git rev-parse host; cat file; git fsck 2>&1 | grep -c missing || :"
                      ).split() == [head, "inside", "0"]
    scratch.sh(f"git {how} host || echo both >file; git add file; "
               f"GIT_EDITOR=true git {how.split()[0]} --continue")
    scratch.run("merge")
    assert (repo / "file").read_text() == "both\n"
    assert subjects(world, repo).count("Host file") == 1
    scratch.sh("git checkout -q host")
    assert_says(scratch.run("sync", status=1), "checked out")
    scratch.sh("git commit -q --allow-empty -m Own; git checkout -q main")
    assert_says(scratch.run("sync", status=1), "commits of its own")


def test_sync_in_a_shallow_clone_and_after_an_amend(world, repo):
    commit(world, repo, "second")
    clone = world.workspace / "clone"
    git(world, repo, "clone", "-q", "--depth=1", f"file://{repo}", clone)
    scratch = Scratch(world, clone)
    commit(world, clone, "third")
    scratch.run("sync")
    git(world, clone, "commit", "-q", "--amend", "-m", "Amended")
    scratch.run("sync")
    assert scratch.sh("git log --format=%s host") == "Amended\nHost second"
    commit(world, repo, "fourth")
    commit(world, repo, "fifth")
    git(world, clone, "fetch", "-q", "--depth=1")
    git(world, clone, "reset", "-q", "--hard", "origin/main")
    scratch.run("sync")
    assert scratch.sh("git log --format=%s host; git show host:fourth") == "Host fifth\nhost"
    scratch.run("destroy")


def test_ref_clones_a_commit_without_what_is_uncommitted_or_hidden(world, repo):
    git(world, repo, "checkout", "-qb", "side")
    commit(world, repo, "key.pem")
    side = commit(world, repo, "side")
    git(world, repo, "checkout", "-q", "main")
    world.write(repo / "draft", "")
    scratch = Scratch(world, repo, "--ref", "side", env={"SANDBOX_HIDE": "*.pem"})
    assert scratch.sh("git branch --show-current; git rev-parse HEAD; ls").split() == [
        "side", side, "README", "file", "side"]
    scratch.sh("echo >new")
    scratch.run("merge", "--no-merge", "--squash", "-m", "Work")
    assert git(world, repo, "rev-parse", f"{scratch.branch}^") == side
    assert git(world, repo, "show", "--format=", "--name-status", scratch.branch) == "A\tnew"
    scratch.run("destroy")
    result = world.json("run-headless", "--json", "--scratch", "--ref", "side~2", "true", cwd=repo)
    assert result["base_commit"] == git(world, repo, "rev-parse", "main")
    assert_says(world.run("scratch", "create", "--ref", "nope", cwd=repo, status=2), "nope")
    assert traces(world) == []


def test_a_scratch_run_keeps_its_commits_as_a_bundle(world, repo):
    base = git(world, repo, "rev-parse", "HEAD")
    world.write(repo / "draft", "of the user\n")
    started = world.json("run-headless", "--json", "--scratch", "--detach", "sh", "-c",
                         f"git add draft; {TWO_COMMITS}; echo >rest; sleep 1", cwd=repo)
    assert started["base_commit"] == base and len(started["scratch_id"]) == 8
    ended = world.json("runs", "wait", "--json", started["run_id"])
    assert (ended["scratch_kept"], ended["patch_complete"], traces(world)) == (False, True, [])
    clone = world.root / "clone"
    git(world, repo, "clone", "-q", "--no-local", repo, clone)
    git(world, clone, "pull", "-q", f"{ended['folder']}/commits.bundle")
    git(world, clone, "fsck", "--strict")
    assert git(world, clone, "log", "-2", "--format=%s %ae %b").split() == [
        "Two", world.account.noreply, "Why", "One", world.account.noreply, "Why"]
    assert sorted(files_of(clone)) == ["One", "README", "Two", "file"]

    run = record(world, "--scratch", "--keep", "--name", "kept", "touch", "new", cwd=repo)
    assert not (run / "commits.bundle").exists() and run.meta()["SCRATCH_KEPT"] == "1"
    assert states(world) == {run.meta()["SCRATCH_ID"]: "stopped"}
    world.run("scratch", "merge", "kept")
    result = world.json("run-headless", "--json", "--scratch", "sh", "-c",
                        "echo x >file; git stash -q", cwd=repo)
    assert (result["scratch_kept"], result["patch_complete"]) == (True, False)


def test_a_merge_names_what_went_in_and_is_gone_and_what_the_host_would_follow(world):
    repo = make_repository(world, "forms")
    world.write(repo / "draft.py", "1\n")
    box = Scratch(world, repo, env={"SANDBOX_NETWORK": "none"})
    (repo / "draft.py").unlink()
    executed = {".devcontainer/a/devcontainer.json", ".config/mise/config.toml", "a.code-workspace"}
    box.sh("mkdir -p a/b; ln -s ../.. a/b/up; ln -s a/b/up/.. out;"
           + "".join(f"install -D /dev/null {path};" for path in executed))
    report = json.loads(box.run("merge", "--json", status=77).stdout)
    assert {file["path"] for file in report["files"] if "caution" in file} == {*executed, "out"}
    assert {*report["paths"]} == executed and "draft.py" in report["left_inside"][0]
