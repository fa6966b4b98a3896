"""Each probe of `sandbox verify` holds on a fresh sandbox, and fails when its wall is broken."""
import os
import shutil
import socket

import pytest

from support.observe import walls_not_holding
from support.repositories import git, make_repository
from support.wait import wait_until

DEAD = "gho_SandboxPlaceholder" + "0" * 18


def furnish(world):
    """Gives every wall something to protect."""
    world.use_checkout()
    world.write(".envrc", "SECRET=1\n")
    app = make_repository(world, "app", untracked={".mcp.json": "{}"})
    git(world, app, "worktree", "add", "-q", "../linked")
    make_repository(world, world.root / "projects/work")


def rebuild_container(world, change):
    """Replaces the container with one that the tool would not have made, and sets that up."""
    made = world.engine.container(world.container)
    config = {**made["Config"], "HostConfig": made["HostConfig"]}
    change(config)
    world.engine.call("DELETE", f"/containers/{world.container}", force=1)
    world.engine.call("POST", "/containers/create", config, name=world.container)
    world.engine.start(world.container)
    wait_until(lambda: "ready" in world.engine.logs(world.container)[0], "PID 1")
    shutil.rmtree(world.state / "starts")  # or `up` would notice, and replace it
    world.up()


def test_every_wall_holds_and_probing_leaves_nothing(world):
    furnish(world)
    assert "not up" in world.run("verify", status=1).stderr
    world.up()

    def traces():
        return (world.sh("sudo find /run /tmp /etc /workspace/home | sort"),
                sorted((str(path), path.lstat().st_mtime_ns) for path in world.root.rglob("*")),
                len(world.github.requests))

    before = traces()
    lines = world.run("verify").stdout.splitlines()
    assert traces() == before
    assert len(lines) == 15 and all(line.split()[1] == "holds" for line in lines)
    assert not [line for line in lines if "(0 probed" in line]


@pytest.mark.once
def test_walls_that_are_off_by_choice(world):
    world.env.update(SANDBOX_REFUSE_PATTERNS="", SANDBOX_HIDE="")
    world.up()
    off = [wall["name"] for wall in world.json("verify", "--json")["walls"]
           if wall["state"] == "off by choice"]
    assert off == ["guard", "hidden-files"]


@pytest.mark.once
def test_walls_broken_from_inside(world):
    work = world.add_account("-work")
    world.up()
    world.up(env={"GH_TOKEN": work.token}, status=77)
    listen = "python3 -c 'import socket, sys; socket.socket(socket.AF_UNIX).bind(sys.argv[1])'"
    hosts = "~/.config/gh/hosts.yml"
    for wall, breach, undo in [
        ("identity", f"echo '  oauth_token: {work.token}' >>{hosts}", f"sed -i '$d' {hosts}"),
        ("identity", f"echo '  oauth_token: made-up' >>{hosts}", f"sed -i '$d' {hosts}"),
        ("identity", f"sed -i '1i\\  oauth_token: {DEAD}\\n  oauth_token: {work.token}' {hosts}",
         f"sed -i 1,2d {hosts}"),
        ("git-identity",
         "echo -e '[author]\\nemail=a@work.test' | sudo tee -a /etc/sandbox/gitconfig",
         "sudo sed -i '$d' /etc/sandbox/gitconfig"),
        ("secrets-tmpfs", "touch /run/secrets/left", "rm /run/secrets/left"),
        ("sockets", f"{listen} /tmp/vscode-ssh-auth-1.sock", "rm /tmp/vscode-*"),
        ("sockets", f"sudo {listen} /run/docker.sock", "sudo rm /run/docker.sock"),
        ("forwarding", "git config --global credential.helper '!node /tmp/vscode.js'",
         "git config --global --unset credential.helper"),
        ("forwarding", "git config --global credential.https://gitlab.test.helper own; "
         "git config --global credential.https://github.com.helper other",
         "git config --global --unset credential.https://github.com.helper"),
        ("forwarding", "SSH_AUTH_SOCK=/x sleep 600 & until pgrep -x sleep; do :; done",
         "pkill sleep"),
        ("guard", "MY_IDEOGRAM_KEY=1 sleep 600 & until pgrep -x sleep; do :; done", "pkill sleep"),
    ]:
        world.sh(breach)
        assert walls_not_holding(world) == {wall}, breach
        world.sh(undo)
    assert walls_not_holding(world) == set()


@pytest.mark.once
@pytest.mark.parametrize("strict", ["0", "1"])
def test_files_that_the_host_replaces_are_seen_and_repaired(world, strict):
    furnish(world)
    world.env["SANDBOX_STRICT"] = strict
    world.up()
    replaced = [("hidden-files", ".envrc"), ("git-hooks", "app/.git/hooks"),
                ("launcher", "sandbox"), ("run-records", "learnings-inbox/headless-runs")]
    replaced += [("projects", "../projects/work/.git")] if strict == "0" else [
        ("host-settings", "app/.mcp.json"), ("worktrees", "linked/.git"),
        ("git-config", "app/.git/config"), ("git-folders", "app/.git")]
    for wall, path in replaced:
        before = walls_not_holding(world)
        world.host("sh", "-ec", 'mv "$0" "$1"; cp -a "$1" "$0"; rm -r "$1"', path,
                   world.root / "old")
        assert walls_not_holding(world) - before - {"masking"} == {wall}
    world.up()
    assert walls_not_holding(world) == set()


@pytest.mark.root
@pytest.mark.once
def test_a_hidden_file_that_another_spelling_shows(world):
    world.ignore_case()
    world.write(".envrc", "use nix\n")
    assert ".envrc cannot be hidden" in world.up().stderr
    assert world.sh("cat .envrc .ENVRC") == "use nix"
    assert walls_not_holding(world) == {"hidden-files"}


@pytest.mark.transport("socket")
def test_a_socket_of_the_hosts_deep_in_a_mount(world):
    folder = world.write(world.root / "data/a/b/c/d/e/file", "").parent
    world.env["SANDBOX_MOUNT_DATA"] = f"bind {world.root}/data /data"
    world.env["SANDBOX_MOUNT_RUN"] = f"volume {world.login}-run /srv/run"
    listen = "import socket; s = socket.socket(socket.AF_UNIX); s.bind('/srv/run/own'); s.listen()"
    own = world.spawn("exec", "python3", "-uc", f"{listen}; print(); s.accept(); s.accept()")
    own.stdout.readline()
    assert walls_not_holding(world) == set()
    volume = world.engine.call("GET", f"/volumes/{world.login}-run")["Mountpoint"]
    for place in [folder, volume] if os.access(volume, os.W_OK) else [folder]:
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(f"/proc/self/fd/{os.open(place, os.O_PATH)}/engine")
            listener.listen()
            assert "/engine" in world.run("verify", status=1).stdout


@pytest.mark.once
@pytest.mark.not_on("podman", "it cannot make a container from its own description of one")
def test_a_container_with_too_much(world):
    world.up()

    def widen(config):
        config["Env"].append(f"INNOCENT={world.account.token}")
        config["HostConfig"]["CapAdd"].append("NET_RAW")
        config["HostConfig"]["SecurityOpt"] = ["seccomp=unconfined"]
        config["HostConfig"]["Binds"] = [f"{world.home}:/host-home:ro"]

    rebuild_container(world, widen)
    assert walls_not_holding(world) == {"configuration", "capabilities", "host-home", "namespaces"}
