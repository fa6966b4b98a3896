"""The real engine, dressed as another: a newer or older API, or other answers to GET /info."""
import json
import re
import socket
import socketserver
import threading
from contextlib import suppress

from .traits import traits


def pump(source, sink):
    with suppress(OSError):
        while data := source(65536):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


class Handler(socketserver.StreamRequestHandler):
    """The product makes one request on each connection."""

    def handle(self):
        proxy = self.server
        line = re.fullmatch(r"(\w+) (?:/v1\.(\d+))?(\S+) \S+\s*", self.rfile.readline().decode())
        if not line:
            return
        method, minor, path = line.groups()
        headers = b"".join(iter(lambda: self.rfile.readline() or b"\r\n", b"\r\n"))
        proxy.requests.append((minor and int(minor), path))
        proxy.before(method, path)
        if minor and not proxy.lowest <= int(minor) <= proxy.highest:
            self._answer(400, {"message": f"client version 1.{minor} is not supported"})
        elif path == "/_ping":
            self._answer(200, "OK")
        elif path == "/info":
            self._answer(200, {**proxy.engine.call("GET", "/info"), **proxy.info})
        elif answer := proxy.instead(method, path):
            self._answer(*answer)
        else:
            self._relay(f"{method} {path} HTTP/1.1\r\n".encode() + headers + b"\r\n")

    def _answer(self, status, body):
        body = json.dumps(body)
        libpod = "Libpod-API-Version: 5\r\n" if traits()["podman"] else ""
        # The header is spelled as Podman does it.
        self.wfile.write(f"HTTP/1.1 {status} -\r\nAPI-Version: 1.{self.server.highest}\r\n"
                         f"{libpod}Content-Length: {len(body)}\r\n\r\n{body}".encode())

    def _read(self, size):
        data = self.rfile.read1(size)
        self.server.relayed += data
        return data

    def _relay(self, head):
        self.server.relayed += head
        with socket.socket(socket.AF_UNIX) as engine:
            engine.connect(self.server.engine.socket)
            engine.sendall(head)
            sender = threading.Thread(target=pump, args=(self._read, engine), daemon=True)
            sender.start()
            pump(engine.recv, self.connection)
            sender.join()


class EngineProxy(socketserver.ThreadingUnixStreamServer):
    """A context manager. requests has the minor API version and the path of each so far, and
    before is called with each one's method and path. So is instead, which may return the status
    and the body of a reply."""
    daemon_threads = True

    def __init__(self, engine, path, lowest=24, highest=44, **info):
        path.parent.mkdir(parents=True, exist_ok=True)
        super().__init__(str(path), Handler)
        self.engine, self.lowest, self.highest, self.info = engine, lowest, highest, info
        self.host = f"unix://{path}"
        self.requests = []
        self.before = lambda method, path: None
        self.instead = lambda method, path: None
        self.relayed = bytearray()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()
