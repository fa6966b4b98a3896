"""GitHub's GET /user, on loopback."""
import hashlib
import json
import secrets
import socket
import socketserver
import ssl
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler
from typing import Optional

API_VERSIONS = ("2022-11-28", "2026-03-10")


def made_up_token(prefix="gho"):
    return f"{prefix}_{secrets.token_hex(18)}"


@dataclass
class Account:
    """Change a member, and the mock's next answer shows it."""
    login: str
    name: Optional[str] = None
    email: Optional[str] = None
    type: str = "User"
    # Past 32 bits, so that a narrow integer shows.
    id: int = field(default_factory=lambda: 2**32 + secrets.randbits(31))
    token: str = field(default_factory=made_up_token)

    @property
    def noreply(self):
        return f"{self.id}+{self.login}@users.noreply.github.com"


@dataclass
class Request:
    path: str
    headers: object
    token: Optional[str]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        scheme, _, token = self.headers.get("Authorization", "").partition(" ")
        token = token if scheme.lower() in ("bearer", "token") else None
        answer = self.server.github.answer(Request(self.path, self.headers, token))
        if answer is None:
            return
        status, headers, body = answer
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json; charset=utf-8",
                            "Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class Server(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 128


class GitHub:
    """Speaks plain HTTP, or HTTPS when given a PEM file from certificates.issue."""
    poll_seconds = 0.05  # as long as close() may take

    def __init__(self, pem=None):
        self.requests = []
        self._tokens = {}
        self._pem = pem
        self._forced = None
        self._flowing = threading.Event()
        self._server = self._placeholder = None
        self._address = ("127.0.0.1", 0)
        self.restore()
        self.url = f"{'https' if pem else 'http'}://127.0.0.1:{self._address[1]}"

    def add_account(self, login, **members):
        account = Account(login, **members)
        self.add_token(account, account.token)
        return account

    def add_token(self, account, token=None, expires=None):
        """Returns one more token of the account. expires is the expiry header's text."""
        token = token or made_up_token("ghp")
        self._tokens[token] = (account, expires)
        return token

    def revoke(self, token):
        del self._tokens[token]

    def respond(self, status, body, headers=None):
        """Until restore(), every request gets this. The body is bytes, or is sent as JSON."""
        self._forced = (status, headers or {}, body)

    def rate_limit(self, status=403, retry_after=None):
        """The primary limit, or with retry_after a secondary one."""
        headers = {"Retry-After": retry_after} if retry_after else {
            "X-RateLimit-Remaining": 0, "X-RateLimit-Reset": int(time.time()) + 3600}
        self.respond(status, {"message": "API rate limit exceeded"}, headers)

    def stall(self):
        """Until restore(), requests are read and never answered."""
        self._flowing.clear()

    def go_down(self):
        """Until restore(), connections are refused. The port stays taken."""
        self.close()
        self._placeholder = socket.socket()
        self._placeholder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._placeholder.bind(self._address)

    def restore(self):
        self._forced = None
        self._flowing.set()
        if not self._server:
            self.close()
            self._listen()

    def close(self):
        self._flowing.set()
        if self._placeholder:
            self._placeholder.close()
        if self._server:
            self._server.shutdown()
            self._server.server_close()
        self._server = self._placeholder = None

    def _listen(self):
        self._server = server = Server(self._address, Handler)
        self._address = server.server_address
        server.github = self
        if self._pem:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(self._pem)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(self.poll_seconds,),
                         daemon=True).start()

    def answer(self, request):
        stalled = not self._flowing.is_set()
        self.requests.append(request)
        if stalled:
            self._flowing.wait()
            return None
        return self._forced or self._refusal(request) or self._user(request)

    def _refusal(self, request):
        if not request.headers.get("User-Agent"):
            return 403, {}, b"Request forbidden by administrative rules: it has no User-Agent."
        if request.headers.get("X-GitHub-Api-Version", API_VERSIONS[0]) not in API_VERSIONS:
            return 400, {}, {"message": "Bad Request"}
        if request.path != "/user":
            return 404, {}, {"message": "Not Found"}
        if request.token not in self._tokens:
            message = "Bad credentials" if request.token else "Requires authentication"
            return 401, {}, {"message": message}
        return None

    def _user(self, request):
        account, expires = self._tokens[request.token]
        user = {name: getattr(account, name) for name in ("login", "id", "name", "email", "type")}
        etag = '"%s"' % hashlib.sha256(json.dumps(user).encode()).hexdigest()
        headers = {"ETag": etag, "X-RateLimit-Remaining": 4999}
        if request.token.startswith(("gho", "ghp")):
            headers["X-OAuth-Scopes"] = "gist, read:org, repo"
        if expires:
            headers["GitHub-Authentication-Token-Expiration"] = expires
        if request.headers.get("If-None-Match") == etag:
            return 304, headers, b""
        return 200, headers, user
