"""What comes back from a scratch sandbox."""
import json
import os
import re
import shutil
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.records import begin, record
from support.repositories import git, make_repository
from support.scratch import Scratch, files_of, states
from support.wait import wait_until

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

    report = box.json("merge", status=77)
    assert (report["outcome"], report["paths"]) == ("untrusted", [".vscode/tasks.json"])
    assert not (repo / "binary").exists()
    merged = box.run("merge", "--trust")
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
    assert git(world, repo, "branch", "--format=%(refname)") == "refs/heads/main"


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

    world.write(repo / "README", "dirty\n")
    refused("dirty", "README")
    git(world, repo, "add", "README")
    world.write(repo / "README", "hello\n")
    refused("dirty", "README")
    git(world, repo, "reset", "-q", "--hard")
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
    world.write(repo / "other", "staged\n")
    git(world, repo, "add", "other")
    world.write(repo / "other", "edited\n")
    box.run("merge")
    assert git(world, repo, "status", "--short") == "MM other" and (repo / "out/new").exists()
    assert git(world, repo, "show", ":other") == "staged"


def test_a_file_that_the_user_moved_away_meanwhile_does_not_come_back(world):
    repo = make_repository(world, "app", {"old/a": LINES, "both": "x"})
    box = Scratch(world, repo)
    box.sh("echo last >>old/a; rm both")
    (repo / "old").rename(repo / "new")
    (repo / "both").unlink()
    report = box.json("merge", status=1)
    assert (report["outcome"], report["paths"]) == ("dirty", ["old/a"])
    assert not (repo / "old").exists()
    (repo / "new").rename(repo / "old")
    assert box.json("merge")["outcome"] == "merged"
    assert (repo / "old/a").read_text() == f"{LINES}last\n"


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
    report = box.json("merge")
    assert (report["outcome"], report["undone_inside"]) == ("up-to-date", ["notes"])
    assert git(world, repo, "log", "-1", "--format=%s") == "Notes" and (repo / "notes").exists()
    git(world, repo, "rm", "-q", "notes")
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
    assert box.json("merge", status=77)["paths"] == ["scripts/check", "team.ini"]
    for answer, status in (("n", 77), ("y", 0)):
        terminal = world.terminal("scratch", "merge", box.id)
        terminal.expect(r"\[y/N\]")
        terminal.send(answer + "\r")
        assert terminal.wait() == status
        assert (repo / "team.ini").read_text() == ("# 1\n" if answer == "y" else "")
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


def commit(world, repo, message, files, *options):
    for name, text in files.items():
        world.write(repo / name, text)
    git(world, repo, "add", "-A")
    git(world, repo, "commit", "-qm", message, *options)
    return git(world, repo, "rev-parse", "HEAD")


def subjects(world, repo):
    return git(world, repo, "log", "--topo-order", "--format=%s").splitlines()


def test_only_the_work_comes_back_when_the_host_has_rewritten_its_history(world):
    repo = make_repository(world, "app", {"shared": LINES})
    leak = commit(world, repo, "Feature", {"feature": "1\n", "id_rsa": "key\n"})
    box = Scratch(world, repo)
    box.sh("echo 2 >>feature; git commit -qam One; echo 1 >two; git add -A; git commit -qm Two")
    (repo / "id_rsa").unlink()
    commit(world, repo, "Amended", {}, "--amend")
    assert [file["path"] for file in box.json("merge")["files"]] == ["feature", "two"]
    assert subjects(world, repo) == ["Two", "One", "Amended", "First"]
    assert not (repo / "id_rsa").exists() and git(world, repo, "branch", "--contains", leak) == ""

    # What was merged is rebased, and more work comes. Then the merge is undone, and made again.
    git(world, repo, "rebase", "-q", "--force-rebase", "--ignore-date", "--signoff", "HEAD~2")
    box.sh("echo 3 >>feature; git commit -qam Three")
    box.run("merge")
    assert subjects(world, repo) == ["Three", "Two", "One", "Amended", "First"]
    git(world, repo, "reset", "-q", "--hard", "HEAD~3")
    box.run("merge")
    assert (repo / "feature").read_text() == "1\n2\n3\n" and (repo / "two").exists()

    # Another branch lacks the file that the work changes, and is not offered the old commit.
    git(world, repo, "checkout", "-qb", "other", f"{leak}^")
    report = box.json("merge", status=1)
    assert (report["outcome"], report["paths"], report["branch"]) == ("conflict", ["feature"], None)
    assert sorted(files_of(repo)) == ["README", "shared"]
    box.run("destroy")
    assert git(world, repo, "show", f"{box.branch}:two") == "1"


def test_a_change_that_the_user_dropped_does_not_come_back_with_the_work(world):
    repo = make_repository(world, "app", untracked={"config": "password\n"})
    box = Scratch(world, repo)
    box.sh("echo port >>config")
    (repo / "config").unlink()
    assert box.json("merge", status=1)["paths"] == ["config"] and not (repo / "config").exists()


@pytest.mark.parametrize("work, made", [("rm -r deep; echo new >deep", "deep"),
                                        ("mkdir deep/a; echo new >deep/a/b", "deep/a/b")])
def test_a_deletion_that_made_room_for_the_work_waits_to_be_committed(world, work, made):
    repo = make_repository(world, "app", {"deep/a": LINES, "deep/other": "x"})
    (repo / "deep/a").unlink()
    box = Scratch(world, repo)
    box.sh(work)
    git(world, repo, "stash", "-q")
    report = box.json("merge", status=1)
    assert (report["outcome"], report["entangled"]) == ("dirty", ["deep/a"])
    assert (repo / "deep/a").read_text() == LINES
    git(world, repo, "stash", "pop", "-q")
    git(world, repo, "commit", "-qam", "Delete")
    box.run("merge")
    assert (repo / made).read_text() == "new\n" and git(world, repo, "status", "--short") == ""


def test_a_file_that_took_a_folders_place_and_was_then_renamed_is_not_doubled(world):
    repo = make_repository(world, "app", {"deep/a": "x"})
    shutil.rmtree(repo / "deep")
    world.write(repo / "deep", LINES)
    box = Scratch(world, repo)
    box.sh("echo last >>deep")
    (repo / "deep").rename(repo / "moved")
    git(world, repo, "add", "-A")
    git(world, repo, "commit", "-qm", "Move")
    box.run("merge")
    assert not (repo / "deep").exists() and (repo / "moved").read_text() == f"{LINES}last\n"


def test_a_dropped_change_does_not_come_back_in_a_file_that_was_renamed_inside(world):
    repo = make_repository(world, "app", {"config": LINES})
    world.write(repo / "config", LINES + "password\n")
    box = Scratch(world, repo)
    box.sh("git mv config settings")
    git(world, repo, "checkout", "config")
    box.run("merge")
    assert (repo / "settings").read_text() == LINES and not (repo / "config").exists()


@pytest.mark.parametrize("first", ["refused", "undone", "refused after a merge"])
def test_what_was_removed_inside_after_a_first_try_is_not_in_the_history(world, first):
    repo = make_repository(world, "app")
    box = Scratch(world, repo)
    box.sh("echo 1 >one; git add one; git commit -qm One")
    if first == "refused after a merge":
        box.run("merge")
    box.sh("echo 2 >README; echo key >a.key; git add -A; git commit -qm Two; echo key >b.key")
    if first == "undone":
        box.run("merge")
        git(world, repo, "reset", "-q", "--hard", "HEAD~3")
    else:
        world.write(repo / "README", "dirty\n")
        box.run("merge", status=1)
        git(world, repo, "checkout", "README")
    box.sh("rm a.key b.key; git commit -qa --amend -m Amended")
    box.run("merge")
    assert subjects(world, repo) == ["Amended", "One", "First"]
    assert git(world, repo, "log", "--all", "--", "*.key") == ""


@pytest.mark.parametrize("work, amend", [
    ("echo first | cat - shared >new; echo key >>new; mv new shared", "sed -i /key/d shared"),
    ("echo last >>shared; echo key >a.key", "git rm -q a.key; sed -i 1d shared"),
    ("rm README; echo key >a.key", "git rm -q a.key"),
    ("echo 1 >one; echo key >a.key", "git rm -q a.key; git mv one two"),
])
def test_what_the_user_amended_out_of_a_merge_does_not_come_back(world, work, amend):
    repo = make_repository(world, "app", {"shared": LINES})
    box = Scratch(world, repo)
    box.sh(work)
    box.run("merge")
    world.host("sh", "-ec", amend, cwd=repo)
    commit(world, repo, "Amended", {}, "--amend")
    before = files_of(repo)
    assert "only a part" in box.json("merge", status=1)["reason"] and files_of(repo) == before


def test_commits_that_were_merged_inside_and_dropped_there_are_not_reverted(world):
    repo = on_a_feature_behind_main(world)
    early, late = Scratch(world, repo), Scratch(world, repo)
    for box in (early, late):
        box.sh(f"git tag start; git merge -q --no-edit main; echo 1 >{box.id}")
    world.write(repo / early.id, "in the way")
    early.run("merge", status=1)
    (repo / early.id).unlink()
    late.run("merge")
    for box in (early, late):
        box.sh("git reset -q --hard start")
    early.run("merge")
    assert "would revert" in late.json("merge", status=1)["reason"]
    assert (repo / "main").exists() and (repo / early.id).exists()


def test_destroy_keeps_the_branch_that_only_a_detached_head_has(world):
    repo = make_repository(world, "app")
    git(world, repo, "checkout", "-q", "--detach")
    box = Scratch(world, repo)
    box.sh("echo 1 >one")
    box.run("merge")
    box.run("destroy")
    assert git(world, repo, "show", f"{box.branch}:one") == "1"


def test_unfinished_work_is_refused_with_the_way_on(world):
    repo = make_repository(world, "app")
    for number in (1, 2):
        head = commit(world, repo, f"Version {number}", {"README": f"{number}\n"})
    box = Scratch(world, repo)
    side = "git checkout -qB side main^; echo side >README; git commit -qam Side;"
    for script, cause, way_on in [
        ("git revert --no-edit HEAD^", "`git revert` is in progress", "git revert --abort"),
        (side + "git rebase main", "`git rebase` is in progress", "git rebase --abort"),
        ("git checkout -q main; git merge side", "`git merge` is in progress", "git merge --abort"),
        ("git cherry-pick side", "`git cherry-pick` is in progress", "git cherry-pick --abort"),
        ("git cherry-pick side side^; git commit -qam Resolved", "`git cherry-pick` is in progress",
         "git cherry-pick --abort"),
        ("git format-patch -1 --stdout side | git am", "`git am` is in progress", "git am --abort"),
        ("git bisect start HEAD HEAD~2", "`git bisect` is in progress", "git bisect reset"),
        ("git cherry-pick -n side", "unresolved conflicts", "git add"),
        ("git reset -q --hard HEAD^", "no longer has", "git reset --soft"),
        ("git checkout -q HEAD^; echo 1 >new; git add new; git commit -qm New", "no longer has",
         "git reset --soft"),
    ]:
        box.sh(f"{{ {script}; }} >/dev/null 2>&1 || true")
        said = box.run("merge", status=77).stderr
        assert cause in said and way_on in said, script
        assert git(world, repo, "for-each-ref", "--format=%(objectname)") == head
        if "progress" in cause:
            box.sh(way_on)
        box.sh(f"git reset -q --hard; git checkout -qB main {head}")
    box.sh("echo 1 >new; git add new; git commit -q --amend -m Amended")
    box.run("merge")
    assert git(world, repo, "diff", "--name-only", head) == "new"


@pytest.mark.parametrize("how", ["--rebase", "--no-rebase"])
def test_commits_that_were_pulled_inside_stay_as_they_are(world, how):
    origin = make_repository(world, world.root / "origin")
    repo = world.workspace / "app"
    git(world, origin, "clone", "-q", origin, repo)
    box = Scratch(world, repo)
    theirs = commit(world, origin, "Theirs", {"theirs": "1\n"}, "--author=Other <o@example.com>")
    bundle = world.host("git", "-C", origin, "bundle", "create", "-q", "-", "main", text=False)
    world.run("exec", "--in", box.id, "tee", "/tmp/origin", input=bundle.stdout, text=False)
    box.sh("echo 1 >mine; git add mine; git commit -qm Mine; git remote add up /tmp/origin;"
           f"git pull -q --no-edit {how} up main")
    assert "git fetch" in box.run("merge", status=77).stderr
    git(world, repo, "fetch", "-q")
    assert box.json("merge")["left_inside"] == []
    assert git(world, repo, "log", "--format=%H", "--no-merges", "--", "theirs") == theirs
    assert subjects(world, repo).count("Theirs") == 1 and (repo / "mine").exists()
    box.run("destroy")


def on_a_feature_behind_main(world, name="app"):
    """Each of the two branches has a key file that the other lacks."""
    repo = make_repository(world, name)
    git(world, repo, "branch", "feature")
    commit(world, repo, "Main", {"main.key": "main\n", "main": "1\n"})
    git(world, repo, "checkout", "-q", "feature")
    commit(world, repo, "Feature", {"feature.key": "feature\n"})
    return repo


@pytest.mark.parametrize("how", ["merge", "rebase"])
def test_what_both_sides_have_merged_is_not_taken_for_work(world, how):
    repo = on_a_feature_behind_main(world)
    box = Scratch(world, repo)
    box.sh("echo 1 >one; git add one; git commit -qm One; git merge -q --no-edit main; echo 2 >two")
    git(world, repo, how, "-q", "main")
    git(world, repo, "rm", "-q", "main.key", "feature.key")
    commit(world, repo, "No keys", {})
    box.run("merge")
    assert sorted(files_of(repo)) == ["README", "main", "one", "two"]
    assert git(world, repo, "log", "-1", "--format=%s", "--", "*.key") == "No keys"


def test_a_commit_that_the_default_branch_has_dropped_does_not_come_back(world):
    repo = on_a_feature_behind_main(world)
    first, second = Scratch(world, repo), Scratch(world, repo)
    for box in (first, second):
        box.sh("git rebase -q main; echo 1 >one")
    leak = git(world, repo, "rev-parse", "main")
    git(world, repo, "branch", "-f", "main", "main^")
    for _ in range(2):
        assert first.json("merge", status=1)["paths"] == [leak]
    first.run("destroy", "--force")
    git(world, repo, "branch", "-qD", first.branch)
    git(world, repo, "reflog", "expire", "--expire=now", "--all")
    git(world, repo, "gc", "-q", "--prune=now")
    assert leak[:12] in second.run("merge", status=77).stderr
    assert sorted(files_of(repo)) == ["README", "feature.key"]


def test_a_merge_that_was_killed_while_it_wrote_is_finished_by_the_next(world):
    repo = make_repository(world, "app", {f"many/{n}": "old\n" for n in range(1500)})
    box = Scratch(world, repo)
    box.sh("sed -i s/old/new/ many/*")
    world.write(repo / "README", "mine\n")
    lock = world.write(repo / ".git/index.lock", "")
    merge = world.spawn("scratch", "merge", box.id)
    wait_until((repo / ".git/refs/heads" / box.branch).exists, "the branch")
    writer = int(world.host("pgrep", "-nP", str(merge.pid)).stdout)
    lock.unlink()
    while merge.poll() is None and not (repo / ".sandbox-merge.tmp/old/many/10").exists():
        pass
    os.kill(writer, signal.SIGKILL)
    assert merge.wait() != 0 and "??" not in git(world, repo, "status", "--short")
    box.run("destroy", status=77)
    lock.unlink()
    box.run("merge")
    assert git(world, repo, "status", "--short", "--ignored").split() == ["M", "README"]
    assert {file.read_text() for file in (repo / "many").iterdir()} == {"new\n"}
    assert len(files_of(repo)) == 1501


def test_what_git_could_merge_otherwise_is_left_to_git(world):
    repo = make_repository(world, "app", {
        "lib/a": LINES, "locked": LINES, ".gitattributes": "locked -merge\n"})
    box = Scratch(world, repo)
    box.sh("echo 1 >lib/new; echo last >>locked")
    git(world, repo, "mv", "lib", "src")
    commit(world, repo, "Move", {"locked": "first\n" + LINES})
    report = box.json("merge", status=1)
    assert sorted(report["paths"]) == ["lib/new", "locked"] and box.branch in report["hint"]


def test_a_merge_under_a_live_run_says_so(world):
    repo = make_repository(world, "app")
    box = Scratch(world, repo)
    run = begin(world, "--in", box.id, "sh", "-c", "echo half >README; echo ready; sleep 99")
    run.await_output("ready")
    result = box.run("merge", "--json")
    assert f"the run {run.id}" in json.loads(result.stdout)["running"]
    assert "half done" in result.stderr
    run.caller.terminate()
    run.ending()
    assert box.json("merge")["running"] == []


def test_the_work_outlives_its_worktree_and_its_base(world):
    main = make_repository(world, "app", {"shared": LINES})
    repo = world.workspace / "task"
    git(world, main, "worktree", "add", "-q", repo)
    commit(world, repo, "Task", {"shared": "first\n" + LINES, "dir/task": "1\n"})
    box = Scratch(world, repo)
    box.sh("echo last >>shared")
    git(world, main, "worktree", "remove", repo)
    assert box.json("merge", status=1)["branch"] == box.branch
    git(world, main, "branch", "-qD", "task", box.branch)
    git(world, main, "reflog", "expire", "--expire=now", "--all")
    git(world, main, "gc", "-q", "--prune=now")
    assert "+last" in box.run("diff").stdout
    git(world, main, "worktree", "add", "-q", repo)
    box.run("merge")
    assert (repo / "shared").read_text() == LINES + "last\n" and not (repo / "dir").exists()
    git(world, repo, "fsck", "--strict")


def test_git_on_the_host_may_go_on_while_a_merge_writes(world):
    repo = make_repository(world, "app")
    box = Scratch(world, repo)
    stop, committed = threading.Event(), []

    def commit_all_the_time():
        while not stop.is_set():
            name = f"host{len(committed)}"
            world.write(repo / name, "1")
            git(world, repo, "status")
            git(world, repo, "add", name, status=None)
            if "1 file changed" in git(world, repo, "commit", "-m", name, name, status=None):
                committed.append(name)
            git(world, repo, "gc", "-q", status=None)

    with ThreadPoolExecutor() as pool:
        host = pool.submit(commit_all_the_time)
        try:
            for turn in range(3):
                box.sh(f"mkdir {turn}; cd {turn}; seq 300 | split -l1")
                merge = world.spawn("scratch", "merge", box.id)
                run = record(world, "--scratch", "sh", "-c", f"ls {turn} | wc -l", cwd=repo)
                assert merge.wait() == 0, merge.stderr.read()
                assert run.text("stdout.log") in ("0\n", "300\n")
        finally:
            stop.set()
        host.result()
    in_head = git(world, repo, "ls-tree", "-r", "--name-only", "HEAD").split()
    assert committed and set(committed) <= set(in_head)
    assert len([name for name in in_head if "/" in name]) == 900
    assert all(line[:2] in ("??", "A ") and "host" in line
               for line in git(world, repo, "status", "--short").splitlines())


def test_a_merge_waits_for_the_locks_of_git(world):
    repo = make_repository(world, "app")
    box = Scratch(world, repo)
    box.sh("echo theirs >README")
    index_lock = world.write(repo / ".git/index.lock", "")
    head_lock = world.write(repo / ".git/refs/heads/main.lock", "")
    unwritten = repo.stat().st_mtime_ns
    merge = world.spawn("scratch", "merge", box.id)
    wait_until((repo / ".git/refs/heads" / box.branch).exists, "the branch")
    assert (repo / "README").read_text() == "hello\n"
    index_lock.unlink()
    wait_until(lambda: repo.stat().st_mtime_ns != unwritten, "the merge to try")
    head_lock.unlink()
    assert merge.wait() == 0, merge.stderr.read()
    assert git(world, repo, "status", "--short") == "" and not index_lock.exists()
    assert git(world, repo, "show", "HEAD:README") == "theirs"


@pytest.mark.transport("engine")
def test_other_ways_to_the_hooks_need_trust_too(world):
    repo = make_repository(world, "linked", {"tools/hooks/README": ""})
    (repo / "hooks").symlink_to("tools/hooks")
    git(world, repo, "add", "hooks")
    git(world, repo, "commit", "-qm", "Link")
    git(world, repo, "config", "core.hooksPath", "hooks")
    box = Scratch(world, repo)
    box.sh("mkdir -p x Tools/hooks; touch x/pre-commit Tools/hooks/pre-push; ln -sfn x hooks")
    report = box.json("merge", status=77)
    assert report["outcome"] == "untrusted"
    assert sorted(report["paths"]) == ["Tools/hooks/pre-push", "hooks"]


@pytest.mark.transport("engine")
def test_a_link_among_the_objects_is_not_followed(world):
    repo, other = make_repository(world, "planted"), make_repository(world, world.home / "work")
    folder = next((other / ".git/objects").glob("??"))
    shutil.rmtree(repo / ".git/objects" / folder.name, ignore_errors=True)
    (repo / ".git/objects" / folder.name).symlink_to(folder)
    assert "is a link" in world.run("scratch", "create", cwd=repo, status=77).stderr
