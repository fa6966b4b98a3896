"""SANDBOX_SCRATCH_MAX, --idle and --ttl."""
import json
import time

import pytest

from support.events import events, of_type
from support.observe import assert_says
from support.records import record
from support.repositories import git, make_repository
from support.scratch import Scratch, states, traces
from support.wait import TIMEOUT, wait_until

pytestmark = pytest.mark.transport("engine")


@pytest.fixture
def repo(world):
    return make_repository(world, "app")


def is_running(world, container):
    return world.engine.container(container)["State"]["Running"]


def queue_up(world, repo, *command):
    caller = world.spawn(*command, cwd=repo)
    assert "SANDBOX_SCRATCH_MAX is 1" in caller.stderr.readline()
    return caller


def test_callers_wait_their_turn_in_order(world, repo):
    world.env["SANDBOX_SCRATCH_MAX"] = "1"
    first = Scratch(world, repo)
    callers = [queue_up(world, repo, "run-headless", "--scratch", "--label", f"n={n}", "true")
               for n in range(3)]
    queue_up(world, repo, "scratch", "create").kill()
    callers[1].terminate()
    assert callers[1].wait(TIMEOUT) == 143
    last = queue_up(world, repo, "scratch", "create", "--label", "n=3")
    assert list(states(world)) == [first.id]
    assert_says(first.run("fork", status=2), "SANDBOX_SCRATCH_MAX")
    first.run("destroy")
    assert [caller.wait(TIMEOUT) for caller in (callers[0], callers[2], last)] == [0, 0, 0]
    assert [(event["type"][8:], event["labels"].get("n")) for event in events(world)
            if event["type"].startswith("scratch.")][1:] == [
        ("destroyed", None), ("created", "0"), ("destroyed", "0"), ("created", "2"),
        ("destroyed", "2"), ("created", "3")]


@pytest.mark.slow
def test_an_idle_sandbox_stops_with_its_gate_and_the_next_command_wakes_it(world, repo):
    scratch = Scratch(world, repo, "--idle", "2s")
    scratch.sh("echo work >new; echo kept >/tmp/note; sleep 5 >/dev/null 2>&1 &")
    time.sleep(4)
    assert is_running(world, scratch.container)
    for _ in range(2):
        wait_until(lambda: not is_running(world, scratch.container), "the stop")
        wait_until(lambda: not is_running(world, f"{scratch.container}-gate"), "the gate's stop")
        assert states(world) == {scratch.id: "stopped"}
        script = "sleep 3; cat new /tmp/note; curl -s http://no.example/ >/dev/null"
        assert scratch.sh(script).split() == ["work", "kept"]
    assert sum(event["count"] for event in of_type(world, "gate.refused")) == 2
    scratch.run("merge")
    assert (repo / "new").read_text() == "work\n"


@pytest.mark.slow
def test_a_stopped_sandbox_makes_room_and_waits_its_turn_to_wake(world, repo):
    world.env["SANDBOX_SCRATCH_MAX"] = "1"
    sleeper = Scratch(world, repo, "--idle", "1s")
    sleeper.sh("echo work >new")
    other = Scratch(world, repo)
    assert states(world) == {sleeper.id: "stopped", other.id: "running"}
    caller = queue_up(world, repo, "exec", "--in", sleeper.id, "cat", "new")
    assert "+work" in sleeper.run("diff").stdout
    other.run("destroy")
    assert caller.communicate(timeout=TIMEOUT)[0] == "work\n"


def test_when_its_time_is_up_it_stops_by_itself_and_its_work_is_saved(world, repo):
    scratch = Scratch(world, repo, "--ttl", "12s", "--name", "short")
    run = record(world, "--in", "short", "--detach", "sh", "-c", "echo work >new; sleep 600")
    wait_until(lambda: not is_running(world, scratch.container), "the stop")
    assert run.ending()[0] == "lost"
    result = world.run("scratch", "list", "--json")
    assert json.loads(result.stdout) == [] and traces(world) == []
    event, = of_type(world, "scratch.destroyed")
    patch, = event["unmerged_work"]
    assert event["expired"] and patch in result.stderr
    git(world, repo, "apply", patch)
    assert (repo / "new").read_text() == "work\n"


def test_bad_durations_make_nothing(bare_world):
    repo = make_repository(bare_world, "app")
    for flags in (["--ttl", "soon"], ["--idle", "10ms"], ["--ref", "--all"], ["--include", "no"]):
        bare_world.run("scratch", "create", *flags, cwd=repo, status=2)
    assert_says(bare_world.run("scratch", "create", cwd=repo, status=2,
                               env={"SANDBOX_SCRATCH_MAX": "few"}), "SANDBOX_SCRATCH_MAX")
    assert traces(bare_world) == []
