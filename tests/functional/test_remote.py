"""Engines on other machines, over TLS and over ssh."""
import hashlib
import json
import os
import shutil
import signal
import socket
from pathlib import Path

import pytest

from support.far_machine import FarMachine, make_client_certificate
from support.observe import assert_says, doctor, on_engine
from support.repositories import git, make_repository
from support.scratch import Scratch
from support.wait import wait_until


@pytest.fixture
def far(world, image):
    world.env["SANDBOX_TRANSPORT"] = None
    with FarMachine(world, image) as machine:
        yield machine


def add_context(world, name, host, certificates=None, **settings):
    """Returns the variables that choose it."""
    digest = hashlib.sha256(name.encode()).hexdigest()
    world.write(world.home / f".docker/contexts/meta/{digest}/meta.json",
                json.dumps({"Name": name, "Endpoints": {"docker": {"Host": host, **settings}}}))
    if certificates:
        shutil.copytree(certificates, world.home / f".docker/contexts/tls/{digest}/docker")
    return {"DOCKER_HOST": None, "DOCKER_CONTEXT": name}


def test_an_address_can_smuggle_nothing_to_ssh(bare_world):
    world = bare_world
    world.write(world.root / "bin/ssh", f"#!/bin/sh\ntouch {world.root}/ran\n").chmod(0o755)
    for address in ("ssh://-oProxyCommand=id", "ssh://-l@far.invalid", "ssh://far.invalid:-1",
                    "ssh://far.invalid/run/$(id)", "ssh://a b@far.invalid", "ssh://", "fd://3",
                    "ssh://me:hunter2@far.invalid"):
        result = world.run("list", env={"DOCKER_HOST": address}, status=1)
        assert_says(result, "DOCKER_HOST names no engine", "ssh://[USER@]HOST")
        assert "hunter2" not in result.stderr
    assert not (world.root / "ran").exists()


def test_no_ssh_is_run_from_the_workspace(bare_world):
    world = bare_world
    world.write("bin/ssh", f"#!/bin/sh\n: >{world.root}/ran\n").chmod(0o755)
    env = {"DOCKER_HOST": "ssh://far.invalid", "PATH": world.workspace / "bin"}
    assert_says(world.run("list", env=env, status=1), "no ssh on the PATH", "Install")
    assert not (world.root / "ran").exists()


@pytest.mark.root
@pytest.mark.once
def test_tls_is_verified_both_ways_and_never_left_out(world, far):
    host, tls = far.over_tls["DOCKER_HOST"], far.over_tls
    far.engine.call("POST", "/volumes/create", {
        "Name": "far-gh", "Labels": {"sandbox.managed": "1", "sandbox.login": "far"}})
    for env in (tls, add_context(world, "far", f"{host}:2376", far.certificates)):
        assert [row["login"] for row in world.json("list", "--json", env=env)] == ["far"]

    with socket.create_server((far.near_address, 0)) as plain:
        plain.setblocking(False)
        elsewhere = "tcp://%s:%d" % plain.getsockname()
        for env, cause in [
            ({"DOCKER_HOST": elsewhere}, "without encryption"),
            (add_context(world, "plain", elsewhere), "without encryption"),
            ({"DOCKER_HOST": elsewhere, "DOCKER_TLS": "1"}, "without verifying"),
            (add_context(world, "lax", elsewhere, SkipTLSVerify=True), "without verifying"),
        ]:
            assert_says(world.run("list", env=env, status=77), "refusing", cause,
                        "DOCKER_TLS_VERIFY=1", "ssh://")
        with pytest.raises(BlockingIOError):
            plain.accept()

    def failure(folder):
        return world.run("list", env={**tls, "DOCKER_CERT_PATH": folder}, status=1)

    stranger = make_client_certificate(world.root / "stranger")
    assert_says(failure(stranger), host, f"cert.pem and key.pem in {stranger} from an authority")
    shutil.copy(stranger / "cert.pem", stranger / "ca.pem")
    assert_says(failure(stranger), f"must name {far.address}", stranger / "ca.pem")
    shutil.copy(far.certificates / "cert.pem", stranger)
    assert_says(failure(stranger), "the key the certificate's")
    assert_says(failure(world.home), "ca.pem does not exist", "DOCKER_CERT_PATH")
    assert_says(world.run("list", env={**tls, "DOCKER_HOST": f"{host}:1"}, status=1), "in reach")


@pytest.mark.root
@pytest.mark.once
def test_ssh_logs_in_once_and_explains_each_failure(world, far):
    world.env.update(far.over_ssh)
    known = far.known_hosts.read_text()
    far.known_hosts.write_text(f"{far.address} {(far.folder / 'user_key.pub').read_text()}")
    assert_says(world.run("list", status=1), "host key has changed")
    far.known_hosts.write_text("")
    assert_says(world.run("list", status=1), "Host key verification failed", "fingerprint")
    assert not far.logins()

    terminal = world.terminal("list")
    terminal.expect("continue connecting")
    terminal.type("yes")
    terminal.expect("no sandbox on this engine")
    assert terminal.wait() == 0
    assert known.split()[2] in far.known_hosts.read_text()
    assert world.json("list", "--json") == []
    context = add_context(world, "far", far.over_ssh["DOCKER_HOST"] + "/run/docker.sock")
    assert world.json("list", "--json", env=context) == []
    assert far.logins() == 1
    wait_until(lambda: not far.sessions(), "the sessions to end")

    # More at once than one login may carry, and than sshd lets log in at a time.
    for crowded in [world.spawn("list") for _ in range(24)]:
        assert crowded.wait() == 0, crowded.stderr.read()

    for address, *words in [(f"nobody-here@{far.address}", "Permission denied", "ssh-add"),
                            (f"root@{far.address}:1", "Connection refused"),
                            (f"root@{far.address}/no/docker.sock", "Start the engine")]:
        assert_says(world.run("list", env={"DOCKER_HOST": f"ssh://{address}"}, status=1), *words)


@pytest.mark.root
@pytest.mark.once
def test_a_sandbox_that_mounts_the_workspace_points_to_scratch(world, far):
    for env in (far.over_tls, far.over_ssh, {"DOCKER_HOST": far.engine.host}):
        for status, *command in [(1, "up", "--no-attach"), (125, "exec", "true"),
                                 (125, "run-headless", "true")]:
            assert_says(world.run(*command, env=env, status=status), "cannot mount",
                        "sandbox scratch create")
    assert not far.engine.containers() and not on_engine(world)

    report = doctor(world, env=far.over_ssh)
    assert report["layout"]["engine"] == far.over_ssh["DOCKER_HOST"]
    assert report["engine"]["status"] == report["image"]["status"] == "ok"
    assert "scratch" in report["remote"]["cure"]
    assert "mounts" not in report and "container" not in report


@pytest.mark.root
@pytest.mark.once
@pytest.mark.parametrize("way", ["over_tls", "over_ssh"])
def test_scratch_sandboxes_work_there_as_they_do_here(world, far, way):
    repository = make_repository(world, "app", untracked={"draft": "not committed"})
    world.env.update(getattr(far, way))
    box = Scratch(world, repository)
    assert far.engine.container(box.container) and not world.engine.container(box.container)
    assert box.sh("cat draft; echo there >made; git add made; git commit -qm Made") == (
        "not committed")
    walls = world.json("verify", "--json", "--in", box.id)["walls"]
    assert {wall["state"] for wall in walls} == {"holds"}

    # Far more than any buffer on the way holds, in both directions at once.
    bulk = os.urandom(12 << 20)
    assert world.run("exec", "--in", box.id, "cat", input=bulk, text=False).stdout == bulk

    # Ctrl-C reaches the whole foreground group, and must not end what carries the cancellation.
    # A killed caller can only close its end.
    for number, status in [(signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)]:
        caller = world.spawn("exec", "--in", box.id, "sh", "-c", "echo started; exec sleep 999")
        assert caller.stdout.readline() == "started\n"
        os.killpg(caller.pid, number)
        assert caller.wait() == status
        wait_until(lambda: not box.sh("pgrep -x sleep || true"), "the command to end")
    shared = 2 * (way == "over_ssh")  # one to the sandbox, and one to its gate
    wait_until(lambda: far.sessions() == shared, "the other sessions to end")

    (repository / "draft").unlink()
    assert "+there" in box.run("diff").stdout
    box.run("merge")
    assert git(world, repository, "show", f"{box.branch}:made") == "there"
    box.run("destroy")

    result = world.run("run-headless", "--scratch", "sh", "-c", "echo again >once; exit 3",
                       cwd=repository, status=3)
    assert "+again" in Path(result.stdout.strip(), "changes.patch").read_text()
    assert not far.engine.containers() and not far.engine.volumes()
    assert far.logins() == (way == "over_ssh")
    wait_until(lambda: not far.sessions(), "the sessions to end")
