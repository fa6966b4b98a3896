"""A second workspace is made on purpose, and takes nothing from the first."""
import shutil

import pytest

from support.observe import assert_says
from support.repositories import make_repository

pytestmark = pytest.mark.once


def installed_with_a_workspace(world):
    world.binary = shutil.copy(world.binary, world.root / "bin/sandbox")
    del world.env["SANDBOX_WORKSPACE"]
    world.sh("touch ~/.claude/first")
    return make_repository(world, world.root / "src/other")


def pins(world):
    return len(list((world.state / "workspaces").iterdir()))


def test_a_command_in_another_folder_makes_no_workspace(world):
    other = installed_with_a_workspace(world)
    world.engine.kill(world.container)
    before = world.engine.container(world.container)["Id"]
    for command in ("exec pwd", "run-headless true", "run-headless --scratch true", "test-repo a",
                    "scratch create", f"account use {world.login}"):
        assert_says(world.run(*command.split(), cwd=other, status=77), other, world.workspace,
                    "sandbox up")
        assert sorted(path.name for path in other.iterdir()) == [".git", "README"], command
    assert pins(world) == 1
    assert world.engine.container(world.container)["Id"] == before


def test_up_or_a_name_makes_one_with_an_instance_of_its_own(world):
    other = installed_with_a_workspace(world)
    assert world.json("up", "--no-attach", "--json", cwd=other)["login"] == f"{world.login}-other"
    assert world.sh("ls README; ls ~/.claude | grep first || true", cwd=other) == "README"
    namesake = world.write(world.root / "more/other/here", "").parent
    named = {"SANDBOX_WORKSPACE": namesake}
    assert world.sh("ls here", env=named) == "here"
    assert world.json("account", "--json", env=named)["login"].startswith(f"{world.login}-other-")
    world.run("nuke", "--all", "--yes", cwd=other)
    world.sh("test -e ~/.claude/first")

    world.run("down")
    moved = world.workspace.rename(world.root / "moved")
    world.up(cwd=moved)
    world.sh("test -e ~/.claude/first", cwd=moved)


def test_another_account_is_asked_about(world):
    other = installed_with_a_workspace(world)
    work = world.add_account("-work")
    world.gh.log_in(work)
    for result in (world.up(cwd=other, status=77),
                   world.run("exec", "true", env={"SANDBOX_WORKSPACE": other}, status=77)):
        assert_says(result, f"SANDBOX_ACCOUNT={work.login}", f"SANDBOX_ACCOUNT={world.login}")
    for answer, status in (("", 77), ("y", 0)):
        assert pins(world) == 1
        terminal = world.terminal("up", "--no-attach", cwd=other)
        terminal.expect(rf"Pin {other} to {work.login}\? \[y/N\]")
        terminal.type(answer)
        assert terminal.wait(timeout=180) == status
    assert world.sh("gh auth token", cwd=other) == work.token

    third = world.write(world.root / "third/file", "").parent
    world.up(cwd=third, env={"SANDBOX_ACCOUNT": world.login})
    assert world.sh("gh auth token", cwd=third) == world.account.token


def test_a_working_folder_is_found_through_the_link_that_names_the_workspace(world):
    world.write("app/src/here", "")
    (world.workspace / "inner").symlink_to("/workspace/oss/app")
    link = world.root / "link"
    link.symlink_to(world.workspace)
    (world.root / "to-app").symlink_to(world.workspace / "app")
    world.env["SANDBOX_WORKSPACE"] = link
    for folder in (link / "app/src", link / "inner/src", world.root / "to-app/src"):
        assert world.run("exec", "-w", folder, "ls").stdout == "here\n"
    assert world.run("exec", "-w", f"{link}/", "pwd", "-P").stdout == "/workspace/oss\n"
    assert world.run("exec", "-w", "/tmp", "pwd").stdout == "/tmp\n"
    assert "missing" in world.run("exec", "-w", link / "missing", "true", status=125).stderr


def test_nuke_keeps_an_inbox_that_another_workspace_uses(world):
    world.env["SANDBOX_INBOX_DIR"] = world.root / "inbox"
    other = installed_with_a_workspace(world)
    world.up(cwd=other)
    run = world.run("run-headless", "echo", "kept", cwd=other).stdout.strip()
    assert_says(world.run("nuke", "--all", "--yes"), "another workspace")
    assert world.run("runs", "logs", run, cwd=other).stdout == "kept\n"
