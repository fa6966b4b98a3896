"""Servers inside, reached from the host."""
import http.client
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support.repositories import make_repository
from support.scratch import Scratch
from support.wait import wait_until

BIG = 8 << 20
SERVERS = {3000: "127.0.0.1", 3001: "::1", 3002: "0.0.0.0"}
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


def forwarder_of(world, port):
    """The process id of the one that listens."""
    return int(world.host("pgrep", "--oldest", "-f", "--", f"--forward-port {port}:").stdout)


def listed(world, *flags, **options):
    return [(port["host"], port["inside"], port["open"])
            for port in world.json("ports", *flags, "--json", **options)["ports"]]


@pytest.mark.parametrize("network", ["open", "allowlist"])
@pytest.mark.not_on("host network", "other tests' ports show inside")
def test_a_running_server_on_any_of_its_addresses_is_reached_at_once(world, image, network):
    world.env.update(SANDBOX_NETWORK=network, GH_TOKEN=world.account.token)
    ports = dict(zip(free_ports(3), SERVERS))
    first, second, _ = ports
    give_ipv6_loopback(world, image)
    assert world.run("exec", "bash", "-c", SERVE).stderr == ""
    started = world.engine.container(world.container)["State"]["StartedAt"]
    wait_until(lambda: sorted(world.json("ports", "--json")["listening"]) == list(SERVERS), "all")
    said = world.run("ports", "add", *(f"{host}:{inside}" for host, inside in ports.items()))
    assert f"http://localhost:{first} leads to port 3000" in said.stdout
    assert [get(port) for port in ports] == [b"hello\n"] * 3
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: get(first, "/big") == bytes(BIG), range(8))) == {True}
    assert get(first, host="127.0.0.2") is None

    pid = forwarder_of(world, first)
    if os.geteuid() == 0:
        assert world.account.token.encode() not in Path(f"/proc/{pid}/environ").read_bytes()
    os.kill(pid, signal.SIGKILL)
    wait_until(lambda: get(first) is None, "the port to close")
    world.sh("true")
    assert get(first) == b"hello\n"

    with socket.create_connection(("127.0.0.1", second)) as held:
        world.run("ports", "remove", "3000")
        assert get(first) is None
        held.sendall(b"GET / HTTP/1.0\r\n\r\n")
        assert held.makefile("rb").read().endswith(b"hello\n")
    assert world.engine.container(world.container)["State"]["StartedAt"] == started


@pytest.mark.not_on("host network", "other tests' ports show inside")
def test_each_direction_is_whole_and_ends_by_itself(world):
    port, silent = free_ports(2)
    world.up("-p", f"{port}:4000", "-p", str(silent))
    assert get(silent) is None
    world.sh("""python3 -c 'if 1:
        import socket
        client, _ = socket.create_server(("", 4000)).accept()
        client.sendall(client.makefile("rb").read()[::-1])' >/dev/null 2>&1 &""")
    wait_until(lambda: world.json("ports", "--json")["listening"], "the server")
    sent = os.urandom(BIG)
    with socket.create_connection(("127.0.0.1", port)) as client:
        client.sendall(sent)
        client.shutdown(socket.SHUT_WR)
        assert client.makefile("rb").read() == sent[::-1]


@pytest.mark.once
def test_ports_are_remembered_and_close_with_the_sandbox(world):
    one, two, three = sorted(free_ports(3))
    world.up("-p", f"{one}:3000")
    world.up("--recreate")
    assert listed(world) == [(one, 3000, True)]
    world.run("down")
    assert "open when it starts" in world.run("ports", "add", str(two)).stderr
    assert listed(world) == [(one, 3000, False), (two, two, False)]

    with socket.create_server(("127.0.0.1", two)), socket.create_server(("127.0.0.1", three)):
        assert f"port {two} is taken" in world.run("exec", "bash", "-c", SERVE).stderr
        assert world.run("exec", "true").stderr == ""
        made = world.engine.container(world.container)["Id"]
        for command in (["up", "--no-attach", "--recreate", "-p"], ["ports", "add"]):
            error = world.json(*command, str(three), "--json", status=1)["error"]
            assert error["code"] == "port_taken" and f"{three + 1}:{three}" in error["hint"]
        assert world.engine.container(world.container)["Id"] == made
    assert_answers(one)

    world.up(env={"SANDBOX_PORTS": f"{three}:81"})
    world.sh("true")
    assert listed(world) == [(one, 3000, True), (two, two, True), (three, 81, True)]
    world.up()
    assert "not forwarded" in world.run("ports", "remove", str(two), str(three)).stderr
    assert listed(world) == [(one, 3000, True)]

    world.engine.kill(world.container)
    wait_until(lambda: listed(world) == [(one, 3000, False)], "the forwarder to end")
    world.run("nuke", "--yes")
    assert listed(world) == []


def test_a_scratch_sandbox_has_ports_of_its_own(world):
    port, other = free_ports(2)
    world.env["SANDBOX_PORTS"] = other
    box = Scratch(world, make_repository(world, "app"))
    box.sh(SERVE)
    world.run("ports", "--in", box.id, "add", f"{port}:3000")
    assert_answers(port)
    assert listed(world, "--in", box.id) == [(port, 3000, True)] and listed(world) == []
    assert "the gate's" in world.run("ports", "add", "--in", box.id, "3128", status=2).stderr
    box.run("destroy", "--force")
    socket.create_server(("127.0.0.1", port)).close()


@pytest.mark.once
def test_the_shell_says_once_that_a_port_listens_also_in_tmux(world):
    def serve(port):
        shell.type(f"python3 -m http.server {port}")
        shell.expect(f"ports add {port}")
        shell.control("c")
        shell.expect("exiting")

    world.up("-p", f"{free_ports(1)[0]}:3000")
    world.sh("python3 -m http.server 3000 >/dev/null 2>&1 &")
    shell = world.terminal("shell", columns=200)
    shell.expect("@sandbox")
    serve(5173)
    shell.type("python3 -m http.server 5173 2>/dev/null >&2 & clear")
    serve(5174)
    assert shell.output.count("ports add 5173") == 1 and "port 3000" not in shell.output
    shell.type("tmux")
    shell.expect(r"\[0\]")
    serve(5175)


@pytest.mark.once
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
