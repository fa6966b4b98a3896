"""The program in the mock's container: the vendors' servers and github.com, on one port."""
import ssl
from http.server import ThreadingHTTPServer
from pathlib import Path

import git_backend
import vendors
from vendors import HOSTS


class Handler(vendors.Handler, git_backend.Handler):
    def do_GET(self):
        return self.serve() if self.headers["Host"] == "github.com" else self.serve_vendor()

    do_POST = do_HEAD = do_GET

    def log_message(self, *_):
        pass


def main():
    contexts = {host: ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER) for host in HOSTS}
    for host, context in contexts.items():
        context.load_cert_chain(Path("/srv") / f"{host}.pem")
    front = contexts[HOSTS[0]]
    front.sni_callback = lambda peer, name, _: setattr(peer, "context", contexts.get(name, front))
    server = ThreadingHTTPServer(("", 443), Handler)
    server.socket = front.wrap_socket(server.socket, server_side=True,
                                      do_handshake_on_connect=False)
    print("listening", flush=True)
    server.serve_forever()


if __name__ == "__main__":
    main()
