"""Each probe of `sandbox verify` holds on a fresh sandbox, and fails when its wall is broken."""
import json
import shutil

import pytest

from support.repositories import git, make_repository, save_as_an_editor_does
from support.wait import wait_until


def broken(world):
    result = world.run("verify", "--json", status=None)
    walls = json.loads(result.stdout)["walls"]
    names = {wall["name"] for wall in walls if wall["state"] == "broken"}
    assert result.returncode == (1 if names else 0)
    assert world.account.token not in result.stdout + result.stderr
    return names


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
        return (sorted((str(path), path.lstat().st_mtime_ns) for path in world.root.rglob("*")),
                world.sh("sudo find /run /tmp /etc /workspace/home | sort"),
                len(world.github.requests))

    before = traces()
    lines = world.run("verify").stdout.splitlines()
    assert traces() == before
    assert len(lines) == 17 and all(line.split()[1] == "holds" for line in lines)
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
        ("git-identity",
         "echo -e '[author]\\nemail=a@work.test' | sudo tee -a /etc/sandbox/gitconfig",
         "sudo sed -i '$d' /etc/sandbox/gitconfig"),
        ("secrets-tmpfs", "touch /run/secrets/left", "rm /run/secrets/left"),
        ("sockets", f"{listen} /tmp/vscode-ssh-auth-1.sock", "rm /tmp/vscode-*"),
        ("sockets", f"sudo {listen} /run/docker.sock", "sudo rm /run/docker.sock"),
        ("forwarding", "git config --global credential.helper '!node /tmp/vscode.js'",
         "git config --global --unset credential.helper"),
        ("forwarding", "SSH_AUTH_SOCK=/x sleep 600 & until pgrep -x sleep; do :; done",
         "pkill sleep"),
        ("guard", "MY_IDEOGRAM_KEY=1 sleep 600 & until pgrep -x sleep; do :; done", "pkill sleep"),
    ]:
        world.sh(breach)
        assert broken(world) == {wall}, breach
        world.sh(undo)
    assert broken(world) == set()


@pytest.mark.once
def test_files_that_the_host_replaces_are_seen_and_repaired(world):
    furnish(world)
    world.up()
    save_as_an_editor_does(world.workspace / ".envrc", "SECRET=2\n")
    save_as_an_editor_does(world.workspace / "app/.mcp.json", "{ }")
    assert broken(world) == {"hidden-files", "host-settings"}
    world.up()
    assert broken(world) == set()

    for wall, folder in [
        ("git-hooks", "app/.git/hooks"), ("worktrees", "linked/.git"),
        ("git-folders", "app/.git"), ("projects", "../projects/work/.git"),
        ("launcher", "sandbox"), ("run-records", "learnings-inbox/headless-runs"),
    ]:
        before = broken(world)
        world.host("sh", "-ec", 'mv "$0" "$1"; cp -a "$1" "$0"; rm -r "$1"', folder,
                   world.root / "old")
        assert broken(world) - before == {wall}
    world.up()
    assert broken(world) == set()


@pytest.mark.once
@pytest.mark.not_on("podman", "it cannot make a container from its own description of one")
def test_a_container_with_too_much(world):
    world.up()

    def widen(config):
        config["Env"].append(f"INNOCENT={world.account.token}")
        config["HostConfig"]["CapAdd"].append("NET_RAW")
        config["HostConfig"]["Binds"] = [f"{world.home}:/host-home:ro"]

    rebuild_container(world, widen)
    assert broken(world) == {"configuration", "capabilities", "host-home"}
