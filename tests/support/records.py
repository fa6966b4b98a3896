"""Recorded runs as a daemon sees them, and process trees that are hard to end."""
from pathlib import Path

from .wait import wait_until

# Each of its four sleepers ignores TERM. It prints "ready" once they all exist.
STUBBORN = """
trap '' TERM HUP
(setsid sleep {mark} &)
$(sudo true 2>/dev/null && echo sudo) sh -c \
    "trap '' TERM HUP; (setsid sleep {mark} &); exec sleep {mark}" &
sleep {mark} &
until [ "$(pgrep -cxf 'sleep {mark}')" = 4 ]; do sleep 0.05; done
echo ready
wait
"""


class Run:
    """A run's folder."""

    def __init__(self, world, folder):
        self._world = world
        self.folder = Path(folder)
        self.id = self.folder.name

    def __truediv__(self, name):
        return self.folder / name

    def text(self, name):
        return (self / name).read_text()

    def await_output(self, text):
        wait_until(lambda: text in self.text("stdout.log"), f"{text!r} in the log of {self.id}")

    def ending(self):
        """Waits for exit_code, and for nothing else. Returns the outcome and the status."""
        wait_until((self / "exit_code").exists, f"the exit_code of {self.id}")
        meta = self.meta()
        assert self.text("exit_code") == meta["EXIT_CODE"] + "\n"
        return meta["OUTCOME"], int(meta["EXIT_CODE"])

    def meta(self):
        """meta.env, as a shell reads it."""
        script = 'set -ae; . "$1"; exec /usr/bin/env -0'
        listing = self._world.host("/bin/sh", "-c", script, "sh", self / "meta.env").stdout
        return dict(entry.split("=", 1) for entry in listing.split("\0") if entry)


def record(world, *arguments, command="run-headless", **options):
    """Runs to the end. The Run has the caller's stderr."""
    result = world.run(command, *arguments, **options)
    folder, = result.stdout.splitlines()
    run = Run(world, folder if isinstance(folder, str) else folder.decode())
    run.stderr = result.stderr
    return run


def begin(world, *arguments, command="run-headless", **options):
    """Starts a run in the background. The Run has the caller's process."""
    process = world.spawn(command, *arguments, **options)
    folder = process.stdout.readline().rstrip("\n")
    assert folder, process.stderr.read()
    run = Run(world, folder)
    run.caller = process
    return run


def all_runs(world):
    return sorted(world.inbox.glob("headless-runs/2*"))


def stubborn(mark):
    return "bash", "-c", STUBBORN.format(mark=mark)


def sleepers(world, mark):
    """How many processes in the sandbox are `sleep MARK`."""
    return int(world.sh(f"pgrep -cxf 'sleep {mark}' || true"))


def recorder_of(world, run):
    """The process id of the recorder that a caller from begin() started."""
    return int(world.host("pgrep", "-P", str(run.caller.pid)).stdout)
