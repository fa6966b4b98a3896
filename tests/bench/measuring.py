"""Timing whole processes, and the table of results."""
import os
import shutil
import statistics
import time
from typing import NamedTuple, Optional


class Row(NamedTuple):
    """A time is held against the peer's. Any other figure is held against a fixed limit."""
    work: str
    ours: str
    peer: str = ""
    devcontainer: str = ""
    ratio: str = ""
    target: str = "none"
    met: Optional[bool] = None

    def __str__(self):
        return table_line(*self[:-1], {True: "met", False: "missed", None: ""}[self.met])


def table_line(*cells):
    return "| " + " | ".join(cells) + " |"


HEAD = (table_line("Work", "Ours", "Peer", "devcontainer CLI", "Against the peer", "Target",
                   "Result") + "\n" + "|---" * 7 + "|")


def _ms(seconds):
    return f"{seconds * 1000:,.{2 if seconds < 0.01 else 1 if seconds < 0.1 else 0}f} ms"


def compared(work, peer_name, ours, peer, devcontainer=None, *, faster=None, at_most=None):
    """The target is to be `faster` times as fast as the peer, or take `at_most` times as long."""
    row = Row(work, _ms(ours), f"{_ms(peer)}, {peer_name}",
              _ms(devcontainer) if devcontainer else "", f"{ours / peer:.2f}x the time")
    if faster:
        return row._replace(ratio=f"{peer / ours:.1f}x as fast", target=f"at least {faster}x",
                            met=peer / ours >= faster)
    if at_most:
        return row._replace(target=f"at most {at_most}x", met=ours / peer <= at_most)
    return row


def timed(world, *argv, copies=1, output=os.devnull, env=None):
    """Returns a job that starts copies of a program at once, and gives the seconds until the last
    has ended. subprocess would add a good part of a warm run's own time. In a word or in output,
    {n} is the copy's number."""
    environment = world.process_options(env=env)["env"]
    program = shutil.which(argv[0])
    complaints = world.root / "stderr"
    anew = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
    plans = [([str(word).replace("{n}", str(n)) for word in (program, *argv[1:])], [
        (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
        (os.POSIX_SPAWN_OPEN, 1, str(output).replace("{n}", str(n)), anew, 0o600),
        (os.POSIX_SPAWN_OPEN, 2, complaints, anew, 0o600)]) for n in range(copies)]

    def job():
        started = time.perf_counter()
        children = [os.posix_spawn(program, words, environment, file_actions=actions)
                    for words, actions in plans]
        statuses = [os.waitpid(child, 0)[1] for child in children]
        seconds = time.perf_counter() - started
        if any(statuses):
            raise RuntimeError(f"{argv} failed: {complaints.read_text()}")
        return seconds

    return job


def then(job, tidy):
    """A job that is followed by a check or a clean-up, which is not timed."""
    def both():
        seconds = job()
        tidy()
        return seconds

    return both


def in_a_row(count, job):
    """A job that gives the mean of so many turns, with nothing between them."""
    return lambda: sum(job() for _ in range(count)) / count


def medians(rounds, *jobs):
    """Jobs take turns, so that a change in the machine's load meets them all. Each has one turn
    beforehand that does not count, but for a slow one: given as (job, n), it runs every nth round.
    """
    jobs = [job if isinstance(job, tuple) else (job, 1) for job in jobs]
    times = [[] for _ in jobs]
    for number in range(-1, rounds):
        for (job, every), taken in zip(jobs, times):
            if number % every == 0:
                seconds = job()
                taken += [seconds] if number >= 0 else []
    return [statistics.median(taken) for taken in times]
