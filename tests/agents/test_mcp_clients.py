"""`sandbox mcp` under the official client libraries, Claude Code and Codex."""
import json
import re
import shlex
import shutil
import socket
import threading
from pathlib import Path

import pytest

from support.logins import claude_login, codex_login
from support.places import CHECKOUT, provided
from support.repositories import make_repository
from support.scratch import states
from vendors import ANSWER

pytestmark = pytest.mark.once

# The CLIs run in a container with no route out, so their `sandbox` is a pipe to the real one.
RELAY = """#!/usr/bin/env node
const server = require("net").connect("/host/mcp.sock");
process.stdin.pipe(server).pipe(process.stdout);
"""
AGENTS = {"claude": (claude_login, "claude -p USE_MCP --allowedTools mcp__sandbox"),
          "codex": (codex_login, "codex exec --skip-git-repo-check "
                                 "--dangerously-bypass-approvals-and-sandbox USE_MCP")}


@pytest.mark.parametrize("kind, version", [("sdk", None), ("legacy", "2025-11-25"),
                                           ("auto", "2026-07-28")])
def test_a_client_library(world, kind, version):
    repo = make_repository(world, "app")
    script = shutil.copy(Path(__file__).with_name("mcp_client.mjs"), world.root)
    (world.root / "node_modules").symlink_to(Path(provided("SANDBOX_TEST_CLIS"), "node_modules"))
    seen = json.loads(world.host(shutil.which("node"), script, kind, world.binary, cwd=repo).stdout)
    assert "+one" in seen.pop("patch") and seen.pop("id") in states(world)
    assert seen == {"tools": 9, "stdout": "one\n", "aborted": True, "left": "0\n", "refused": True,
                    "version": version}


def serve(world, listener, repo):
    while True:
        try:
            peer, _ = listener.accept()
        except OSError:
            return
        with peer:
            world.spawn("mcp", cwd=repo, stdin=peer, stdout=peer)


@pytest.mark.parametrize("agent", AGENTS)
def test_an_agent_creates_edits_runs_and_diffs(island, agent):
    world = island.world
    login, command = AGENTS[agent]
    repo = make_repository(world, "app")
    del world.env["SANDBOX_HOSTS"]
    world.write(world.home / "bin/sandbox", RELAY).chmod(0o755)
    island.only_host()
    island.log_in(agent, login())
    register = re.search(f"(?m)^{agent} mcp add .*", (CHECKOUT / "docs/agents.md").read_text())[0]
    with socket.create_server(str(world.home / "mcp.sock"), family=socket.AF_UNIX) as listener:
        threading.Thread(target=serve, args=(world, listener, repo), daemon=True).start()
        for line in (register, command):
            result = island.on_host(*shlex.split(line))
            assert result.returncode == 0, result
        listener.shutdown(socket.SHUT_RDWR)
    assert ANSWER in result.stdout
    box, = states(world)
    assert any("+42" in request["body"] for request in island.requests())
    world.run("scratch", "merge", box)
    assert (repo / "answer").read_text() == "42\n"
