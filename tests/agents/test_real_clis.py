"""The real claude, codex and gemini, against a mock that rotates and revokes tokens."""
import json

import pytest

from support.logins import (FILES, access_token, claude_login, codex_login, gemini_login, inside,
                            made_up)
from vendors import ANSWER

pytestmark = pytest.mark.once

LOGINS = {"claude": claude_login, "codex": codex_login}
PROMPTS = {"claude": ["claude", "-p", "hi"], "gemini": ["gemini", "-p", "hi"],
           "codex": ["codex", "exec", "--skip-git-repo-check", "hi"]}
LOGOUTS = {"claude": ["claude", "auth", "logout"], "codex": ["codex", "logout"]}


def answers_inside(island, provider):
    result = island.world.run("exec", "--timeout", "120", *PROMPTS[provider], status=None)
    print(result.stdout, result.stderr)
    return ANSWER in result.stdout


def answers_on_host(island, provider):
    result = island.on_host(*PROMPTS[provider])
    print(result.stdout, result.stderr)
    return ANSWER in result.stdout


def statuses(world, *flags):
    report = world.json("verify-llm-auth", "--json", *flags, status=None)
    print(report)
    return {row["provider"]: row["status"] for row in report["providers"]}


@pytest.mark.parametrize("provider", LOGINS)
def test_the_host_stays_logged_in(island, provider):
    world = island.world
    island.up()
    first = island.log_in(provider, LOGINS[provider](lasts=-60))
    # With an expired copy, a CLI that could refresh would do so now.
    answers_inside(island, provider)
    assert access_token(first) in [request["token"] for request in island.requests()]
    assert island.requests("/oauth/token") == []

    assert answers_on_host(island, provider)
    assert [request["status"] for request in island.requests("/oauth/token")] == [200]
    renewed = json.loads((world.home / FILES[provider]).read_text())
    assert access_token(renewed) != access_token(first)
    assert answers_inside(island, provider)

    world.run("exec", *LOGOUTS[provider])
    assert not access_token(inside(world, provider)) and island.requests("/revoke") == []
    assert answers_on_host(island, provider)
    world.up()
    assert answers_inside(island, provider)

    # The control: with a whole copy of the host's file, the same logout does end the host's login.
    world.sh(f"cat >~/{FILES[provider]}", input=json.dumps(renewed))
    world.run("exec", *LOGOUTS[provider])
    assert island.requests("/revoke") and not answers_on_host(island, provider)


def test_claude_starts_at_its_prompt_and_keeps_its_conversations(island):
    world = island.world
    world.host("git", "init", "-q", "project")
    island.up()
    login = island.log_in("claude", claude_login())
    claude = world.terminal("exec", "-w", "project", "claude", rows=40, columns=120)
    claude.expect("❯")
    claude.send("remember the walrus")
    claude.expect("walrus")
    claude.send("\r")
    claude.expect("answers")

    # The same process goes on after the host's refresh has ended its token.
    island.tell_mock("revoke", token=access_token(login))
    login = island.log_in("claude", claude_login())
    world.sh("true")
    claude.send("and the carpenter")
    claude.expect("carpenter")
    claude.send("\r")
    claude.expect("answers")
    assert island.requests("/v1/messages")[-1]["token"] == access_token(login)

    world.run("down")
    island.up()
    island.log_in("claude", claude_login())
    world.up()
    plain = world.engine.exec(world.container, "bash", "-lc",
                              "cd project; claude --dangerously-skip-permissions -c -p again")
    assert ANSWER in plain.stdout and "walrus" in island.requests("/v1/messages")[-1]["body"]


def test_keys_and_skills(island):
    world = island.world
    keys = {"claude": "ANTHROPIC_API_KEY", "codex": "OPENAI_API_KEY", "gemini": "GEMINI_API_KEY"}
    world.write(world.home / "skills/juggle/SKILL.md",
                "---\nname: juggle\ndescription: Keeps three quinces aloft\n---\nThrow them.\n")
    world.write(world.home / "AGENTS.md", "Always mention marmalade.\n")
    world.env.update({name: made_up() for name in keys.values()},
                     SANDBOX_LLM="claude codex gemini", SANDBOX_SKILLS="~/skills ~/AGENTS.md")
    island.up()
    for provider, name in keys.items():
        island.tell_mock("issue", access=world.env[name])
        assert answers_inside(island, provider)
        sent = "".join(request["body"] for request in island.requests()
                       if request["token"] == world.env[name])
        assert "juggle" in sent and "marmalade" in sent, provider

    world.env.update(ANTHROPIC_API_KEY=None, CLAUDE_CODE_OAUTH_TOKEN=made_up())
    island.tell_mock("issue", access=world.env["CLAUDE_CODE_OAUTH_TOKEN"])
    world.up()
    assert answers_inside(island, "claude")
    assert island.requests("/v1/messages")[-1]["token"] == world.env["CLAUDE_CODE_OAUTH_TOKEN"]


def test_verify_llm_auth(island):
    world = island.world
    makers = {**LOGINS, "gemini": gemini_login}
    world.env["SANDBOX_LLM"] = "auto gemini"
    island.up()
    assert statuses(world) == dict.fromkeys(makers, "no-credential")
    logins = [island.log_in(provider, make()) for provider, make in makers.items()]
    assert statuses(world) == dict.fromkeys(makers, "works")
    for login in logins:
        island.tell_mock("revoke", token=access_token(login))
    assert statuses(world) == dict.fromkeys(makers, "rejected")
    island.engine.kill(island.name)
    assert statuses(world, "--timeout", "30") == dict.fromkeys(makers, "unreachable")


@pytest.mark.parametrize("kind", ["logins", "keys"])
def test_behind_the_gate_the_clis_work_with_placeholders(island, kind):
    world = island.world
    world.env["SANDBOX_LLM"] = "claude codex gemini"
    island.put_behind_gate()
    if kind == "logins":
        real = [access_token(island.log_in(provider, make()))
                for provider, make in {**LOGINS, "gemini": gemini_login}.items()]
    else:
        real = [made_up() for _ in range(3)]
        world.env.update(zip(["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"], real))
        for key in real:
            island.tell_mock("issue", access=key)
    for provider in PROMPTS:
        assert answers_inside(island, provider), world.run("net", "log").stdout
    assert set(real) <= {request["token"] for request in island.requests()}
    for token in real:
        world.run("exec", "sudo", "grep", "-rqF", token, "/workspace/home", status=1)
