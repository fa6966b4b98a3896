"""An agent's login is for inference. tests/agents has the real CLIs."""
import pytest

from support.logins import access_token, claude_login, codex_login, gemini_login, log_in
from support.observe import assert_says
from support.site import Site

pytestmark = pytest.mark.once

PLACEHOLDERS = {
    "claude": "jq -r .claudeAiOauth.accessToken ~/.claude/.credentials.json",
    "codex": "jq -r .tokens.access_token ~/.codex/auth.json",
    "gemini": "jq -r .access_token ~/.gemini/oauth_creds.json"}
# By the permit that opens them: "" is for inference, and None for what stays shut.
ROUTES = {
    "": [("claude", "api.anthropic.com/v1/messages?beta=true"),
         ("codex", "chatgpt.com/backend-api/codex/responses"),
         ("gemini", "cloudcode-pa.googleapis.com/v1internal:streamGenerateContent?alt=sse")],
    "connectors": [("claude", "api.anthropic.com/v1/mcp_servers?limit=1000"),
                   ("claude", "mcp-proxy.anthropic.com/v1/mcp/github"),
                   ("codex", "chatgpt.com/backend-api/ps/mcp")],
    "cloud": [("claude", "api.anthropic.com/v1/code/sessions"),
              ("claude", "api.anthropic.com/v1/code/triggers"),
              ("codex", "chatgpt.com/backend-api/wham/tasks")],
    None: [("claude", "api.anthropic.com/api/oauth/claude_cli/create_api_key"),
           ("claude", "api.anthropic.com/v1/models/../../api/oauth/account"),
           ("codex", "chatgpt.com/backend-api/codex/responses/%2e%2e/%2e%2e/conversations"),
           ("codex", "chatgpt.com/backend-api/conversations?/backend-api/codex/responses"),
           ("gemini", "www.googleapis.com/storage/v1/b")]}
EVERY_ROUTE = [route for routes in ROUTES.values() for route in routes]


@pytest.fixture
def site(world, image):
    world.env.update(SANDBOX_NETWORK="allowlist", SANDBOX_LLM="auto gemini",
                     SANDBOX_ALLOW="@llm www.googleapis.com")
    made = Site(world, image, *{url.partition("/")[0] for _, url in EVERY_ROUTE})
    made.tokens = [access_token(log_in(world, name, login())) for name, login in
                   [("claude", claude_login), ("codex", codex_login), ("gemini", gemini_login)]]
    return made


def served(world, site, **options):
    """The routes at which a real token arrives, and the gate's words for the others."""
    before = len(site.requests)
    said = world.sh("\n".join(
        f"curl -sv --path-as-is -H \"Authorization: Bearer $({PLACEHOLDERS[agent]})\" "
        f"'https://{url}' 2>&1 | grep '^< HTTP' | tail -1"
        for agent, url in EVERY_ROUTE), **options)
    arrived = site.requests[before:]
    assert all(request["headers"]["authorization"].split()[1] in site.tokens for request in arrived)
    return ([request["headers"]["host"] + request["path"] for request in arrived],
            dict(zip((url for _, url in EVERY_ROUTE), said.splitlines())))


def urls(*permits):
    return [url for permit in ("", *permits) for _, url in ROUTES[permit]]


def wall(world):
    found, = [each for each in world.json("verify", "--json")["walls"]
              if each["name"] == "connectors"]
    return found


def test_the_gate_gives_a_login_only_to_inference_and_what_is_permitted(world, site):
    arrived, said = served(world, site)
    assert arrived == urls()
    assert "403" in said["chatgpt.com/backend-api/ps/mcp"]
    assert "add SANDBOX_LLM_PERMIT connectors" in said["chatgpt.com/backend-api/ps/mcp"]
    assert "add SANDBOX_LLM_PERMIT cloud" in said["api.anthropic.com/v1/code/sessions"]
    assert "only for inference" in said["www.googleapis.com/storage/v1/b"]
    before = site.requests
    assert wall(world)["state"] == "holds" and "on 7 paths" in wall(world)["detail"]
    assert site.requests == before

    for permits in (["connectors"], ["cloud"], ["connectors", "cloud"], []):
        world.env["SANDBOX_LLM_PERMIT"] = ",".join(permits)
        assert served(world, site)[0] == urls(*permits)
        assert wall(world)["detail"].endswith(f"permitted: {' '.join(permits) or 'none'}")
    assert_says(world.up(env={"SANDBOX_LLM_PERMIT": "apps"}, status=2), "connectors", "cloud")


def test_strict_mode_locks_the_permits(world, site):
    world.write(world.settings_file, 'SANDBOX_STRICT=1\nSANDBOX_LLM="auto gemini"\n')
    env = {"SANDBOX_LLM_PERMIT": "connectors cloud"}
    assert_says(world.up(env=env), "SANDBOX_LLM_PERMIT is ignored")
    assert served(world, site, env=env)[0] == urls()


def test_verify_finds_a_gate_that_does_not_refuse(world, site):
    world.up()
    # Stands for a gate that passes the request on.
    world.sh("sudo tee /usr/bin/curl", input="#!/bin/sh\necho 'HTTP/1.1 200 OK'\n")
    found, = [each for each in world.json("verify", "--json", status=1)["walls"]
              if each["name"] == "connectors"]
    assert found["state"] == "broken" and "api.anthropic.com" in found["detail"]


def test_with_the_network_open_the_clis_are_told_to_load_none(world):
    told = "printenv ENABLE_CLAUDEAI_MCP_SERVERS || true; cat /etc/codex/requirements.toml"
    for permit, is_off in [("", True), ("connectors", False), ("cloud", True)]:
        shown = world.sh(told, env={"SANDBOX_LLM_PERMIT": permit})
        assert (shown.startswith("false"), "apps = false" in shown) == (is_off, is_off)
        assert 'default_permissions = ":danger-full-access"' in shown
