"""Finding the engine, agreeing on an API version, and adapting to its kind."""
import hashlib
import json
import socket

import pytest

from support.engine_proxy import EngineProxy
from support.observe import assert_says, doctor, inspect
from support.traits import traits

UNSET = {"DOCKER_HOST": None}


def dead_socket(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    with socket.socket(socket.AF_UNIX) as left_behind:
        left_behind.bind(str(path))
    return f"unix://{path}"


def add_context(world, name, host, folder=".docker"):
    digest = hashlib.sha256(name.encode()).hexdigest()
    world.write(world.home / folder / f"contexts/meta/{digest}/meta.json",
                json.dumps({"Name": name, "Endpoints": {"docker": {"Host": host}}}))


def test_the_engine_is_chosen_in_the_docker_clis_order(bare_world):
    world = bare_world
    world.env["DOCKER_HOST"] = ""
    hosts = {name: dead_socket(world.root / f"{name}.sock") for name in ("named", "other", "host")}
    add_context(world, "current", world.engine.host)
    add_context(world, "named", hosts["named"])
    add_context(world, "current", hosts["other"], folder="elsewhere")
    for folder in (".docker", "elsewhere"):
        world.write(world.home / folder / "config.json", '{"currentContext": "current"}')

    assert doctor(world)["layout"]["engine"] == world.engine.host
    for env, chosen, origin in [
        ({"DOCKER_CONFIG": world.home / "elsewhere"}, "other", 'context "current"'),
        ({"DOCKER_CONTEXT": "named"}, "named", 'context "named"'),
        ({"DOCKER_CONTEXT": "named", "DOCKER_HOST": hosts["host"]}, "host", "DOCKER_HOST"),
    ]:
        assert_says(world.run("list", env=env, status=1), f"{chosen}.sock", origin, "Start Docker")


def test_a_broken_choice_of_engine_is_explained(bare_world):
    world = bare_world
    assert_says(world.run("list", env={**UNSET, "DOCKER_CONTEXT": "gone"}, status=1),
                '"gone" does not exist', "docker context use")
    assert_says(world.run("list", env={"DOCKER_HOST": world.github.url}, status=1),
                "does not start with unix://, tcp:// or ssh://")
    config = world.write(world.home / ".docker/config.json", "{broken")
    assert_says(world.run("list", env=UNSET, status=1), config, "not valid JSON")
    assert not world.github.requests


def test_with_no_engine_each_command_fails_with_its_own_status(bare_world):
    bare_world.env["DOCKER_HOST"] = f"unix://{bare_world.root}/missing.sock"
    for status, *command in [(125, "up"), (1, "up", "--no-attach"), (125, "exec", "true"),
                             (1, "down"), (1, "rebuild"), (1, "nuke", "--yes")]:
        assert_says(bare_world.run(*command, status=status), "missing.sock", "setup-from-scratch")
    assert doctor(bare_world, status=1)["engine"]["status"] == "fail"


@pytest.mark.root
def test_a_dead_socket_in_a_usual_place_does_not_hide_a_live_one(bare_world):
    world = bare_world

    def run_list(status):
        # An empty /run keeps the machine's own engines out of the search.
        return world.host("unshare", "--mount", "sh", "-ec", 'mount -t tmpfs none /run; "$0" list',
                          world.binary, env=UNSET, status=status)

    assert_says(run_list(1), "found no Docker engine")
    dead_socket(world.root / "run/docker.sock")
    assert_says(run_list(1), "no engine answers", world.root / "run/docker.sock")
    with EngineProxy(world.engine, world.home / ".colima/default/docker.sock") as colima:
        run_list(0)
    assert any(path.startswith("/containers/json") for _, path in colima.requests)


@pytest.mark.root
def test_a_socket_that_the_user_may_not_use_names_the_group(bare_world):
    bare_world.become(1000, 1000)
    host = dead_socket(bare_world.root / "roots.sock")
    (bare_world.root / "roots.sock").chmod(0o600)
    assert_says(bare_world.run("list", env={"DOCKER_HOST": host}, status=1),
                "Permission denied", "usermod -aG docker")


@pytest.mark.parametrize("lowest, highest, agreed", [(12, 41, 41), (12, 43, 43), (40, 55, 44)])
def test_the_api_version_is_negotiated(bare_world, lowest, highest, agreed):
    with EngineProxy(bare_world.engine, bare_world.root / "e.sock", lowest, highest) as proxy:
        bare_world.run("list", env={"DOCKER_HOST": proxy.host})
    assert {minor for minor, _ in proxy.requests} == {None, agreed}


def test_an_engine_that_is_too_old_is_named_as_such(bare_world):
    with EngineProxy(bare_world.engine, bare_world.root / "e.sock", 12, 40) as proxy:
        assert_says(bare_world.run("list", env={"DOCKER_HOST": proxy.host}, status=1),
                    "1.40", "Upgrade to Docker 20.10")


def test_all_works_on_an_engine_that_has_dropped_old_versions(world):
    with EngineProxy(world.engine, world.root / "e.sock", lowest=44, highest=52) as proxy:
        world.env["DOCKER_HOST"] = proxy.host
        assert world.sh("cat", input="through") == "through"
        world.run("nuke", "--yes")
    assert {minor for minor, _ in proxy.requests} == {None, 44}
    assert not inspect(world)


@pytest.mark.root
@pytest.mark.once
@pytest.mark.parametrize("option, user, security, userns", [
    ("name=rootless", "0:0", [], ""),
    ("name=selinux", "1000:1000", ["label=disable"], ""),
    pytest.param("name=userns", "1000:1000", [], "host",
                 marks=pytest.mark.not_on("podman", "userns-remap is a mode of Docker's")),
])
def test_the_container_suits_the_engines_security(world, option, user, security, userns):
    with EngineProxy(world.engine, world.root / "e.sock", SecurityOptions=[option]) as proxy:
        # Root inside is not really the host's user here, so the socket would be closed to it.
        world.env.update(DOCKER_HOST=proxy.host, SANDBOX_TRANSPORT="engine")
        world.become(1000, 1000)
        assert world.sh("touch made; echo $(id -u):$(id -g)") == user
    config = inspect(world)["HostConfig"]
    options = [each for each in config["SecurityOpt"] if not each.startswith("seccomp=")]
    assert (options, config["UsernsMode"]) == (security, userns)


@pytest.mark.once
def test_an_engine_in_a_virtual_machine_is_reached_through_its_api(world):
    with EngineProxy(world.engine, world.root / "e.sock", KernelVersion="0-linuxkit") as proxy:
        world.env.update(DOCKER_HOST=proxy.host, SANDBOX_TRANSPORT=None)
        assert world.sh("echo reached") == "reached"
    assert any(path.endswith("/exec") for _, path in proxy.requests)
    assert not inspect(world)["Config"]["Labels"]["sandbox.channel"]


@pytest.mark.once
def test_a_limit_that_the_engine_would_drop_is_named(world):
    with EngineProxy(world.engine, world.root / "e.sock", MemoryLimit=False) as proxy:
        result = world.up(env={"DOCKER_HOST": proxy.host, "SANDBOX_MEMORY": "1g",
                               "SANDBOX_CPUS": "1"})
    assert_says(result, "warning: this engine cannot enforce SANDBOX_MEMORY")
    assert ("SANDBOX_CPUS" in result.stderr) == traits()["no cgroups"]


@pytest.mark.once
@pytest.mark.not_on("no cgroups", "no limit is enforced")
def test_a_cpu_limit_above_what_the_engine_has(world):
    cpus = world.engine.call("GET", "/info")["NCPU"]
    world.up(env={"SANDBOX_CPUS": cpus + 1})
    assert inspect(world)["HostConfig"]["NanoCpus"] == cpus * 10**9
