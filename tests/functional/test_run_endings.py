"""Cancellation, timeouts, and runs that are cut off."""
import os
import signal
import socket
import subprocess

import pytest

from support.proxy import Proxy
from support.records import all_runs, begin, record, recorder_of, sleepers, stubborn
from support.site import Site
from support.wait import TIMEOUT, wait_until

# Long enough for a tree to grow on a busy machine.
TREE_TIMEOUT = "5s"


def await_no_sleepers(world, mark):
    wait_until(lambda: sleepers(world, mark) == 0, f"the end of sleep {mark}")


def test_every_way_of_cancelling_ends_the_whole_tree(world):
    world.up()
    ways = {
        7001: (lambda run: run.caller.terminate(), 143),
        7002: (lambda run: os.killpg(run.caller.pid, signal.SIGINT), 130),
        7003: (lambda run: run.caller.kill(), 137),
        7004: (lambda run: os.killpg(run.caller.pid, signal.SIGKILL), 137),
        7005: (lambda run: world.spawn("runs", "cancel", run.id), 143),
    }
    runs = {mark: begin(world, *stubborn(mark)) for mark in [7000, *ways]}
    timed = begin(world, "--timeout", TREE_TIMEOUT, *stubborn(7006))
    for mark, (cancel, _) in ways.items():
        runs[mark].await_output("ready")
        cancel(runs[mark])
    for mark, (_, status) in ways.items():
        assert runs[mark].ending() == ("cancelled", status)
        assert sleepers(world, mark) == 0
        assert runs[mark].caller.wait(TIMEOUT) == (-signal.SIGKILL if status == 137 else status)
    assert timed.ending() == ("timeout", 124) and timed.caller.wait(TIMEOUT) == 124
    assert timed.text("stdout.log") == "ready\n" and sleepers(world, 7006) == 0
    runs[7000].await_output("ready")
    assert sleepers(world, 7000) == 4

    # TERM comes first, and a command that takes it well is still no success.
    run = begin(world, "bash", "-c", "trap 'echo tidy; exit 0' TERM; echo ready; sleep 600 & wait")
    run.await_output("ready")
    run.caller.terminate()
    assert run.ending() == ("cancelled", 143) and run.text("stdout.log") == "ready\ntidy\n"


def test_the_same_holds_for_exec(world):
    world.up()
    signals = {7001: signal.SIGTERM, 7002: signal.SIGHUP, 7003: signal.SIGKILL}
    callers = {mark: world.spawn("exec", *stubborn(mark)) for mark in signals}
    timed = world.spawn("exec", "--timeout", TREE_TIMEOUT, *stubborn(7004))
    for mark, number in signals.items():
        assert callers[mark].stdout.readline() == "ready\n"
        os.killpg(callers[mark].pid, number)
    for caller, mark, status in [(callers[7001], 7001, 143), (callers[7002], 7002, 129),
                                 (timed, 7004, 124)]:
        assert caller.wait(TIMEOUT) == status
        assert sleepers(world, mark) == 0
    assert timed.stdout.read() == "ready\n" and "timed out" in timed.stderr.read()
    await_no_sleepers(world, 7003)


def test_a_reader_that_has_stopped_delays_no_ending(world):
    world.up()

    def flood(mark):
        return "bash", "-c", f"sleep {mark} & yes"

    timed = begin(world, "--tee", "--timeout", "1s", *flood(7001))
    cancelled = begin(world, "--tee", *flood(7002))
    execs = {mark: world.spawn("exec", *flags, *flood(mark), stderr=subprocess.STDOUT)
             for mark, flags in {7003: ["--timeout", "1s"], 7004: [], 7005: [], 7006: []}.items()}
    cancelled.await_output("y\n")
    cancelled.caller.terminate()
    for mark in (7004, 7005, 7006):
        assert execs[mark].stdout.readline() == "y\n"
    execs[7004].terminate()
    execs[7005].kill()
    execs[7006].stdout.close()
    assert timed.ending() == ("timeout", 124) and cancelled.ending() == ("cancelled", 143)
    assert [caller.wait(TIMEOUT) for caller in (timed.caller, cancelled.caller, *execs.values())
            ] == [124, 143, 124, 143, -signal.SIGKILL, 128 + signal.SIGPIPE]
    await_no_sleepers(world, "700.")

    # The record does not depend on the copy.
    run = begin(world, "--tee", "seq", "200000")
    run.caller.stderr.close()
    assert run.ending() == ("exited", 0) and run.text("stdout.log").endswith("\n200000\n")


def test_leftovers_and_detached_runs(world):
    leave = """(setsid sleep {0} &); sleep {0} &
        until [ "$(pgrep -cxf 'sleep {0}')" = 2 ]; do sleep 0.05; done; echo done"""
    run = record(world, "bash", "-c", leave.format(7001))
    assert (run.meta()["LEFTOVERS"], run.text("stdout.log")) == ("2", "done\n")
    assert sleepers(world, 7001) == 0

    # What exec leaves stays, and can go on writing to the streams that it was given.
    assert world.sh("(until [ -e go ]; do sleep 0.05; done; seq 99999 && touch wrote) &"
                    + leave.format(7002)) == "done"
    caller = world.spawn("run-headless", "--detach", "bash", "-c",
                         "until [ -e go ]; do sleep 0.05; done; echo late; exit 7")
    folder, _ = caller.communicate(timeout=TIMEOUT)
    assert caller.returncode == 0
    assert world.json("runs", "show", "--json", folder.strip())["outcome"] == "running"
    world.write("go", "")
    world.run("runs", "wait", folder.strip(), status=7)
    assert world.run("runs", "logs", folder.strip()).stdout == "late\n"
    wait_until((world.workspace / "wrote").exists, "the leftover's output")
    assert sleepers(world, 7002) == 2
    assert record(world, "--detach", "no-such-program", status=127).ending() == ("not-started", 127)


def begin_sleeping(world, mark, **options):
    run = begin(world, "bash", "-c", f"echo ready; sleep {mark}", **options)
    run.await_output("ready")
    return run


def test_a_killed_recorder_or_container_loses_the_run(world):
    run = begin_sleeping(world, 7001)
    os.kill(recorder_of(world, run), signal.SIGKILL)
    assert run.ending() == ("lost", 125) and run.caller.wait(TIMEOUT) == 125

    # With the caller gone too, whoever looks next finishes the record.
    run = begin_sleeping(world, 7002)
    run.caller.send_signal(signal.SIGSTOP)
    os.kill(recorder_of(world, run), signal.SIGKILL)
    run.caller.kill()
    world.run("runs", "wait", run.id, status=125)
    assert run.ending() == ("lost", 125) and run.text("stdout.log") == "ready\n"
    assert "recorded it died" in run.text("summary.md")
    await_no_sleepers(world, "700.")

    for stop in (lambda: world.engine.kill(world.container), lambda: world.run("down")):
        run = begin_sleeping(world, 7003)
        caller = world.spawn("exec", "bash", "-c", "trap 'exit 0' TERM; echo ready; sleep 600")
        assert caller.stdout.readline() == "ready\n"
        stop()
        assert run.ending() == ("lost", 125) and "sandbox" in run.meta()["REASON"]
        assert run.caller.wait(TIMEOUT) == caller.wait(TIMEOUT) == 125
        wait_until(lambda: not (world.engine.container(world.container) or {}).get(
            "State", {}).get("Running"), "the container's end")


def test_a_gate_that_is_killed_under_a_detached_run_comes_back(world, image):
    world.env.update(SANDBOX_NETWORK="allowlist", SANDBOX_ALLOW="allowed.test")
    Site(world, image, "allowed.test", "other.test")
    run = record(world, "--detach", "bash", "-c", """
        until [ -e go ]; do sleep 0.05; done
        until curl -fs https://other.test/; do sleep 0.1; done""")
    world.run("net", "allow", "other.test")
    world.engine.kill(f"{world.container}-gate")
    world.write("go", "")
    assert run.ending() == ("exited", 0) and run.text("stdout.log") == "hello"
    warning, gap = world.json("runs", "show", "--json", run.id)["warnings"]
    assert "the gate had stopped" in warning and "started again" in warning
    assert "hosts and writes may lack some" in gap

    run = record(world, "--detach", "sleep", "600")
    world.run("down")
    assert run.ending() == ("lost", 125) and not world.engine.container(f"{world.container}-gate")


def test_a_dead_engine_loses_the_runs_that_go_through_it(world):
    with Proxy(world.root / "run/engine", world.engine.socket) as proxy:
        world.env["DOCKER_HOST"] = proxy.host
        run = begin(world, "bash", "-c", "echo ready; until [ -e go ]; do sleep 0.05; done")
        run.await_output("ready")
    if world.transport == "socket":
        world.write("go", "")
        assert run.ending() == ("exited", 0)
    else:
        assert run.ending() == ("lost", 125) and "engine" in run.meta()["REASON"]
        wait_until(lambda: world.engine.exec(world.container, "pgrep", "-f", "until").returncode,
                   "the command's end")


@pytest.mark.once
@pytest.mark.not_on("no cgroups", "nothing can be paused")
def test_a_frozen_sandbox_does_not_hold_a_cancelled_caller(world):
    world.up()
    world.engine.kill(world.container, "STOP")
    world.engine.exec(world.container, "sh", "-c", "kill -STOP -1", User="0")  # the spare session
    run = begin(world, "touch", "ran")
    run.caller.terminate()
    assert run.ending() == ("cancelled", 143)


@pytest.fixture
def small_disk(world):
    disk = world.root / "disk"
    disk.mkdir()
    world.host("mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", disk)
    yield disk
    world.host("umount", "--lazy", disk)


@pytest.mark.root
def test_a_full_disk_is_never_a_success(world, small_disk):
    world.env["SANDBOX_INBOX_DIR"] = world.inbox = small_disk
    run = record(world, "--artifact", "out", "bash", "-c",
                 "mkdir out; truncate -s 2M out/{a,c}; echo fits >out/b", status=125)
    assert run.ending() == ("lost", 125) and "No space left" in run.meta()["REASON"]
    assert os.listdir(run / "artifacts/out") == ["b"] and run.meta()["ARTIFACTS_LEFT_OUT"] == "2"
    for arguments in (["head", "-c", "2M", "/dev/zero"], ["bash", "-c", "sleep 7001 & yes"]):
        world.run("runs", "prune", "--older-than", "0")
        run = record(world, *arguments, status=125)
        assert run.ending() == ("lost", 125)
        assert "No space left" in run.meta()["REASON"] and "No space left" in run.stderr
    assert sleepers(world, 7001) == 0

    result = world.run("run-headless", "touch", "ran", status=125)
    assert "not started" in result.stderr and "No space left" in result.stderr
    assert all_runs(world) == [run.folder] and not (world.workspace / "ran").exists()


@pytest.mark.not_on("no cgroups", "no limit is enforced")
def test_the_memory_and_process_limits(world):
    world.env.update(SANDBOX_MEMORY="96m", SANDBOX_PIDS="48")
    hog = "python3", "-c", "b'1' * (1 << 30)"
    run = record(world, *hog, status=137)
    assert run.meta()["OUT_OF_MEMORY"] == "1"
    assert "memory limit" in run.stderr and "memory limit" in run.text("summary.md")
    assert "memory limit" in world.run("exec", *hog, status=137).stderr
    assert record(world, "sh", "-c", "kill -9 $$", status=137).meta()["OUT_OF_MEMORY"] == "0"

    run = begin(world, "python3", "-uc", """if True:
        import os, time
        while True:
            try:
                os.fork() or time.sleep(600)
            except OSError:
                print("full")
                time.sleep(0.01)""")
    run.await_output("full")
    refused = record(world, "sh", "-c", "exit 9", status=125)
    assert refused.ending() == ("not-started", 125) and "SANDBOX_PIDS" in refused.stderr
    run.caller.terminate()
    assert run.ending() == ("cancelled", 143)
    assert world.sh("pgrep -c python3 || true") == "0"


@pytest.mark.transport("socket")
def test_a_link_in_place_of_the_control_socket_is_not_followed(world):
    world.up()
    with socket.socket(socket.AF_UNIX) as decoy:
        decoy.bind(str(world.root / "run/decoy"))
        decoy.listen()
        decoy.setblocking(False)
        world.sh(f"sudo ln -sf {decoy.getsockname()} /run/sandbox/root/host/control")
        assert "cannot connect" in world.run("exec", "true", status=125).stderr
        assert world.sh("echo relayed", env={"SANDBOX_TRANSPORT": "auto"}) == "relayed"
        with pytest.raises(BlockingIOError):
            decoy.accept()
