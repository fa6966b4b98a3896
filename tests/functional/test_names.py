"""Names and labels of runs and scratch sandboxes."""
import json
import os
import random
import signal
import time

import pytest

from support.events import events, of_type
from support.observe import assert_says
from support.records import all_runs, begin, record, recorder_of
from support.repositories import make_repository
from support.scratch import Scratch, states, traces
from support.wait import TIMEOUT, wait_until

pytestmark = pytest.mark.once

COUNT = "sh", "-c", "echo ran >>count; sleep 0.3; exit 3"


def test_racing_callers_get_one_run_and_its_status(world):
    world.up()
    callers = [world.spawn("run-headless", "--json", "--name", "job", *COUNT) for _ in range(12)]
    results = [json.loads(caller.communicate(timeout=TIMEOUT)[0]) for caller in callers]
    assert {caller.returncode for caller in callers} == {3}
    assert sorted(result["existed"] for result in results) == [False] + [True] * 11
    run, = all_runs(world)
    assert {(result["run_id"], result["name"]) for result in results} == {(run.name, "job")}
    world.run("down")
    assert record(world, "--name", "job", *COUNT, status=3).folder == run
    assert record(world, "--name", "job", "--detach", *COUNT).folder == run
    assert (world.workspace / "count").read_text() == "ran\n"

    for other in (["true"], ["-w", "/tmp", *COUNT]):
        error = world.json("run-headless", "--json", "--name", "job", *other, status=2)["error"]
        assert error["code"] == "name_taken" and run.name in error["message"]
    assert world.json("runs", "show", "--json", "job")["run_id"] == run.name
    world.run("runs", "prune", "--older-than", "0")
    assert not list(world.state.glob("names/*/*"))
    record(world, "--name", "job", "true")


def test_killed_callers_run_each_name_once(world):
    world.up()
    for number in range(25):
        command = "run-headless", "--name", f"job-{number}", "sh", "-c", f"echo {number} >>count"
        caller = world.spawn(*command)
        time.sleep(random.uniform(0, 0.04))
        os.killpg(caller.pid, signal.SIGKILL)
        world.run(*command)
    assert (world.workspace / "count").read_text().split() == [str(n) for n in range(25)]
    assert len(all_runs(world)) == 25


def test_a_name_is_free_again_only_if_its_command_never_left_the_host(world):
    world.up()
    world.run("down")
    record(world, "--name", "job", *COUNT, env={"DOCKER_HOST": "unix:///nowhere"}, status=125)
    record(world, "--name", "job", *COUNT, status=3)

    command = "--name", "long", "sh", "-c", "echo ran >>count; echo up; sleep 600"
    run = begin(world, *command)
    run.await_output("up")
    os.kill(recorder_of(world, run), signal.SIGKILL)
    assert run.ending() == ("lost", 125)
    assert record(world, *command, status=125).folder == run.folder
    assert (world.workspace / "count").read_text() == "ran\nran\n"


def test_labels_and_outcomes_filter_the_list(world):
    value = "it's \"$(x)\" é=1"
    one = record(world, "--label", f"task={value}", "--label", "a.b/c=", "true")
    two = record(world, "--label", "task=2", "--timeout", "100ms", "sleep", "9", status=124)

    def listed(*flags):
        return [row["run_id"] for row in world.json("runs", "list", "--json", *flags)]

    assert json.loads(one.meta()["LABELS"]) == {"task": value, "a.b/c": ""}
    assert listed("--label", "task") == [one.id, two.id]
    assert listed("--label", f"task={value}", "--label", "a.b/c") == [one.id]
    assert listed("--outcome", "timeout") == [two.id]
    assert listed("--label", "task=2", "--outcome", "exited") == []
    assert_says(world.run("runs", "list", "--outcome", "failed", status=2), "not-started")
    assert_says(world.run("runs", "show", one.id[:4], status=2), "more than one")
    assert world.json("runs", "show", "--json", two.id[:23])["run_id"] == two.id
    for bad in (["--label", "novalue"], ["--label", "a=\n"], ["--label", "a=" + "x" * 600],
                ["--name", "../x"], ["--name", ""], ["--keep"], ["--ttl", "1h"]):
        world.run("run-headless", *bad, "true", status=2)
    assert len(all_runs(world)) == 2


def test_a_name_makes_one_sandbox_whoever_races_or_is_killed(world):
    repo = make_repository(world, "app")
    command = "scratch", "create", "--name", "fix", "--label", "team=a"
    callers = [world.spawn(*command, cwd=repo) for _ in range(5)]
    for caller in callers[:3]:
        time.sleep(0.15)
        os.killpg(caller.pid, signal.SIGKILL)
    made, = {caller.communicate(timeout=3 * TIMEOUT)[0].strip() for caller in callers[3:]}
    assert states(world) == {made: "running"}
    assert [event["id"] for event in of_type(world, "scratch.created")] == [made]
    assert world.json(*command, "--json", cwd=repo)["existed"]
    other = make_repository(world, "other")
    assert world.json(*command, "--json", cwd=other, status=2)["error"]["code"] == "name_taken"

    for word in ("fix", made[:4]):
        assert world.run("exec", "--in", word, "printenv", "SANDBOX_ID").stdout.strip() == made
    assert world.json("scratch", "list", "--json", "--label", "team=b") == []
    row, = world.json("scratch", "list", "--json", "--label", "team=a")
    assert (row["name"], row["labels"]) == ("fix", {"team": "a"})
    assert world.json("scratch", "destroy", "--json", "--if-exists", made[:4])["destroyed"] == []
    assert world.json("scratch", "destroy", "--json", "fix")["destroyed"] == [made]
    world.run("scratch", "destroy", "--if-exists", "fix", made)
    world.run("scratch", "destroy", "fix", status=2)
    assert traces(world) == [] and not list(world.state.glob("names/*/*"))


def test_a_half_made_sandbox_does_not_keep_its_name(world):
    repo = make_repository(world, "app")
    Scratch(world, repo).run("destroy")
    caller = world.spawn("scratch", "create", "--name", "fix", cwd=repo)
    first = wait_until(lambda: [*world.state.glob("scratch/*.json")])[0].stem
    os.kill(int(world.host("pgrep", "-P", str(caller.pid)).stdout), signal.SIGKILL)
    caller.wait(TIMEOUT)
    second = Scratch(world, repo, "--name", "fix")
    assert second.sh("cat README") == "hello"
    assert [row["id"] for row in world.json("scratch", "list", "--json") if row["name"]] == [
        second.id]
    kinds = [event["type"] for event in events(world) if event["id"] == first]
    assert kinds in ([], ["scratch.created"] if first == second.id else
                     ["scratch.created", "scratch.destroyed"])
