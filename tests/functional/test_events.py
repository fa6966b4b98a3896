"""The workspace's log of events."""
import json
import os
import signal

import pytest

from support.events import add_filler, events, log_folder, of_type
from support.observe import assert_says
from support.records import begin, record, recorder_of
from support.repositories import git, make_repository
from support.scratch import Scratch
from support.wait import TIMEOUT

REFUSE = "curl -s http://{}.example/ >/dev/null || true"


@pytest.mark.once
def test_a_reader_resumes_with_nothing_lost_or_repeated(world):
    world.up()
    callers = [world.spawn("run-headless", "--label", f"n={n}", "true") for n in range(30)]
    seen = []
    while len(seen) < 60:
        reader = world.spawn("events", "-f", *(["--since", seen[-1]["cursor"]] if seen else []))
        seen += [json.loads(reader.stdout.readline()) for _ in range(12)]
        reader.kill()
    assert {caller.wait(TIMEOUT) for caller in callers} == {0}
    assert seen == events(world) and events(world, "--since", seen[-1]["cursor"]) == []
    assert [event["cursor"] for event in seen] == sorted({event["cursor"] for event in seen})
    for run in world.json("runs", "list", "--json"):
        started, finished = [event for event in seen if event["id"] == run["run_id"]]
        assert (started["type"], started["labels"]) == ("run.started", run["labels"])
        assert (finished["type"], finished["exit_code"]) == ("run.finished", 0)
    for bad in ("x", str(int(seen[3]["cursor"]) + 1), "3" * 19):
        world.run("events", "--since", bad, status=2)


@pytest.mark.once
def test_a_killed_recorder_leaves_each_event_once(world):
    run = begin(world, "sh", "-c", "echo up; sleep 600")
    run.await_output("up")
    reader = world.spawn("events", "-f")
    recorder = recorder_of(world, run)
    run.caller.send_signal(signal.SIGSTOP)
    os.kill(recorder, signal.SIGKILL)
    run.caller.kill()
    assert [json.loads(reader.stdout.readline()).get("outcome") for _ in range(2)] == [None, "lost"]

    # As if it had died just before its last event, and just after.
    done = record(world, "true")
    current = log_folder(world) / "current"
    reader.kill()
    reader.wait()
    current.write_text("".join(current.read_text().splitlines(True)[:-1]) + '{"time":"20')
    for _ in range(2):
        os.mkfifo(world.state / "live" / done.id)
        assert [event["id"] for event in of_type(world, "run.finished")] == [run.id, done.id]
        assert not list(world.state.glob("live/*"))


@pytest.mark.once
@pytest.mark.slow
def test_a_reader_is_told_if_the_log_was_trimmed_past_it(world):
    record(world, "true")
    cursors = [events(world)[-1]["cursor"]]
    for _ in range(9):
        add_filler(world, 8, 1 << 20)
        record(world, "true")
        cursors.append(events(world, "--since", cursors[-1])[-1]["cursor"])
    assert len(list(log_folder(world).glob("*.jsonl"))) == 9
    result = world.run("events", "--since", cursors[0])
    assert_says(result, "trimmed past your cursor")
    notice, *rest = map(json.loads, result.stdout.splitlines())
    assert notice["type"] == "events.trimmed" and len(rest) == 82
    assert events(world, "--since", notice["cursor"]) == rest

    world.run("nuke", "--all", "--yes")
    assert [event["type"] for event in events(world, "--since", cursors[-1])] == ["events.trimmed"]


def test_sandboxes_merges_and_each_refusal_once(world):
    repo = make_repository(world, "app")
    scratch = Scratch(world, repo, "--name", "fix")
    run = record(world, "--in", "fix", "sh", "-c", REFUSE.format("one") + "; echo >new")
    scratch.run("merge", "--dry-run")
    scratch.run("merge")
    scratch.sh(";".join([REFUSE.format("two")] * 3))
    assert [event["host"] for event in of_type(world, "gate.refused")] == [
        "one.example", "two.example"]
    scratch.sh(REFUSE.format("three"))
    world.engine.call("POST", f"/containers/{scratch.container}-gate/kill")
    scratch.run("destroy")
    seen = events(world)
    assert [(event["type"], event["id"]) for event in seen] == [
        ("scratch.created", scratch.id), ("run.started", run.id), ("gate.refused", scratch.id),
        ("run.finished", run.id), ("scratch.merged", scratch.id), ("gate.refused", scratch.id),
        ("gate.refused", scratch.id), ("scratch.destroyed", scratch.id)]
    assert seen[0]["name"] == "fix" and seen[1]["scratch_id"] == scratch.id
    assert seen[4]["head"] == git(world, repo, "rev-parse", "HEAD")
    assert [event["count"] for event in seen[5:7]] == [3, 1]


@pytest.mark.once
def test_a_flood_of_refusals_is_a_few_events_and_outlasts_down(world):
    world.env["SANDBOX_NETWORK"] = "allowlist"
    world.sh(REFUSE.format("h[1-300]"))
    world.run("down")
    refusals = of_type(world, "gate.refused")
    assert len(refusals) < 50 and sum(event["count"] for event in refusals) == 300
    assert {event["id"] for event in refusals} == {world.container}
