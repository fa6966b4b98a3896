"""What tests/soak has found, and that each of its checks can fail."""
import os
import signal
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest

from soak import tricks
from soak.saboteur import Saboteur
from support.events import of_type
from support.observe import assert_says, on_engine
from support.records import begin, sleepers, stubborn
from support.repositories import make_repository
from support.scratch import Scratch
from support.wait import TIMEOUT, wait_until


@pytest.mark.not_on("no cgroups", "nothing can be paused")
def test_a_paused_sandbox_is_woken(world):
    world.up()
    for arguments in (["exec", "sh", "-c", "echo >>ran"], ["save"]):
        world.engine.call("POST", f"/containers/{world.container}/pause")
        world.run(*arguments)
        assert not world.engine.container(world.container)["State"]["Paused"]
    assert world.sh("wc -l <ran") == "1"


@pytest.mark.once
def test_a_killed_supervisor_takes_its_run_with_it_and_nothing_else(world):
    world.sh("(setsid sleep 7001 >/dev/null 2>&1 &)")
    world.engine.exec(world.container, "sh", "-c", "(setsid sleep 7002 >/dev/null 2>&1 &)")
    other, run = begin(world, *stubborn(7003)), begin(world, *stubborn(7004))
    other.await_output("ready")
    run.await_output("ready")
    world.sh("sudo kill -9 $(ps -o ppid= -p $(pgrep -of 'sleep 700[4]'))")
    assert run.ending() == ("lost", 125) and run.caller.wait(TIMEOUT) == 125
    wait_until(lambda: sleepers(world, 7004) == 0, "the end of the lost run's processes")
    assert [sleepers(world, mark) for mark in (7001, 7002, 7003)] == [1, 1, 4]


@contextmanager
def sabotage(world, request, trick):
    with Saboteur(str(world.root / "run/spoilt"), world.engine.socket, world.login) as saboteur:
        saboteur.arm(request, trick)
        yield {"DOCKER_HOST": f"unix://{saboteur.server_address}"}
    os.unlink(saboteur.server_address)


@pytest.mark.once
def test_a_reply_of_the_wrong_shape_is_not_believed(world):
    world.up()
    world.engine.call("POST", f"/containers/{world.container}/stop")
    things = on_engine(world)
    for arguments, request, body in [
            (["nuke", "--yes"], "GET /containers/LOGIN-sandbox/json #1", b"{}"),
            (["nuke", "--yes"], "GET /images/LOGIN/sandbox:v1/json #1", b"[7]"),
            (["nuke", "--yes"], "GET /volumes #1", b"{}"),
            (["nuke", "--yes"], "GET /volumes #1", b'{"Volumes": [{}]}'),
            (["up", "--recreate", "--no-attach"], "GET /info #1", b"{}")]:
        with sabotage(world, request, tricks.replace(lambda: None, None, body)) as env:
            assert_says(world.run(*arguments, env=env, status=None), "makes no sense")
        assert on_engine(world) == things


@pytest.mark.once
def test_up_outlasts_what_the_engine_is_still_doing_for_a_killed_command(world):
    create_twice = tricks.replace(lambda: None, 409, b'{"message": "the name is in use"}')

    def die_first(exchange):
        exchange.send()
        reply = exchange.reply()
        world.engine.kill(world.container)
        exchange.client.sendall(reply)

    for request, trick in [("POST /containers/create?name=LOGIN-sandbox #1", create_twice),
                           ("GET /info #1", die_first)]:
        with sabotage(world, request, trick) as env:
            world.up(env=env)
            assert world.sh("echo works", env=env) == "works"


@pytest.mark.transport("engine")
def test_a_relay_that_never_started_is_tried_again(world):
    def refuse(exchange):
        text = b"OCI runtime exec failed: cannot exec in a stopped container\r\n"
        exchange.client.sendall(b"HTTP/1.1 101 UPGRADED\r\n\r\n\1\0\0\0"
                                + len(text).to_bytes(4, "big") + text)

    with sabotage(world, "POST /exec/ID/start #2", refuse) as env:
        world.up(env=env)
        assert world.sh("echo >>ran; wc -l <ran", env=env) == "1"


@pytest.mark.once
def test_a_wait_for_a_lock_names_its_holder(world):
    held, release = threading.Event(), threading.Event()
    with sabotage(world, "GET /info #1", lambda _: (held.set(), release.wait())) as env:
        holder = world.spawn("up", "--no-attach", env=env)
        assert held.wait(TIMEOUT)
        waiter = world.spawn("down")
        assert f"pid {holder.pid}" in waiter.stderr.readline()
        holder.kill()
        release.set()
        assert waiter.wait(TIMEOUT) == 0


@pytest.mark.once
def test_an_import_outlasts_the_mark_of_a_killed_one(world):
    world.sh("touch ~/.cache/toolchains/tool")
    world.run("down")
    world.run("volumes", "export", world.root / "parcel")
    conflict = tricks.replace(lambda: None, 409, b'{"message": "the name is in use"}')
    with sabotage(world, "POST /containers/create?name=LOGIN-import-begun #1", conflict) as env:
        assert_says(world.run("volumes", "import", "--replace", world.root / "parcel", env=env),
                    "undoing an import")


def with_work(world):
    box = Scratch(world, make_repository(world, "app"), env={"SANDBOX_NETWORK": "none"})
    box.sh("echo early >early")
    return box


def killed_with_its_job(world, request, *arguments):
    """Returns what the command had said by then."""
    def kill(exchange):
        for pid in (caller.pid, exchange.pid):
            os.kill(pid, signal.SIGKILL)

    with sabotage(world, request, kill) as env:
        caller = world.spawn(*arguments, env=env)
        said = caller.communicate(timeout=3 * TIMEOUT)[1]
    assert caller.returncode == -signal.SIGKILL, said
    return said


@pytest.mark.once
def test_a_removal_that_is_cut_short_names_the_work_that_it_saved(world):
    box = with_work(world)
    patch = world.state / f"unmerged/{box.id}.patch"
    assert str(patch) in killed_with_its_job(world, "DELETE /containers/ID #1", "nuke", "--yes")
    assert "+early" in patch.read_text()
    assert_says(world.run("exec", "--in", box.id, "true", status=125), "half removed", patch)
    assert str(patch) in world.run("nuke", "--yes").stdout
    assert [event["unmerged_work"] for event in of_type(world, "scratch.destroyed")] == [
        [str(patch)]]


@pytest.mark.once
def test_a_restore_that_is_cut_short_names_the_work_that_it_saved(world):
    box = with_work(world)
    world.run("snapshots", "create", box.id, "good")
    box.sh("echo late >late")
    said = killed_with_its_job(world, "DELETE /volumes/LOGIN-scratch-ID-workspace #1",
                               "scratch", "restore", box.id, "good")
    event, = of_type(world, "scratch.restored")
    patch, = event["unmerged_work"]
    assert patch in said and "+late" in Path(patch).read_text()
