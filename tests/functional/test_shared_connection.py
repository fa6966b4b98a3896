"""Commands share one stream through the engine, which a small process on the host keeps."""
import os
import signal
import stat
import subprocess
from pathlib import Path

import pytest

from support.connections import is_alive, processes_for
from support.engine_proxy import EngineProxy
from support.places import BINARY
from support.records import begin
from support.wait import wait_until

pytestmark = pytest.mark.transport("engine")


def the_process(world):
    wait_until(lambda: len(processes_for(world, world.container)) == 1, "one process")
    return processes_for(world, world.container)[0]


def socket_of(pid):
    arguments = subprocess.check_output(["ps", "-ww", "-o", "args=", "-p", str(pid)], text=True)
    return Path(arguments.split()[-1])


def test_warm_commands_ask_nothing_of_the_engine_and_the_process_ends_with_its_sandbox(world):
    with EngineProxy(world.engine, world.root / "e.sock") as proxy:
        world.env["DOCKER_HOST"] = proxy.host
        world.up()
        pid, before = the_process(world), len(proxy.requests)
        callers = [world.spawn("exec", "echo", str(number)) for number in range(24)]
        assert [caller.communicate()[0] for caller in callers] == [f"{n}\n" for n in range(24)]
        world.run("run-headless", "true")
        assert proxy.requests[before:] == [] and the_process(world) == pid
        path = socket_of(pid)
        assert stat.S_IMODE(path.parent.stat().st_mode) == 0o700
        world.run("down")
        wait_until(lambda: not is_alive(pid), "the process to end")
    assert not path.exists()


@pytest.mark.root
def test_it_holds_no_token_after_one_went_through_it(world):
    world.binary = BINARY  # the sanitizers map more memory than can be read
    world.env["GH_TOKEN"] = world.account.token
    world.run("exec", "-e", "NOTE=made-up-value-0123456789", "true")
    assert world.sh("gh auth token") == world.account.token
    pid, memory = the_process(world), b""
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as file:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            start, end = (int(address, 16) for address in line.split()[0].split("-"))
            if line.split()[1].startswith("rw"):
                memory += os.pread(file.fileno(), end - start, start)
    assert world.engine.host.encode() in memory
    assert world.account.token.encode() not in memory and b"made-up-value" not in memory


def test_a_reader_that_stalls_delays_no_other_command(world):
    world.up()
    stalled = [world.spawn("exec", "head", "-c", "64M", "/dev/zero", text=False) for _ in range(6)]
    assert all(caller.stdout.read(1) == b"\0" for caller in stalled)
    bulk = os.urandom(8 << 20)
    assert world.run("exec", "cat", input=bulk, text=False, timeout=30).stdout == bulk
    stalled[0].send_signal(signal.SIGTERM)
    assert stalled[0].wait(30) == 143
    assert len(stalled[1].stdout.read()) == (64 << 20) - 1 and stalled[1].wait() == 0


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_the_next_command_works_after_it_dies_or_hangs(world, number):
    world.up()
    run = begin(world, "sh", "-c", "touch ~/started; exec sleep 9871")
    wait_until((world.sandbox_home / "started").exists)
    pid = the_process(world)
    os.kill(pid, number)
    try:
        assert world.sh("echo again") == "again"
    finally:
        if number == signal.SIGSTOP:
            os.kill(pid, signal.SIGKILL)
    assert run.caller.wait() == 125
    assert world.json("runs", "show", "--json", run.id)["outcome"] == "lost"
    wait_until(lambda: not world.sh("pgrep -x sleep || true"), "the command to end")


def test_another_version_takes_over_and_what_runs_goes_on(world):
    world.up()
    pid = the_process(world)
    running = world.spawn("exec", "cat", stdin=subprocess.PIPE)
    print("one", file=running.stdin, flush=True)
    assert running.stdout.readline() == "one\n"
    version = world.run("--version").stdout.split()[1].encode()
    other = world.root / "other/sandbox"
    other.parent.mkdir()
    other.write_bytes(world.binary.read_bytes().replace(version, b"9" + version[1:]))
    other.chmod(0o755)
    world.host(other, "exec", "true")
    assert len(processes_for(world, world.container)) == 2 and not socket_of(pid).exists()
    assert running.communicate("two\n")[0] == "two\n" and running.returncode == 0
    wait_until(lambda: not is_alive(pid), "the old process to end")
    assert the_process(world) != pid
