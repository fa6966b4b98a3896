"""The helpers on images that are not ours. Each then serves a sandbox of the real binary."""
import json
import os
import re
from urllib.parse import unquote

import pytest

from support.engine_proxy import EngineProxy
from support.image import builder_of, tools_of
from support.places import CHECKOUT
from support.repositories import make_repository

pytestmark = pytest.mark.once

# Stands in for Alpine: busybox and musl, with no dpkg, bash, Python or glibc. Debian's busybox is
# static, so rm is a program of its own, which loads libraries as Alpine's does.
MUSL_PARTS = r"""
FROM {tools}
RUN sh /usr/local/lib/sandbox/install-packages busybox-static musl-tools
COPY rm.c git /
RUN mkdir /alpine && cd /alpine && mkdir -p bin lib etc usr/bin usr/libexec/git-core tmp \
    && chmod 1777 tmp && musl-gcc -o bin/rm /rm.c && cp -L /lib/ld-musl-* lib/ \
    && cp /bin/busybox bin/ && for name in $(busybox --list); do \
        [ -e bin/$name ] || ln -s busybox bin/$name; done \
    && install /git usr/bin/ && ln -s ../../bin/git usr/libexec/git-core/ \
    && echo root:x:0:0::/root:/bin/sh >etc/passwd && echo root:x:0: >etc/group && touch etc/shadow
"""
MUSL = "FROM {parts} AS parts\nFROM scratch\nCOPY --from=parts /alpine/ /\nUSER 405\n"
RM = """
#define _GNU_SOURCE
#include <ftw.h>
#include <unistd.h>
static int each(const char *path, const struct stat *info, int kind, struct FTW *at)
{
    return kind == FTW_DP ? rmdir(path) : unlink(path);
}
int main(int argc, char **argv) { return nftw(argv[argc - 1], each, 16, FTW_DEPTH | FTW_PHYS); }
"""
GIT = """#!/bin/sh
if [ "$1" = --exec-path ]; then echo /usr/libexec/git-core; else echo "real git $*"; fi
"""

# As in many dev container images: a user, a longer path, and a git outside the package manager.
OWN_GIT = r"""
FROM {base}
COPY git /usr/local/bin/
RUN chmod +x /usr/local/bin/git
ENV PATH=/opt/tool/bin:$PATH
USER nobody
"""


def inputs_of_its_own(world):
    """Gives the world inputs that no other has, or other tests would reuse its image. Returns
    their digest, which the binary looks for before a build that fails at once."""
    empty = f"{world.login}-empty:1"
    world.engine.build(empty, {"Dockerfile": "FROM scratch\nCOPY Dockerfile /\n"})
    world.env["SANDBOX_BUILDER_IMAGE"] = empty
    with EngineProxy(world.engine, world.root / "e.sock") as proxy:
        world.up(env={"DOCKER_HOST": proxy.host}, status=1)
    return re.search(r"sandbox\.inputs=(\w+)", unquote(str(proxy.requests)))[1]


def use_with_helpers(world, image, base):
    """Gives the world that image, with the labels by which the binary takes it as current."""
    files = {str(path.relative_to(CHECKOUT)): path.read_text()
             for path in (CHECKOUT / "image").rglob("*")
             if path.is_file() and path.suffix != ".pyc"}
    files["image/trust/extra.crt"] = "a company's certificate\n"
    labels = {**world.engine.image(image)["Config"]["Labels"],
              "sandbox.inputs": inputs_of_its_own(world)}
    world.engine.build(
        world.image, files, dockerfile="image/helpers/Dockerfile",
        buildargs=json.dumps({"BASE_IMAGE": base, "BUILDER": builder_of(image)}),
        labels=json.dumps(labels))


def assert_serves(world):
    if os.geteuid() == 0:
        world.become(1234, 1234)
    app = make_repository(world, "app")
    said = world.run("exec", "sh", "-ec", "stat -c %u /proc/1/stat; tail -n 1 $SSL_CERT_FILE")
    assert said.stdout == "0\na company's certificate\n"
    # The hooks folder is a mount point, so this takes the preloaded library.
    world.run("exec", "/bin/rm", "-rf", "app/.git/hooks", status=None)
    assert (app / ".git/hooks").exists()
    world.run("exec", "rm", "-rf", "app")
    assert not app.exists()


def assert_git_is_diverted(world, *paths):
    for git in ("git", *paths):
        assert "git" in world.run("exec", git, "--version").stdout
        result = world.run("exec", "--block", "git push", git, "push", status=126)
        assert "BLOCKED" in result.stderr


@pytest.mark.slow
def test_a_bare_debian(world, image):
    use_with_helpers(world, image, world.env["SANDBOX_BASE_IMAGE"])
    assert_serves(world)
    world.run("exec", "git", "--version", status=127)

    # The diversion and sudo's rule were waiting for these.
    engine = world.engine
    engine.put_files(world.container, {
        "/install-packages": (CHECKOUT / "image/install-packages").read_text(),
        "/ca.crt": world.host("cat", world.env["SANDBOX_CA_FILE"]).stdout})
    installed = engine.exec(world.container, "sh", "-ec", """
        cp /ca.crt $SSL_CERT_FILE; cp /ca.crt /usr/local/share/ca-certificates/sandbox/extra.crt
        sh /install-packages ca-certificates git sudo""", User="0")
    assert installed.returncode == 0, installed
    assert_git_is_diverted(world, "/usr/lib/git-core/git")
    assert world.sh("sudo id -u; git config user.email").split() == ["0", world.account.noreply]


def musl_image(world, image):
    engine, run = world.engine, os.environ["SANDBOX_TEST_RUN"]
    # Named after the run, whose layers stay for the next.
    parts = engine.build(f"{run}-musl-parts:1", {
        "Dockerfile": MUSL_PARTS.format(tools=tools_of(engine, image)), "rm.c": RM, "git": GIT})
    engine.build(f"{world.login}-musl:1", {"Dockerfile": MUSL.format(parts=parts)})
    return f"{world.login}-musl:1"


def test_busybox_and_musl(world, image):
    use_with_helpers(world, image, musl_image(world, image))
    assert_serves(world)
    assert_git_is_diverted(world, "/usr/libexec/git-core/git")


@pytest.mark.slow
def test_an_image_with_a_git_and_a_path_of_its_own(world, image):
    base = world.engine.build(f"{world.login}-own:1", {
        "Dockerfile": OWN_GIT.format(base=world.env["SANDBOX_BASE_IMAGE"]), "git": GIT})
    use_with_helpers(world, image, base)
    assert_git_is_diverted(world, "/usr/local/bin/git", "/usr/bin/git")
    assert world.sh("git status") == "real git status"
    assert "/opt/tool/bin" in world.sh("echo $PATH").split(":")
