"""The settings file and the environment, and what mounts and limits they give."""
import re
import socket

import pytest

from support.observe import assert_says, doctor, inspect, on_engine
from support.places import CHECKOUT
from support.traits import traits

pytestmark = pytest.mark.once


def mounts(world, **options):
    return {mount["target"]: mount["source"]
            for mount in doctor(world, **options)["layout"]["mounts"]}


def test_the_environment_beats_the_file_which_beats_the_defaults(bare_world):
    world = bare_world
    world.write(world.settings_file,
                f"\ufeff# Mine\r\nexport SANDBOX_LOGIN = '{world.login}-file'  # why\r\n"
                'SANDBOX_MOUNT_CODEX=\r\nSANDBOX_MOUNT_A="tmpfs /from-file"\r\n')
    found = mounts(world)
    assert found["/workspace/home/.claude"] == f"{world.login}-file-claude"
    assert "/from-file" in found and "/workspace/home/.codex" not in found

    found = mounts(world, env={"SANDBOX_LOGIN": f"{world.login}-ENV",
                               "SANDBOX_MOUNT_A": "tmpfs /from-env"})
    assert found["/workspace/home/.claude"] == f"{world.login}-env-claude"
    assert "/from-env" in found and "/from-file" not in found

    other = world.write(world.home / "other.env", "SANDBOX_HOME_DIR=$SANDBOX_WORKSPACE/my-home\n")
    found = mounts(world, env={"SANDBOX_CONFIG": other, "SANDBOX_WORKSPACE": "oss"}, cwd=world.root)
    assert found["/workspace/home"] == str(world.workspace / "my-home")
    assert "/from-file" not in found


@pytest.mark.parametrize("line, cause", [
    ("SANDBOX_GIT_NAME=$(touch ran)", "never executed"),
    ("SANDBOX_GIT_NAME=`touch ran`", "never executed"),
    ("touch ran", "not NAME=value"),
    ("SANDBOX_MEMROY=4g", "no such setting"),
    ("SANDBOX_MEMORY=lots", "512m or 4g"),
    ("SANDBOX_MOUNT_X=bind /only-one", "bind SOURCE TARGET"),
    ("SANDBOX_GITHUB_API=http://github.invalid", "only on loopback"),
])
def test_a_mistake_in_the_file_is_named_with_its_line(bare_world, line, cause):
    world = bare_world
    world.write(world.settings_file, f"# A comment\n\n{line}\n")
    for command in (["up"], ["exec", "true"]):
        assert_says(world.run(*command, status=2), f"{world.settings_file}:3", cause)
    assert not list(world.workspace.iterdir()) and not on_engine(world)


def test_a_line_that_has_no_effect_gets_a_warning(bare_world):
    world = bare_world
    world.write(world.settings_file, f"GH_TOKEN={world.account.token}\nSANBOX_CPUS=2\n"
                                     "SIZE=4\nSANDBOX_MEMORY=${SIZE}g\n")
    result = world.run("account")
    assert re.findall(r"warning: \S+:(\d): (\w+)", result.stderr) == [
        ("1", "GH_TOKEN"), ("2", "SANBOX_CPUS")]
    assert world.account.token not in result.stderr


def test_a_settings_file_that_cannot_be_used_is_an_error(bare_world):
    world = bare_world
    huge = world.write(world.home / "huge.env", "# Padding\n" * 30000)
    for path, cause in [(world.home / "missing.env", "No such file"), (world.home, "directory"),
                        (huge, "limit")]:
        assert_says(world.up(env={"SANDBOX_CONFIG": path}, status=2), path, cause)
    writable = world.write("mounts.env", "")
    assert_says(world.up(env={"SANDBOX_CONFIG": writable}, status=77), "the sandbox can write")


def test_the_users_mounts_hosts_and_limits_apply(world):
    world.write(world.home / "my data/file", "data")
    (world.home / "out").mkdir()
    world.write(world.settings_file, """
        DATA="~/my data"
        SANDBOX_MOUNT_DATA="bind $DATA /data ro"
        SANDBOX_MOUNT_FILE="bind '~/my data/file' ~/.config/tool/rc ro"
        SANDBOX_MOUNT_OUT=bind ~/out /out
        SANDBOX_MOUNT_CACHE="volume $SANDBOX_LOGIN-cache /cache"
        SANDBOX_MOUNT_FAST="tmpfs /workspace/oss/fast"
        SANDBOX_HOSTS="db.test:192.0.2.7, six.test:2001:db8::7"
        SANDBOX_MEMORY=512m
        SANDBOX_CPUS=0.75
    """)
    assert world.sh("""
        cat /data/file ~/.config/tool/rc; echo
        sudo touch /data/new 2>&- || echo read-only
        touch /out/made /cache/made fast/made
        grep -w -e db.test -e six.test /etc/hosts | cut -f1
    """).split() == ["datadata", "read-only", "192.0.2.7", "2001:db8::7"]
    assert (world.home / "out/made").exists() and not (world.workspace / "fast/made").exists()
    assert world.engine.volume(f"{world.login}-cache")
    config = inspect(world)["HostConfig"]
    if not traits()["no cgroups"]:  # where Podman drops every limit
        assert (config["Memory"], config["NanoCpus"], config["PidsLimit"]) == (
            512 << 20, 750_000_000, 4096)


def test_a_mount_that_would_bring_the_host_in_is_refused(bare_world):
    world = bare_world
    world.write(world.home / ".gitconfig", "")
    world.write(world.home / ".config/gh/hosts.yml", "")
    with socket.socket(socket.AF_UNIX) as agent:
        agent.bind(str(world.root / "run/agent"))
    world.env["SSH_AUTH_SOCK"] = world.root / "run/agent"
    for source, cause in [("~", "home folder"), ("~/.gitconfig", "git identity"),
                          ("~/.config/gh", "gh logins"), ("~/.local", "own state"),
                          (world.root / "run", "SSH agent"), (world.root / "run/agent", "socket")]:
        assert_says(world.up(env={"SANDBOX_MOUNT_X": f"bind {source} /x ro"}, status=77),
                    "SANDBOX_MOUNT_X", "refusing", cause)
    assert not on_engine(world)


def test_every_setting_is_documented(bare_world):
    def names(text):
        return set(re.findall(r"\bSANDBOX_[A-Z_]*[A-Z]\b", text))

    shown = bare_world.run("help", "settings").stdout
    assert shown == (CHECKOUT / "mounts.env").read_text()
    known = names(shown) | names((CHECKOUT / "src/config/setting_table.c").read_text())
    assert known - names((CHECKOUT / "docs/reference.md").read_text()) == set()
