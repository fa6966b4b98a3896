"""Hosts and engines that the tests cannot run on, each played by a stand-in."""
import base64
import hashlib
import json
import os
import re
import secrets
import shutil
import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path

import pytest

from support import certificates
from support.devcontainers import Project, Registry
from support.engine_proxy import EngineProxy
from support.github import GitHub
from support.macos import act_as_macos, lookups, lost_races
from support.observe import assert_says, doctor, inspect, on_engine, walls_not_holding
from support.places import CHECKOUT
from support.repositories import make_repository
from support.traits import skip_on

pytestmark = pytest.mark.once

DESKTOP = {"OperatingSystem": "Docker Desktop", "KernelVersion": "6.12.0-linuxkit"}
WSL = {**DESKTOP, "KernelVersion": "6.6.87.2-microsoft-standard-WSL2"}
COLIMA = {"KernelVersion": "0-generic"}
SNAP = {"OperatingSystem": "Ubuntu Core 24", "DockerRootDir": "/var/snap/docker/common/docker"}


@contextmanager
def engine_as(world, info):
    with EngineProxy(world.engine, world.root / "e.sock", **info) as proxy:
        world.env.update(DOCKER_HOST=proxy.host, SANDBOX_TRANSPORT=None)
        yield proxy


def container_of(world, path, verb):
    """The engine's description of the container in /containers/NAME/VERB, or None."""
    name = re.fullmatch(rf"/containers/([^/]+)/{verb}", path)
    return name and world.engine.container(name[1])


def binds_of(container):
    return [mount for mount in container["Mounts"] if mount["Type"] == "bind"]


def in_scripts(world, script, *arguments, **options):
    """Runs bash with the functions of bin/lib."""
    return world.host("bash", "-euc", f'for f in "$0"/{{common,engine-api,system-engine}}.sh; '
                      f'do . "$f"; done; {script}', CHECKOUT / "bin/lib", *arguments, **options)


def test_macos_github_is_looked_up_where_no_fork_follows(world):
    act_as_macos(world)
    with closing(GitHub(certificates.issue(world.root / "tmp", "github.test"))) as github:
        github.add_token(world.account, world.account.token)
        unknown = github.url.replace("127.0.0.1", "github.invalid")
        assert_says(world.up(env={"SANDBOX_GITHUB_API": unknown}, status=77),
                    "Could not resolve host: github.invalid")
        world.env["SANDBOX_GITHUB_API"] = github.url.replace("127.0.0.1", "github.test")
        assert world.sh("gh auth token") == world.account.token
    assert lookups(world) == ["github.invalid apart", "github.test apart"]


def test_macos_a_repositorys_registry_is_looked_up_apart_too(world):
    act_as_macos(world)
    world.env.update(SANDBOX_NETWORK="allowlist", SANDBOX_ALLOW="*.registry.test")
    app = Project(world, {"image": "inner.registry.test/app:1"})
    assert_says(app.up(status=77), "inner.registry.test", "may not reach it")
    assert lookups(world) == ["inner.registry.test apart"]


def test_macos_a_lost_race_to_create_a_file_is_no_failure(world):
    act_as_macos(world)
    make_repository(world, "app")
    assert world.sh("echo up") == "up"
    world.run("down")
    assert len(lost_races(world)) >= 3


def test_homebrew_libraries_are_loaded_by_a_path_that_outlives_an_upgrade(bare_world):
    brew = bare_world.root / "brew"
    bare_world.write(brew / "lib/pkgconfig/libgit2.pc",
                     f"libdir={brew}/Cellar/libgit2/1.9.1_2/lib\n"
                     "Name: a\nDescription: b\nVersion: 1\n")
    flags = bare_world.host("make", "-s", "-C", CHECKOUT, "print-flags",
                            env={"PKG_CONFIG_PATH": brew / "lib/pkgconfig"}).stdout.split()
    assert f'-DGIT2_LIBDIR="{brew}/opt/libgit2/lib"' in flags


def test_wsl_binds_are_known_though_the_engine_renames_their_sources(world):
    def renamed(method, path):
        container = container_of(world, path, "json")
        for mount in binds_of(container) if container else ():
            mount["Source"] = ("/run/desktop/mnt/host/wsl/docker-desktop-bind-mounts/Ubuntu/"
                               + hashlib.sha256(mount["Source"].encode()).hexdigest())
        return container and (200, container)

    make_repository(world, "app", untracked={".env": "TOKEN=made-up"})
    with engine_as(world, WSL) as proxy:
        world.up()
        usual = walls_not_holding(world)
        first = inspect(world)["Id"]
        proxy.instead = renamed
        world.up()
        assert walls_not_holding(world) == usual and "host-home" not in usual
        world.engine.call("POST", f"/containers/{first}/stop")
        world.up()
        assert inspect(world)["Id"] == first


def detach(world, target):
    world.host("nsenter", "-t", str(inspect(world)["State"]["Pid"]), "-m", "-p",
               "umount", "-ln", target)


def target_of(world, ending):
    return next(mount["Destination"] for mount in inspect(world)["Mounts"]
                if mount["Destination"].endswith(ending))


def holds_token(world):
    return [path for path in world.sandbox_home.rglob("*")
            if path.is_file() and world.account.token.encode() in path.read_bytes()]


@pytest.mark.root
@pytest.mark.not_on("rootless", "its mount namespace is not ours to enter")
@pytest.mark.parametrize("ending", ["app/.git/hooks", ".config/gh"])
def test_docker_desktop_mounts_that_drop_after_the_start_stop_it(world, ending):
    def drop_later(method, path):
        container = container_of(world, path, "json")
        if container and container["State"]["Running"] and not dropper.ident:
            dropper.start()

    def drop():
        target = target_of(world, ending)
        time.sleep(0.8)  # the delay is the fault
        detach(world, target)

    dropper = threading.Thread(target=drop)
    make_repository(world, "app")
    with engine_as(world, DESKTOP) as proxy:
        proxy.before = drop_later
        result = world.run("exec", "touch", "ran", status=77)
    dropper.join()
    assert_says(result, ending, "Docker VMM")
    assert not (world.workspace / "ran").exists() and not holds_token(world) and not inspect(world)


@pytest.mark.root
@pytest.mark.not_on("rootless", "its mount namespace is not ours to enter")
def test_no_token_is_written_to_the_host_where_a_volume_has_dropped(world):
    world.sh("true")
    detach(world, target_of(world, ".config/gh"))
    result = world.run("exec", "gh", "auth", "token")
    assert_says(result, "restarting the idle")
    assert result.stdout.strip() == world.account.token and not holds_token(world)


@pytest.fixture
def private(world):
    """A registry that the user is logged in to, and the name of an image there."""
    skip_on("podman", "it pulls nothing over plain HTTP, even on loopback")
    login = base64.b64encode(f"user:{secrets.token_hex(8)}".encode()).decode()
    with Registry(login=login) as registry:
        registry.login = login
        world.write(world.home / ".docker/config.json",
                    json.dumps({"auths": {registry.host: {"auth": login}}}))
        name = registry.add_image(f"{world.login}/base", {"file": world.login})
        world.at_end(remove_with_children, world.engine, name)
        yield registry, name


def remove_with_children(engine, name):
    steps = [image["Id"] for image in [engine.image(name)] if image]
    everything = engine.call("GET", "/images/json", all=1)
    for parent in steps:
        steps += [image["Id"] for image in everything if image["ParentId"] == parent]
    for step in reversed(steps):
        engine.call_if_present("DELETE", f"/images/{step}", force=1)


needs_docker = pytest.mark.skipif(not shutil.which("docker", path="/usr/bin:/bin"),
                                  reason="the logins are those of Docker's command line")


@needs_docker
@pytest.mark.parametrize("setting", ["SANDBOX_BASE_IMAGE", "SANDBOX_BUILDER_IMAGE"])
def test_a_private_base_image_is_pulled_with_the_users_login(world, private, setting):
    registry, name = private
    world.env.update({"SANDBOX_BUILDER_IMAGE": world.env["SANDBOX_BASE_IMAGE"], setting: name})
    logged_out = world.run("rebuild", env={"DOCKER_CONFIG": world.root / "none"}, status=1)
    assert_says(logged_out, "log in first", "docker login")
    assert not world.engine.image(name)

    result = world.run("rebuild", status=1)  # the image has no shell
    assert world.engine.image(name) and "log in first" not in result.stderr
    assert registry.login not in result.stdout + result.stderr


def test_a_repositorys_image_gets_no_login(world, private):
    registry, name = private
    assert_says(Project(world, {"image": name}).up(status=1), "No login is offered")
    assert registry.requests and not any(auth for _, auth in registry.requests)


@needs_docker
def test_the_setup_script_pulls_with_the_login_and_says_why_it_could_not(world, private):
    def pull(image, **options):
        return in_scripts(world, 'engine_socket=$1; engine_pull "$2"', world.engine.socket, image,
                          **options)

    registry, name = private
    for program in ("bash", "curl", "tail", "sed"):
        (world.root / "bin" / program).symlink_to(shutil.which(program))
    assert_says(pull(name, env={"PATH": world.root / "bin"}, status=1), "log in first")
    pull(name)
    assert world.engine.image(name)


def test_the_setup_script_keeps_its_variables_under_sudo_rs(bare_world):
    world = bare_world
    sudo = world.write(world.root / "bin/sudo", f"""#!/bin/sh
        echo "$@" >{world.root}/arguments
        [ -z "$REFUSE" ] || exit 1
        while case $1 in -u) shift ;; -*) ;; *) false ;; esac; do shift; done
        exec env -i PATH=/usr/bin:/bin "$@"
    """)
    sudo.chmod(0o755)
    world.env.update(GH_TOKEN=world.account.token, SANDBOX_ODD="a 'b'\n$(c)")
    script = """with_new_groups sh -c '
        printf "%s|" "$GH_TOKEN" "$SANDBOX_ODD" "$PATH"; cat; exit 7'"""
    result = in_scripts(world, script, input="typed", status=7)
    assert result.stdout.split("|") == [
        *(world.env[name] for name in ("GH_TOKEN", "SANDBOX_ODD", "PATH")), "typed"]
    assert not re.search(f"GH_TOKEN=|preserve|{world.account.token}",
                         (world.root / "arguments").read_text())
    in_scripts(world, script, env={"REFUSE": "1"}, status=1, timeout=20)
    assert not os.listdir(world.root / "tmp")


@pytest.mark.root
def test_snap_the_gate_and_helpers_start_without_the_engines_no_new_privileges(world):
    def confined(method, path):
        container = container_of(world, path, "start")
        options = container and container["HostConfig"]["SecurityOpt"] or []
        return "no-new-privileges" in options and (400, {"message": "operation not permitted"})

    world.env["SANDBOX_NETWORK"] = "allowlist"
    with engine_as(world, SNAP) as proxy:
        proxy.instead = confined
        world.up()
        gate = next(name for name in on_engine(world) if name.endswith("-gate"))
        status = Path(f"/proc/{world.engine.container(gate)['State']['Pid']}/status").read_text()
        assert "NoNewPrivs:\t1" in status
        assert doctor(world)["shared-folders"]["status"] == "ok"  # it runs a helper


@pytest.mark.parametrize("info, message", [
    (COLIMA, 'invalid mount config for type "bind": bind source path does not exist: {}'),
    (DESKTOP, "Mounts denied: \nThe path {} is not shared from the host."),
])
def test_a_folder_that_the_engine_cannot_see_is_named_by_doctor_and_up(world, info, message):
    def unshared(method, path):
        container = container_of(world, path, "start")
        sources = [mount["Source"] for mount in binds_of(container)] if container else []
        reply = {"message": message.format(world.workspace)}
        return str(world.workspace) in sources and (400, reply)

    with engine_as(world, info) as proxy:
        assert doctor(world)["shared-folders"]["status"] == "ok"
        proxy.instead = unshared
        check = doctor(world, status=1)["shared-folders"]
        assert str(world.workspace) in check["detail"] and "File sharing" in check["cure"]
        assert not on_engine(world)
        assert_says(world.up(status=1), world.workspace, "cannot see", "colima start --mount")


@pytest.mark.root
def test_doctor_notices_a_folder_of_the_engines_own_at_the_workspaces_path(world):
    with engine_as(world, COLIMA):
        result = world.host("unshare", "--mount", "sh", "-ec",
                            'mount -t tmpfs none "$1"; cd "$1"; touch ours; exec "$0" doctor',
                            world.binary, world.workspace, status=1)
    assert f"a folder of its own in place of {world.workspace}" in " ".join(result.stdout.split())
