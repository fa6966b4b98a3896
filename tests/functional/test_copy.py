"""`sandbox cp`, and --include."""
import os

import pytest

from support.observe import assert_says
from support.repositories import git, make_repository
from support.scratch import Scratch, files_of, traces

pytestmark = pytest.mark.transport("engine")

ODD = os.fsdecode(b"-a b\\n\n\xff'$(x)*")


@pytest.fixture
def repo(world):
    return make_repository(world, "app", {".gitignore": "node_modules/\n*.local\n"})


def test_a_tree_goes_in_and_comes_out_the_same(world, repo):
    scratch = Scratch(world, repo, "--name", "box")
    tree = world.root / "tree"
    world.write(tree / "bin/tool", "#!/bin/sh\n").chmod(0o755)
    world.write(tree / ("long" * 50) / ODD, "odd")
    (tree / "big").write_bytes(os.urandom(3 << 20))
    (tree / "bin/link").symlink_to("../big")
    (tree / "empty").mkdir()
    out = world.root / "out"
    assert world.json("cp", "--json", tree, "box:new/place")["files"] == 4
    world.run("cp", "box:new/place", out)
    assert files_of(out) == files_of(tree) and (out / "empty").is_dir()

    world.run("cp", tree / "bin/tool", "box:/tmp")
    world.run("cp", f"{tree}/bin/.", "box:~/bin")
    world.run("cp", tree / ("long" * 50) / ODD, f"box:{ODD}")
    scratch.sh("/tmp/tool; ~/bin/tool; ln ~/bin/tool ~/bin/twin")
    world.run("cp", "box:/tmp/tool", out)
    world.run("cp", f"box:{ODD}", out / "renamed")
    world.run("cp", "box:~/bin/.", out / "contents")
    assert os.access(out / "tool", os.X_OK) and (out / "renamed").read_text() == "odd"
    assert sorted(files_of(out / "contents")) == ["tool", "twin"]
    for arguments in (["box:missing", out], [tree / "missing", "box:x"], [tree, out],
                      ["box:a", "box:b"], ["nobody:a", out]):
        world.run("cp", *arguments, status=2)
    assert_says(world.run("cp", tree, "box:/proc", status=1), "copying")


def test_what_comes_out_is_untrusted(world, repo):
    scratch = Scratch(world, repo, "--name", "box")
    scratch.sh("""mkdir -p out/sub/.git/hooks out/.GIT; cd out; echo >sub/.git/hooks/pre-commit
        echo >.GIT/config; echo ok >ok; chmod 6777 ok; mkfifo fifo; ln -s /etc/passwd absolute
        ln -s ../../x sub/up; ln -s . self; ln -s self/.. sly; ln -s ok fine""")
    result = world.run("cp", "box:out", repo / "out")
    assert_says(result, "sub/.git: not copied", "absolute", "sly", "fifo")
    assert sorted(files_of(repo / "out", with_git=True)) == ["fine", "ok", "self"]
    assert not (repo / "out/ok").stat().st_mode & 0o6002
    world.run("cp", "box:out/absolute", repo / "passwd", status=77)

    victim = world.write(world.root / "victim/file", "mine")
    (repo / "out/ok").unlink()
    (repo / "out/ok").symlink_to(victim)
    world.run("cp", "box:out/ok", repo / "out")
    (repo / "out/sub").rmdir()
    (repo / "out/sub").symlink_to(victim.parent)
    scratch.sh("echo theirs >out/sub/file")
    world.run("cp", "box:out/.", repo / "out", status=77)
    world.run("cp", "box:out/sub/file", repo / "out/sub", status=77)
    assert victim.read_text() == "mine"

    git(world, repo, "config", "core.hooksPath", "my-hooks")
    scratch.sh("mkdir -p more/.vscode; echo >more/a; echo {} >more/.vscode/tasks.json")
    before = files_of(repo, with_git=True)
    for source, target in (("more", "more"), ("README", ".envrc"), ("README", ".git/config"),
                           ("README", "my-hooks/pre-commit")):
        assert_says(world.run("cp", f"box:{source}", repo / target, status=77), "--trust")
    assert files_of(repo, with_git=True) == before
    world.run("cp", "--trust", "box:more", repo)
    assert (repo / "more/.vscode/tasks.json").exists()


def test_a_tar_that_names_other_places_is_refused_whole(world, repo):
    scratch = Scratch(world, repo)
    for name in ("../escape", "/tmp/escape", "./x/../../escape", "./other"):
        scratch.sh(f"""mkdir -p x; echo >x/a; echo >evil; cd /workspace/project
            /usr/bin/tar -cPf /tmp/evil.tar --transform 's,^evil,{name},' ./x evil
            printf '#!/bin/sh\\ncat /tmp/evil.tar' | sudo tee /usr/local/bin/tar >/dev/null
            sudo chmod +x /usr/local/bin/tar""")
        world.run("cp", f"{scratch.id}:x", world.root / "out/x", status=77)
        assert not (world.root / "out").exists()


def test_hidden_files_and_planted_links_stay_out(world, repo):
    world.env["SANDBOX_HIDE"] = "*.pem"
    scratch = Scratch(world, repo, "--name", "box")
    secret = world.write(world.home / "keys/id", "secret")
    (repo / "planted").symlink_to(secret.parent)
    for name in ("key.pem", ".envrc"):
        world.run("cp", world.write(repo / name, "secret"), "box:/tmp", status=77)
    assert_says(world.run("cp", repo / "planted/id", "box:/tmp", status=77), "planted")
    assert_says(world.run("cp", repo, "box:/tmp"), "not copied")
    assert scratch.sh("ls -A /tmp/app").split() == [".gitignore", "README", "planted"]
    world.write(world.root / "c/a.pem", "secret")
    assert_says(world.run("cp", world.root / "c", "box:/tmp"), "not copied")
    assert scratch.sh("ls -A /tmp/c") == ""


def test_a_private_file_stays_private(world, repo):
    scratch = Scratch(world, repo)
    scratch.sh("echo new >/tmp/notes")
    notes = world.write(repo / "notes", "old")
    notes.chmod(0o600)
    world.run("cp", f"{scratch.id}:/tmp/notes", notes)
    assert (notes.read_text(), notes.stat().st_mode & 0o777) == ("new\n", 0o600)


def test_include_copies_ignored_paths_which_are_no_work(world, repo):
    module = world.write(repo / "web/node_modules/a/index.js", "a")
    os.utime(module, (1000000000, 1000000000))
    world.write(repo / "web/settings.local", "b")
    flags = "--include", "node_modules", "--include", "settings.local", "--include", "../README"
    scratch = Scratch(world, repo / "web", *flags)
    assert "README does nothing" in scratch.said
    assert scratch.sh("cd web; cat settings.local; stat -c %Y node_modules/a/*") == "b1000000000"
    assert scratch.run("diff").stdout == ""
    scratch.run("destroy")
    world.run("run-headless", "--scratch", "--include", "web/node_modules", "cat",
              "web/node_modules/a/index.js", cwd=repo)
    (repo / "node_modules").symlink_to(world.home)
    world.run("scratch", "create", "--include", "node_modules", cwd=repo, status=77)
    world.run("scratch", "create", "--include", world.home, cwd=repo, status=2)
    assert traces(world) == []
