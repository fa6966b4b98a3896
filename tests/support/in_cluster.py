"""A plugin that runs tests/functional in a cluster. Scratch sandboxes are pods, and a command for
the ordinary sandbox goes to a pod too. It keeps the tests that tests/cluster/suites names."""
from fnmatch import fnmatch

import pytest

from .cluster import Namespace
from .places import CHECKOUT
from .repositories import make_repository

TAKE_IN = ("exec", "run-headless", "verify", "net")


def pytest_collection_modifyitems(items):
    lines = (CHECKOUT / "tests/cluster/suites").read_text().splitlines()
    rules = [line.split()[0] for line in lines if line and not line.startswith("#")]

    def is_named(item):
        name = item.nodeid.rpartition("/")[2]
        matching = [rule for rule in rules if fnmatch(name, rule.lstrip("-") + "*")]
        return "world" in item.fixturenames and matching and not matching[-1].startswith("-")

    items[:] = filter(is_named, items)


def redirect(world):
    made, unsent, run, write = [], [], world.run, world.write

    def send_files():
        while made and unsent:
            path = unsent.pop(0)
            run("exec", "--in", made[0], "install", "-D", f"-m{path.stat().st_mode & 0o777:o}",
                "/dev/stdin", path.relative_to(world.workspace), input=path.read_text())

    def write_in_both(path, *arguments, **options):
        written = write(path, *arguments, **options)
        if written.is_relative_to(world.workspace):
            unsent.append(written)
        send_files()
        return written

    def in_pod(arguments):
        if not arguments or arguments[0] not in TAKE_IN or {"--in", "--scratch"} & {*arguments}:
            return arguments
        if not made:
            made.append(world.run("scratch", "create",
                                  cwd=make_repository(world, world.root / "own")).stdout.strip())
        send_files()
        words = 2 if arguments[0] == "net" and len(arguments) > 1 else 1
        return (*arguments[:words], "--in", made[0], *arguments[words:])

    def wrap(method):
        return lambda *arguments, **options: method(*in_pod(arguments), **options)

    world.run, world.spawn = wrap(world.run), wrap(world.spawn)
    world.write = write_in_both
    world.up = lambda *_, **options: world.run("exec", "true", **options)
    world.env["SANDBOX_BLOCK"] = ""  # as in the ordinary sandbox


@pytest.fixture(autouse=True)
def in_cluster(world, request):
    Namespace(world)
    if "scratch" not in request.node.nodeid:
        redirect(world)
