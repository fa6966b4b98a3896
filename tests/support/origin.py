"""A web server for the gate to reach: HTTP and HTTPS on one port, and a company's proxy as well.

As a proxy it leads only to itself. As a program, it serves FOLDER on each [HOST:]PORT.
"""
import base64
import gzip
import hashlib
import json
import resource
import socket
import ssl
import sys
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

BLOCK = bytes(range(256)) * 4096
WEBSOCKET_SALT = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def setup(self):
        self.server.connections += 1
        self.tunnel = None
        self.start_tls_if_asked()

    def start_tls_if_asked(self):
        self.secure = self.request.recv(1, socket.MSG_PEEK) == b"\x16"
        if self.secure:
            self.request = self.server.tls.wrap_socket(self.request, server_side=True)
        super().setup()

    def finish(self):
        super().finish()
        self.request.close()

    def log_message(self, *_):
        pass

    def reply(self, body, status=200, reason=None, **headers):
        self.send_response(status, reason)
        for name, value in {"Content_Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def body(self):
        if "Transfer-Encoding" not in self.headers:
            left = int(self.headers.get("Content-Length", 0))
            while left and (piece := self.rfile.read(min(left, 1 << 20))):
                left -= len(piece)
                yield piece
            return
        while size := int(self.rfile.readline(), 16):
            yield self.rfile.read(size)
            self.rfile.readline()
        self.trailer = self.rfile.readline().decode().strip()

    def admits(self):
        """As a proxy. Its page quotes the request, as some real ones do."""
        given = self.headers.get("Proxy-Authorization", "")
        self.server.proxied.append(f"{self.command} {self.path}")
        if given == "Basic " + base64.b64encode(self.server.proxy_login.encode()).decode():
            return True
        self.reply(given.encode(), 407)
        return False

    def do_CONNECT(self):
        if self.admits():
            self.tunnel = self.path
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            self.start_tls_if_asked()

    def do_GET(self):
        if self.path.startswith("http://") and not self.admits():
            return
        self.seen = {"method": self.command, "path": self.path, "tls": self.secure,
                     "headers": {name.lower(): value for name, value in self.headers.items()},
                     "port": self.client_address[1], "tunnel": self.tunnel}
        self.server.requests.append(self.seen)
        host = self.headers.get("Host", "")
        if host and (self.server.folder / "files" / host).is_dir():
            return self.serve_files(host + unquote(self.path.partition("?")[0]))
        _, first, *rest = self.path.partition("?")[0].split("/")
        getattr(self, f"serve_{first}", self.describe)("/".join(rest))

    do_HEAD = do_POST = do_PUT = do_TRACE = do_GET

    def describe(self, _):
        digest, length, self.trailer = hashlib.sha256(), 0, ""
        for piece in self.body():
            digest.update(piece)
            length += len(piece)
        self.seen.update(length=length, digest=digest.hexdigest(), trailer=self.trailer)
        self.reply(json.dumps(self.seen).encode())

    def serve_bytes(self, count):
        self.reply(b"", Content_Length=count)
        for start in range(0, int(count), len(BLOCK)):
            self.wfile.write(memoryview(BLOCK)[:int(count) - start])
            self.seen["sent"] = start + len(BLOCK)

    def serve_files(self, path):
        file = self.server.folder / "files" / path
        file = file / "index.html" if file.is_dir() else file
        if not file.is_file():
            return self.reply(b"", 404)
        self.reply(file.read_bytes(), Content_Type="text/html")

    def serve_events(self, _):
        """The second event waits for a request for /release."""
        self.server.released.clear()
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n"
                         b"Transfer-Encoding: chunked\r\n\r\nb\r\ndata: one\n\n\r\n")
        if self.server.released.wait(60):
            self.wfile.write(b"b\r\ndata: two\n\n\r\n0\r\n\r\n")

    def serve_release(self, _):
        self.server.released.set()
        self.reply(b"")

    def serve_socket(self, _):
        """After the upgrade, it sends back each byte as it came."""
        if self.headers["Upgrade"] != "websocket":
            return self.reply(b"", 426)
        proof = hashlib.sha1((self.headers["Sec-WebSocket-Key"] + WEBSOCKET_SALT).encode()).digest()
        self.wfile.write(b"HTTP/1.1 101 Switching\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
                         b"Sec-WebSocket-Accept: " + base64.b64encode(proof) + b"\r\n\r\n")
        while data := self.rfile.read1():
            self.wfile.write(data)
        self.close_connection = True

    def serve_reflect(self, _):
        given = self.headers["Authorization"]
        self.reply(b"", reason=given, X_Given=given, X_Harmless="kept",
                   Set_Cookie="session=" + base64.b64encode(given.encode()).decode())

    def serve_echo(self, form):
        """The credential in the body: `plain`, a byte to a chunk, or under a Content-Encoding."""
        given = self.headers["Authorization"].encode()
        body = b"<" + given + b" " + base64.b64encode(given) + b">"
        if form == "plain":
            return self.reply(body)
        if form != "chunks":
            return self.reply(gzip.compress(BLOCK * 20) + gzip.compress(body),
                              Content_Encoding=form)
        self.wfile.write(b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n")
        for byte in body:
            self.wfile.write(b"1\r\n%c\r\n" % byte)
        self.wfile.write(b"0\r\n\r\n")

    def serve_raw(self, text):
        """Sends what the path has in hexadecimal, and closes."""
        self.wfile.write(bytes.fromhex(text))
        self.close_connection = True


class Origin(ThreadingHTTPServer):
    """folder has NAME.pem for each name that it serves, and `files`, in which a host's name may be
    the folder of all that it serves."""
    request_queue_size = 1024
    proxy_login = "clerk:p@ss word"

    def __init__(self, folder, address=("127.0.0.1", 0)):
        super().__init__(address, Handler)
        self.folder, self.port = Path(folder), self.server_address[1]
        self.requests, self.proxied, self.connections = [], [], 0
        self.released = threading.Event()
        self._contexts = {pem.stem: self._context(pem) for pem in self.folder.glob("*.pem")}
        self.tls = self._context(min(self.folder.glob("*.pem")))
        self.tls.sni_callback = self._choose
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    @staticmethod
    def _context(pem):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(pem)
        return context

    def _choose(self, connection, name, _):
        with suppress(KeyError):
            connection.context = self._contexts[name]

    def handle_error(self, *_):
        """Tests cut connections on purpose."""
        if not isinstance(sys.exc_info()[1], (OSError, ValueError)):
            super().handle_error(*_)

    def __exit__(self, *_):
        self.released.set()
        self.shutdown()
        self.server_close()


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, [resource.getrlimit(resource.RLIMIT_NOFILE)[1]] * 2)
    for host, _, port in (place.rpartition(":") for place in sys.argv[2:]):
        Origin(sys.argv[1], (host, int(port)))
    print("listening", flush=True)
    threading.Event().wait()
