"""Repositories with a devcontainer.json, stand-ins for their images, and a registry."""
import fcntl
import hashlib
import io
import json
import ssl
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from . import certificates
from .image import tools_of
from .repositories import make_repository
from .run import scratch_folder

FLAG = "--devcontainer"
# Like the official images: a user, a label, tools on the path and in the shell's files, and no gh.
DEV = r"""
FROM {tools}
RUN rm -f /usr/local/bin/gh /usr/bin/gh /usr/local/lib/sandbox/install-tool \
    && groupadd -g 1500 tools && useradd -m -u 1600 -G tools -s /bin/bash vscode \
    && install -d -o vscode /opt/tool/bin \
    && echo 'export FROM_BASHRC=yes GITHUB_TOKEN=made-up' >>/home/vscode/.bashrc
ENV PATH=/opt/tool/bin:$PATH CARGO_HOME=/opt/tool LD_LIBRARY_PATH=/opt/tool/lib
LABEL devcontainer.metadata='[{{"remoteUser": "vscode", "capAdd": ["SYS_PTRACE"]}}]'
"""
# Debian's servers. As in the official image, a first PostgreSQL runs the scripts, with no port.
DATABASES = r"""
FROM {dev}
RUN sh /usr/local/lib/sandbox/install-packages postgresql redis-server \
    && ln -s /usr/lib/postgresql/*/bin/* /usr/local/bin/ \
    && install -d -o postgres /srv/pg /docker-entrypoint-initdb.d && install -d -o redis /data
COPY start-postgres /usr/local/bin/
"""
START_POSTGRES = """
if [ ! -f "$PGDATA/PG_VERSION" ]; then
    initdb --no-sync -A trust && pg_ctl -w -o "-c listen_addresses=" start
    find /docker-entrypoint-initdb.d -name '*.sql' -exec psql -f {} ';'
    sleep 1 && pg_ctl -w stop
fi
exec "$@"
"""
SERVERS = {
    "postgres": 'ENV PGDATA=/srv/pg\nVOLUME /srv/pg\nEXPOSE 5432\nUSER postgres\n'
                'ENTRYPOINT ["sh", "-e", "/usr/local/bin/start-postgres"]\nCMD ["postgres"]\n',
    "redis": 'WORKDIR /data\nUSER redis\nCMD ["redis-server"]\n',
}


def stand_in(world, image, name):
    """The tag of "dev", "postgres" or "redis". It lasts for the run."""
    run = image.split("-keeper")[0]
    tag = f"{run}-{name}:1"
    if name == "dev":
        files = {"Dockerfile": DEV.format(tools=tools_of(world.engine, image))}
    else:
        files = {"Dockerfile": DATABASES.format(dev=stand_in(world, image, "dev")) + SERVERS[name],
                 "start-postgres": START_POSTGRES}
    with (scratch_folder(run) / f"stand-in-{name == 'dev'}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not world.engine.image(tag):
            world.engine.build(tag, files)
    return tag


class Project:
    """A repository, and the commands that use its file."""

    def __init__(self, world, config, files=None, name="app"):
        self._world = world
        text = config if isinstance(config, str) else json.dumps(config)
        self.folder = make_repository(world, name,
                                      {".devcontainer/devcontainer.json": text, **(files or {})})

    def write(self, path, content):
        text = content if isinstance(content, str) else json.dumps(content)
        return self._world.write(self.folder / path, text)

    def configure(self, config):
        self.write(".devcontainer/devcontainer.json", config)

    def run(self, command, *arguments, **options):
        return self._world.run(*command.split(), FLAG, *arguments,
                               **{"cwd": self.folder, **options})

    def json(self, command, *arguments, **options):
        return json.loads(self.run(command, "--json", *arguments, **options).stdout)

    def up(self, *arguments, **options):
        return self.run("up", "--no-attach", *arguments, **options)

    def sh(self, script, **options):
        return self.run("exec", "sh", "-ec", script, **options).stdout.strip()

    def show(self, **options):
        return self._world.json("devcontainer", "show", "--json", cwd=self.folder, **options)

    def refused(self, status, **options):
        """What `devcontainer show` says of a file that it does not take."""
        return self._world.run("devcontainer", "show", cwd=self.folder, status=status,
                               **options).stderr

    def inspect(self):
        return self._world.engine.container(self.json("status")["container"])


def dropped(shown):
    return "\n".join(f"{row['property']}: {row['reason']}" for row in shown["dropped"])


def tar_of(files, mode="w"):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode=mode) as tar:
        for path, text in files.items():
            member = tarfile.TarInfo(path)
            member.size = len(text.encode())
            tar.addfile(member, io.BytesIO(text.encode()))
    return archive.getvalue()


def feature_files(name, script="", **metadata):
    return {"devcontainer-feature.json": json.dumps({"id": name, "version": "1.0.0", **metadata}),
            "install.sh": f"#!/bin/sh\nset -e\necho {name} >>/installed\n{script}\n"}


def digest(content):
    return "sha256:" + hashlib.sha256(content).hexdigest()


class Registry:
    """On loopback. Like ghcr.io it wants an anonymous token, and redirects blobs. With a
    login, the base64 of USER:PASSWORD, it gives the token only for that."""

    TOKEN = "anonymous-token"

    def __init__(self, tls_folder=None, login=None):
        self.files, self.requests, self._login = {}, [], login
        registry = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                status, headers, body = registry._answer(self.path, self.headers)
                self.send_response(status)
                for name, value in {**headers, "Content-Length": len(body)}.items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(body if self.command == "GET" else b"")

            do_HEAD = do_GET

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.host = f"localhost:{self._server.server_port}"
        self.url = f"http{'s' if tls_folder else ''}://{self.host}"
        if tls_folder:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificates.issue(tls_folder, "localhost"))
            self._server.socket = context.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def _answer(self, path, headers):
        self.requests.append((path, headers["Authorization"]))
        if path.startswith("/token?"):
            if self._login and headers["Authorization"] != f"Basic {self._login}":
                return 401, {}, b'{"errors": [{"code": "UNAUTHORIZED", "message": "log in first"}]}'
            return 200, {}, json.dumps({"token": self.TOKEN}).encode()
        if path.startswith("/v2/") and headers["Authorization"] != f"Bearer {self.TOKEN}":
            return 401, {"WWW-Authenticate": f'Bearer realm="{self.url}/token",service="here",'
                                             'scope="repository:any:pull"'}, b"{}"
        if "/blobs/" in path:
            return 307, {"Location": "/store/" + path.rsplit("/", 1)[1]}, b""
        if path not in self.files:
            return 404, {}, b"{}"
        kind = json.loads(self.files[path])["mediaType"] if "/manifests/" in path else "any/thing"
        return 200, {"Content-Type": kind}, self.files[path]

    def _store(self, kind, content):
        self.files[f"/store/{digest(content)}"] = content
        return {"mediaType": kind, "digest": digest(content), "size": len(content)}

    def _publish(self, name, tag, kind, config, layer):
        manifest = json.dumps({"schemaVersion": 2, "mediaType": kind, "config": config,
                               "layers": [layer]}).encode()
        for version in (tag, digest(manifest)):
            self.files[f"/v2/{name}/manifests/{version}"] = manifest
        return digest(manifest)

    def add_feature(self, name, files, tag="1"):
        """Returns the manifest's digest."""
        return self._publish(name, tag, "application/vnd.oci.image.manifest.v1+json",
                             self._store("application/vnd.devcontainers", b"{}"),
                             self._store("application/vnd.devcontainers.layer.v1+tar",
                                         tar_of(files)))

    def add_image(self, name, files, architecture="amd64", **config):
        layer = tar_of(files)
        whole = {"architecture": architecture, "os": "linux", "config": config,
                 "rootfs": {"type": "layers", "diff_ids": [digest(layer)]}}
        self._publish(name, "1", "application/vnd.docker.distribution.manifest.v2+json",
                      self._store("application/vnd.docker.container.image.v1+json",
                                  json.dumps(whole).encode()),
                      self._store("application/vnd.docker.image.rootfs.diff.tar.gzip", layer))
        return f"{self.host}/{name}:1"
