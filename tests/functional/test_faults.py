"""What tests/soak has found, and that each of its checks can fail."""
import pytest

from support.records import begin, sleepers, stubborn
from support.wait import TIMEOUT, wait_until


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
