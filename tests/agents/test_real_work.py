"""The real CLIs do a day's work through their shell tools, and load no connectors."""
import pytest

from support.logins import access_token, claude_login, codex_login, gemini_login
from vendors import ANSWER

pytestmark = pytest.mark.once

PROMPT = "RUN(../job.sh)"
JOB = 'echo "$WHO" >>log; git add log && git commit -qm "$WHO" && git push -q'
AGENTS = {"claude": ["claude", "--dangerously-skip-permissions", "-p", PROMPT],
          "codex": ["codex", "exec", PROMPT],
          "gemini": ["gemini", "--yolo", "-p", PROMPT]}
CONNECTORS = {"claude": "/v1/mcp_servers", "codex": "/backend-api/ps/mcp"}
# As an earlier day, or the host's own settings, may have left the volumes.
EARLIER_SETTINGS = """
    printf 'sandbox_mode = "workspace-write"\\n[features]\\napps = true\\n' >~/.codex/config.toml
    echo '{"env": {"ENABLE_CLAUDEAI_MCP_SERVERS": "true"}}' >~/.claude/settings.json
"""


def start(island, network):
    """Returns the real tokens of the three logins."""
    world = island.world
    world.env["SANDBOX_LLM"] = "claude codex gemini"
    island.up() if network == "open" else island.put_behind_gate()
    claude = claude_login()
    claude["claudeAiOauth"]["scopes"] += ["user:mcp_servers", "user:sessions:claude_code"]
    logins = {"claude": claude, "codex": codex_login(), "gemini": gemini_login()}
    tokens = [access_token(island.log_in(name, login)) for name, login in logins.items()]
    world.write("job.sh", JOB)
    world.sh(f"git clone -q {island.git_server.create(f'{world.login}/notes')}")
    return tokens


def assert_pushes(island, who, command):
    world = island.world
    result = world.run("exec", "-w", "notes", "--timeout", "150", "-e", f"WHO={who}", *command)
    assert ANSWER in result.stdout
    pushed = island.git_server.git(f"{world.login}/notes", "log", "-1", "--format=%s %ae")
    assert pushed == f"{who} {world.account.noreply}", result
    assert world.sh("git -C notes status --short") == ""


@pytest.mark.parametrize("network", ["open", "allowlist"])
def test_each_agent_edits_commits_and_pushes(island, network):
    world = island.world
    start(island, network)
    for name, command in AGENTS.items():
        assert_pushes(island, name, command)

    world.sh(EARLIER_SETTINGS)
    assert_pushes(island, "claude again", AGENTS["claude"])
    assert_pushes(island, "codex again", ["codex", "exec", "--sandbox", "workspace-write", PROMPT])
    assert [island.requests(path) for path in CONNECTORS.values()] == [[], []]
    print(world.run("net", "log", status=None).stdout)


@pytest.mark.parametrize("network", ["open", "allowlist"])
def test_with_the_permit_the_connectors_load(island, network):
    island.world.env["SANDBOX_LLM_PERMIT"] = "connectors"
    tokens = start(island, network)
    for (name, path), token in zip(CONNECTORS.items(), tokens):
        assert_pushes(island, name, AGENTS[name])
        assert token in [request["token"] for request in island.requests(path)]


def test_the_gate_refuses_a_codex_that_is_made_to_ask(island):
    start(island, "allowlist")
    island.world.sh("sudo sed -i /features/,\\$d /etc/codex/requirements.toml")
    assert_pushes(island, "codex", AGENTS["codex"])
    assert "add SANDBOX_LLM_PERMIT connectors" in island.world.run("net", "log").stdout
    assert island.requests("/backend-api/ps/") == []
