"""Servers inside, reached from the host."""
import http.client
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.wait import wait_until

pytestmark = pytest.mark.once

BIG = 8 << 20
# A port that a server asks for must be free even if it is the first that the forwarder would take.
SERVERS = {3000: "127.0.0.1", 3001: "::1", 61000: "0.0.0.0"}
SERVE = f"""
    mkdir -p /tmp/site; cd /tmp/site; echo hello >index.html; head -c {BIG} /dev/zero >big
    {"".join(f"python3 -m http.server -b {host} {port} >/dev/null 2>&1 & "
             for port, host in SERVERS.items())}
"""


def free_ports(count):
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [listener.getsockname()[1] for listener in listeners]
    for listener in listeners:
        listener.close()
    return ports


def get(port, path="/", host="127.0.0.1"):
    """None if nothing answers."""
    connection = http.client.HTTPConnection(host, port, timeout=30)
    try:
        connection.request("GET", path)
        return connection.getresponse().read()
    except ConnectionError:
        return None
    finally:
        connection.close()


def give_ipv6_loopback(world, image):
    """Docker leaves it off before version 26."""
    if "lo" in world.sh("cat /proc/net/if_inet6").split():
        return
    result = world.engine.run(
        f"{world.login}-ipv6", image, "-w", "net.ipv6.conf.lo.disable_ipv6=0",
        Entrypoint=["sysctl"],
        HostConfig={"NetworkMode": f"container:{world.container}", "ReadonlyPaths": [],
                    "CapAdd": ["NET_ADMIN"]})
    assert result.returncode == 0, result


def assert_answers(port):
    assert wait_until(lambda: get(port), f"the server at {port}") == b"hello\n"


@pytest.mark.parametrize("network", ["open", "allowlist"])
@pytest.mark.not_on("host network", "the engine publishes no port")
def test_a_server_on_any_of_its_addresses_is_reached(world, image, network):
    world.env["SANDBOX_NETWORK"] = network
    ports = dict(zip(free_ports(3), SERVERS))
    said = world.up(*(f"-p{host}:{inside}" for host, inside in ports.items())).stderr
    first = next(iter(ports))
    assert f"http://localhost:{first} leads to port 3000" in said
    assert get(first) is None
    give_ipv6_loopback(world, image)
    assert world.run("exec", "bash", "-c", SERVE).stderr == ""
    for port in ports:
        assert_answers(port)
    with ThreadPoolExecutor(12) as pool:
        assert set(pool.map(lambda _: get(first, "/big") == bytes(BIG), range(12))) == {True}

    assert get(first, host="127.0.0.2") is None
    publisher = world.engine.container(world.container + ("" if network == "open" else "-gate"))
    bindings = publisher["HostConfig"]["PortBindings"]
    assert {binding["HostIp"] for binding, in bindings.values()} == {"127.0.0.1"}
    bridge, = publisher["NetworkSettings"]["Networks"].values()
    neighbour = world.engine.run(
        f"{world.login}-neighbour", image, "-sS", "--noproxy", "*",
        f"{bridge['IPAddress']}:{min(bindings).removesuffix('/tcp')}", Entrypoint=["curl"])
    assert neighbour.returncode in (52, 56), neighbour  # accepted, and dropped

    world.sh("sudo pkill -KILL sandbox-ports")
    assert_answers(first)
    if network == "allowlist":
        world.engine.kill(f"{world.container}-gate")
        world.engine.call("POST", f"/containers/{world.container}-gate/wait")
        world.sh("true")
        assert_answers(first)


@pytest.mark.not_on("host network", "the engine publishes no port")
def test_ports_are_fixed_with_the_container(world):
    one, two = free_ports(2)

    def published(*flags, **options):
        result = world.json("up", "--no-attach", "--json", *flags, **options)
        return [(port["host"], port["inside"]) for port in result.get("ports", [])]

    assert published("-p", f"{one}:80") == [(one, 80)]
    for same in (world.up(), world.up("-p", f"{one}:80"),
                 world.up(env={"SANDBOX_PORTS": f"{one}:80"})):
        assert "changed" not in same.stderr
    assert "changed" not in world.run("doctor", status=None).stdout
    for other in (world.up("-p", str(two)), world.run("exec", "true", env={"SANDBOX_PORTS": two})):
        assert "SANDBOX_PORTS changed" in other.stderr and "--recreate" in other.stderr

    made = world.engine.container(world.container)["Id"]
    with socket.create_server(("127.0.0.1", two)):
        said = world.up("--recreate", "-p", f"{one}:80", "-p", str(two), status=1).stderr
    assert f"port {two} is taken" in said and f"-p {two + 1}:{two}" in said
    world.engine.call("POST", f"/containers/{world.container}/stop")
    with socket.create_server(("127.0.0.1", one)):
        assert f"port {one} is taken" in world.run("exec", "true", status=125).stderr
    assert published() == [(one, 80)]
    assert world.engine.container(world.container)["Id"] == made

    assert published("--recreate", env={"SANDBOX_PORTS": f"{two}:81, {one}"}) == sorted(
        [(one, one), (two, 81)])


@pytest.mark.once
@pytest.mark.not_on("host network", "the engine publishes no port")
def test_a_taken_port_costs_no_stopped_sandbox_behind_the_gate(world):
    one, two = free_ports(2)
    world.env["SANDBOX_NETWORK"] = "allowlist"
    world.up("-p", f"{one}:80")
    made = world.engine.container(world.container)["Id"]
    for container in (world.container, f"{world.container}-gate"):
        world.engine.call("POST", f"/containers/{container}/stop")
        with socket.create_server(("127.0.0.1", two)):
            said = world.up("-p", f"{one}:80", "-p", str(two), status=1).stderr
        assert f"port {two} is taken" in said
        assert world.engine.container(world.container)["Id"] == made


def test_ports_that_cannot_be(world):
    for flags, env, words in [
        (["-p", "0"], {}, "1 to 65535"),
        (["-p", ""], {}, "not a port"),
        (["-p", "0.0.0.0:80:80"], {}, "loopback only"),
        ([], {"SANDBOX_PORTS": "80/udp"}, "SANDBOX_PORTS"),
        (["-p", "8000:1", "-p", "8000:2"], {}, "both 1 and 2"),
        ([], {"SANDBOX_PORTS": " ".join(map(str, range(8000, 8065)))}, "at most 64"),
        (["-p", "8000"], {"SANDBOX_NETWORK": "none"}, "SANDBOX_NETWORK=none"),
        (["-p", "8000:3128"], {"SANDBOX_NETWORK": "allowlist"}, "the gate's"),
    ]:
        assert words in world.up(*flags, env=env, status=2).stderr
    assert world.engine.container(world.container) is None
