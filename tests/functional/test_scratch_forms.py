"""A scratch sandbox takes a repository as git does, whatever its form and its rules."""
import pytest

from support.casefs import ignoring_case
from support.repositories import IDENTITY, git, make_repository
from support.scratch import Scratch, files_of, traces
from support.traits import traits

pytestmark = pytest.mark.once
FILES = {"near/a": "1\n", "far/a": "1\n", "far/deep/b": "1\n", "gone": "1\n", "staged": "1\n",
         **{f"many/{number}": "" for number in range(150)}}


@pytest.fixture(autouse=True)
def without_a_gate(world):
    world.env["SANDBOX_NETWORK"] = "none"


@pytest.fixture
def shell(world, image):
    """Runs a script on the world's files with the image's git, which may be newer than ours."""
    name = f"{world.login}-git"
    owner = 0 if traits()["rootless"] else world.root.stat().st_uid
    world.engine.create(name, image, Entrypoint=["sleep", "9999"], User=f"{owner}",
                        HostConfig={"Binds": [f"{world.root}:{world.root}"], "NetworkMode": "none"})
    world.engine.start(name)

    def run(script):
        result = world.engine.exec(
            name, "bash", "-ec", f'git() {{ command git {" ".join(IDENTITY)} "$@"; }}; {script}',
            WorkingDir=str(world.workspace))
        assert result.returncode == 0, result
        return result.stdout.strip()

    return run


@pytest.mark.parametrize("form", [
    "git clone --filter=tree:0 $origin app",
    "git clone --filter=blob:none --sparse $origin app; git -C app sparse-checkout set near many",
    "git clone $origin app; git -C app sparse-checkout set --sparse-index near many",
    "git clone -c feature.manyFiles=true $origin app",
    "git clone -c core.splitIndex=true $origin app",
    "git clone --ref-format=reftable $origin app",
    "git clone --ref-format=reftable --bare $origin bare; git -C bare worktree add ../app main",
], ids=["treeless", "blobless", "sparse-index", "many-files", "split-index", "reftable",
        "reftable-worktree"])
@pytest.mark.slow
def test_each_form_goes_in_and_comes_back(world, shell, form):
    origin = make_repository(world, world.root / "origin", FILES)
    git(world, origin, "config", "uploadpack.allowFilter", "true")
    git(world, origin, "tag", "-am", "One", "v1")
    for name in ("near/a", "far/a"):
        world.write(origin / name, "2\n")
    git(world, origin, "commit", "-qam", "Second")
    shell(f"origin=file://{origin}; {form}; cd app; git rm -q gone many/7; echo 2 >staged;"
          "git add staged; echo new >intent; git add -N intent; echo edited >README")
    status = shell("git -C app status --short")
    index_version = "cd app; od -An -j4 -N4 $(git rev-parse --git-path index)"
    box = Scratch(world, world.workspace / "app")
    assert box.sh("git describe; git status --short; cat near/a").splitlines() == [
        shell("git -C app describe"), " M README", " D gone", " A intent", " D many/7",
        " M staged", "2"]
    box.sh("echo 3 >near/a; mkdir -p far/deep; echo 1 >far/deep/new; git commit -qm Inside near")
    shell("cd app; echo 1 >near/host; git add near/host; git commit -qm Meanwhile near/host")
    version = shell(index_version)
    box.run("merge")
    assert shell(index_version) == version or "sparse" in form
    assert shell("git -C app status --short") == status
    assert shell("cd app; git fsck >&2; git show HEAD:{near/a,far/deep/new,far/a,near/host};"
                 "cat near/a; git reflog -1 --format=%gs").split("\n") == [
        "3", "1", "2", "1", "3", f"merge {box.branch}: sandbox scratch merge"]
    assert (world.workspace / "app/far").exists() == ("sparse" not in form)
    box.run("destroy")
    assert shell("git -C app branch --format='%(refname)'") == "refs/heads/main"
    assert traces(world) == []


@pytest.mark.parametrize("form", ["--ref-format=reftable", "--depth=2 --no-single-branch"])
@pytest.mark.slow
def test_the_default_branch_is_merged_on_either_side_in_other_forms(world, shell, form):
    origin = make_repository(world, world.root / "origin")
    shell(f"cd {origin}; for n in 1 2; do git commit -qm Old --allow-empty; done; git branch topic;"
          "for n in main topic; do git checkout -q $n; echo $n >$n.key; git add -A;"
          "git commit -qm $n; done; git checkout -q main")
    shell(f"git clone -q {form} file://{origin} app; git -C app checkout -q topic")
    first, second = (Scratch(world, world.workspace / "app") for _ in range(2))
    first.sh("git merge -q --no-edit main; echo 1 >one")
    second.sh("git merge -q --no-edit main; echo 2 >two")
    first.run("merge")
    shell("cd app; git rm -q main.key topic.key; git commit -qm Removed")
    second.run("merge")
    assert sorted(files_of(world.workspace / "app")) == ["README", "one", "two"]


@pytest.mark.parametrize("form", [
    "git clone --no-checkout $origin app",
    "git clone --no-checkout --filter=blob:none $origin app",
    "git clone --sparse --filter=tree:0 --depth=1 --branch=v1 --origin=upstream $origin app",
    "git init top; cd top; git -c protocol.file.allow=always submodule add $origin app",
], ids=["no-checkout", "no-blobs", "detached", "submodule"])
def test_new_work_comes_back_to_a_clone_of_another_kind(world, shell, form):
    origin = make_repository(world, world.root / "origin", {"far/a": "1\n"})
    git(world, origin, "config", "uploadpack.allowFilter", "true")
    git(world, origin, "tag", "-am", "One", "v1")
    repo = shell(f"origin=file://{origin}; {{ {form}; }} >&2; realpath app")
    box = Scratch(world, repo)
    box.sh("echo 1 >new")
    box.run("merge")
    assert shell(f"cd {repo}; git fsck >&2; git diff --name-status v1 HEAD; cat new").split() == [
        "A", "new", "1"]
    box.run("destroy")


def test_a_clone_that_has_fetched_no_tree_is_refused_with_the_way_on(world):
    origin = make_repository(world, world.root / "origin")
    git(world, origin, "config", "uploadpack.allowFilter", "true")
    git(world, world.workspace, "clone", "-qn", "--filter=tree:0", f"file://{origin}", "app")
    assert "`git checkout`" in world.run("scratch", "create", "app", status=1).stderr
    git(world, world.workspace / "app", "checkout")
    assert Scratch(world, world.workspace / "app").sh("cat README") == "hello"


def test_another_hash_is_refused_by_name(world):
    git(world, world.workspace, "init", "-q", "--object-format=sha256", "app")
    assert "sha256" in world.run("scratch", "create", "app", status=1).stderr


def test_the_clone_has_the_default_branch_and_the_tags_of_both(world):
    origin = make_repository(world, world.root / "origin")
    git(world, origin, "branch", "-m", "trunk")
    git(world, origin, "tag", "-am", "One", "v1")
    repo = world.workspace / "app"
    git(world, origin, "clone", "-q", origin, repo)
    for branch, tag in (("private", "secret"), ("trunk", "v2"), ("feature", "light")):
        git(world, repo, "checkout", "-qB", branch, "v1")
        world.write(repo / f"{branch}.txt", branch)
        git(world, repo, "add", "-A")
        git(world, repo, "commit", "-qm", branch)
        git(world, repo, "tag", tag)
    box = Scratch(world, repo)
    assert box.sh("git describe; git tag; git diff --name-only trunk; git fsck >&2;"
                  "git log --format=%s origin/HEAD").split() == [
        git(world, repo, "describe"), "light", "v1", "v2", "feature.txt", "trunk.txt", "First"]
    box.sh(f"git cat-file -e {git(world, repo, 'rev-parse', 'secret')}", status=1)
    box.run("destroy")


def test_git_decides_what_is_ignored(world):
    repo = make_repository(world, "app", {".gitignore": "*.json\nbuild/\n",
                                          "s/.gitignore": "!package.json\n"})
    git(world, repo, "remote", "add", "origin", "https://github.com/me/app")
    world.write(repo / ".git/info/exclude", "# a comment\n*.local\n")
    world.write(world.home / "ignore", "*.private\n")
    world.write(world.home / "included", "[core]\nexcludesFile = ~/ignore\n")
    world.env["GIT_CONFIG_GLOBAL"] = world.write(
        world.home / "config",
        '[includeIf "hasconfig:remote.*.url:https://github.com/me/**"]\npath = included\n'
        '[includeIf "gitdir:/elsewhere/"]\npath = other\n')
    world.write(world.home / "other", "[core]\nexcludesFile = /dev/null\n")
    world.write(repo / "new/.gitignore", "*\n!*/\n!*.c\n")
    for name in ("s/package.json", "s/other.json", "a.local", "a.private", "build/a", "s/build",
                 "new/a.o", "new/deep/a.c", ":(odd)", "shown.pem", "hidden.pem"):
        world.write(repo / name, "host\n")
    listed = git(world, repo, "ls-files", "-co", "--exclude-standard").splitlines()
    box = Scratch(world, repo, env={"SANDBOX_HIDE": "*.pem", "SANDBOX_REVEAL": "shown.pem"})
    assert "s/package.json" in listed and "a.private" not in listed
    assert set(box.sh("find . -name .git -prune -o -type f -printf '%P\\n'").splitlines()) == (
        set(listed) - {"hidden.pem"})
    box.sh("echo inside | tee a.local b.local b.private work; git add -A; git commit -qm Work")
    assert [file["path"] for file in box.json("merge")["files"]] == ["work"]

    # A sandbox can write the repository's configuration, and so name any file there.
    git(world, repo, "config", "core.excludesFile", world.write(world.home / "key", "s3cret\n"))
    world.write(repo / "s3cret", "")
    Scratch(world, repo).sh("test ! -e s3cret; ! sudo grep -rs s3cret /workspace")


def test_git_decides_how_a_file_is_stored(world):
    repo = make_repository(world, "app", {"dos.txt": "a\r\n"})
    world.write(repo / ".gitattributes", "*.ps1 working-tree-encoding=UTF-16LE-BOM\n*.txt text\n")
    (repo / "a.ps1").write_text("one\n", "utf-16")
    git(world, repo, "add", ".gitattributes", "a.ps1")
    git(world, repo, "commit", "-qm", "Encoded")
    (repo / "b.ps1").write_text("é\n", "utf-16")
    box = Scratch(world, repo)
    assert box.sh("touch *; sha1sum *") == world.host("sh", "-c", "sha1sum *", cwd=repo).stdout[:-1]
    assert box.json("diff")["files"] == []

    box.sh(r"echo '*.bat eol=crlf' >>.gitattributes; printf 'a\n' >run.bat")
    box.run("merge")
    assert (repo / "run.bat").read_bytes() == b"a\r\n"

    box.sh("echo two | iconv -t UTF-16LE >>a.ps1")
    before = files_of(repo)
    report = box.json("merge", status=1)
    assert report["paths"] == ["a.ps1"] and files_of(repo) == before
    git(world, repo, "merge", "-q", box.branch)
    assert (repo / "a.ps1").read_text("utf-16") == "one\ntwo\n"
    box.run("destroy")


@pytest.mark.root
def test_a_disk_that_ignores_case_gets_one_file_for_each_name(world):
    repo = make_repository(world, world.root / "disk/app", {"Old": "1\n", "Dir/a": "1\n"})
    git(world, repo, "config", "core.ignoreCase", "true")
    (repo / "Dir").rename(repo / "dir")
    with ignoring_case(repo.parent):
        box = Scratch(world, repo)
        assert box.sh("git status --short; echo 1 >new.txt; echo 2 >NEW.txt") == ""
        before = files_of(repo)
        assert "NEW.txt and new.txt" in box.run("merge", status=77).stderr
        box.sh("mv NEW.txt readme")
        assert box.json("merge", status=1)["paths"] == ["README", "readme"]
        assert files_of(repo) == before
        box.sh("rm readme; git mv Old old")
        box.run("merge")
        assert git(world, repo, "status", "--short") == "" and "old" in files_of(repo)
