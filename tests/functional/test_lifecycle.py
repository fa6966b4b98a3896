"""up, down and list, repeated and raced, and with the container in every state."""
import shutil

import pytest

from support.observe import assert_says, doctor, files_in, inspect, on_engine, token_inside
from support.traits import traits
from support.wait import wait_until

once = pytest.mark.once


def listed(world):
    return {row["login"]: (row["state"], row["workspace"])
            for row in world.json("list", "--json") if row["login"].startswith(world.login)}


@once
def test_up_and_down_can_be_repeated(world):
    assert world.json("down", "--json", env={"SANDBOX_LOGIN": world.login})["was"] == "down"
    assert world.up().stdout == ""
    # Ready means ready: this goes round the tool, with no wait.
    assert world.engine.exec(world.container, "gh", "auth", "token").stdout.strip() == (
        world.account.token)
    container = inspect(world)["Id"]
    world.sh("touch /tmp/goes ~/stays ~/.claude/stays")
    assert "warning" not in world.up().stderr
    assert inspect(world)["Id"] == container
    assert world.json("down", "--json")["was"] == "up"
    assert not inspect(world)
    assert "already down" in world.run("down").stdout
    world.sh("test ! -e /tmp/goes; ls ~/stays ~/.claude/stays")


def test_several_ups_at_once_make_one_container(world):
    racers = [world.spawn("up", "--no-attach") for _ in range(2)]
    racers.append(world.spawn("exec", "gh", "auth", "token"))
    results = [racer.communicate() for racer in racers]
    assert [racer.returncode for racer in racers] == [0, 0, 0], results
    assert results[2][0].strip() == world.account.token
    assert sum("pinned" in stderr for _, stderr in results) == 1
    assert listed(world) == {world.login: ("running", str(world.workspace))}


@once
def test_changed_settings_are_named_until_recreate_applies_them(world):
    world.up()
    container = inspect(world)["Id"]
    world.env.update(SANDBOX_PIDS=500, SANDBOX_MOUNT_EXTRA="tmpfs /extra")
    names = ("SANDBOX_PIDS", "SANDBOX_MOUNT_EXTRA", "--recreate")
    assert_says(world.run("exec", "true"), "warning", *names)
    assert_says(world.up(), "warning", *names)
    assert "SANDBOX_PIDS" in doctor(world)["container"]["detail"]
    assert inspect(world)["Id"] == container
    assert "warning" not in world.up("--recreate").stderr
    assert inspect(world)["HostConfig"]["PidsLimit"] == 500 or traits()["no cgroups"]
    assert world.sh("stat -fc %T /extra") == "tmpfs"


@pytest.mark.parametrize("action", [
    "stop", "kill", "restart",
    pytest.param("pause", marks=pytest.mark.not_on("no cgroups", "nothing can be paused"))])
def test_a_container_that_docker_has_handled_is_taken_up_again(world, action):
    world.sh("touch /tmp/kept")
    world.engine.call("POST", f"/containers/{world.container}/{action}")
    if action == "kill":
        wait_until(lambda: not inspect(world)["State"]["Running"], "the container to end")
    if action == "pause":
        world.up()
    assert world.sh("ls /tmp/kept; gh auth token").split() == ["/tmp/kept", world.account.token]


@once
@pytest.mark.not_on("no cgroups", "nothing can be paused")
def test_down_removes_a_paused_or_stopped_container(world):
    for action, was in [("pause", "up"), ("stop", "stopped")]:
        world.up()
        world.engine.call("POST", f"/containers/{world.container}/{action}")
        assert world.json("down", "--json")["was"] == was
        assert not inspect(world)


def test_a_container_or_state_that_was_removed_behind_our_back_is_made_again(world):
    world.up()
    world.engine.call("DELETE", f"/containers/{world.container}", force=1)
    assert token_inside(world) == world.account.token
    shutil.rmtree(world.state)
    assert token_inside(world) == world.account.token


@once
def test_an_instance_that_is_up_on_another_workspace_is_refused_with_a_cure_that_works(world):
    first = world.root / "it's $first"
    first.mkdir()
    world.env["SANDBOX_LOGIN"] = world.login
    world.up(env={"SANDBOX_WORKSPACE": first})
    for command in (["exec", "true"], ["down"], ["nuke", "--yes"], ["up", "--no-attach"]):
        result = world.run(*command, status=77)
        assert_says(result, "another workspace", first)
    assert inspect(world)["State"]["Running"]
    (world.root / "bin/sandbox").symlink_to(world.binary)
    world.host("sh", "-c", result.stderr.split("`")[1])
    world.sh("touch here")
    assert (world.workspace / "here").exists()


@once
def test_two_instances_on_one_workspace_are_apart(world):
    second = {"SANDBOX_LOGIN": f"{world.login}-Two", "SANDBOX_GIT_EMAIL": "two@example.com",
              "GH_TOKEN": world.github.add_token(world.account)}
    world.sh("touch shared /workspace/inbox/shared ~/first ~/.claude/first")
    describe = "ls shared /workspace/inbox/shared >&2; gh auth token; git config user.email"
    assert world.sh(f"test ! -e ~/first -a ! -e ~/.claude/first; touch ~/second; {describe}",
                    env=second).split() == [second["GH_TOKEN"], "two@example.com"]
    assert world.sh(f"test ! -e ~/second; {describe}").split() == [
        world.account.token, world.account.noreply]
    assert (world.workspace / f".sandbox-home-{world.login}-two/second").exists()
    world.host("git", "init", "-q")
    assert world.host("git", "status", "--short").stdout == "?? shared\n"

    world.run("down", env=second)
    assert listed(world) == {world.login: ("running", str(world.workspace)),
                             f"{world.login}-two": ("down", str(world.workspace))}
    table = world.run("list").stdout.splitlines()
    assert [world.login, "running", world.container, str(world.workspace)] in map(str.split, table)


@once
def test_what_only_has_our_name_is_never_touched(world, image):
    engine = world.engine
    world.env["SANDBOX_LOGIN"] = world.login
    engine.create(world.container, image)
    for command in (["up", "--no-attach", "--recreate"], ["down"]):
        assert_says(world.run(*command, status=77), f"container {world.container}", "did not make")
    assert not listed(world)
    engine.call("POST", f"/containers/{world.container}/rename", name=f"{world.login}-aside")

    engine.call("POST", "/volumes/create", {"Name": f"{world.login}-gh"})
    assert_says(world.up(status=77), f"volume {world.login}-gh", "did not make")

    base = world.env["SANDBOX_BASE_IMAGE"]
    engine.call("POST", f"/images/{base}/tag", repo=f"{world.login}/sandbox", tag="v1")
    for command in (["up", "--no-attach"], ["rebuild"]):
        assert_says(world.run(*command, status=77), f"image {world.image}", "did not make")

    engine.call("POST", f"/containers/{world.login}-aside/rename", name=world.container)
    world.run("nuke", "--yes")
    assert on_engine(world) == {world.container, f"{world.login}-gh", world.image}


@once
def test_doctor_shows_the_layout_and_changes_nothing(world):
    def state():
        return files_in(world.home, world.workspace), on_engine(world)

    for expected in ("is down", "is up"):
        before = state()
        found, text = doctor(world), world.run("doctor").stdout
        assert state() == before
        assert found["container"]["detail"].endswith(expected)
        world.up()
    assert {name: check["status"] for name, check in found.items() if name != "layout"} == (
        dict.fromkeys(["settings", "libraries", "engine", "github", "mounts", "base-image", "image",
                       "container"], "ok"))
    for part in (world.workspace, world.sandbox_home, world.inbox, world.image, "/run/secrets"):
        assert str(part) in text
    assert "OrbStack" not in text


@pytest.mark.root
def test_doctor_gives_a_cure_for_each_failure(bare_world):
    world = bare_world
    world.become(1000, 1000)
    (world.root / "roots").mkdir()
    for name, env in {"settings": {"SANDBOX_CPUS": "many"},
                      "engine": {"DOCKER_HOST": f"unix://{world.root}/missing.sock"},
                      "github": {"GH_TOKEN": "revoked"},
                      "mounts": {"SANDBOX_WORKSPACE": world.root / "roots"}}.items():
        check = doctor(world, env=env, status=1)[name]
        assert check["status"] == "fail"
        assert check["cure"] and check["cure"] in world.run("doctor", env=env, status=1).stdout
    assert doctor(world, env={"SANDBOX_BASE_IMAGE": world.login})["base-image"]["status"] == "warn"
