"""Output that goes through a process of its own, as with `exec > >(tee log)`, all arrives."""
import gzip
import os

import pytest

from support.records import begin, record, sleepers

LINES = "".join(f"{number}\n" for number in range(1, 30001))
SLOW = 'while read -r line; do sleep 0.1; echo "$line"; done'
SCRIPTS = {
    "exec > >(tee log); echo hello": "hello\n",
    "exec > >(tee log | cat) 2>&1; seq 30000 >&2": LINES,
    "exec > >(sort -n); seq 30000 | tac": LINES,
    f"exec > >({SLOW}); seq 3": "1\n2\n3\n",
    "exec > >(sudo sh -c 'sleep 0.3; cat'); echo hello": "hello\n",
    "rm -f /tmp/f; mkfifo /tmp/f; (sleep 0.3; cat) </tmp/f & exec >/tmp/f; echo hello": "hello\n",
    "exec > >(tee log); sleep 7001 & seq 30000": LINES,
}


def test_what_a_filter_has_yet_to_write_arrives(world):
    if os.geteuid() == 0:
        world.become(1234, 1234)
    for script, output in SCRIPTS.items():
        run = record(world, "bash", "-c", script)
        assert run.text("stdout.log") == output and "is lost" not in run.stderr, script
        assert run.meta()["LEFTOVERS"] == ("1" if "7001" in script else "0")
        assert sleepers(world, 7001) == 0
        assert world.run("exec", "bash", "-c", script).stdout == output, script
    assert sleepers(world, 7001) == 1

    run = record(world, "--artifact", "log.gz", "bash", "-c",
                 "exec > >(sleep 0.3; gzip >log.gz); echo hello")
    assert gzip.decompress((run / "artifacts/log.gz").read_bytes()) == b"hello\n"


@pytest.mark.once
def test_the_same_holds_on_a_terminal_where_the_command_is_still_in_the_foreground(world):
    terminal = world.terminal("exec", "bash", "-c", f"exec > >({SLOW}); echo $((6 * 7)); exit 3")
    assert terminal.wait() == 3 and "42" in terminal.output

    terminal = world.terminal("exec", "bash", "-c", "kill -TSTP $$; echo ready; sleep 7001")
    terminal.expect("ready")
    terminal.control("c")
    assert terminal.wait() == 130


@pytest.mark.once
def test_a_filter_that_never_ends_is_named_and_can_be_cut_short(world):
    stuck = "bash", "-c", "echo unread | sleep 7001 & echo ready"
    world.up()
    named, cancelled = begin(world, *stuck), begin(world, *stuck)
    timed = begin(world, "--timeout", "1s", *stuck)
    cancelled.await_output("ready")
    cancelled.caller.terminate()
    assert [run.ending() for run in (named, cancelled, timed)] == [
        ("exited", 0), ("cancelled", 143), ("timeout", 124)]
    assert "sleep reads a pipe" in named.meta()["WARNINGS"] and named.meta()["LEFTOVERS"] == "1"
    assert sleepers(world, 7001) == 0
