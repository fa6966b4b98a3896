"""The released commit, built from git's history: its host tool, and its image."""
import fcntl
import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from .image import BUILD_TIMEOUT, tools_of
from .places import CHECKOUT, cache
from .run import scratch_folder
from .world import World

COMMIT = "13f2ddcd38de0e1b283d4cb27b4a0b46ffe6cb43"

# The release's own Dockerfile runs unchanged on this base, and finds little left to do: today's
# packages are there, today's Node stands for Debian's 400 packages, and nothing is optimised.
BASE_RECIPE = r"""
FROM {tools}
RUN rm /usr/local/bin/gh \
    && for name in nodejs npm; do \
        printf 'Package: %s\nStatus: install ok installed\nVersion: 999\n' $name \
        && printf 'Architecture: all\nMaintainer: none\nDescription: none\n\n' \
        && touch /var/lib/dpkg/info/$name.list; done >>/var/lib/dpkg/status \
    && printf '#!/bin/sh\nexec /usr/bin/cc "$@" -O0 -w\n' >/usr/local/bin/cc \
    && chmod +x /usr/local/bin/cc
"""


def build_host_tool():
    binary = cache() / f"sandbox-{COMMIT[:7]}"
    if binary.exists():
        return binary
    sources = subprocess.run(["git", "-C", CHECKOUT, "archive", COMMIT], capture_output=True)
    if sources.returncode:
        pytest.fail(f"The upgrade test builds commit {COMMIT}, which git cannot read here: "
                    f"{sources.stderr.decode().strip()}\nUse a clone with the whole history; "
                    "`git fetch --unshallow` completes a shallow one.", pytrace=False)
    with tempfile.TemporaryDirectory(dir=cache()) as folder:
        subprocess.run(["tar", "-xC", folder], input=sources.stdout, check=True)
        subprocess.run(["make", "-sC", folder, f"-j{os.cpu_count()}", "CFLAGS=-O0 -w"], check=True)
        Path(folder, "build/sandbox").rename(binary)
    return binary


class Release:
    """Its image keeps a tag until the run ends, so that each world finds it built."""

    def __init__(self, engine, run, image):
        keeper = f"{run}-released"
        self.base = f"{keeper}-base:v1"
        self.image = f"{keeper}/sandbox:v1"
        with (scratch_folder(run) / "released.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            self.binary = build_host_tool()
            if not engine.image(self.image):
                recipe = BASE_RECIPE.format(tools=tools_of(engine, image))
                engine.build(self.base, {"Dockerfile": recipe})
                with World(engine, run) as world, self.installed(world):
                    world.run("rebuild", env={"SANDBOX_LOGIN": keeper}, timeout=BUILD_TIMEOUT)
        self.image_id = engine.image(self.image)["Id"]

    @contextmanager
    def installed(self, world):
        """Within it, the world's commands are the release's. Leaving it is the upgrade."""
        current = world.binary, world.env["SANDBOX_BASE_IMAGE"]
        world.binary, world.env["SANDBOX_BASE_IMAGE"] = self.binary, self.base
        try:
            yield
        finally:
            world.binary, world.env["SANDBOX_BASE_IMAGE"] = current
