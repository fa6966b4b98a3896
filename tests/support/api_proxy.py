"""Stands between a world's kubectl and the API server. It counts, and can answer in its place."""
import json
import re
import select
import socket
import socketserver
import ssl
import threading
from contextlib import suppress
from urllib.parse import urlsplit

REQUEST_LINE = re.compile(rb"^((?:GET|POST|DELETE) /\S*) HTTP/1\.1\r\n")


class ApiProxy(socketserver.ThreadingTCPServer):
    """`answer` gets "METHOD PATH", and gives None, or a status, headers and a body."""

    daemon_threads = True

    def __init__(self, world, answer=lambda request: None):
        super().__init__(("127.0.0.1", 0), None)
        path = world.home / ".kube/config"
        config = json.loads(path.read_text())
        cluster = config["clusters"][0]["cluster"]
        self._server = urlsplit(cluster["server"])
        self._trust = ssl.create_default_context(cafile=cluster["certificate-authority"])
        # kubectl sends no token without TLS.
        self._login = f"Authorization: Bearer {config['users'][0]['user']['token']}\r\n".encode()
        self._answer, self.requests, self.sizes = answer, [], []
        config["clusters"][0]["cluster"] = {"server": f"http://127.0.0.1:{self.server_address[1]}"}
        path.write_text(json.dumps(config))
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        world.at_end(self.shutdown)

    def _to_server(self, client, data):
        if not (line := REQUEST_LINE.match(data)):
            return data
        self.requests.append(line[1].decode())
        if not (answer := self._answer(line[1].decode())):
            return line[0] + self._login + data[line.end():]
        status, headers, body = answer
        lines = [f"HTTP/1.1 {status} Made up", "Connection: close", *headers, "", json.dumps(body)]
        client.sendall("\r\n".join([*lines[:-1], lines[-1] + "\n"]).encode())
        raise ConnectionAbortedError

    def finish_request(self, request, client_address):
        address = self._server.hostname, self._server.port
        with suppress(OSError), self._trust.wrap_socket(
                socket.create_connection(address), server_hostname=address[0]) as server:
            while True:
                both = [request, server]
                for source in [server] if server.pending() else select.select(both, [], [])[0]:
                    source.setblocking(False)
                    try:
                        data = source.recv(1 << 20)
                    except ssl.SSLWantReadError:
                        continue
                    finally:
                        source.setblocking(True)
                    if not data:
                        return
                    self.sizes.append(len(data))
                    if source is server:
                        request.sendall(data)
                    else:
                        server.sendall(self._to_server(request, data))
