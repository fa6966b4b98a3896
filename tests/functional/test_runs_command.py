"""`sandbox runs`, and the daemon in docs/reference.md."""
import os
import re
import sys
import time

import pytest

from support.places import CHECKOUT
from support.records import all_runs, begin, record
from support.wait import TIMEOUT

pytestmark = pytest.mark.once


def test_list_show_logs_wait_and_cancel(world):
    done = record(world, "sh", "-c", r"printf 'out\377'; echo err >&2; exit 3", "\033[2J", status=3)
    live = begin(world, "bash", "-c",
                 "echo one; until [ -e go ]; do sleep 0.05; done; echo two; sleep 600")
    live.await_output("one")

    assert [(row["run_id"], row["outcome"], row["exit_code"])
            for row in world.json("runs", "list", "--json")
            ] == [(done.id, "exited", 3), (live.id, "running", None)]
    table = world.run("runs", "list").stdout
    assert re.search(f"{done.id} +exited +3 ", table) and "\033" not in table
    assert re.search(r"(?m)^outcome +exited$", world.run("runs", "show", done.id).stdout)
    assert world.json("runs", "show", "--json", f"{done.folder}/")["stdout_bytes"] == 4
    logs = world.run("runs", "logs", done.id, text=False)
    assert (logs.stdout, logs.stderr) == (b"out\377", b"err\n")
    assert world.json("runs", "wait", "--json", done.id, status=3)["outcome"] == "exited"
    assert "already ended" in world.run("runs", "cancel", done.id).stderr
    assert done.ending() == ("exited", 3)

    # Someone with another state folder cannot reach the recorder, and must not declare it dead.
    elsewhere = {"XDG_STATE_HOME": world.root / "other-state"}
    assert world.json("runs", "show", "--json", live.id, env=elsewhere)["outcome"] == "running"
    assert "XDG_STATE_HOME" in world.run("runs", "cancel", live.id, env=elsewhere, status=1).stderr

    follower = world.spawn("runs", "logs", "-f", live.id)
    waiter = world.spawn("runs", "wait", live.id)
    assert follower.stdout.readline() == "one\n"
    world.write("go", "")
    assert follower.stdout.readline() == "two\n"
    assert world.json("runs", "cancel", "--json", live.id)["outcome"] == "cancelled"
    assert (follower.wait(TIMEOUT), waiter.wait(TIMEOUT)) == (0, 143)


def test_prune_takes_only_finished_runs_that_are_old_enough(world):
    old, recent = record(world, "true"), record(world, "true")
    live = begin(world, "sleep", "600")
    for path in (old / "exit_code", live.folder):
        os.utime(path, (0, 0))
    half_removed = world.write(old.folder.parent / ".pruned-1/stdout.log", "").parent
    foreign = world.write(old.folder.parent / "notes/exit_code", "")
    assert world.json("runs", "prune", "--older-than", "1h", "--json") == {"removed": [old.id]}
    assert all_runs(world) == [recent.folder, live.folder]
    assert world.run("runs", "prune", "--older-than", "0").stdout == "removed 1 run\n"
    assert all_runs(world) == [live.folder] and foreign.exists() and not half_removed.exists()


def test_with_no_runs_and_with_wrong_names(bare_world):
    assert bare_world.json("runs", "list", "--json") == []
    assert bare_world.run("runs", "prune", "--older-than", "7d").stdout == "removed 0 runs\n"
    for flags in ([], ["--older-than", "old"]):
        assert "--older-than" in bare_world.run("runs", "prune", *flags, status=2).stderr
    for verb in ("show", "logs", "wait", "cancel"):
        for name in ("", "..", "20260101T000000Z-000000-1"):
            result = bare_world.run("runs", verb, name, status=125 if verb == "wait" else 1)
            assert "there is no run" in result.stderr
    assert not bare_world.inbox.exists()


def test_the_daemon_in_the_docs(world):
    code, output = re.search(r"(?s)```python\n(.*?)```.*?```text\n(.*?)```",
                             (CHECKOUT / "docs/reference.md").read_text()).groups()
    (world.root / "bin/sandbox").symlink_to(world.binary)
    assert world.host(sys.executable, "-c", code).stdout == output


def test_waiting_for_several_for_any_and_for_a_while(world):
    slow = record(world, "--detach", "sh", "-c", "until [ -e go ]; do sleep 0.05; done; exit 4")
    quick = record(world, "--name", "quick", "true")
    assert world.run("runs", "wait", "--any", slow.id, "quick").stdout == quick.id + "\n"
    timed_out = world.json("runs", "wait", "--json", "--timeout", "200ms", "quick", slow.id,
                           status=124)
    assert timed_out["error"]["code"] == "timeout"
    world.write("go", "")
    both = world.json("runs", "wait", "--json", "quick", slow.id, status=4)
    assert [run["exit_code"] for run in both] == [0, 4]
    assert world.json("runs", "wait", "--json", "nope", status=125)["error"]["code"] == "not_found"

    elsewhere = {"cwd": world.home, "env": {"SANDBOX_WORKSPACE": None}}
    world.run("runs", "wait", slow.folder, status=4, **elsewhere)
    assert world.json("runs", "show", "--json", f"{quick.folder}/", **elsewhere)["name"] == "quick"


def test_logs_from_an_offset_count_what_the_command_wrote(world):
    world.env["SANDBOX_LOG_LIMIT"] = "2000"
    output = "".join(f"{n}\n" for n in range(1, 3001))
    run = record(world, "sh", "-c", "seq 3000; echo error >&2")

    def logs(*flags):
        return world.run("runs", "logs", *flags, run.id)

    assert logs().stdout == run.text("stdout.log")
    assert logs("--tail", "2").stdout == "2999\n3000\n" and logs("--tail", "0").stdout == ""
    assert logs("--tail", "9999").stdout == run.text("stdout.log")
    assert logs("--since-byte", "4").stdout == run.text("stdout.log")[4:]
    late = logs("--stdout", "--since-byte", str(len(output) - 500))
    assert (late.stdout, late.stderr) == (output[-500:], "")
    in_gap = logs("--stdout", "--since-byte", "5000")
    assert "from 5000 to" in in_gap.stderr and output.endswith(in_gap.stdout.split("]\n")[1])
    only = logs("--stderr", "--since-byte", "2")
    assert (only.stdout, only.stderr) == ("", "ror\n")
    assert logs("--since-byte", "999999").stdout == ""
    world.run("runs", "logs", "--tail", "-1", run.id, status=2)


def test_output_is_whole_on_a_pipe_that_does_not_block(world):
    run = record(world, "sh", "-c", "seq 100000", *["x" * 100000] * 3)
    for command in (["runs", "show", "--json", run.id], ["runs", "logs", run.id]):
        expected = world.run(*command).stdout
        reading, writing = os.pipe()
        os.set_blocking(writing, False)
        caller = world.spawn(*command, stdout=writing)
        os.close(writing)
        time.sleep(0.5)
        with open(reading) as pipe:
            assert pipe.read() == expected
        assert caller.wait(TIMEOUT) == 0


def test_artifacts_are_listed_and_keep_their_executable_bit(world):
    result = world.json("run-headless", "--json", "--artifact", "out", "sh", "-c",
                        "mkdir out; echo >out/data; echo >out/tool; chmod 6777 out/tool")
    assert result["artifacts"] == ["out/data", "out/tool"] and result["scratch_kept"] is None
    assert [os.stat(f"{result['folder']}/artifacts/{name}").st_mode & 0o7777
            for name in result["artifacts"]] == [0o600, 0o700]
