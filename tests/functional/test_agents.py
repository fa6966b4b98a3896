"""The agents' logins: what crosses, what is renewed, and what stays. tests/agents has real CLIs."""
import hashlib
import json
import os
from pathlib import Path

import pytest

from support.logins import (AUTH_CLAIM, FILES, access_token, claims_of, claude_login, codex_login,
                            gemini_login, inside, log_in, made_up)
from support.wait import wait_until

EVERYTHING = "find ~/.claude ~/.codex ~/.gemini /run/secrets -type f -exec cat {} +; env"

SECURITY = """#!/bin/sh
echo "$*" >>"$0.calls"
[ "$1 $2 $4 $6" = "find-generic-password -s -a -w" ] || exit 2
cat "$0.items/$3 $5" 2>/dev/null || exit 44
"""


def notes(world, **options):
    return world.run("exec", "true", **options).stderr


def put_inside(world, path, text):
    world.sh(f"cat >~/{path}", input=text)


def test_only_access_tokens_cross_and_follow_the_host(world):
    claude, codex = log_in(world, "claude", claude_login()), log_in(world, "codex", codex_login())
    world.write(world.home / ".claude/settings.json", '{"hooks": "host-hook"}')
    assert "login" not in world.up().stderr

    oauth = dict(claude["claudeAiOauth"])
    kept_back = [oauth.pop("refreshToken"), claude["mcpOAuth"]["tracker"]["accessToken"],
                 codex["tokens"]["refresh_token"], codex["tokens"]["id_token"], "host-hook"]
    assert inside(world, "claude") == {"claudeAiOauth": oauth}
    copy = inside(world, "codex")
    assert (copy["auth_mode"], access_token(copy)) == ("chatgptAuthTokens", access_token(codex))
    assert list(claims_of(copy["tokens"]["id_token"])) == [AUTH_CLAIM]
    held = world.sh(EVERYTHING)
    assert [secret for secret in kept_back if secret in held] == []
    assert world.sh("ls -A /run/secrets; stat -c %a ~/.claude/.credentials.json") == "600"
    outside = json.dumps(world.engine.container(world.container)) + "".join(
        path.read_text(errors="replace") for folder in (world.workspace, world.state)
        for path in folder.rglob("*") if path.is_file())
    assert access_token(claude) not in outside and access_token(codex) not in outside

    # A renewal needs neither gh nor GitHub, and keeps what else the file holds.
    asked = len(world.gh.calls), len(world.github.requests)
    put_inside(world, FILES["claude"], json.dumps({"claudeAiOauth": oauth, "mcpOAuth": "inner"}))
    renewed = log_in(world, "claude", claude_login())
    copy = inside(world, "claude")
    assert (access_token(copy), copy["mcpOAuth"]) == (access_token(renewed), "inner")
    assert (len(world.gh.calls), len(world.github.requests)) == asked

    (world.home / FILES["codex"]).unlink()
    assert inside(world, "codex") == {}


def test_a_long_run_is_renewed(world):
    log_in(world, "claude", claude_login())
    renewed = claude_login()
    run = world.spawn("exec", "sh", "-c", "echo started; until grep -q \"$0\" ~/$1; do sleep 0.1; "
                      "done", access_token(renewed), FILES["claude"])
    assert run.stdout.readline() == "started\n"
    log_in(world, "claude", renewed)
    assert run.wait(60) == 0


@pytest.mark.once
def test_the_filter_knows_each_token_however_many_renewals_follow(world):
    github = made_up()
    world.github.add_token(world.account, github)
    world.gh.log_in(world.account, github)
    world.up()
    for _ in range(16):
        latest = access_token(log_in(world, "claude", claude_login()))
        assert notes(world) == ""
    world.write("seen", f"one {github} two {latest} three\n")
    folder = Path(world.run("run-headless", "cat", "seen").stdout.strip())
    summary = (folder / "summary.md").read_text()
    assert "three" in summary and github not in summary and latest not in summary


@pytest.mark.once
def test_work_logins_stay_out_until_they_are_named(world):
    log_in(world, "claude", claude_login())
    log_in(world, "codex", codex_login("some_new_plan"))
    gemini = log_in(world, "gemini", gemini_login())
    said = world.up().stderr
    assert "codex login is left out" in said and "some_new_plan" in said
    assert 'add SANDBOX_LLM gemini' in said and "claude" not in said
    assert inside(world, "claude") and not inside(world, "codex") and not inside(world, "gemini")

    team = log_in(world, "claude", claude_login("team"))
    said = notes(world)
    assert len(said.splitlines()) == 1 and "its plan is team" in said
    assert notes(world) == "" and inside(world, "claude") == {}

    world.env["SANDBOX_LLM"] = "claude,gemini"
    assert access_token(inside(world, "claude")) == access_token(team)
    assert inside(world, "gemini") == {name: gemini[name] for name in
                                       ("access_token", "token_type", "expiry_date")}
    assert "oauth-personal" in world.sh("cat ~/.gemini/settings.json")

    world.env["SANDBOX_LLM"] = "none"
    assert not any(inside(world, provider) for provider in FILES)


@pytest.mark.once
def test_keys_go_in_only_when_asked_for(world):
    keys = {name: made_up() for name in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY")}
    world.up(env=keys)
    held = world.sh(EVERYTHING, env=keys)
    assert not any(key in held for key in keys.values())

    put_inside(world, ".gemini/.env", "GEMINI_MODEL=mine\n")
    world.env["SANDBOX_LLM"] = "claude codex gemini"
    assert "codex uses the host's OPENAI_API_KEY" in world.up(env=keys).stderr
    # A caller that lacks the variables takes nothing away.
    assert world.sh("jq -r .primaryApiKey ~/.claude/.claude.json") == keys["ANTHROPIC_API_KEY"]
    assert inside(world, "codex") == {"auth_mode": "apikey",
                                      "OPENAI_API_KEY": keys["OPENAI_API_KEY"]}
    assert world.sh("cat ~/.gemini/.env").split() == [
        "GEMINI_MODEL=mine", "GEMINI_API_KEY=" + keys["GEMINI_API_KEY"]]
    shown = json.dumps(world.engine.container(world.container)) + world.sh("env", env=keys)
    assert not any(key in shown for key in keys.values())

    setup_token, stored_key = made_up(), made_up()
    world.write(world.home / ".gemini/.env", f'OTHER=secret\nexport GEMINI_API_KEY="{stored_key}"')
    said = world.up(env={"CLAUDE_CODE_OAUTH_TOKEN": setup_token, "CODEX_API_KEY": "a b"}).stderr
    assert "CODEX_API_KEY does not hold a well-formed token" in said
    assert inside(world, "claude") == {"claudeAiOauth": {"accessToken": setup_token,
                                                         "scopes": ["user:inference"]}}
    held = world.sh(EVERYTHING)
    assert stored_key in held and "OTHER" not in held and keys["ANTHROPIC_API_KEY"] not in held

    said = world.up(env={**keys, "SANDBOX_REFUSE_PATTERNS": "*OPENAI*"}).stderr
    assert "codex login is left out: refusing" in said and inside(world, "codex") == {}


@pytest.mark.once
def test_a_login_made_inside_stays_and_a_logout_is_no_login(world):
    claude, codex = log_in(world, "claude", claude_login()), log_in(world, "codex", codex_login())
    put_inside(world, FILES["claude"], '{"claudeAiOauth": {"accessToken": "", "refreshToken": ""}}')
    world.sh("rm ~/.codex/auth.json; echo '{\"theme\": \"mine\"}' >~/.claude/.claude.json")
    world.up()
    assert access_token(inside(world, "claude")) == access_token(claude)
    assert access_token(inside(world, "codex")) == access_token(codex)
    plain = world.engine.exec(world.container, "sh", "-c",
                              'test "$IS_SANDBOX" = 1 && cat "$CLAUDE_CONFIG_DIR/.claude.json"')
    assert json.loads(plain.stdout) == {
        "theme": "mine", "hasCompletedOnboarding": True,
        "projects": {"/workspace/oss": {"hasTrustDialogAccepted": True}}}

    own = {"claude": claude_login(), "codex": {"auth_mode": "apikey", "OPENAI_API_KEY": made_up()}}
    for provider, login in own.items():
        put_inside(world, FILES[provider], json.dumps(login))
    log_in(world, "claude", claude_login(lasts=-60))
    assert notes(world) == ""
    world.run("down")
    for choice in ("auto", "none"):
        world.env["SANDBOX_LLM"] = choice
        assert {provider: inside(world, provider) for provider in own} == own


@pytest.mark.once
def test_expired_damaged_and_planted_logins(world):
    world.write(world.home / FILES["codex"], '{"tokens": "half-a-secret')
    log_in(world, "claude", claude_login(lasts=-60))
    said = world.up().stderr
    assert "claude login has expired; run `claude` on the host" in said
    assert "auth.json is damaged" in said and "half-a-secret" not in said
    assert notes(world) == ""

    # Time passes, and no file changes.
    brief = log_in(world, "claude", claude_login(lasts=2))
    wait_until(lambda: "has expired" in notes(world), "the note")
    assert notes(world) == ""
    world.write(world.home / FILES["claude"], "")
    assert access_token(inside(world, "claude")) == access_token(brief)

    moved = claude_login()
    world.write(world.home / "moved/.credentials.json", json.dumps(moved))
    copy = inside(world, "claude", env={"CLAUDE_CONFIG_DIR": world.home / "moved"})
    assert access_token(copy) == access_token(moved)
    (world.workspace / "link").symlink_to(world.home / "moved")
    world.write("planted/.credentials.json", json.dumps(claude_login()))
    for folder in ("link", "planted"):
        env = {"CLAUDE_CONFIG_DIR": world.workspace / folder}
        assert "which the sandbox can write" in notes(world, env=env)
        assert inside(world, "claude", env=env) == {}


@pytest.mark.once
def test_a_login_is_written_to_its_volume_or_nowhere(world):
    tokens = [access_token(log_in(world, "claude", claude_login())),
              access_token(log_in(world, "codex", codex_login()))]
    shared = world.write(world.root / "shared/oauth_creds.json", json.dumps(gemini_login())).parent
    (world.home / ".gemini").symlink_to(shared)
    world.env.update(SANDBOX_MOUNT_CLAUDE="", SANDBOX_MOUNT_CODEX=f"bind {shared} ~/.codex",
                     SANDBOX_LLM="auto gemini")
    said = world.up().stderr
    assert said.count("which is not its volume") == 2 and "which the sandbox can write" in said
    assert not any(token in path.read_text() for folder in (world.sandbox_home, shared)
                   for path in folder.rglob("*") if path.is_file() for token in tokens)


@pytest.mark.once
def test_the_keychain(world):
    security = world.write(world.root / "bin/security", SECURITY)
    security.chmod(0o755)

    def store(service, account, text):
        world.write(f"{security}.items/{service} {account}", text + "\n")
        world.write(world.home / "Library/Keychains/login.keychain-db", made_up())

    def digest(path):
        return hashlib.sha256(os.fsencode(path)).hexdigest()

    log_in(world, "claude", claude_login())  # stale
    claude, codex = claude_login(), codex_login()
    store("Claude Code-credentials", world.login, json.dumps(claude))
    store("Codex Auth", "cli|" + digest(world.home / ".codex")[:16], json.dumps(codex))
    world.up()
    calls = Path(f"{security}.calls").read_text()
    assert access_token(inside(world, "claude")) == access_token(claude)
    assert access_token(inside(world, "codex")) == access_token(codex)
    assert Path(f"{security}.calls").read_text() == calls

    claude = claude_login()
    store("Claude Code-credentials", world.login, json.dumps(claude).encode().hex())
    assert access_token(inside(world, "claude")) == access_token(claude)

    claude, key, moved = claude_login(), made_up(), world.home / "moved"
    store("Claude Code-credentials-" + digest(moved)[:8], world.login, json.dumps(claude))
    store("gemini-cli-api-key", "default-api-key",
          json.dumps({"token": {"accessToken": key, "tokenType": "ApiKey"}}))
    world.env.update(CLAUDE_CONFIG_DIR=moved, SANDBOX_LLM="auto gemini")
    assert access_token(inside(world, "claude")) == access_token(claude)
    assert world.sh("cat ~/.gemini/.env") == f"GEMINI_API_KEY={key}"


@pytest.mark.once
def test_verify_llm_auth(world):
    def verify(status, *flags, **options):
        report = world.json("verify-llm-auth", "--json", *flags, status=status, **options)
        assert report["ok"] == (status == 0)
        return {row["provider"]: row for row in report["providers"]}

    def stand_in(name, script):
        world.write(world.sandbox_home / "bin" / name, f"#!/bin/sh\n{script}\n").chmod(0o755)

    token = access_token(log_in(world, "claude", claude_login()))
    assert "npm install -g @openai/codex" in world.run("verify-llm-auth", status=1).stdout
    stand_in("claude", "echo OK")
    stand_in("codex", "echo OK")
    assert [row["status"] for row in verify(0).values()] == [
        "works", "no-credential", "not-installed"]
    assert verify(0, "-e", "CODEX_API_KEY=made-up")["codex"]["status"] == "works"
    verify(1, env={"SANDBOX_LLM": "claude codex"})

    for said, status in [(f"API Error: 401 bad {token}", "rejected"),
                         ("401 OAuth token has expired", "expired"),
                         ("Unable to connect to API", "unreachable"), ("Out of credit", "failed")]:
        stand_in("claude", f"echo '{said}'; exit 1")
        row = verify(1)["claude"]
        assert (row["status"], row["login"]) == (status, "host")
        assert said[:12] in row["detail"] and token not in row["detail"]
    stand_in("claude", "sleep 600")
    assert verify(1, "--timeout", "1s")["claude"]["status"] == "unreachable"
