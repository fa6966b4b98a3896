import os

import pytest

from functional.conftest import (RUN_VARIABLE, engine, git_server, image,  # noqa: F401
                                 pytest_addoption, pytest_configure, pytest_generate_tests, world)
from support.released import Release


@pytest.fixture(scope="session")
def release(engine, image):  # noqa: F811
    return Release(engine, os.environ[RUN_VARIABLE], image)


@pytest.fixture(autouse=True)
def ordinary_user(world):  # noqa: F811
    """Root would not notice a file that came through with the wrong owner."""
    if os.geteuid() == 0:
        world.become(1234, 1234)
