"""Attaching with the real ssh, sftp and rsync."""
import socket
import subprocess

import pytest

from support.observe import assert_says, walls_not_holding
from support.repositories import make_repository
from support.scratch import Scratch
from support.wait import wait_until
from test_ports import SERVE, assert_answers, free_ports


class Client:
    """It has only what a desktop app would: the block, a home and a short path."""

    def __init__(self, world, *flags, before=""):
        self._world = world
        block = world.run("ssh-config", *flags).stdout
        self.host = block.split()[1]
        self.config = world.write(world.home / ".ssh/config", before + block)
        self.env = {name: None for name in world.env
                    if name.startswith(("SANDBOX", "DOCKER", "XDG"))}
        self.env["PATH"] = "/usr/bin:/bin"

    def run(self, program, *arguments, env=None, **options):
        return self._world.host(program, "-F", self.config, *arguments,
                                env={**self.env, **(env or {})}, **options)

    def sh(self, script, *flags, **options):
        return self.run("ssh", *flags, self.host, script, **options).stdout.strip()

    def terminal(self, *flags):
        return self._world.terminal("-F", self.config, *flags, self.host, program="ssh",
                                    env=self.env)


@pytest.mark.parametrize("user", ["own", pytest.param("other", marks=pytest.mark.root)])
def test_commands_files_a_terminal_and_a_local_forward(world, user):
    if user == "other":
        world.become(65534, 65534)
    world.env["SANDBOX_NETWORK"] = "allowlist"
    client = Client(world)
    assert client.sh("git config user.email; id -u; pwd; echo $HTTPS_PROXY; exit 3",
                     status=3).split() == [world.account.noreply, world.sh("id -u"),
                                           "/workspace/home", "http://127.0.0.1:3128"]
    source = world.write("../files/a b", "x" * (3 << 20))
    client.run("sftp", "-b-", client.host, input=f'put "{source}" /workspace/oss/by-sftp\n')
    world.host("rsync", "-a", "-e", f"ssh -F {client.config}", f"{source.parent}/",
               f"{client.host}:/workspace/oss/by-rsync", env=client.env)
    for copy in ("by-sftp", "by-rsync/a b"):
        assert (world.workspace / copy).read_text() == source.read_text()

    world.run("down")
    port, = free_ports(1)
    shell = client.terminal("-L", f"{port}:localhost:3000")
    shell.expect(rf"{world.login}@sandbox\S*/workspace/oss")
    world.sh(SERVE)
    assert_answers(port)
    shell.type("tmux new -d -s kept; exit 4")
    assert shell.wait() == 4
    wait_until(lambda: not world.sh("ls /run/sandbox/ssh"), "the keys to go")
    assert world.sh("tmux ls -F '#S'") == "kept"


@pytest.mark.once
def test_nothing_of_the_hosts_is_forwarded_and_the_guard_and_rules_apply(world):
    path = world.root / "run/agent"
    agent = subprocess.Popen(["ssh-agent", "-D", "-a", path], stdout=subprocess.DEVNULL)
    try:
        wait_until(path.exists, "the agent")
        world.env["SANDBOX_BLOCK"] = "gh"
        client = Client(world, before="Host *\n ForwardAgent yes\n SendEnv *\n")
        env = {"SSH_AUTH_SOCK": path, "GITHUB_TOKEN": "work", "DISPLAY": ":0"}
        probe = "echo [$SSH_AUTH_SOCK$GITHUB_TOKEN$DISPLAY]; ssh-add -l; echo $?"
        for flags in ([], ["-A", "-o", f"IdentityAgent={path}", "-o", "SetEnv=GITHUB_TOKEN=work"]):
            assert client.sh(probe, *flags, env=env).split() == ["[]", "2"]
        with socket.create_server(("127.0.0.1", 0)) as service:
            for forward in (f"9999:localhost:{service.getsockname()[1]}", f"/tmp/agent:{path}"):
                client.sh("true", "-o", "ExitOnForwardFailure=yes", "-R", forward, status=255)
        client.sh("gh --version", status=126)
        assert not walls_not_holding(world)

        # The client's own side, which root inside cannot change.
        for line in (f"RemoteForward /tmp/agent {path}", f"ForwardAgent {path}", "ForwardX11 yes"):
            client = Client(world, before=f"Host *\n {line}\n")
            assert_says(client.run("ssh", client.host, "true", env=env, status=255),
                        "refusing", line.split()[0])
        world.env["SANDBOX_ENV_ALLOWLIST"] = "IDEOGRAM_*"
        client = Client(world)
        assert_says(client.run("ssh", client.host, "true", env={"IDEOGRAM_KEY": "x"}, status=255),
                    "refusing IDEOGRAM_KEY")
    finally:
        agent.kill()
        agent.wait()


@pytest.mark.once
def test_a_strict_scratch_sandbox_is_reached_too(world):
    world.env["SANDBOX_STRICT"] = "1"
    box = Scratch(world, make_repository(world, "app"))
    client = Client(world, "--in", box.id)
    assert client.host == box.container
    assert client.sh("cat /workspace/project/README; tty", "-tt").split()[0] == "hello"
