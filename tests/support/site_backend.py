"""Runs in a container. Answers any GET on ports 80 and 443, and logs each to /srv/requests."""
import json
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        with open("/srv/requests", "a") as log:
            print(json.dumps({"path": self.path, "headers": {
                name.lower(): value for name, value in self.headers.items()}}), file=log)
        self.send_response(200)
        self.send_header("Content-Length", "5")
        self.end_headers()
        self.wfile.write(b"hello")

    def log_message(self, *_):
        pass


def main():
    contexts = {}
    for pem in Path("/srv").glob("*.pem"):
        contexts[pem.stem] = front = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        front.load_cert_chain(pem)
    front.sni_callback = lambda peer, name, _: setattr(peer, "context", contexts.get(name, front))
    plain, secure = (ThreadingHTTPServer(("", port), Handler) for port in (80, 443))
    secure.socket = front.wrap_socket(secure.socket, server_side=True,
                                      do_handshake_on_connect=False)
    threading.Thread(target=plain.serve_forever).start()
    print("listening", flush=True)
    secure.serve_forever()


if __name__ == "__main__":
    main()
