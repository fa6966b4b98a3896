"""SANDBOX_NETWORK: no way out but the gate, which `up`, `down` and `net` manage."""
import json
import socket

import pytest

from support.observe import assert_says, inspect, on_engine
from support.site import Site

# Prints "reached" if it can open a connection, without the proxy.
CONNECT = """python3 -c '
import socket, sys
try:
    socket.create_connection((sys.argv[1], int(sys.argv[2])), 3)
    print("reached")
except OSError as error:
    print(error)' """


def fetch(world, url, **options):
    return world.run("exec", "curl", "-fsS", "--max-time", "20", url, status=None, **options).stdout


def decisions(world):
    lines = world.run("net", "log", "--json").stdout.splitlines()
    return [(entry["decision"], entry["host"]) for entry in map(json.loads, lines)]


def states(world, **options):
    walls = world.json("verify", "--json", status=None, **options)["walls"]
    return {wall["name"]: wall["state"] for wall in walls}


@pytest.fixture
def site(world, image):
    world.env.update(SANDBOX_NETWORK="allowlist", SANDBOX_ALLOW="allowed.test")
    return Site(world, image, "allowed.test", "other.test")


@pytest.mark.once
def test_only_an_open_sandbox_has_a_route(world, site):
    world.env["SANDBOX_NETWORK"] = "open"
    assert world.sh(f"{CONNECT} {site.address} 80") == "reached"
    assert_says(world.run("net", "log", status=1), "has no gate", "SANDBOX_NETWORK allowlist")
    network, = inspect(world)["NetworkSettings"]["Networks"].values()
    with socket.create_server(("", 0)) as on_engines_host:
        targets = [f"{site.address} 80", f"{network['Gateway']} {on_engines_host.getsockname()[1]}"]
        for mode in ("allowlist", "none"):
            world.env["SANDBOX_NETWORK"] = mode
            assert_says(world.run("exec", "true", status=77), "SANDBOX_NETWORK", "--recreate")
            world.up("--recreate")
            for target in targets:
                assert "unreachable" in world.sh(f"sudo {CONNECT} {target}")
            assert world.sh("tail -n +2 /proc/net/route") == ""
            assert fetch(world, "http://allowed.test/") == ("hello" if mode == "allowlist" else "")
            assert set(states(world).values()) == {"holds"} and "network" in states(world)
    assert f"{world.container}-gate" not in on_engine(world)
    assert world.account.token not in world.run("exec", "gh", "auth", "token", status=None).stdout


def test_allowing_a_host_takes_effect_at_once_and_outlives_the_gate(world, site):
    gate = f"{world.container}-gate"
    assert fetch(world, "https://allowed.test/") == "hello"
    assert fetch(world, "https://other.test/") == ""
    assert decisions(world) == [("allowed", "allowed.test"), ("refused", "other.test")]
    follower = world.spawn("net", "log", "-f")
    assert [follower.stdout.readline().split()[1:3] for _ in range(2)] == [
        ["allowed", "allowed.test:443"], ["refused", "other.test:443"]]
    waiting = world.spawn("exec", "bash", "-c", "echo ready; while read; do "
                          "curl -s https://other.test/; echo .; done", stdin=-1)
    assert waiting.stdout.readline() == "ready\n"

    def fetch_meanwhile():
        print(file=waiting.stdin, flush=True)
        return waiting.stdout.readline()

    assert_says(world.run("net", "allow", "two words", status=2), "two words")
    # From a shell that has none of the sandbox's settings.
    world.run("net", "allow", "Other.test", env={"SANDBOX_NETWORK": None, "SANDBOX_ALLOW": None})
    assert fetch_meanwhile() == "hello.\n"
    assert follower.stdout.readline().split()[1:3] == ["allowed", "other.test:443"]
    assert world.json("net", "--json")["allow"] == ["allowed.test", "other.test"]

    started = inspect(world)["State"]["StartedAt"]
    world.engine.kill(gate)
    assert follower.wait(30) == 0
    assert fetch_meanwhile() == ".\n"
    assert states(world)["allowlist"] == "broken"
    assert fetch(world, "https://other.test/") == "hello"
    assert fetch_meanwhile() == "hello.\n" and inspect(world)["State"]["StartedAt"] == started
    assert decisions(world)[1] == ("refused", "other.test")

    assert [row["container"] for row in world.json("list", "--json")
            if row["login"] == world.login] == [world.container]
    world.run("down")
    assert gate not in on_engine(world)
    assert fetch(world, "https://other.test/") == ""


@pytest.mark.once
def test_a_grant_and_a_gate_go_with_a_sandbox_that_others_removed(world, site):
    world.up()
    world.run("net", "allow", "other.test")
    world.engine.call("DELETE", f"/containers/{world.container}", force=1)
    assert fetch(world, "https://other.test/") == ""
    world.engine.call("DELETE", f"/containers/{world.container}", force=1)
    world.up(env={"SANDBOX_NETWORK": "open"})
    assert f"{world.container}-gate" not in on_engine(world)


@pytest.mark.once
def test_the_company_proxy_stays_until_a_caller_names_another(world, site):
    def reaches(**env):
        return world.sh("curl -s https://allowed.test/ || true", env=env) == "hello"

    assert not reaches(https_proxy=f"http://{site.address}:9")
    assert not reaches(no_proxy="localhost")
    assert reaches(https_proxy="")


@pytest.mark.once
def test_the_gate_is_unprivileged_and_goes_with_its_sandbox(world, site, image):
    gate = f"{world.container}-gate"
    world.up()
    host = world.engine.container(gate)["HostConfig"]
    assert not host["Privileged"] and not host["CapAdd"] and host["ReadonlyRootfs"]
    assert "\nCapBnd:\t0000000000000000\n" in world.engine.run(
        f"{world.login}-look", image, "/proc/1/status", Entrypoint=["cat"],
        HostConfig={"PidMode": f"container:{gate}"}).stdout
    world.engine.call("DELETE", f"/containers/{world.login}-look")
    # Root inside sees the gate's volume, and can change nothing there.
    assert world.sh("sudo ls /run/sandbox/root/gate | grep -x door; "
                    "sudo rm /run/sandbox/root/gate/door 2>&1 | grep -c Read-only") == "door\n1"

    for disturb in (lambda: world.engine.call("POST", f"/containers/{world.container}/restart"),
                    lambda: world.engine.call("POST", f"/containers/{gate}/restart"),
                    lambda: world.engine.call("DELETE", f"/containers/{gate}", force=1)):
        disturb()
        assert fetch(world, "https://allowed.test/") == "hello"

    world.engine.call("DELETE", f"/containers/{world.container}", force=1)
    world.run("down")
    assert gate not in on_engine(world)
    world.up()
    world.run("nuke", "--yes")
    assert on_engine(world) == {f"{world.login}-site"}


@pytest.mark.once
def test_a_gate_that_cannot_start_stops_the_start(world, image):
    gate = f"{world.container}-gate"
    world.engine.create(gate, image)
    assert_says(world.run("exec", "touch", "ran", env={"SANDBOX_NETWORK": "allowlist"}, status=77),
                gate, "did not make")
    assert not inspect(world) and not (world.workspace / "ran").exists()
    world.run("down")
    assert world.engine.container(gate)


@pytest.mark.once
@pytest.mark.parametrize("wall", [{}, {"SANDBOX_STRICT": "1"}], ids=["gated", "strict"])
def test_laxer_settings_do_not_lower_a_stopped_sandbox(world, site, wall):
    world.run("up", "--no-attach", env=wall)
    lax = {"SANDBOX_NETWORK": None, "SANDBOX_ALLOW": "other.test"}
    for change in {}, {"SANDBOX_PIDS": "999"}:  # the second needs a new container
        world.engine.call("POST", f"/containers/{world.container}/stop")
        result = world.run("exec", "sh", "-c", "gh auth token; grep NoNewPrivs /proc/self/status",
                           env={**lax, **change})
        assert_says(result, "keeps the", "SANDBOX_NETWORK=allowlist")
        assert "Placeholder" in result.stdout and result.stdout.endswith(f"{len(wall)}\n")
        assert fetch(world, "https://other.test/", env=lax) == ""
        assert fetch(world, "https://allowed.test/", env=lax) == "hello"
    world.run("up", "--no-attach", "--recreate", env=lax)
    assert "Placeholder" not in world.run("exec", "gh", "auth", "token", env=lax).stdout


@pytest.mark.once
def test_laxer_settings_do_not_lower_a_running_sandbox(world, site):
    world.up()
    lax = {"SANDBOX_NETWORK": None, "SANDBOX_ALLOW": "other.test"}
    result = world.run("exec", "gh", "auth", "token", env=lax)
    assert_says(result, "keeps the SANDBOX_NETWORK=allowlist")
    assert "Placeholder" in result.stdout
    assert fetch(world, "https://other.test/", env=lax) == ""
    assert fetch(world, "https://allowed.test/", env=lax) == "hello"
    # A changed rule alone needs no new container.
    assert fetch(world, "https://other.test/", env={"SANDBOX_ALLOW": "other.test"}) == "hello"
