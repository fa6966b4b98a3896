"""nuke removes this login's things, says so, and touches nothing else."""
import pytest

from support.observe import assert_says, files_in, inspect, on_engine

pytestmark = pytest.mark.once


def nuke(world, *flags, **options):
    removed = world.json("nuke", "--yes", "--json", *flags, **options)["removed"]
    return {(item["kind"], item["name"]) for item in removed}


def test_nuke_asks_first_and_says_what_it_removed(world):
    world.sh("touch ~/kept")
    things = on_engine(world)
    assert_says(world.run("nuke", input="y\n", status=2), "--yes", *things)
    for answer, status in [("", 1), ("no", 1), ("y", 0)]:
        assert on_engine(world) == things
        terminal = world.terminal("nuke")
        terminal.expect(r"\[y/N\] ")
        terminal.type(answer)
        assert terminal.wait() == status
    said = {line.split()[-1] for line in terminal.output.splitlines() if line.startswith("removed")}
    assert said == things and not on_engine(world)
    assert (world.sandbox_home / "kept").exists()
    assert world.json("account", "--json")["account"]["id"] == world.account.id
    assert "nothing" in world.run("nuke").stdout


def test_nuke_all_spares_what_another_instance_uses(world):
    second = {"SANDBOX_LOGIN": f"{world.login}-two"}
    world.up()
    world.sh("touch ~/mine /tmp/mine work", env=second)
    theirs = {name for name in on_engine(world) if "-two" in name}

    assert ("home", str(world.sandbox_home)) in nuke(world, "--all")
    assert on_engine(world) == theirs and world.inbox.exists() and not world.sandbox_home.exists()
    assert world.sh("ls ~/mine /tmp/mine >&2; gh auth token", env=second) == world.account.token

    assert {("inbox", str(world.inbox)), ("pin", str(world.workspace))} < (
        nuke(world, "--all", env=second))
    assert [path.name for path in world.workspace.iterdir()] == ["work"]
    assert not on_engine(world) and not world.json("account", "--json")["account"]
    assert nuke(world, "--all", env=second) == set()


def test_nuke_all_follows_no_link(world):
    precious = world.write(world.root / "precious/file", "precious").parent
    before = files_in(precious)
    world.sh(f"ln -s {precious} ~/folder; ln -s {precious}/file /workspace/inbox/file; "
             "mkdir -p ~/go/pkg; touch ~/go/pkg/file; chmod -R a-w ~/go")
    world.run("down")

    world.sandbox_home.rename(world.workspace / "aside")
    world.sandbox_home.symlink_to(precious)
    assert_says(world.run("nuke", "--all", "--yes", status=77), "link", world.sandbox_home)
    world.sandbox_home.unlink()
    (world.workspace / "aside").rename(world.sandbox_home)

    nuke(world, "--all")
    assert files_in(precious) == before and not list(world.workspace.iterdir())


def test_nuke_all_keeps_folders_and_volumes_that_were_the_users_first(world):
    notes = world.write(world.root / "notes/mine.md", "mine")
    world.engine.call("POST", "/volumes/create", {"Name": f"{world.login}.data"})
    world.env.update(SANDBOX_INBOX_DIR=notes.parent, SANDBOX_HOME_DIR=world.root / "new-home",
                     SANDBOX_MOUNT_DATA=f"volume {world.login}.data /data")
    world.up()
    assert_says(world.run("nuke", "--all", "--yes"), f"keeping {notes.parent}")
    assert notes.read_text() == "mine" and not (world.root / "new-home").exists()
    assert on_engine(world) == {f"{world.login}.data"}


def test_nuke_goes_on_past_a_volume_in_use_and_can_be_repeated(world, image):
    world.up()
    volume, user = f"{world.login}-toolchains", f"{world.login}-borrower"
    world.engine.create(user, image, HostConfig={"Binds": [f"{volume}:/borrowed"]})
    assert_says(world.run("nuke", "--all", "--yes", status=1), volume, "Remove the container")
    assert not inspect(world) and on_engine(world) == {volume, user}
    world.engine.call("DELETE", f"/containers/{user}")
    assert nuke(world, "--all") == {("volume", volume), ("pin", str(world.workspace))}


@pytest.mark.root
def test_nuke_all_removes_files_made_with_sudo(world):
    precious = world.write(world.root / "precious/file", "precious").parent
    world.become(1000, 1000)
    make = f"sudo mkdir -p ~/roots/folder /workspace/inbox/roots/x; sudo ln -s {precious} ~/roots"
    for first in ([], ["nuke", "--yes"]):
        world.sh(make)
        if first:
            world.run(*first)
        nuke(world, "--all")
        assert not on_engine(world) and not list(world.workspace.iterdir())
    assert (precious / "file").exists()


def test_nuke_all_leaves_what_a_revert_replaced(world):
    world.sh("mkdir project; echo mine >project/.envrc")
    world.run("audit", "--revert", status=None)
    assert f"keeping {world.state}/reverted" in world.run("nuke", "--all", "--yes").stderr
    assert [path.read_text() for path in world.state.glob("reverted/**/.envrc.*")] == ["mine\n"]
