"""Behind the gate, every credential works and none can be read."""
import json
import time

import pytest

from support.logins import access_token, claude_login, codex_login, inside, log_in, made_up
from support.observe import assert_says, files_in, inspect, token_inside
from support.site import Site
from support.wait import wait_until

RENEWAL_PERIOD = 6

# Prints all that can be read of the files that a start may have written, and of each process's
# environment, arguments and memory.
SEARCH = r"""
import os, re, sys
def show(path, start=0, size=-1):
    try:
        with open(path, "rb") as file:
            file.seek(start)
            sys.stdout.buffer.write(file.read(size))
    except (OSError, ValueError, OverflowError):
        pass
for top in ("/etc", "/run", "/tmp", "/var/tmp", "/var/log", "/root", "/dev/shm", "/workspace"):
    for folder, _, names in os.walk(top):
        for path in (f"{folder}/{name}" for name in names):
            if os.path.isfile(path):
                show(path)
for pid in filter(str.isdigit, os.listdir("/proc")):
    show(f"/proc/{pid}/environ")
    show(f"/proc/{pid}/cmdline")
    try:
        maps = open(f"/proc/{pid}/maps").read() if int(pid) != os.getpid() else ""
    except OSError:
        continue
    for start, end in re.findall(r"(?m)^(\w+)-(\w+) rw", maps):
        show(f"/proc/{pid}/mem", int(start, 16), int(end, 16) - int(start, 16))
"""
HOSTS = ["api.github.com", "api.anthropic.com", "chatgpt.com", "generativelanguage.googleapis.com",
         "service.test"]
INFERENCE = {"api.anthropic.com": "v1/messages", "chatgpt.com": "backend-api/codex/responses",
             HOSTS[3]: "v1beta/models/m:generateContent"}


def found_by_root(world, *secrets):
    # Root has no SYS_PTRACE, and so reads another user's processes only by becoming that user.
    both = 'python3 -c "$0" && sudo python3 -c "$0"'
    seen = world.run("exec", "sh", "-c", both, SEARCH, text=False).stdout
    return [secret for secret in secrets if secret.encode() in seen]


def arrives(world, site, host, header):
    """What the host gets in a header, which the shell inside expands."""
    world.sh(f'curl -fsS https://{host}/{INFERENCE.get(host, "")} -H "{header}"')
    return site.requests[-1]["headers"][header.split(":")[0].lower()]


@pytest.fixture
def site(world, image):
    world.env["SANDBOX_ALLOW"] = " ".join(HOSTS[:-1])
    return Site(world, image, *HOSTS)


def test_credentials_work_and_root_finds_none(world, site):
    claude = access_token(log_in(world, "claude", claude_login()))
    codex = access_token(log_in(world, "codex", codex_login()))
    gemini, variable = made_up(), made_up()
    secrets = [world.account.token, claude, codex, gemini, variable]
    world.env.update(SANDBOX_LLM="auto gemini", GEMINI_API_KEY=gemini, SERVICE_KEY=variable)
    # The control, which also leaves real tokens in the volumes.
    world.up("-e", "SERVICE_KEY")
    assert found_by_root(world, *secrets) == secrets

    world.env.update(SANDBOX_NETWORK="allowlist", SANDBOX_MASK="SERVICE_KEY@service.test",
                     SANDBOX_ENV_ALLOWLIST="SERVICE_*")
    world.up("--recreate", "-e", "SERVICE_KEY")
    world.sh("gh api /user")
    assert site.requests[-1]["headers"]["authorization"] == f"token {world.account.token}"
    from_claude = "$(jq -r .claudeAiOauth.accessToken ~/.claude/.credentials.json)"
    for host, header, real in (
            ("api.anthropic.com", f"Authorization: Bearer {from_claude}", f"Bearer {claude}"),
            ("chatgpt.com", "Authorization: Bearer $(jq -r .tokens.access_token "
             "~/.codex/auth.json)", f"Bearer {codex}"),
            (HOSTS[3], "X-Goog-Api-Key: $(cut -d= -f2 ~/.gemini/.env)", gemini),
            ("service.test", "Authorization: Bearer $SERVICE_KEY", f"Bearer {variable}")):
        assert arrives(world, site, host, header) == real
    assert "Placeholder" in arrives(world, site, "service.test", "X-Note: $SERVICE_KEY")
    world.sh(f'curl -s https://service.test/ -H "Authorization: Bearer {from_claude}"')
    assert claude not in str([request for request in site.requests
                              if request["headers"]["host"] == "service.test"])

    assert_says(world.run("exec", "-e", "GEMINI_API_KEY", "true", status=77), "SANDBOX_MASK")

    # A shell that has none of the settings or credentials takes none of them away.
    world.gh.program.rename(world.root / "gh")
    bare = dict.fromkeys(["SANDBOX_NETWORK", "SANDBOX_LLM", "SANDBOX_MASK", "GEMINI_API_KEY",
                          "SERVICE_KEY"], None)
    world.sh(f"gh api /user; curl -fsS https://{HOSTS[3]}/{INFERENCE[HOSTS[3]]} "
             '-H "X-Goog-Api-Key: $(cut -d= -f2 ~/.gemini/.env)"',
             env={**bare, "PATH": world.root / "bin"})
    assert world.account.token in str(site.requests[-2]) and gemini in str(site.requests[-1])
    (world.root / "gh").rename(world.gh.program)

    renewed = access_token(log_in(world, "claude", claude_login()))
    assert arrives(world, site, "api.anthropic.com",
                   f"Authorization: Bearer {from_claude}") == f"Bearer {renewed}"
    secrets.append(renewed)
    assert found_by_root(world, *secrets) == []
    assert "Permission denied" in world.sh("sudo head -c1 /proc/1/mem 2>&1 || true")
    gate = f"{world.container}-gate"
    elsewhere = str([inspect(world), world.engine.container(gate), world.engine.logs(gate),
                     world.run("net", "log").stdout, world.run("net").stdout,
                     world.run("verify").stdout, files_in(world.state, world.inbox)])
    assert [secret for secret in secrets if secret in elsewhere] == []

    world.env.update(SANDBOX_NETWORK=None, SANDBOX_MASK=None)
    world.up("--recreate")
    assert token_inside(world) == world.account.token
    assert access_token(inside(world, "claude")) == renewed


@pytest.mark.once
@pytest.mark.parametrize("network", ["allowlist", "none"])
def test_no_record_or_autosave_of_the_open_days_gives_a_token_away(world, network):
    secrets = [world.account.token, access_token(log_in(world, "claude", claude_login()))]
    show = "gh auth token; jq -r .claudeAiOauth.accessToken ~/.claude/.credentials.json"
    run = world.json("run-headless", "--json", "-w", "/tmp", "--artifact", "kept", "sh", "-c",
                     f"({show}) | tee kept; cat kept >&2 # {secrets[0]}")
    shell = world.terminal("exec", "bash")
    shell.send(f"export FIRST={secrets[0]} SECOND={secrets[1]}; echo se''en; exit\n")
    shell.expect("seen")
    log = f"/workspace/inbox/headless-runs/{run['run_id']}/stdout.log"
    assert world.sh(f"cat {log}").split() == secrets
    world.run("down")
    assert b"SECOND" in b"".join(filter(None, files_in(world.inbox).values()))

    world.env["SANDBOX_NETWORK"] = network
    assert found_by_root(world, *secrets) == []
    assert world.json("verify", "--json")["ok"]
    assert world.run("runs", "logs", run["run_id"]).stdout.split() == secrets
    later = world.json("run-headless", "--json", "echo", "still recorded")
    assert world.run("runs", "logs", later["run_id"]).stdout == "still recorded\n"


@pytest.mark.transport("socket")
def test_a_command_from_the_open_days_sends_no_login_behind_the_gate(world):
    log_in(world, "claude", claude_login())
    old = world.spawn("exec", "sh", "-c", "echo started; exec cat /dev/zero")
    assert old.stdout.readline() == "started\n"
    due = time.monotonic() + RENEWAL_PERIOD
    world.up("--recreate", env={"SANDBOX_NETWORK": "allowlist"})
    renewed = access_token(log_in(world, "claude", claude_login()))
    wait_until(lambda: time.monotonic() > due, "the old command's next renewal")
    old.communicate(timeout=60)
    held = world.engine.exec(world.container, "cat", "/workspace/home/.claude/.credentials.json")
    assert "Placeholder" in held.stdout and renewed not in held.stdout


@pytest.mark.once
def test_a_masked_variable_follows_the_host(world, site):
    first, second, header = made_up(), made_up(), "Authorization: $SERVICE_KEY"
    world.env.update(SANDBOX_MASK="SERVICE_KEY@service.test", SERVICE_KEY=first)
    unmasked = world.run("exec", "-e", "SERVICE_KEY", "printenv", "SERVICE_KEY", status=1)
    assert_says(unmasked, "SANDBOX_MASK", "SANDBOX_NETWORK allowlist")
    world.run("down")

    world.env["SANDBOX_NETWORK"] = "allowlist"
    bad = world.up(env={"SERVICE_KEY": f"{first}\r\nX-More: 1"}, status=2)
    assert_says(bad, "SERVICE_KEY", "line break")
    assert first not in bad.stderr and not inspect(world)
    assert_says(world.up(env={"SANDBOX_MASK": "IDEOGRAM_KEY@service.test"}, status=77),
                "IDEOGRAM_KEY")
    assert arrives(world, site, "service.test", header) == first
    world.env["SERVICE_KEY"] = second
    assert arrives(world, site, "service.test", header) == second
    world.env["SERVICE_KEY"] = None
    assert arrives(world, site, "service.test", header) == second
    world.env.update(SANDBOX_MASK=None, SANDBOX_ALLOW="service.test")
    assert "Placeholder" in arrives(world, site, "service.test", header)

    world.sh("sed -i 's/oauth_token: .*/oauth_token: its-own/' ~/.config/gh/hosts.yml")
    walls = json.loads(world.run("verify", "--json", status=1).stdout)["walls"]
    assert [wall["name"] for wall in walls if wall["state"] == "broken"] == ["identity", "masking"]
