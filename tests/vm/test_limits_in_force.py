"""SANDBOX_MEMORY, SANDBOX_CPUS and SANDBOX_PIDS under cgroup v2."""
from support.observe import inspect
from support.records import begin, record

HOG = "python3", "-c", "kept = [b'1' * (1 << 24) for _ in range(1000)]"
SPIN = """import time
began, used = time.monotonic(), time.process_time()
while time.monotonic() < began + 5: pass
print((time.process_time() - used) / (time.monotonic() - began))"""
FORK = """import os, time
while True:
    try:
        os.fork() or time.sleep(600)
    except OSError:
        print("full")
        time.sleep(0.01)"""


def cgroup(world, guest, *files):
    """From the guest's own view of the container's cgroup."""
    folder = f"/sys/fs/cgroup/system.slice/docker-{inspect(world)['Id']}.scope"
    return guest(f"cd {folder} && cat {' '.join(files)}").splitlines()


def test_the_memory_limit(world, guest):
    world.env["SANDBOX_MEMORY"] = "96m"
    world.up()
    started = inspect(world)["State"]["StartedAt"]
    assert cgroup(world, guest, "memory.max", "memory.swap.max") == [str(96 << 20), "0"]
    run = record(world, *HOG, status=137)
    assert run.meta()["OUT_OF_MEMORY"] == "1" and "SANDBOX_MEMORY" in run.meta()["REASON"]
    assert "memory limit" in run.stderr and "memory limit" in run.text("summary.md")
    assert record(world, "sh", "-c", "kill -9 $$", status=137).meta()["OUT_OF_MEMORY"] == "0"
    assert inspect(world)["State"]["StartedAt"] == started


def test_the_guest_runs_out_of_memory(world):
    run = record(world, *HOG, status=137)
    assert run.meta()["OUT_OF_MEMORY"] == "1" and "machine ran out" in run.meta()["REASON"]


def test_the_cpu_limit(world, guest):
    world.up(env={"SANDBOX_CPUS": "8"})
    assert cgroup(world, guest, "cpu.max") == ["100000 100000"]  # the guest has one
    world.env["SANDBOX_CPUS"] = "0.5"
    world.up("--recreate")
    share = float(world.run("exec", "python3", "-c", SPIN).stdout)
    assert 0 < share < 0.6
    limit, *counts = cgroup(world, guest, "cpu.max", "cpu.stat")
    assert limit == "50000 100000"
    assert int(dict(map(str.split, counts))["nr_throttled"]) > 0


def test_the_process_limit(world, guest):
    world.env["SANDBOX_PIDS"] = "48"
    run = begin(world, "python3", "-uc", FORK)
    run.await_output("full")
    assert cgroup(world, guest, "pids.max", "pids.current") == ["48", "48"]
    refused = record(world, "true", status=125)
    assert refused.ending() == ("not-started", 125) and "SANDBOX_PIDS" in refused.stderr
    run.caller.terminate()
    assert run.ending() == ("cancelled", 143)
    assert world.sh("pgrep -c python3 || true") == "0"
