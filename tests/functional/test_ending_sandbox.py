"""down, nuke and up --recreate, with shells and runs alive."""
import json

import pytest

from support.observe import assert_says, inspect
from support.records import record

pytestmark = pytest.mark.once
RECREATE = "up", "--no-attach", "--recreate"


def test_on_a_terminal_they_ask(world):
    run = record(world, "--detach", "sh", "-c", "sleep 600 # private words")
    shell = world.terminal("up")
    shell.type("echo $((6 * 7))")
    shell.expect("42")
    container = inspect(world)["Id"]
    for command in (["down"], RECREATE, ["nuke"]):
        terminal = world.terminal(*command)
        terminal.expect(r"\[y/N\] ")
        terminal.type("")
        assert terminal.wait() == 1 and "private" not in terminal.output
        assert all(name in terminal.output for name in (f"the run {run.id}", "sleep", "bash"))
    assert inspect(world)["Id"] == container and not (run / "exit_code").exists()

    terminal = world.terminal(*RECREATE)
    terminal.expect(r"\[y/N\] ")
    terminal.type("y")
    assert terminal.wait() == 0 and run.ending() == ("lost", 125)
    record(world, "--detach", "sleep", "600")
    assert world.terminal(*RECREATE, "--yes").wait() == 0
    assert world.terminal("down").wait() == 0  # nothing runs, so nothing is asked


def test_otherwise_they_name_what_they_end(world):
    for command in (RECREATE, ["nuke", "--yes"], ["down", "--json"]):
        run = record(world, "--detach", "sleep", "600")
        result = world.run(*command)
        assert_says(result, f"the run {run.id}, sleep")
        assert run.ending() == ("lost", 125)
    assert json.loads(result.stdout)["ended"] == [f"the run {run.id}", "sleep"]
