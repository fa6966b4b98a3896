import os
import subprocess

import pytest

from functional.conftest import (RUN_VARIABLE, engine, image, pytest_addoption,  # noqa: F401
                                 pytest_configure)
from support.places import provided
from support.repositories import make_repository
from support.world import World

MAC_USER = 501, 20


@pytest.fixture
def world(engine, image):  # noqa: F811
    """No transport is set: the tool has to find out that it cannot share a socket."""
    with World(engine, os.environ[RUN_VARIABLE]) as world:
        world.become(*MAC_USER)
        yield world


@pytest.fixture
def repo(world):
    return make_repository(world, "app", {".gitignore": "node_modules\n"})


@pytest.fixture(scope="session")
def guest():
    """Runs a script as the guest's root, outside any container, and returns its output."""
    def run(script):
        return subprocess.check_output(
            ["ssh", "-n", "-F", provided("SANDBOX_TEST_SSH_CONFIG"), "guest", script],
            text=True, timeout=60).strip()
    return run
