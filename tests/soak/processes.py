"""Signals for the soak's own commands, and for the processes that they started."""
import os
import signal
import subprocess
from contextlib import suppress


def send(pids, number):
    """Returns those that were still there."""
    reached = []
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)
            reached.append(pid)
    return reached


def children_of(*processes):
    parents = ",".join(str(process.pid) for process in processes if process.poll() is None)
    found = parents and subprocess.run(["pgrep", "-P", parents], stdout=subprocess.PIPE).stdout
    return [int(pid) for pid in found.split()]


def kill_command(process, random):
    """It alone, or its group. Returns whether that is what it died of."""
    whole_group = random.random() < 0.5
    if process.poll() is None:
        send([-process.pid if whole_group else process.pid], signal.SIGKILL)
    return process.wait() == -signal.SIGKILL
