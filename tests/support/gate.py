"""The gate's program outside any container, driven as the host and PID 1 would drive it."""
import fcntl
import functools
import http.client
import json
import resource
import secrets
import socket
import ssl
import struct
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

from .places import CHECKOUT, cache

RULES, SECRET, LOG, PROBE, PENDING, WATCH, ANSWER, RECEIPT = range(30, 38)
DONE, ERROR, STDOUT, QUESTION = 64, 65, 68, 78
TIMEOUT = 30


@functools.cache
def program():
    with (CHECKOUT / "build/gate.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        subprocess.run(["make", "-s", "-j2", "-C", CHECKOUT, "gate"], check=True)
    return CHECKOUT / "build/sandbox-gate"


def unix_connection(path):
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(TIMEOUT)
    connection.connect(str(path))
    return connection


def read_reply(connection, method="GET"):
    """One whole reply, with its `body`. Nothing beyond it is taken from the connection."""
    class Unbuffered:
        @staticmethod
        def makefile(mode):
            return connection.makefile(mode, buffering=1)

    reply = http.client.HTTPResponse(Unbuffered, method=method)
    reply.begin()
    reply.body = reply.read()
    return reply


def read_head(connection):
    head = b""
    while not head.endswith(b"\r\n\r\n") and (byte := connection.recv(1)):
        head += byte
    return head.decode()


def read_to_end(connection):
    with connection.makefile("rb") as file:
        return file.read()


def ask(connection, target, host, *headers, method="GET", body=b""):
    lines = [f"{method} {target} HTTP/1.1", f"Host: {host}", *headers]
    lines += [f"Content-Length: {len(body)}"] if body else []
    connection.sendall("\r\n".join([*lines, "", ""]).encode() + body)
    return read_reply(connection, method)


class Control:
    def __init__(self, path):
        self.socket = unix_connection(path)

    def send(self, kind, **fields):
        payload = "".join(f"{key}={value}\0" for key, values in {"version": 1, **fields}.items()
                          for value in (values if isinstance(values, list) else [values])).encode()
        self.socket.sendall(struct.pack(">BxxxI", kind, len(payload)) + payload)

    def receive(self):
        kind, length = struct.unpack(">BxxxI", self._exactly(8))
        return kind, self._exactly(length).decode()

    def ask(self, kind, expect=DONE, **fields):
        """Returns {key: [value...]}."""
        self.send(kind, **fields)
        got, payload = self.receive()
        assert got == expect, payload
        answer = {}
        for field in payload.split("\0")[:-1]:
            key, _, value = field.partition("=")
            answer.setdefault(key, []).append(value)
        return answer

    def lines(self, kind, **fields):
        self.send(kind, **fields)
        lines = []
        while (frame := self.receive())[0] == STDOUT:
            lines += [json.loads(line) for line in frame[1].splitlines()]
        assert frame[0] == DONE, frame
        return lines

    def _exactly(self, length):
        data = b""
        while len(data) < length:
            piece = self.socket.recv(length - len(data))
            assert piece, "the gate closed the control connection"
            data += piece
        return data


class Gate(ExitStack):
    """It trusts the test CA. `rules` also opens the door, and `port` is then the proxy's."""

    def __init__(self, package_hosts=""):
        super().__init__()
        _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
        self.root = Path(self.enter_context(tempfile.TemporaryDirectory(dir="/tmp")))
        self.volume = self.root / "var/lib/sandbox-gate"
        self.volume.mkdir(parents=True)
        self.from_image = {"package_hosts": package_hosts,
                           "certificates": (cache() / "ca.crt").read_text()}
        self.seed = secrets.token_hex(32)
        self.start()

    def start(self):
        self.process = self.enter_context(subprocess.Popen(
            [program(), "--root", self.root], stdout=subprocess.PIPE, env={}))
        self.callback(self.process.kill)
        assert self.process.stdout.readline() == b"ready\n"
        self.control, self.port = self.new_control(), None

    def new_control(self):
        control = Control(self.root / "run/sandbox/root/control")
        self.enter_context(control.socket)
        return control

    def rules(self, **fields):
        done = self.control.ask(RULES, **{"seed": self.seed, **self.from_image, **fields})
        self.trust = ssl.create_default_context(cadata=done["authority"][0])
        self.trust.verify_flags |= ssl.VERIFY_X509_STRICT
        if not self.port:
            with socket.create_server(("127.0.0.1", 0), backlog=4096) as listener:
                assert self.hand_over(listener.fileno()) == b"A"
                self.port = listener.getsockname()[1]
        return done

    def hand_over(self, *descriptors, word=b"P"):
        with unix_connection(self.volume / "door") as door:
            socket.send_fds(door, [word], descriptors)
            return door.recv(1)

    def mask(self, name, *hosts):
        """Returns the placeholder and the real value."""
        placeholder, value = f"fake{secrets.token_hex(12)}", f"real+/{secrets.token_hex(12)}"
        self.control.ask(SECRET, name=name, placeholder=placeholder, host=list(hosts), value=value)
        return placeholder, value

    def log(self):
        return self.control.lines(LOG, follow=0)

    def open(self):
        connection = socket.create_connection(("127.0.0.1", self.port), TIMEOUT)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return self.enter_context(connection)

    def refusal(self, target):
        """The reply to a CONNECT that fails."""
        return ask(self.open(), target, target, method="CONNECT")

    def tunnel(self, target, *headers):
        connection = self.open()
        connection.sendall("\r\n".join([f"CONNECT {target} HTTP/1.1", *headers, "", ""]).encode())
        head = read_head(connection)
        assert head.startswith("HTTP/1.1 200 "), head
        return connection

    def secure(self, target, *headers, trust=None, name=None):
        """TLS through the gate. It trusts the gate's CA alone, unless told otherwise."""
        return self.enter_context((trust or self.trust).wrap_socket(
            self.tunnel(target, *headers), server_hostname=name or target.rpartition(":")[0]))

    def status(self, name):
        """A number from the process's status, such as VmHWM in kB."""
        lines = Path(f"/proc/{self.process.pid}/status").read_text().splitlines()
        return int(dict(line.split(":", 1) for line in lines)[name].split()[0])
