"""The daemon in docs/agents.md, killed again and again."""
import os
import random
import re
import signal
import subprocess
import sys
import time

import pytest

from support.events import events
from support.places import CHECKOUT
from support.repositories import git, make_repository
from support.scratch import Scratch, traces

pytestmark = pytest.mark.transport("engine")


def test_each_task_runs_once(world):
    code = re.search(r"(?s)```python\n(.*?)```", (CHECKOUT / "docs/agents.md").read_text())[1]
    (world.root / "bin/sandbox").symlink_to(world.binary)
    repo = make_repository(world, "app")
    Scratch(world, repo).run("destroy")
    names = [f"task-{number}" for number in range(5)]
    for name in names:
        world.write(f"tasks/{name}", f"echo >{name}; git add .; git commit -qm {name}")
    (world.workspace / "done").mkdir()
    for pause in (0.08, 0.15, *(random.uniform(0.2, 2) for _ in range(4))):
        with subprocess.Popen([sys.executable, "-c", code],
                              **world.process_options(cwd=repo, start_new_session=True)) as daemon:
            time.sleep(pause)
            os.killpg(daemon.pid, signal.SIGKILL)
    world.host(sys.executable, "-c", code, cwd=repo)

    assert sorted(path.name for path in (world.workspace / "done").iterdir()) == names
    assert [git(world, repo, "log", "-1", "--format=%s", f"task/{name}") for name in names] == names
    assert sorted(run["name"] for run in world.json("runs", "list", "--json")) == names
    live = 0
    for event in events(world):
        live += {"scratch.created": 1, "scratch.destroyed": -1}.get(event["type"], 0)
        assert live <= 2
    assert live == 0 and traces(world) == []
