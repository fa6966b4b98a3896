"""`sandbox test-repo`."""
import importlib.util
import json
import os
import zipfile
from pathlib import Path

import pytest

from support.github import made_up_token
from support.records import begin, record
from support.wait import wait_until

PASSING = {"Makefile": "test:\n\t@echo tested in $$PWD\n"}
# For a toolchain that the image lacks.
STAND_IN = '#!/bin/sh\necho "${0##*/} $*"\ncase $1 in test) exit 4; esac\n'


def try_repo(world, *arguments, **options):
    return record(world, *arguments, command="test-repo", **options)


def checkout(world, name, files, remote=None):
    for path, text in files.items():
        world.write(f"{name}/{path}", text)
    world.host("git", "init", "-q", name)
    if remote:
        world.host("git", "-C", name, "remote", "add", "origin", remote)


def package(script, **more):
    return {"package.json": json.dumps({"name": "p", "scripts": {"test": script}, **more})}


def test_a_bare_name_is_cloned_from_the_account_and_then_left_as_it_is(world, git_server):
    git_server.create(f"{world.login}/mine", PASSING, private=True)
    run = try_repo(world, "mine", env={"SANDBOX_LOGIN": f"{world.login}-second"})
    assert run.ending() == ("exited", 0)
    assert run.text("stdout.log") == "tested in /workspace/oss/mine\n"
    assert run.text("stdout.log") in run.stderr

    world.env["SANDBOX_LOGIN"] = f"{world.login}-second"
    edited = "test:\n\t@echo $$TMPDIR $$CI; exit 1\n"
    world.write("mine/Makefile", edited)
    world.write("mine/untracked", "work")
    requests = git_server.requests
    for name in ("mine", f"{world.login.upper()}/mine", f"git@github.com:{world.login}/mine.git"):
        result = world.json("test-repo", name, "--json", "-e", "TMPDIR=/var/tmp", status=2)
        assert Path(result["folder"], "stdout.log").read_text() == "/var/tmp true\n"
    assert git_server.requests == requests
    assert (world.workspace / "mine/Makefile").read_text() == edited
    assert (world.workspace / "mine/untracked").exists()


@pytest.mark.once
def test_which_folder_is_tested(world, git_server):
    token = made_up_token()
    checkout(world, "tool", PASSING, f"https://me:{token}@github.com/other/tool.git")
    checkout(world, "../projects/work", {"api/Makefile": PASSING["Makefile"]},
             "git@github-work:company/work.git")
    world.write("plain/Makefile", PASSING["Makefile"])
    git_server.create("someone/secret", PASSING, private=True)

    run = try_repo(world, "someone/tool", status=125)
    assert "a checkout of github.com/other/tool, not of github.com/someone/tool" in run.stderr
    assert token not in run.stderr and run.text("stdout.log") == ""
    assert "not a git checkout" in try_repo(world, "plain", status=125).stderr
    for name in ("work", "company/work"):
        assert "tested in /workspace/projects/work/api" in try_repo(world, name, "-w", "api").stderr
    for name in ("absent", "someone/secret"):
        assert "cannot clone" in try_repo(world, name, status=125).stderr
    assert "prompts disabled" in try_repo(world, "someone/secret", "-e", "GH_CONFIG_DIR=/tmp",
                                          "-e", "GIT_ASKPASS=/bin/echo", status=125).stderr
    assert sorted(os.listdir(world.workspace)) == [
        ".sandbox-home", "learnings-inbox", "plain", "tool"]


@pytest.mark.once
def test_a_clone_that_was_cut_off_is_made_again(world, git_server):
    url = git_server.create("someone/big", {**PASSING, ".gitattributes": "Makefile filter=slow"})
    slow = world.write("slow.gitconfig", '[filter "slow"]\nsmudge = touch ~/cloning && sleep 600')
    run = begin(world, url, "-e", f"GIT_CONFIG_GLOBAL=/workspace/oss/{slow.name}",
                command="test-repo")
    wait_until((world.sandbox_home / "cloning").exists, "the clone's last step")
    world.engine.kill(world.container)
    assert run.ending() == ("lost", 125) and not (world.workspace / "big").exists()

    world.up()
    both = [begin(world, url, command="test-repo") for _ in range(2)]
    assert [run.ending() for run in both] == [("exited", 0)] * 2, both[0].text("stderr.log")
    assert sum("+ git clone" in run.text("stderr.log") for run in both) == 1
    assert not list(world.workspace.glob(".big*"))


@pytest.mark.once
def test_node_cargo_go_and_make(world):
    checkout(world, "by-npm", {
        **package("node -p 'require(\"dep\")' && exit 6", dependencies={"dep": "file:dep"}),
        "dep/package.json": '{"name": "dep", "version": "1.0.0"}',
        "dep/index.js": "module.exports = 'installed'"})
    assert "\ninstalled\n" in try_repo(world, "by-npm", status=6).text("stdout.log")
    assert not (world.workspace / "by-npm/package-lock.json").exists()

    checkout(world, "by-check", {**package('echo "Error: no test specified" && exit 1'),
                                 "test/data": "", "GNUmakefile": "lint check:\n\t@echo checked\n"})
    assert try_repo(world, "by-check").text("stdout.log") == "checked\n"

    for tool, files, calls in [
        ("pnpm", package("x", packageManager="pnpm@9.0.0"), "pnpm install\npnpm test\n"),
        ("yarn", {**package("x"), "yarn.lock": ""}, "yarn install --frozen-lockfile\nyarn test\n"),
        ("cargo", {"Cargo.toml": "", "src/lib.rs": "#[test]\n"}, "cargo test --workspace\n"),
        ("go", {"go.mod": "", "a/a_test.go": "func TestA() {}\n"}, "go test ./...\n"),
    ]:
        checkout(world, f"by-{tool}", files)
        if tool in ("cargo", "go"):
            said = try_repo(world, f"by-{tool}", status=127).stderr
            assert f"needs {tool}" in said and "config add SANDBOX_TOOLS" in said
        world.write(world.sandbox_home / "bin" / tool, STAND_IN).chmod(0o755)
        assert try_repo(world, f"by-{tool}", status=4).text("stdout.log") == calls

    checkout(world, "by-berry", package("x", packageManager="yarn@4.5.0"))
    assert "install --immutable" in try_repo(world, "by-berry", status=4).text("stdout.log")

    world.write(world.sandbox_home / "bin/yarn", '#!/bin/sh\n[ "$1" = test ]\n')
    assert "tests were not run" in try_repo(world, "by-yarn", status=1).stderr

    checkout(world, "untested", {
        "package.json": "{}", "setup.py": "", "Cargo.toml": "", "go.mod": "", "main.go": "",
        "Makefile": "all:\n\ttrue\n", "test/data": "", "check.c": "int main(void) {}"})
    assert "no tests were found" in try_repo(world, "untested", status=125).stderr


@pytest.mark.once
@pytest.mark.slow
def test_cmake_and_meson_by_a_path_leave_the_checkout_clean(world):
    main = "int main(void) { return 1; }\n"
    checkout(world, "native", {
        "c/a.c": main, "m/a.c": main,
        "c/CMakeLists.txt": "cmake_minimum_required(VERSION 3.16)\nproject(a C)\nenable_testing()\n"
                            "add_executable(a a.c)\nadd_test(NAME a COMMAND a)\n",
        "m/meson.build": "project('a', 'c')\ntest('a', executable('a', 'a.c'))\n"})
    native = world.workspace / "native"
    before = sorted(native.rglob("*"))
    assert "1 tests failed" in try_repo(world, ".", cwd=native / "c", status=8).text("stdout.log")
    assert "FAIL" in try_repo(world, "native/m", status=1).text("stdout.log")
    for folder in "cm":
        world.write(native / folder / "a.c", main.replace("1", "0"))
    try_repo(world, native, "-w", "c")
    try_repo(world, "../m", cwd=native / "c")
    assert sorted(native.rglob("*")) == before


def write_wheel(folder, name, files):
    with zipfile.ZipFile(folder / f"{name}-1-py3-none-any.whl", "w") as wheel:
        for path, content in {
            **files, f"{name}-1.dist-info/RECORD": "",
            f"{name}-1.dist-info/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n",
            f"{name}-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        }.items():
            wheel.writestr(path, content)


def own_pytest():
    """The sources of the pytest that runs this, so that pip needs no index."""
    files = {}
    for name in "pytest _pytest py pluggy iniconfig packaging attr attrs pygments".split():
        if spec := importlib.util.find_spec(name):
            origin = Path(spec.origin)
            top = origin.parent if spec.submodule_search_locations else origin
            files.update({str(path.relative_to(top.parent)): path.read_bytes()
                          for path in [origin, *top.rglob("*.py")]})
    return files


@pytest.mark.once
@pytest.mark.slow
def test_python_gets_a_venv_outside_the_checkout(world):
    wheels = world.workspace / "wheels"
    wheels.mkdir()
    write_wheel(wheels, "pytest", own_pytest())
    write_wheel(wheels, "needed", {"needed.py": "ANSWER = 42"})
    checkout(world, "snake", {"requirements.txt": "needed\n", "tests/test_it.py": (
        "import needed\ndef test_good(): assert needed.ANSWER == 42\ndef test_bad(): assert 0\n")})
    status = "git", "-C", "snake", "status", "--porcelain", "--untracked-files=all"
    before = world.host(*status).stdout
    run = try_repo(world, "snake", "-e", "PIP_NO_INDEX=1", "-e", "PIP_COMPILE=0",
                   "-e", "PIP_FIND_LINKS=/workspace/oss/wheels", status=1)
    assert "1 failed, 1 passed" in run.text("stdout.log")
    assert world.host(*status).stdout == before
    world.run("exec", "python3", "-c", "import needed", status=1)


def test_bad_names_and_credentials_leave_no_record(bare_world):
    for name in ["", "..", "a/..", "/etc", "-u", "$(touch pwned)", "a;b", "a\033[2J", "ext::sh x",
                 "file:///etc", "https://github.com/a/b/tree/main"]:
        result = bare_world.run("test-repo", "--", name, status=2)
        assert "does not name a repository" in result.stderr and "\033" not in result.stderr
    token = made_up_token()
    for url in [f"https://{token}@github.com/a/b", f"https://me:{token}@example.com/a/b",
                f"https://github.com/a/b?token={token}"]:
        result = bare_world.run("test-repo", url, status=77)
        assert "refusing" in result.stderr and token not in result.stderr
    bare_world.run("test-repo", "-w", "../other", "name", status=2)
    assert os.listdir(bare_world.workspace) == []
