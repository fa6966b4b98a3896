"""What names, events and the MCP server cost."""
import hashlib
import itertools
import json
import os
import subprocess
import time

from measuring import Row, compared, medians, timed
from support.events import add_filler, events
from support.places import CHECKOUT
from support.records import all_runs
from support.world import World

MANY = 100_000


def fill(world):
    """Copies one named run's folder, name and events until there are MANY."""
    world.run("run-headless", "--name", "first", "true")
    run, = all_runs(world)
    name, = world.state.glob("names/*/*")
    files = {path.name: path.read_bytes() for path in run.iterdir()}
    for number in range(MANY):
        folder = run.with_name(f"20260101T000000Z-{number:06}-1")
        folder.mkdir()
        for file in ("meta.env", "exit_code"):
            (folder / file).write_bytes(files[file])
        key = hashlib.sha256(f"old-{number}".encode()).hexdigest()[:len(name.name)]
        name.with_name(key).write_text(name.read_text().replace(run.name, folder.name))
    for _ in range(4):
        add_filler(world, MANY // 2, 80)
        world.run("run-headless", "true")
    os.sync()


def named_runs(world):
    numbers = itertools.count()
    return lambda: timed(world, world.binary, "run-headless", "--name", f"job-{next(numbers)}",
                         "true")()


def resuming(world):
    return timed(world, world.binary, "events", "--since", events(world)[-11]["cursor"])


def two_events(world):
    program = CHECKOUT / "build/bench-events"
    subprocess.run(["make", "-s", "-f", "Makefile", "-f", "tests/bench/rules.mk",
                    "build/bench-events"], cwd=CHECKOUT, check=True)
    return lambda: float(world.host(program).stdout)


def mcp_greeting(world):
    def job():
        started = time.perf_counter()
        server = world.spawn("mcp", stdin=subprocess.PIPE)
        print(json.dumps({"jsonrpc": "2.0", "id": 0, "method": "tools/list"}), file=server.stdin,
              flush=True)
        assert "tools" in json.loads(server.stdout.readline())["result"]
        seconds = time.perf_counter() - started
        server.communicate()
        return seconds

    return job


def rows(bench, require):
    world = bench.world
    world.up()
    logging, run = medians(200, two_events(world), bench.ours("run-headless", "true"))
    yield Row("A run's two events", f"{logging * 1000:.2f} ms", f"{run * 1000:.2f} ms, a warm run",
              ratio=f"{logging / run:.1%} of it", target="at most 5%", met=logging / run <= 0.05)
    greeting, = medians(30, mcp_greeting(world))
    yield Row("`mcp`, from its start to its first answer", f"{greeting * 1000:.1f} ms",
              target="under 50 ms", met=greeting < 0.05)
    with World(world.engine, world.login) as full:
        fill(full)
        require(full.json("runs", "show", "--json", "old-77")["folder"].endswith("000077-1")
                and len(events(full)) > MANY, "the old runs are not found")
        yield compared("A named run, with 100,000 runs and their events", "with none",
                       *medians(200, named_runs(full), named_runs(world)), at_most=1.2)
        yield compared("`events --since`, likewise", "with none",
                       *medians(200, resuming(full), resuming(world)), at_most=1.2)
