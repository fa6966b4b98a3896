"""With --json, a failure has a stable code, and warnings come with the result."""
import json
import re
import socket

import pytest

from support.observe import assert_says
from support.places import CHECKOUT
from support.repositories import make_repository
from support.scratch import Scratch


def failure(world, *arguments, status, code, retryable=False, **options):
    """The whole JSON. Its message and hint must be those on stderr."""
    result = world.run(*arguments, status=status, **options)
    report = json.loads(result.stdout)
    error = report["error"]
    assert set(error) == {"code", "message", "hint", "retryable"}
    assert (error["code"], error["retryable"]) == (code, retryable)
    assert_says(result, error["message"], error["hint"])
    return report


def test_failures_before_any_container(bare_world):
    world = bare_world
    failure(world, "down", "--jsn", "--json", status=2, code="usage")
    failure(world, "dwn", "--json", status=2, code="usage")
    failure(world, "account", "--json", status=2, code="settings", env={"SANDBOX_CPUS": "many"})
    failure(world, "runs", "show", "--json", "1", status=1, code="not_found")
    failure(world, "scratch", "diff", "--json", "0123abcd", status=2, code="not_found")
    gone = {"DOCKER_HOST": f"unix://{world.root}/missing.sock"}
    failure(world, "list", "--json", status=1, code="engine_unreachable", retryable=True, env=gone)
    run = failure(world, "run-headless", "--json", "true", status=125, code="engine_unreachable",
                  retryable=True, env=gone)
    assert run["outcome"] == "not-started"


@pytest.mark.once
def test_failures_of_a_sandbox(world):
    up = ["up", "--no-attach", "--json"]
    with socket.create_server(("127.0.0.1", 0)) as taken:
        failure(world, *up, "-p", f"{taken.getsockname()[1]}:80", status=1, code="port_taken")
    failure(world, "verify", "--json", status=1, code="not_running")
    assert "warnings" not in world.json(*up)
    changed = world.json(*up, env={"SANDBOX_PIDS": "999"})
    assert [each for each in changed["warnings"] if "SANDBOX_PIDS changed" in each]
    failure(world, *up, status=77, code="needs_recreate", env={"SANDBOX_NETWORK": "none"})
    failure(world, *up, status=77, code="wrong_account",
            env={"GH_TOKEN": world.add_account("-other").token})


@pytest.mark.once
def test_a_result_stays_beside_its_error(world):
    repo = make_repository(world, "app")
    box = Scratch(world, repo)
    box.sh("echo theirs >README")
    kept = failure(world, "scratch", "destroy", "--json", box.id, status=77, code="unmerged_work")
    assert kept["destroyed"] == []
    world.write(repo / "README", "ours\n")
    merge = failure(world, "scratch", "merge", "--json", box.id, status=1, code="not_merged")
    assert merge["outcome"] == "dirty"


def test_every_code_is_documented():
    codes = re.findall(r'\[CODE_\w+\] = "(\w+)"', (CHECKOUT / "lib/base/err.c").read_text())
    page = (CHECKOUT / "docs/reference.md").read_text()
    assert codes and [code for code in codes if f"`{code}`" not in page] == []
