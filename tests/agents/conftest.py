"""The real CLIs, which try to reach their makers, in a network namespace with only loopback."""
import json
import os
from pathlib import Path

import pytest

from functional.conftest import (engine, image, pytest_addoption, pytest_configure,  # noqa: F401
                                 pytest_generate_tests, world)
from support import certificates
from support.git_server import GitServer
from support.logins import access_token, log_in
from support.places import SUPPORT, provided
from support.wait import wait_until
from vendors import HOSTS

PROGRAMS = {"claude": "@anthropic-ai/claude-code/cli-wrapper.cjs",
            "codex": "@openai/codex/bin/codex.js", "gemini": "@google/gemini-cli/bundle/gemini.js"}

# Checked at each start, since a sandbox that is made again is back on the engine's network.
LAUNCHER = """#!/bin/sh
if tail -n +2 /proc/net/route | grep -q . || grep -qv ' lo$' /proc/net/ipv6_route; then
    echo 'not started: there is a route out' >&2
    exit 99
fi
exec node /opt/clis/node_modules/{} "$@"
"""


class MocksGitServer(GitServer):
    """The one in the mock's container."""

    def __init__(self, place, name):
        self._engine, self._name, self._logins = place.engine, name, {}
        self.allow(place.account)


class Island:
    """The sandbox, cut off, and a container beside it that has the mock and the host's CLIs."""

    def __init__(self, place, tag):
        self.world, self.engine, self.name = place, place.engine, f"{place.login}-host"
        self._image = tag
        self._clis = provided("SANDBOX_TEST_CLIS")
        for folder in (place.sandbox_home, place.home):
            for name, program in PROGRAMS.items():
                place.write(folder / "bin" / name, LAUNCHER.format(program)).chmod(0o755)
        place.env.update(SANDBOX_HOSTS=" ".join(f"{host}:127.0.0.1" for host in HOSTS),
                         SANDBOX_MOUNT_CLIS=f"bind {self._clis} /opt/clis ro")

    def up(self):
        """Starts the sandbox, and a mock that knows no token."""
        self.engine.call_if_present("DELETE", f"/containers/{self.name}", force=1)
        self.world.up()
        sandbox = self.engine.container(self.world.container)
        for network in sandbox["NetworkSettings"]["Networks"]:
            self.engine.call("POST", f"/networks/{network}/disconnect",
                             {"Container": sandbox["Id"]})
        self._start_mock(NetworkMode=f"container:{sandbox['Id']}")

    def put_behind_gate(self):
        """In place of up. The gate allows only the mock's hosts, and finds them at the mock."""
        self._start_mock(ExtraHosts=[f"{host}:127.0.0.1" for host in HOSTS])
        network, = self.engine.container(self.name)["NetworkSettings"]["Networks"].values()
        self.world.env.update(
            SANDBOX_NETWORK="allowlist", SANDBOX_ALLOW=" ".join(HOSTS),
            SANDBOX_HOSTS=" ".join(f"{host}:{network['IPAddress']}" for host in HOSTS))

    def only_host(self):
        """In place of up, for a test of the host's CLIs alone."""
        self._start_mock(NetworkMode="none", ExtraHosts=[f"{host}:127.0.0.1" for host in HOSTS])

    def _start_mock(self, **network):
        self.engine.create(
            self.name, self._image, Entrypoint=["python3", "/srv/mock_server.py"], Cmd=[], User="0",
            Labels={"sandbox.managed": "0"}, WorkingDir="/tmp",
            Env=["GIT_CONFIG_COUNT=0", "HOME=/root"],
            HostConfig={**network,
                        "Binds": [f"{self._clis}:/opt/clis:ro", f"{self.world.home}:/host"]})
        files = {f"/srv/{host}.pem": certificates.issue(self.world.root / "tmp", host)
                 for host in HOSTS}
        files.update({"/srv/vendors.py": Path(__file__).with_name("vendors.py"),
                      "/srv/api_backend.py": SUPPORT / "api_backend.py",
                      "/srv/mock_server.py": Path(__file__).with_name("mock_server.py"),
                      "/srv/git_backend.py": SUPPORT / "git_backend.py",
                      "/srv/support/logins.py": SUPPORT / "logins.py"})
        self.engine.put_files(self.name, {path: file.read_text() for path, file in files.items()})
        self.engine.start(self.name)
        wait_until(lambda: "listening" in self.engine.logs(self.name)[0], "the mock")
        self.git_server = MocksGitServer(self.world, self.name)

    def on_host(self, *command):
        bundle = "/etc/ssl/certs/ca-certificates.crt"
        return self.engine.exec(
            self.name, "env", "-i", "HOME=/host", "PATH=/host/bin:/usr/local/bin:/usr/bin",
            f"SSL_CERT_FILE={bundle}", f"NODE_EXTRA_CA_CERTS={bundle}", "timeout", "120", *command,
            User=f"{os.getuid()}:{os.getgid()}")

    def tell_mock(self, path, **fields):
        told = self.on_host("curl", "-fsS", f"https://{HOSTS[0]}/{path}", "-d", json.dumps(fields))
        assert told.returncode == 0, told

    def log_in(self, provider, login):
        """On the host, with tokens that the mock accepts."""
        tokens = login.get("claudeAiOauth") or login.get("tokens") or login
        self.tell_mock("issue", access=access_token(login),
                       refresh=tokens.get("refreshToken") or tokens["refresh_token"])
        return log_in(self.world, provider, login)

    def requests(self, part=""):
        """Those so far that have part in their URL."""
        lines = self.engine.exec(self.name, "cat", "/srv/vendor-requests").stdout.split("\n")[:-1]
        return [request for request in map(json.loads, lines) if part in request["url"]]


@pytest.fixture
def island(world, image):  # noqa: F811
    return Island(world, image)
