"""Plans the faults, runs them, and reports."""
import argparse
import os
import secrets
import shutil
import signal
import sys
import time
import traceback
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from random import Random

from support.engine import Engine
from support.github import GitHub
from support.image import keep_image
from support.places import BINARY
from support.run import new_run, scratch_folder

from .at_requests import sweep
from .kinds import KINDS
from .own_engine import own_engine
from .subject import Broken
from .trial import Stock, Trial

SHORT = {"seed": 1, "faults": 20, "seconds": 30}
WAITING_AT_ONCE = 24
VERDICTS = ("held", "BROKEN", "missed")


def say(text):
    print(text + "\n", end="", flush=True)


def parse_arguments():
    parser = argparse.ArgumentParser(prog="tests/run.sh soak", description=__doc__)
    parser.add_argument("kinds", nargs="*", metavar="KIND[:INDEX]", help=", ".join(KINDS))
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    parser.add_argument("--faults", type=int, help="about this many, in the usual proportions")
    parser.add_argument("--seconds", type=int, default=3600, help="start no fault after this")
    parser.add_argument("--jobs", type=int, default=2 * os.cpu_count())
    parser.add_argument("--short", action="store_true", help="a few quick faults, as in CI")
    parser.add_argument("--verbose", action="store_true", help="name every fault")
    if parser.parse_args().short:
        parser.set_defaults(**SHORT, kinds=[name for name, kind in KINDS.items()
                                            if kind.lane == "busy" and not kind.is_costly])
    options = parser.parse_args()
    for word in options.kinds:
        name, colon, index = word.partition(":")
        if name not in KINDS or (colon and not index.isdigit()):
            parser.error(f"{word} is not KIND or KIND:INDEX; the kinds are {', '.join(KINDS)}")
    if os.geteuid() != 0:
        parser.error("it takes root, to read the engine's files and to mount small disks")
    return options


def plan(options, stock):
    """[(kind, index)]: one of each kind, then the rest of each spread evenly over the run, so that
    one which is stopped has had its share of every kind."""
    words = options.kinds or list(KINDS)
    named = [(word.split(":")[0], int(word.split(":")[1])) for word in words if ":" in word]
    shares = {word: KINDS[word].share for word in words if ":" not in word}
    scale = options.faults / sum(shares.values()) if options.faults and shares else 1
    random, faults = Random(options.seed), []
    for name, share in shares.items():
        indexes = (sweep(Trial(stock, options.seed, name, 0))
                   if name == "kill" and not options.faults
                   else range(max(1, round(share * scale))))
        faults += [(place and (place + random.random()) / len(indexes), name, index)
                   for place, index in enumerate(random.sample(indexes, len(indexes)))]
    return named + [(name, index) for _, name, index in sorted(faults)]


class Soak:
    def __init__(self, options):
        self.options, self.began = options, time.monotonic()
        self.tally, self.seconds, self.planned = Counter(), Counter(), Counter()

    def attempt(self, stock, kind, index):
        began = time.monotonic()
        if stock.is_stopped or began - self.began > self.options.seconds:
            return
        trial = Trial(stock, self.options.seed, kind, index)
        try:
            KINDS[kind].inflict(trial)
            verdict, why = "held" if trial.landed else "missed", ""
        except Exception as error:
            problem = error if isinstance(error, Broken) else traceback.format_exc(limit=-4)
            verdict = "BROKEN"
            why = (f"\n    {problem}\n{trial.story}"
                   f"    replay: tests/run.sh soak --seed {trial.seed} {kind}:{index}")
        if stock.is_stopped:  # which killed its commands
            return
        self.tally[kind, verdict] += 1
        self.seconds[kind] += time.monotonic() - began
        if verdict != "held" or self.options.verbose:
            say(f"{verdict} in {time.monotonic() - began:.1f} s: {trial}{why}")
        if (done := sum(list(self.tally.values()))) % 100 == 0:
            say(f"{done} faults in {time.monotonic() - self.began:.0f} s")

    def on_own_engine(self, faults, shared, image, run, binary):
        with own_engine(shared, image) as engine, \
                closing(Stock(engine, run, binary, image)) as stock:
            for fault in faults:
                self.attempt(stock, *fault)

    def run(self, engine, run, cleanup):
        # A copy, so that a build meanwhile changes nothing.
        binary = shutil.copy(BINARY, scratch_folder(run))
        image = keep_image(engine, run)
        self.began = time.monotonic()
        stock = cleanup.enter_context(closing(Stock(engine, run, binary, image)))
        faults = plan(self.options, stock)
        self.planned.update(kind for kind, _ in faults)
        say(f"seed {self.options.seed}, {len(faults)} faults, pid {os.getpid()}")
        lanes = {"busy": ThreadPoolExecutor(self.options.jobs),
                 "waiting": ThreadPoolExecutor(WAITING_AT_ONCE)}
        for lane in lanes.values():
            cleanup.callback(lane.shutdown, cancel_futures=True)
        restarts = [fault for fault in faults if KINDS[fault[0]].lane not in lanes]
        futures = [lanes[KINDS[kind].lane].submit(self.attempt, stock, kind, index)
                   for kind, index in faults if (kind, index) not in restarts]
        try:
            if restarts:
                self.on_own_engine(restarts, engine, image, run, binary)
            for future in futures:
                future.result()
        finally:
            stock.interrupt()  # or Ctrl-C would wait for every stall

    def report(self):
        """The seconds are a fault's mean time, beside as many others as there are jobs."""
        def row(name, kinds):
            counts = [sum(self.tally[kind, verdict] for kind in kinds) for verdict in VERDICTS]
            seconds = sum(self.seconds[kind] for kind in kinds) / max(1, sum(counts))
            return (name, *counts, sum(self.planned[kind] for kind in kinds) - sum(counts),
                    f"{seconds:.1f}")
        rows = [*(row(kind, [kind]) for kind in KINDS if self.planned[kind]), row("all", KINDS)]
        for cells in [("", *VERDICTS, "not run", "seconds"), *rows]:
            say("{:18}{:>6}{:>8}{:>8}{:>9}{:>9}".format(*cells))
        say(f"seed {self.options.seed}, {time.monotonic() - self.began:.0f} s")
        return rows[-1][1] > 0 and rows[-1][2] == 0


def main():
    # In a script's background, SIGINT would be ignored.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    GitHub.poll_seconds = 1  # there is one for each of some hundred worlds
    soak, engine = Soak(parse_arguments()), Engine()
    with new_run(engine) as run, ExitStack() as cleanup:
        try:
            soak.run(engine, run, cleanup)
        except KeyboardInterrupt:
            soak.report()
            return 130
        return 0 if soak.report() else 1


sys.exit(main())
