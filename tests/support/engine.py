"""A small Engine API client, so that tests see the engine without going through the product."""
import http.client
import io
import json
import socket
import struct
import subprocess
import tarfile
from contextlib import closing, contextmanager
from urllib.parse import urlencode

from .places import provided
from .wait import wait_until

TIMEOUT = 300


class EngineError(Exception):
    def __init__(self, request, status, body):
        super().__init__(f"{request}: {status} {body.decode(errors='replace').strip()}")
        self.status = status


class UnixConnection(http.client.HTTPConnection):
    def __init__(self, path):
        super().__init__("localhost")
        self.path = path

    def connect(self):
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(TIMEOUT)
        self.sock.connect(self.path)


def split_streams(framed):
    """Returns the stdout and stderr in a multiplexed stream, as text."""
    streams = {1: bytearray(), 2: bytearray()}
    source = io.BytesIO(framed)
    while header := source.read(8):
        stream, length = struct.unpack(">BxxxI", header)
        streams[stream] += source.read(length)
    return tuple(data.decode(errors="replace") for data in streams.values())


def tar_of_texts(files):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for path, text in files.items():
            member = tarfile.TarInfo(path.lstrip("/"))
            member.size = len(text.encode())
            tar.addfile(member, io.BytesIO(text.encode()))
    return archive.getvalue()


class Engine:
    """Paths carry no version, so each engine answers in its newest."""

    def __init__(self, host=None):
        self.host = host or provided("DOCKER_HOST")
        self.socket = self.host.removeprefix("unix://")

    @contextmanager
    def stream(self, method, path, body=None, /, **query):
        """Yields the response as a file. A body is a tar if it is bytes, else sent as JSON."""
        kind = "x-tar" if isinstance(body, bytes) else "json"
        if kind == "json" and body is not None:
            body = json.dumps(body)
        with closing(UnixConnection(self.socket)) as connection:
            connection.request(method, f"{path}?{urlencode(query)}", body,
                               {"Content-Type": f"application/{kind}"})
            response = connection.getresponse()
            if response.status >= 400:
                raise EngineError(f"{method} {path}", response.status, response.read())
            yield response

    def raw(self, method, path, body=None, /, **query):
        with self.stream(method, path, body, **query) as response:
            return response.read()

    def call(self, method, path, body=None, /, **query):
        return json.loads(self.raw(method, path, body, **query).strip() or "null")

    def call_if_present(self, method, path, **query):
        try:
            return self.call(method, path, **query)
        except EngineError as error:
            if error.status != 404:
                raise
            return None

    def container(self, name):
        return self.call_if_present("GET", f"/containers/{name}/json")

    def image(self, name):
        return self.call_if_present("GET", f"/images/{name}/json")

    def volume(self, name):
        return self.call_if_present("GET", f"/volumes/{name}")

    def containers(self):
        return self.call("GET", "/containers/json", all=1)

    def tags(self):
        return [tag for image in self.call("GET", "/images/json")
                for tag in image.get("RepoTags") or []]

    def volumes(self):
        return self.call("GET", "/volumes")["Volumes"] or []

    def build(self, tag, files, **query):
        """As `docker build`, of {path: text}. Returns the image's id."""
        log = self.raw("POST", "/build", tar_of_texts(files), t=tag, forcerm=1, **query)
        assert self.image(tag), log.decode()
        return self.image(tag)["Id"]

    def create(self, name, image, **config):
        self.call("POST", "/containers/create", {"Image": image, **config}, name=name)

    def start(self, container):
        self.call("POST", f"/containers/{container}/start")

    def kill(self, container, signal="KILL"):
        self.call("POST", f"/containers/{container}/kill", signal=signal)

    def logs(self, container):
        return split_streams(self.raw("GET", f"/containers/{container}/logs", stdout=1, stderr=1))

    def run(self, name, image, *command, **config):
        """As `docker run`. The stopped container stays, to be inspected."""
        self.create(name, image, Cmd=command, **config)
        self.start(name)
        status = self.call("POST", f"/containers/{name}/wait")["StatusCode"]
        return subprocess.CompletedProcess(command, status, *self.logs(name))

    def exec(self, container, *command, **config):
        """As a plain `docker exec`."""
        config = {"Cmd": command, "AttachStdout": True, "AttachStderr": True, **config}
        path = "/exec/" + self.call("POST", f"/containers/{container}/exec", config)["Id"]
        output = self.raw("POST", f"{path}/start", {"Detach": False, "Tty": False})
        state = wait_until(lambda: self._ended_exec(path), f"the end of {command}")
        return subprocess.CompletedProcess(command, state["ExitCode"], *split_streams(output))

    def _ended_exec(self, path):
        state = self.call("GET", f"{path}/json")
        return None if state["Running"] or state["ExitCode"] is None else state

    def put_files(self, container, files):
        """Writes {absolute path: text} into a container, owned by root."""
        self.raw("PUT", f"/containers/{container}/archive", tar_of_texts(files), path="/")
