"""Each way to install, from a fresh build to a working sandbox, with the sources gone by then."""
import hashlib
import os
import re
import shutil

import pytest

from support.places import CHECKOUT
from support.wait import wait_until

pytestmark = pytest.mark.once
SLOW = {"timeout": 1500}
# No other image has these inputs, so the installed program has to build one.
OWN_IMAGE = {"SANDBOX_PACKAGES": "less jq less"}


@pytest.fixture
def clone(world):
    """Of a repository that holds the checkout as it is now."""
    origin, clone = world.root / "origin", world.root / "clone"
    shutil.copytree(CHECKOUT, origin, ignore=shutil.ignore_patterns(".git", "build"))
    world.host("sh", "-ec", "git init -q; git add -A; "
               "git -c user.name=Test -c user.email=test@example.com commit -qm All", cwd=origin)
    world.host("git", "clone", origin.as_uri(), clone)
    shutil.rmtree(origin)
    return clone


def test_from_a_clone(world, clone):
    world.host("make", f"-j{os.cpu_count()}", "install", f"PREFIX={world.home}/.local", cwd=clone,
               **SLOW)
    shutil.rmtree(clone)
    world.binary = world.home / ".local/bin/sandbox"
    world.env.update(OWN_IMAGE, SANDBOX_WORKSPACE=None)
    terminal = world.terminal("up")
    terminal.expect("building the image")
    terminal.expect("is up on", **SLOW)
    terminal.type("echo $PWD $(gh auth token); exit")
    terminal.expect(f"/workspace/oss {world.account.token}", **SLOW)
    assert terminal.wait() == 0
    world.run("verify")


def test_the_formula_is_ruby_and_names_the_tarball(world, clone):
    url = "https://example.com/sandbox.tar.gz?a=1&b=2"
    tarball, formula = world.host("make", "-s", "dist", f"DIST_URL={url}", cwd=clone).stdout.split()
    world.host("ruby", "-c", clone / formula)
    assert dict(re.findall(r'^  (url|sha256) "(.*)"', (clone / formula).read_text(), re.M)) == {
        "url": url, "sha256": hashlib.sha256((clone / tarball).read_bytes()).hexdigest()}


def test_from_a_deb_on_a_bare_system(world, clone, image):
    """The tarball is built in one container. Another, with only what Depends names, runs it."""
    def run(name, base, script, **host):
        env = world.process_options(OWN_IMAGE)["env"]
        env.update(PATH="/usr/sbin:/usr/bin:/sbin:/bin", GH_TOKEN=world.account.token,
                   DEBIAN_FRONTEND="noninteractive")
        binds = [f"{path}:{path}" for path in (world.root, world.engine.socket)]
        binds.append("{0}:{0}:ro".format(env["SANDBOX_CA_FILE"]))
        container = f"{world.login}-{name}"
        world.engine.create(container, base, Entrypoint=["sh", "-ec", script],
                            WorkingDir=str(world.root), Env=[f"{k}={v}" for k, v in env.items()],
                            HostConfig={"Binds": binds, **host})
        world.engine.start(container)
        wait_until(lambda: not world.engine.container(container)["State"]["Running"], name, **SLOW)
        output = "".join(world.engine.logs(container))
        assert world.engine.container(container)["State"]["ExitCode"] == 0, output[-4000:]
        return output

    shutil.move(clone / world.host("make", "-s", "dist", cwd=clone).stdout.split()[0], world.root)
    shutil.rmtree(clone)
    run("builder", image, """
        apt-get update
        apt-get install -y --no-install-recommends libcurl4-openssl-dev libgit2-dev libarchive-dev \
            libnghttp2-dev libfyaml-dev libwslay-dev \
            libjansson-dev libsodium-dev
        tar -xf sandbox-*.tar.gz -C /usr/src
        make -s -C /usr/src/sandbox-*/ -j"$(nproc)" deb
        cp /usr/src/sandbox-*/build/*.deb .""")
    world.host("git", "init", "-q", "repository")
    # The engine's own network has the mock of GitHub on its loopback.
    output = run("user", world.env["SANDBOX_BASE_IMAGE"], """
        apt-get update
        apt-get install -y --no-install-recommends ./sandbox_*.deb
        sandbox up --no-attach
        sandbox exec gh auth token
        sandbox verify
        sandbox audit
        apt-get purge -y sandbox
        test ! -e /usr/bin/sandbox""", NetworkMode="host")
    assert "building the image" in output and world.account.token in output
