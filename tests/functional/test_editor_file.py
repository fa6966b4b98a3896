"""Writing devcontainer.json, and what it has an editor run. tests/editors has the real CLI."""
import json
import shutil

import pytest

from support.observe import assert_says, inspect
from support.places import CHECKOUT

FILE = ".devcontainer/devcontainer.json"


def test_the_file_follows_the_settings_and_keeps_customizations(bare_world):
    world, file = bare_world, bare_world.workspace / "project" / FILE
    world.write("project/README", "")
    world.env.update(GH_TOKEN=world.account.token, SANDBOX_MOUNT_WORKSPACE=(
        "bind $SANDBOX_WORKSPACE /elsewhere"))

    def run(*arguments, **options):
        return world.json("devcontainer", "--json", *arguments, cwd=file.parents[1], **options)

    assert run("--check", status=1)["was"] == "missing" and not file.parent.exists()
    assert run() == {"file": str(file), "was": "missing", "wrote": True}
    assert world.account.token not in file.read_text()
    content = json.loads(file.read_text())
    assert content["workspaceFolder"] == "/elsewhere/project"

    content["customizations"]["vscode"] = {"extensions": ["a.b"]}
    file.write_bytes(json.dumps(content, indent="\t").replace("\n", "\r\n").encode("utf-8-sig"))
    assert run("--check")["was"] == "current" and not run()["wrote"]
    world.env["SANDBOX_NETWORK"] = "none"
    assert run("--check", status=1)["was"] == "outdated" and run()["wrote"]
    content = json.loads(file.read_text())
    assert "SANDBOX_NETWORK=none" in content["initializeCommand"]
    assert content["customizations"]["vscode"] == {"extensions": ["a.b"]}


def test_a_relative_path_means_the_same_wherever_the_editor_starts(bare_world):
    world = bare_world
    (world.root / "work").mkdir()
    world.run("devcontainer", env={"SANDBOX_PROJECTS_DIR": "../work"})
    command = json.loads((world.workspace / FILE).read_text())["initializeCommand"]
    assert f"SANDBOX_PROJECTS_DIR={world.workspace}/../work" in command


def test_the_file_outlasts_an_upgrade_by_homebrew(bare_world):
    world, keg = bare_world, bare_world.root / "brew/Cellar/sandbox/0.1.0/bin"
    keg.mkdir(parents=True)
    world.binary = shutil.copy(world.binary, keg)
    world.run("devcontainer")
    command = json.loads((world.workspace / FILE).read_text())["initializeCommand"]
    assert f"{world.root}/brew/opt/sandbox/bin/sandbox" in command


def test_a_users_own_file_is_replaced_only_by_force(bare_world):
    world, file = bare_world, bare_world.workspace / FILE
    world.run("devcontainer")
    ours = file.read_text()
    for text in ('{"image": "mine"}', "", "// mine\n" + ours, ours.replace("false", "true")):
        file.write_text(text)
        assert_says(world.run("devcontainer", status=1), "--force")
        assert file.read_text() == text
    world.run("devcontainer", "--force")
    assert file.read_text() == ours

    shutil.rmtree(file.parent)
    file.parent.symlink_to(world.home)
    world.run("devcontainer", "--force", status=None)
    assert not (world.home / file.name).exists()


def test_in_a_checkout_it_is_the_committed_file(bare_world):
    checkout = bare_world.use_checkout("any name")
    bare_world.run("devcontainer", cwd=checkout)
    assert (checkout / FILE).read_text() == (CHECKOUT / FILE).read_text()


@pytest.mark.once
def test_an_editor_is_let_only_into_the_sandbox_itself(world, image):
    start = ("devcontainer", "--start", world.workspace)
    assert_says(world.run("devcontainer", "--start", world.home, status=2), "workspace")
    world.up()
    running = inspect(world)["Id"]
    assert_says(world.run(*start, status=1), "up --recreate")
    assert inspect(world)["Id"] == running
    world.up("--recreate")
    world.run(*start)
    assert_says(world.run(*start, env={"SANDBOX_NETWORK": "none"}, status=77), "SANDBOX_NETWORK")

    world.engine.create(f"{world.login}-stray", image,
                        Labels={"devcontainer.local_folder": str(world.workspace)})
    assert_says(world.run(*start, status=77), "refusing", "Remove it")
