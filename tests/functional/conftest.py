"""The fixtures. docs/dev/development.md describes them."""
import os
import signal
import sys
from contextlib import ExitStack

import pytest

from support.engine import Engine
from support.git_server import GitServer
from support.image import keep_image
from support.run import new_run
from support.traits import skip_on, traits
from support.world import World

TRANSPORTS = ["socket", "engine"]
# pytest-xdist's workers inherit it from the process that owns the run.
RUN_VARIABLE = "SANDBOX_TEST_RUN"


def pytest_addoption(parser):
    parser.addoption("--transport", choices=TRANSPORTS, help="use only this control transport")


def pytest_configure(config):
    # Under nohup or in a script's background these are ignored, which the binary would honour.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in (signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)
    if hasattr(config, "workerinput"):
        return
    cleanup = ExitStack()
    config.add_cleanup(cleanup.close)
    try:
        engine = Engine()
        engine.raw("GET", "/_ping")
    except (RuntimeError, OSError) as error:
        raise pytest.UsageError(f"the functional tests need an engine: {error}")
    os.environ[RUN_VARIABLE] = cleanup.enter_context(new_run(engine))


def pytest_generate_tests(metafunc):
    if "transport" not in metafunc.fixturenames:
        return
    chosen = metafunc.config.getoption("transport")
    # Only on Linux can the engine share the host's kernel, and so a socket.
    has_socket = sys.platform == "linux" and not traits()["portable"]
    transports = [chosen] if chosen else TRANSPORTS if has_socket else ["engine"]
    if marker := metafunc.definition.get_closest_marker("transport"):
        transports = [name for name in transports if name in marker.args]
    if metafunc.definition.get_closest_marker("once"):
        transports = transports[:1]
    metafunc.parametrize("transport", transports)


def pytest_runtest_setup(item):
    if item.get_closest_marker("root") and os.geteuid() != 0:
        pytest.skip("only root can run the binary as another user, or mount a disk")
    for marker in item.iter_markers("not_on"):
        skip_on(*marker.args)


@pytest.fixture(scope="session")
def engine():
    return Engine()


@pytest.fixture(scope="session")
def image(engine):
    return keep_image(engine, os.environ[RUN_VARIABLE])


@pytest.fixture
def bare_world(engine):
    """For tests that start no container: they run once, and wait for no image."""
    with World(engine, os.environ[RUN_VARIABLE]) as world:
        yield world


@pytest.fixture
def world(engine, image, transport):
    with World(engine, os.environ[RUN_VARIABLE], transport) as world:
        yield world


@pytest.fixture(params=["minds-case", pytest.param("ignores-case", marks=pytest.mark.root)])
def either_disk(request, world):
    """Runs a test on an ordinary disk, and on one that ignores case."""
    if request.param == "ignores-case":
        world.ignore_case()


@pytest.fixture
def other_world(engine, image, transport):
    """A second user of the same engine."""
    with World(engine, os.environ[RUN_VARIABLE], transport) as world:
        yield world


@pytest.fixture
def git_server(world, image):
    server = GitServer(world.engine, f"{world.login}-git", image, world.root / "tmp")
    server.allow(world.account)
    world.env["SANDBOX_HOSTS"] = f"github.com:{server.address}"
    return server
