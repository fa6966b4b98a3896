"""A pytest plugin that gives worlds the host tool's ASan and UBSan build.

Reports go to files, so one fails its test whatever the status was and wherever stderr went. A test
that runs over both transports gets this build for one of them, and the ordinary one otherwise.
"""
import os
import secrets
import zlib

import pytest

from .places import BINARY
from .run import scratch_folder
from .world import World

SANITIZED = BINARY.with_name("sandbox-asan")
PREFIX = pytest.StashKey()


def reports_folder():
    folder = scratch_folder(os.environ["SANDBOX_TEST_RUN"]) / "sanitizer-reports"
    folder.mkdir(exist_ok=True)
    folder.chmod(0o1777)  # some worlds run as another user
    return folder


def environment(prefix):
    # gcc's UBSan writes only to stderr, so it aborts, and ASan reports that with its stack.
    # A command frees little before it exits, which is no fault.
    return {"ASAN_OPTIONS": f"log_path={prefix}:handle_abort=1:detect_leaks=0",
            "UBSAN_OPTIONS": f"log_path={prefix}:abort_on_error=1:print_stacktrace=1"}


def take_reports(folder, name=""):
    text = ""
    for path in folder.glob(f"{name}*"):
        text += f"{path.name}:\n{path.read_text(errors='replace')}"
        path.unlink()
    return text


def is_chosen(item):
    transport = getattr(item, "callspec", None) and item.callspec.params.get("transport")
    is_single = item.get_closest_marker("once") or item.get_closest_marker("transport")
    if not transport or is_single or item.config.getoption("transport"):
        return True
    # By name, so that the code of each transport gets its share.
    return (transport == "socket") == bool(zlib.crc32(item.originalname.encode()) % 2)


def pytest_addoption(parser):
    parser.addoption("--short", action="store_true",
                     help="leave out slow tests, and the cases that get the ordinary build")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("short"):
        return
    covered = {item.function for item in items if is_chosen(item)}
    items[:] = [item for item in items if not item.get_closest_marker("slow")
                and (is_chosen(item) or item.function not in covered)]


def pytest_runtest_setup(item):
    item.stash[PREFIX] = f"{getattr(item, 'originalname', 'test')[:80]}-{secrets.token_hex(4)}"


@pytest.hookimpl(hookwrapper=True)
def pytest_fixture_setup(request):
    outcome = yield
    world = None if outcome.excinfo else outcome.get_result()
    if isinstance(world, World) and world.binary == BINARY and is_chosen(request.node):
        world.binary = SANITIZED
        world.env.update(environment(reports_folder() / request.node.stash[PREFIX]))


@pytest.fixture(autouse=True)
def no_sanitizer_report(request):
    """It is set up before the worlds, and so looks after they have ended."""
    yield
    if text := take_reports(reports_folder(), request.node.stash[PREFIX]):
        pytest.fail(text, pytrace=False)


def pytest_sessionfinish(session):
    """A detached process may report after its test has ended."""
    if not hasattr(session.config, "workerinput") and (text := take_reports(reports_folder())):
        print(f"\nSanitizer reports that came after their tests:\n{text}")
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
