"""The token reaches gh and git inside, and is nowhere else."""
import json
import time
from contextlib import suppress
from pathlib import Path

import pytest

from support.engine_proxy import EngineProxy
from support.observe import files_in, inspect, token_inside
from support.wait import wait_until

REGULAR_FILES = 'for path; do if [ -f "$path" ]; then cat "$path"; fi; done'


def command_lines():
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            yield path.read_bytes()


def writable_layer(world):
    changes = world.engine.call("GET", f"/containers/{world.container}/changes")
    paths = [change["Path"] for change in changes]
    # What lay beneath these mounts could not be read from inside.
    assert not [path for path in paths if path.startswith(("/run/secrets/", "/workspace/home/"))]
    return world.engine.exec(world.container, "sh", "-c", REGULAR_FILES, "sh", *paths,
                             User="0").stdout


def events_of(world):
    """A busy Podman stops at `until` even if it has not yet read that far."""
    filters = json.dumps({"container": [world.container]})
    return wait_until(lambda: world.engine.raw("GET", "/events", since=1, filters=filters,
                                               until=int(time.time()) + 2), "its events")


def test_the_token_is_in_ghs_volume_and_nowhere_else(world):
    engine, token = world.engine, world.account.token
    started = world.up(env={"GH_TOKEN": token})
    assert token_inside(world) == token
    assert world.sh("stat -c %a ~/.config/gh/hosts.yml; stat -fc %T /run/secrets; "
                    "ls -A /run/secrets").split() == ["600", "tmpfs"]
    running = world.spawn("exec", "sh", "-c", "echo running; exec sleep 600",
                          env={"GH_TOKEN": token})
    assert running.stdout.readline() == "running\n"

    layer = writable_layer(world)
    assert world.account.noreply in layer
    places = {
        "the output of up": started.stdout + started.stderr,
        "doctor": world.run("doctor").stdout,
        "argv": list(command_lines()),
        "gh's argv": world.gh.calls,
        "inspect": json.dumps(inspect(world)),
        "logs": engine.logs(world.container),
        "events": events_of(world),
        "the image": [engine.image(world.image),
                      engine.call("GET", f"/images/{world.image}/history")],
        "the writable layer": layer,
        "the environment inside": world.sh("env; sudo env"),
    }
    assert world.container in str(places["events"])
    world.run("down")
    places["the host"] = files_in(world.workspace, world.home, world.root / "tmp",
                                  world.root / "run")
    assert [name for name, content in places.items() if token in str(content)] == []


@pytest.mark.once
def test_the_build_never_gets_the_token_so_no_layer_has_it(world):
    with EngineProxy(world.engine, world.root / "e.sock") as proxy:
        world.run("rebuild", env={"GH_TOKEN": world.account.token, "DOCKER_HOST": proxy.host})
    assert b"ENTRYPOINT" in proxy.relayed
    assert world.account.token.encode() not in proxy.relayed


@pytest.mark.once
@pytest.mark.parametrize("mount", ["SANDBOX_MOUNT_SECRETS", "SANDBOX_MOUNT_GH"])
def test_without_its_mount_the_token_is_not_written_to_a_disk(world, mount):
    result = world.up(env={mount: ""}, status=77)
    assert "refusing" in result.stderr and mount in result.stderr
    assert not inspect(world)
    assert world.account.token not in str(files_in(world.workspace))


def test_a_push_to_an_ssh_remote_goes_over_https_with_the_token(world, git_server):
    repository = f"{world.login}/notes"
    git_server.create(repository, private=True)
    world.sh(f"""
        git clone git@github.com:{repository}.git
        cd notes
        git commit --allow-empty -m Hello
        git push
        git remote add long ssh://git@github.com/{repository}
        git push -u long main:other
    """)
    account = f"Test Account <{world.account.noreply}>"
    assert git_server.git(repository, "log", "-1", "--format=%s|%an <%ae>|%cn <%ce>") == (
        f"Hello|{account}|{account}")
    assert git_server.git(repository, "branch", "--format=%(refname:short)") == "main\nother"
    assert {request["login"] for request in git_server.requests
            if request["method"] == "POST" and request["status"] == 200} == {world.login}
    assert world.account.token not in str(files_in(world.workspace))
