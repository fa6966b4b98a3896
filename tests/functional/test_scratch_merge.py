"""What comes back from a scratch sandbox."""
import os
import re
import shutil

import pytest

from support.records import begin
from support.repositories import git, make_repository
from support.scratch import Scratch, files_of, states

pytestmark = pytest.mark.once
LINES = "".join(f"{n}\n" for n in range(1, 21))


@pytest.fixture(autouse=True)
def without_a_gate(world):
    world.env["SANDBOX_NETWORK"] = "none"


def test_every_kind_of_change_survives_diff_and_merge(world):
    repo = make_repository(world, "app", {
        "gone/deep": "x", "script": "x", "was-file": "x", "was-folder/a": "x", "to-link": "x",
        "no newline": "x", ".gitattributes": "*.bat eol=crlf\n"})
    copy = shutil.copytree(repo, world.root / "copy")
    box = Scratch(world, repo)
    box.sh(r"""
        head -c 400000 /dev/urandom >binary; chmod +x script; git rm -rq gone; git add -A
        git commit -qm $'First \e[2J part' --author='Work <me@corp.example>'
        rm was-file; mkdir was-file; echo a >was-file/a; rm -r was-folder; echo b >was-folder
        ln -sf README to-link; ln -s /etc/passwd out; : >empty; printf y >'no newline'
        printf '\e]0;title\a\n' >$'odd \e[1m "é\n'; printf 'a\r\n' >run.bat
        git init -q nested; echo n >nested/file; mkdir .vscode; echo {} >.vscode/tasks.json
        echo '* -diff' >nested/.gitattributes""")
    digest = "find . -name .git -prune -o -type f -print0 | LC_ALL=C sort -z | xargs -0 sha1sum"
    inside = box.sh(digest)

    diff = box.run("diff")
    assert ".vscode/tasks.json: VS Code" in diff.stderr and "out: it is a link" in diff.stderr
    git(world, copy, "apply", input=diff.stdout)
    terminal = world.terminal("scratch", "diff", box.id)
    terminal.expect(re.escape(r"+\x1b]0;title\x07"))
    terminal.close()
    assert "unmerged" in box.run("destroy", status=77).stderr

    merged = box.run("merge")
    assert ".vscode/tasks.json: VS Code" in merged.stderr
    assert world.host("sh", "-c", digest, cwd=repo).stdout.strip() == inside
    assert files_of(repo) == files_of(copy) and files_of(repo)["script"][1]
    assert not (repo / "gone").exists() and git(world, repo, "status", "--short") == ""
    git(world, repo, "fsck", "--strict")
    email = f"{world.account.id}+{world.login}@users.noreply.github.com"
    assert git(world, repo, "log", "-2", "--format=%ae %ce %s", box.branch).splitlines() == [
        f"{email} {email} Add the uncommitted work of scratch sandbox {box.id}",
        rf"{email} {email} First \x1b[2J part"]

    # Further work builds on what was merged.
    assert box.json("merge")["outcome"] == "up-to-date"
    box.sh("rm -rf nested/.git; echo c >was-folder; git add -A; git commit -qm More")
    world.write(repo / "host", "meanwhile")
    git(world, repo, "add", "host")
    git(world, repo, "commit", "-qm", "Meanwhile")
    assert box.json("merge")["outcome"] == "merged" and (repo / "was-folder").read_text() == "c\n"
    assert git(world, repo, "log", "-1", "--format=%ae %ce") == f"{email} {email}"
    box.run("destroy")


def test_a_conflict_or_a_dirty_tree_changes_no_file(world):
    repo = make_repository(world, "app", {"other": "1\n"})
    box = Scratch(world, repo)
    box.sh("echo theirs >README; mkdir out; echo theirs >out/new")

    def refused(outcome, path):
        before = files_of(repo), git(world, repo, "rev-parse", "HEAD")
        report = box.json("merge", status=1)
        assert (report["outcome"], report["paths"]) == (outcome, [path])
        assert (files_of(repo), git(world, repo, "rev-parse", "HEAD")) == before
        assert git(world, repo, "show", f"{box.branch}:README") == "theirs"

    world.write(repo / "other", "dirty\n")
    refused("dirty", "other")
    git(world, repo, "checkout", "other")
    world.write(repo / ".git/info/exclude", "out\n")
    world.write(repo / "out/new", "ignored, and precious")
    refused("dirty", "out/new")
    shutil.rmtree(repo / "out")
    (repo / "out").symlink_to(world.home)
    refused("dirty", "out")
    (repo / "out").unlink()
    attributes = world.write(repo / ".git/info/attributes", "new filter=lfs\n")
    refused("dirty", "out/new")
    attributes.unlink()
    world.write(repo / "README", "ours\n")
    git(world, repo, "commit", "-qam", "Ours")
    refused("conflict", "README")
    box.run("destroy", status=77)

    # As a merge leaves things if the machine dies in it.
    git(world, repo, "reset", "-q", "--hard", "HEAD^")
    world.write(repo / "README", "theirs\n")
    box.run("merge")
    assert git(world, repo, "status", "--short") == "" and (repo / "out/new").exists()


def test_uncommitted_changes_that_went_in_do_not_come_back(world):
    repo = make_repository(world, "app", {"shared": LINES}, {"notes": "mine\n", "draft": "mine\n"})
    world.write(repo / "shared", "mine\n" + LINES)
    box = Scratch(world, repo)
    box.sh("echo theirs >>README; git add -A; git commit -qm Everything")
    assert box.run("diff", "--name-status").stdout == "modified  README\n"
    box.run("merge")
    assert git(world, repo, "show", "--name-only", "--format=%s") == "Everything\n\nREADME"
    assert git(world, repo, "status", "--short").split() == "M shared ?? draft ?? notes".split()

    box.sh("echo theirs | tee -a shared draft")
    report = box.json("merge", status=1)
    assert (report["outcome"], report["entangled"]) == ("dirty", ["draft"])
    assert git(world, repo, "show", f"{box.branch}:shared") == LINES + "theirs"
    git(world, repo, "add", "shared", "draft")
    git(world, repo, "commit", "-qm", "Mine")
    box.run("merge")
    assert (repo / "shared").read_text() == f"mine\n{LINES}theirs\n"
    assert (repo / "draft").read_text() == "mine\ntheirs\n"

    box.sh("rm notes")
    assert box.json("merge")["undone_inside"] == ["notes"] and (repo / "notes").exists()
    git(world, repo, "add", "notes")
    git(world, repo, "commit", "-qm", "Notes")
    assert box.json("merge")["outcome"] == "merged" and not (repo / "notes").exists()
    assert git(world, repo, "status", "--short") == ""
    assert box.json("merge")["undone_inside"] == []


def test_what_no_commit_can_show_is_named_and_never_lost(world):
    repo = make_repository(world, "app", {"shared": LINES}, {"out/a": "a\n", "out/b": "b\n"})
    mine = f"first\n{LINES}last\n"
    world.write(repo / "shared", mine)
    box = Scratch(world, repo)
    box.sh("sed -i 1d shared; echo out >.gitignore; rm out/b;"
           "git worktree add -q trees/side; echo aside >trees/side/README")
    assert box.run("diff", "--name-status").stdout.split() == [
        "added", ".gitignore", "deleted", "out/b", "modified", "shared"]
    report = box.json("merge")
    assert report["undone_inside"] == ["out/b", "shared"]
    assert report["left_inside"] == ["changes in the worktree /workspace/project/trees/side"]
    assert (repo / "shared").read_text() == mine and not (repo / "trees").exists()
    world.write(repo / "shared", f"{LINES}last\n")
    assert box.json("merge")["undone_inside"] == ["out/b"]


def test_the_git_folder_decides_what_is_pointed_out_and_may_hold_no_link(world):
    repo = make_repository(world, "app", {"scripts/check": "", "team.ini": "", "vault": "cipher"})
    (repo / ".git/hooks/pre-push").symlink_to("../../scripts/check")
    git(world, repo, "config", "include.path", "../team.ini")
    world.write(repo / ".git/info/attributes", "vault filter=crypt\n")
    world.write(repo / "vault", "plain!")
    box = Scratch(world, repo)
    box.sh("git clone -q . vendored; git add -A 2>&1")
    assert box.json("diff")["left_inside"] == ["changes in the submodule vendored"]
    box.sh("git rm -qf --cached vendored; rm -rf vendored; "
           "echo '# 1' | tee scripts/check team.ini README")
    assert [file["path"] for file in box.json("diff")["files"] if "caution" in file] == [
        "scripts/check", "team.ini"]

    outside = world.write(world.home / "outside/file", "")
    (repo / ".git/logs/HEAD").unlink()
    for name, target in {"logs/HEAD": outside, "refs/heads/sandbox": outside.parent}.items():
        (repo / ".git" / name).symlink_to(target)
        assert name in box.run("merge", status=77).stderr
        (repo / ".git" / name).unlink()
    assert files_of(outside.parent) == {"file": (b"", 0)}
    box.run("merge")
    assert (repo / "vault").read_text() == "plain!"


# Commits a tree that has the entries on stdin beside HEAD's, and then one that is clean again.
FORGE = r"""
blob=$(echo x | git hash-object -w --stdin)
folder=$(printf '100644 blob %s\tconfig\n' $blob | git mktree)
raw() { printf '%s %s\0' "$1" "$2"; printf "$(echo $3 | sed 's/../\\x&/g')"; }
forge() {
    tree=$(git hash-object -w -t tree --literally --stdin)
    bad=$(git commit-tree -p main -m Bad $tree)
    git update-ref --no-deref HEAD $(git commit-tree -p $bad -m Clean main^{tree})
}
"""
BOMB = ("for n in 1 2 3 4 5 6 7 8 9; do folder=$(for name in a b c d e f g h; do "
        r"printf '40000 tree %s\t%s\n' $folder $name; done | git mktree); done; "
        "raw 40000 x $folder")


def test_a_fifo_in_the_repository_stops_nothing_for_long(world):
    repo = make_repository(world, "app")
    box = Scratch(world, repo)
    box.sh("echo work >README")
    git(world, repo, "config", "include.path", "pipe")
    os.mkfifo(repo / ".git/pipe")
    cancelled = begin(world, "--scratch", "true", cwd=repo)
    cancelled.caller.terminate()
    callers = [world.spawn("scratch", *words, cwd=repo)
               for words in (["create"], ["merge", box.id])]
    assert cancelled.ending() == ("cancelled", 143)
    for caller in callers:
        assert caller.wait(timeout=120) == 1 and "FIFO" in caller.stderr.read()
    (repo / ".git/pipe").unlink()
    assert box.json("merge")["outcome"] == "merged" and list(states(world)) == [box.id]


def test_forged_trees_are_refused_before_anything_is_written(world):
    repo = make_repository(world, "app")
    box = Scratch(world, repo)
    before = files_of(repo, with_git=True)
    for entries, cause in {
        "raw 40000 .GiT $folder": ".git",
        r"raw 40000 $'.g\u200cit' $folder": ".git",
        "raw 40000 .. $folder": "climbs",
        "raw 100644 .git/config $blob": "not a file's name",
        "raw 120000 a $blob; raw 40000 a $folder": "twice",
        "raw 120000 A $blob; raw 40000 a $folder": "only in case",
        BOMB: "limit",
    }.items():
        box.sh(FORGE + f"{{ {entries}; }} | forge")
        assert cause in box.run("merge", status=77).stderr, entries
    assert files_of(repo, with_git=True) == before
    box.run("destroy", "--force")
