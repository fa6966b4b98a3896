import pytest

from functional.conftest import (engine, git_server, image, pytest_addoption,  # noqa: F401
                                 pytest_configure, pytest_generate_tests, world)
from support.cluster import Namespace
from support.repositories import make_repository


@pytest.fixture(autouse=True)
def namespace(world):  # noqa: F811
    return Namespace(world)


@pytest.fixture
def repo(world):  # noqa: F811
    return make_repository(world, "app", {".gitignore": "node_modules\n"}, {"draft": "one\n"})
