"""The program in the git server's container: git http-backend and the API, behind HTTPS."""
import base64
import json
import re
import ssl
import subprocess
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from api_backend import Api

ROOT = Path("/srv")
STORAGE = "github-cloud.s3.amazonaws.com"
ROUTE = re.compile(r"/(([\w-]+)/[\w.-]+?)(?:\.git)?/(info/refs|git-upload-pack|git-receive-pack"
                   r"|info/lfs/objects/batch)")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def serve(self):
        body = self.read_body()
        api = Api(*self.account())
        if self.headers["Host"] in ("api.github.com", "uploads.github.com"):
            status, headers, content = self.serve_api(api, body)
        elif self.headers["Host"] == STORAGE:
            status, headers, content = self.serve_storage(body)
        else:
            status, headers, content = self.serve_git(api.login, api.owners, body)
        with (ROOT / "requests").open("a") as log:
            print(json.dumps({"method": self.command, "path": self.path, "login": api.login,
                              "status": status, "deed": api.deed}), file=log)
        self.send_response(status)
        for name, value in {**headers, "Content-Length": str(len(content))}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    def serve_api(self, api, body):
        given = json.loads(body) if body.startswith(b"{") else {}
        status, answer = api.answer(self.command, self.path.partition("?")[0], given)
        headers = {"Content-Type": "application/json", "X-OAuth-Scopes": "gist, read:org, repo"}
        return status, headers, b"" if answer is None else json.dumps(answer).encode()

    def serve_git(self, login, owners, body):
        path, _, query = self.path.partition("?")
        route = ROUTE.fullmatch(path)
        writing = self.path.endswith("git-receive-pack") or (
            path.endswith("/batch") and json.loads(body)["operation"] == "upload")
        if status := self.refusal(route, login, owners, writing) if route else 404:
            return status, {"WWW-Authenticate": 'Basic realm="GitHub"'}, b""
        if "/lfs/" in route[3]:
            return self.serve_lfs(body)
        return self.run_backend(route, query, login, body)

    def serve_storage(self, body):
        stored = ROOT / f"lfs-{Path(self.path).name}"
        if self.command == "PUT":
            stored.write_bytes(body)
        return 200, {}, stored.read_bytes() if self.command == "GET" else b""

    def serve_lfs(self, body):
        asked = json.loads(body)
        objects = [{**item, "authenticated": True, "actions": {asked["operation"]: {
            "href": f"https://{STORAGE}/{item['oid']}"}}}
            for item in asked["objects"]]
        return 200, {"Content-Type": "application/vnd.git-lfs+json"}, json.dumps(
            {"objects": objects}).encode()

    def read_body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = bytearray()
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size)
            self.rfile.readline()
        self.rfile.readline()
        return body

    def account(self):
        """The login and its owners. GitHub goes by the token, and ignores the user name."""
        scheme, _, token = self.headers.get("Authorization", "").partition(" ")
        if scheme == "Basic":
            token = base64.b64decode(token).decode(errors="replace").partition(":")[2]
        return json.loads((ROOT / "tokens").read_text()).get(token, (None, []))

    def refusal(self, route, login, owners, writing):
        repository = ROOT / "git" / f"{route[1]}.git"
        visible = repository.is_dir() and not (repository / "private").exists()
        if not login and (writing or not visible or "Authorization" in self.headers):
            return 401
        if route[2].lower() in owners:
            return None if repository.is_dir() else 404
        if not visible:
            return 404
        return 403 if writing else None

    def run_backend(self, route, query, login, body):
        output = subprocess.run(["git", "http-backend"], input=body, stdout=subprocess.PIPE, env={
            "PATH": "/usr/bin:/bin", "GIT_PROJECT_ROOT": ROOT / "git", "GIT_HTTP_EXPORT_ALL": "1",
            "REQUEST_METHOD": self.command, "PATH_INFO": f"/{route[1]}.git/{route[3]}",
            "QUERY_STRING": query, "REMOTE_USER": login or "", "CONTENT_LENGTH": str(len(body)),
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", "")}).stdout
        head, _, content = output.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return int(headers.pop("Status", "200")[:3]), headers, content


def main():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(ROOT / "server.pem")
    server = ThreadingHTTPServer(("", 443), Handler)
    server.socket = context.wrap_socket(server.socket, server_side=True)
    print("listening", flush=True)
    server.serve_forever()


if __name__ == "__main__":
    main()
