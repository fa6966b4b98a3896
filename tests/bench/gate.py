"""The gate's program beside a direct connection, both to one server on loopback."""
import socket
import ssl
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from time import perf_counter

from measuring import Row, compared, medians, timed
from support import certificates
from support.gate import Gate, ask
from support.places import SUPPORT, cache

DOWNLOAD_BYTES = 512 << 20
CONNECTIONS = 500
NAMES = "open.test", "masked.test"


def require(condition, what):
    if not condition:
        raise RuntimeError(f"the measurement is void: {what}")


@contextmanager
def serving(folder):
    """In a process of its own, so that it shares no interpreter with the client."""
    certificates.issue(folder, *NAMES)
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen([sys.executable, SUPPORT / "origin.py", folder, f"127.0.0.1:{port}"],
                          stdout=subprocess.PIPE) as server:
        try:
            require(server.stdout.readline(), "the server did not start")
            yield port
        finally:
            server.kill()


def download(world, gate, port, scheme, targeted):
    def curl(*route):
        return timed(world, "curl", "-sSf", "--cacert", cache() / "ca.crt", *route,
                     f"{scheme}://open.test:{port}/bytes/{DOWNLOAD_BYTES}")

    ours, direct = medians(7, curl("--proxytunnel", "--proxy", f"127.0.0.1:{gate.port}"),
                           curl("--resolve", f"open.test:{port}:127.0.0.1"))
    row = compared(f"512 MiB over {scheme.upper()} through a tunnel", "directly", ours, direct)
    row = row._replace(ratio=f"{direct / ours:.0%} of the throughput")
    return row._replace(target="at least 70%", met=direct / ours >= 0.7) if targeted else row


def request(gate, port, placeholder, value):
    target = f"masked.test:{port}"

    def job(connection, credential):
        def once():
            started = perf_counter()
            reply = ask(connection, "/", target, f"Authorization: Bearer {credential}")
            seconds = perf_counter() - started
            require(value.encode() in reply.body or b"*" * len(value) in reply.body,
                    "the real value did not arrive")
            return seconds

        return once

    trust = ssl.create_default_context(cafile=cache() / "ca.crt")
    with trust.wrap_socket(socket.create_connection(("127.0.0.1", port)),
                           server_hostname="masked.test") as plain:
        ours, direct = medians(1000, job(gate.secure(target), placeholder), job(plain, value))
    return compared("A masked request on a kept connection", "directly", ours, direct)._replace(
        ratio=f"{(ours - direct) * 1000:.2f} ms slower", target="at most 2 ms slower",
        met=ours - direct <= 0.002)


def open_gate(stack, port):
    gate = stack.enter_context(Gate())
    gate.rules(allow=[f"{name}:{port}" for name in NAMES],
               host=[f"{name}:127.0.0.1" for name in NAMES])
    return gate, *gate.mask("$KEY", f"masked.test:{port}")


def crowd(port, kind, name):
    """Each connection has carried a download, and stays open on both sides."""
    with ExitStack() as stack:
        gate, placeholder, _ = open_gate(stack, port)
        target = f"{name}:{port}"
        for _ in range(CONNECTIONS):
            connection = (gate.secure if kind == "masked" else gate.tunnel)(target)
            reply = ask(connection, "/bytes/100000", target, f"x-api-key: {placeholder}")
            require(len(reply.body) == 100000, f"a download is not whole: {reply.reason}")
        megabytes = gate.status("VmHWM") * 1024 / 1e6
    return Row(f"The gate's memory with {CONNECTIONS} {kind} connections", f"{megabytes:.1f} MB",
               target="under 64 MB", met=megabytes < 64)


def rows(world):
    if sys.platform != "linux":  # the gate runs outside a container nowhere else
        return
    with serving(world.root / "tmp") as port, ExitStack() as stack:
        gate, *secret = open_gate(stack, port)
        yield download(world, gate, port, "https", targeted=True)
        yield download(world, gate, port, "http", targeted=False)
        yield request(gate, port, *secret)
        yield crowd(port, "tunnelled", "open.test")
        yield crowd(port, "masked", "masked.test")
