"""The real devcontainer CLI. It calls its makers, so it gets a network with no route out."""
import json
import os
import shutil
import socket
import sys
import threading
from contextlib import suppress
from urllib.parse import urlsplit

import pytest

from support.observe import inspect
from support.places import CHECKOUT, provided

pytestmark = pytest.mark.once

# The first program in the new network: it brings loopback up, and hands out a listener there.
DOORMAN = """
import fcntl, os, socket, struct, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))  # SIOCSIFFLAGS, IFF_UP
assert len(open("/proc/net/route").readlines()) <= 1, "there is a route out"
listener = socket.create_server(("127.0.0.1", int(sys.argv[2])))
socket.send_fds(socket.socket(fileno=int(sys.argv[1])), [b"."], [listener.fileno()])
os.execv(sys.argv[3], sys.argv[3:])
"""
LOOK = """
id; pwd; echo $HOME; tr '\\0' ' ' </proc/1/cmdline; echo
git var GIT_AUTHOR_IDENT | sed 's/>.*//'; gh auth token
awk '{ print $5, substr($6, 1, 2) }' /proc/self/mountinfo; ls /sys/class/net
echo "proxy ${HTTPS_PROXY-}"; sudo -n true 2>/dev/null && echo sudo || echo no sudo
"""


def copy(source, sink):
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)
        sink.shutdown(socket.SHUT_WR)


def lead_to_mock(hatch, port):
    with suppress(OSError, IndexError):
        listener = socket.socket(fileno=socket.recv_fds(hatch, 1, 1)[1][0])
        while True:
            ends = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
            for pair in (ends, ends[::-1]):
                threading.Thread(target=copy, args=pair, daemon=True).start()


def devcontainer(world, folder, verb, *arguments, **options):
    """As an editor starts it: with none of the shell's settings. Only GitHub's mock is in reach."""
    port = urlsplit(world.github.url).port
    ours, theirs = socket.socketpair()
    threading.Thread(target=lead_to_mock, args=(ours, port), daemon=True).start()
    unshare = ["unshare", "--net"] + ["--map-current-user", "--keep-caps"] * (os.geteuid() != 0)
    env = {name: None for name in world.env if name.startswith("SANDBOX_")}
    with theirs:
        return world.host(
            *unshare, sys.executable, "-c", DOORMAN, str(theirs.fileno()), str(port),
            shutil.which("node"), provided("SANDBOX_TEST_DEVCONTAINER"), verb,
            "--docker-path", shutil.which("docker"), "--workspace-folder", folder, *arguments,
            pass_fds=[theirs.fileno()], env=env, **options)


@pytest.mark.parametrize("settings", [{}, {"SANDBOX_STRICT": "1"}], ids=["open", "strict"])
def test_it_brings_up_the_very_sandbox(world, settings):
    world.env.update(settings, SANDBOX_PIDS="777", SANDBOX_MOUNT_MORE="tmpfs /more")
    world.run("devcontainer")
    world.host("git", "init", "-q", "cloned-later")
    result = json.loads(devcontainer(world, world.workspace, "up").stdout)
    container = inspect(world)
    assert container["Id"].startswith(result["containerId"])
    assert container["HostConfig"]["PidsLimit"] == 777

    seen = devcontainer(world, world.workspace, "exec", "bash", "-c", LOOK).stdout.strip()
    assert seen == world.sh(LOOK)
    for line in ("/usr/local/bin/sandbox-entrypoint --serve ", "/more rw",
                 "/workspace/oss/cloned-later/.git/hooks " + ("ro" if settings else "rw"),
                 "no sudo" if settings else "sudo"):
        assert line in seen.splitlines()
    assert f"+{world.login}@users.noreply.github.com" in seen
    assert (world.account.token in seen, "\neth0\n" in seen) == (not settings, not settings)
    world.run("verify")
    world.sh("echo >>.devcontainer/devcontainer.json", status=1 if settings else 0)
    reported = ".devcontainer/devcontainer.json" in world.run("audit", status=None).stdout
    assert reported == (not settings)


def test_it_cannot_make_a_container_without_the_walls(world):
    world.run("devcontainer")
    result = devcontainer(world, world.workspace, "up", "--remove-existing-container", status=1)
    assert "sandbox up --recreate" in result.stdout
    assert not [found for found in world.engine.containers()
                if found["Labels"].get("devcontainer.local_folder") == str(world.workspace)]


def test_the_projects_own_file_works_from_any_checkout(world):
    checkout = world.use_checkout()
    for part in (".devcontainer", "bin"):
        shutil.copytree(CHECKOUT / part, checkout / part)
    os.utime(world.binary)
    world.write(world.settings_file, "".join(
        f"{name}={value}\n" for name, value in world.env.items()
        if name.startswith("SANDBOX_") and name != "SANDBOX_WORKSPACE"))
    devcontainer(world, checkout, "up")
    seen = devcontainer(world, checkout, "exec", "bash", "-c", LOOK).stdout
    assert "\n/workspace/oss/sandbox ro\n" in seen and world.account.token in seen
