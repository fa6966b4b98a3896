"""A proxy that spoils one chosen request, and passes on all others."""
import re
import socket
import socketserver
import struct
import sys
import threading
from collections import Counter
from contextlib import suppress

from support.engine_proxy import pump

END_OF_HEAD = b"\r\n\r\n"


class Exchange:
    """One request. Its name is the same in every run: "GET /volumes/LOGIN-gh #1"."""

    def __init__(self, handler, head):
        self.client, self._source, self._proxy = handler.connection, handler.rfile, handler.server
        self.is_stream = b"\r\nupgrade:" in head.lower()
        # The end of the connection then marks the end of any reply.
        self._head = head if self.is_stream else head[:-2] + b"Connection: close" + END_OF_HEAD
        self._upstream = self._proxy.connect()
        self.received, self.disarmed = 0, self._proxy.disarmed
        # Of the process that asks. Only a Unix socket tells.
        self.pid, = struct.unpack("i", self.client.getsockopt(
            socket.SOL_SOCKET, socket.SO_PEERCRED, 4)) if sys.platform == "linux" else [None]

    def send(self):
        self._upstream.sendall(self._head)
        threading.Thread(target=pump, args=(self._read_client, self._upstream), daemon=True).start()

    def _read_client(self, size):
        with suppress(ValueError):
            return self._source.read1(size)

    def receive(self, size=65536):
        data = self._upstream.recv(size)
        self.received += len(data)
        return data

    def reply(self):
        """All of the reply, or of a stream its head: the server has then acted."""
        data = b""
        while not (self.is_stream and data.endswith(END_OF_HEAD)):
            if not (more := self.receive(1 if self.is_stream else 65536)):
                break
            data += more
        return data

    def relay(self):
        pump(self.receive, self.client)

    def hang(self):
        self.disarmed.wait()

    def cut(self):
        for end in (self.client, self._upstream):
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def close(self):
        self._proxy.streams.discard(self)
        self.cut()
        self._upstream.close()


class Handler(socketserver.StreamRequestHandler):
    def handle(self):
        head = b"".join(iter(lambda: self.rfile.readline() or b"\r\n", b"\r\n")) + b"\r\n"
        if head == b"\r\n":
            return
        with suppress(OSError):
            exchange = Exchange(self, head)
            try:
                if trick := self.server.note(head, exchange):
                    trick(exchange)
                else:
                    exchange.send()
                    exchange.relay()
            finally:
                exchange.close()


class Saboteur(socketserver.ThreadingTCPServer):
    """Addresses are paths or (host, port). seen has each Exchange since arm(), by name, and
    streams those of execs that are open."""
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, address, upstream, login):
        self.address_family = socket.AF_UNIX if isinstance(address, str) else socket.AF_INET
        super().__init__(address, Handler)
        self._upstream, self._login, self._lock = upstream, login, threading.Lock()
        self.disarmed, self.streams = threading.Event(), set()
        self.arm()
        threading.Thread(target=self.serve_forever, args=(0.5,), daemon=True).start()

    def arm(self, request=None, trick=None):
        """trick(exchange) gets the request of that name, in place of the relay."""
        self.disarmed.set()
        self.disarmed = threading.Event()
        self.seen, self._counts, self._tricks = {}, Counter(), {request: trick}

    def connect(self):
        upstream = socket.socket(self.address_family)
        upstream.connect(self._upstream)
        return upstream

    def note(self, head, exchange):
        method, target = head.decode().split()[:2]
        path = re.sub(r"^/v1\.\d+|\?(?!name=).*", "", target).replace(self._login, "LOGIN")
        kind = f"{method} " + re.sub(r"(?<=[-/:])[0-9a-f]{8,}\b|(?<=scratch-)\w+", "ID", path)
        with self._lock:
            self._counts[kind] += 1
            name = f"{kind} #{self._counts[kind]}"
            self.seen[name] = exchange
        if exchange.is_stream and "/exec/" in path:
            self.streams.add(exchange)
        return self._tricks.get(name)

    def __exit__(self, *_):
        self.arm()
        self.shutdown()
        self.server_close()
