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
from support.image import keep_image
from support.places import BINARY
from support.run import new_run, scratch_folder

from .at_requests import sweep
from .kinds import KINDS
from .own_engine import own_engine
from .subject import Broken
from .trial import Stock, Trial

SHORT = {"seed": 1, "faults": 16, "seconds": 20}
WAITING_AT_ONCE = 24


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
        parser.set_defaults(**SHORT, kinds=[name for name in KINDS if KINDS[name].lane == "busy"])
    options = parser.parse_args()
    for word in options.kinds:
        name, colon, index = word.partition(":")
        if name not in KINDS or (colon and not index.isdigit()):
            parser.error(f"{word} is not KIND or KIND:INDEX; the kinds are {', '.join(KINDS)}")
    if os.geteuid() != 0:
        parser.error("it takes root, to read the engine's files and to mount small disks")
    return options


def plan(options, stock):
    """[(kind, index)], with one of each kind first."""
    words = options.kinds or list(KINDS)
    named = [(word.split(":")[0], int(word.split(":")[1])) for word in words if ":" in word]
    shares = {word: KINDS[word].share for word in words if ":" not in word}
    scale = options.faults / sum(shares.values()) if options.faults and shares else 1
    faults = [(name, index) for name, share in shares.items()
              for index in (sweep(Trial(stock, options.seed, name, 0))
                            if name == "kill" and not options.faults
                            else range(max(1, round(share * scale))))]
    Random(options.seed).shuffle(faults)
    return named + sorted(faults, key=lambda fault: fault[1] != 0)


class Soak:
    def __init__(self, options):
        self.options, self.began = options, time.monotonic()
        self.tally = Counter()

    def attempt(self, stock, kind, index):
        began = time.monotonic()
        if began - self.began > self.options.seconds:
            self.tally[kind, "not started"] += 1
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
        self.tally[kind, verdict] += 1
        if verdict != "held" or self.options.verbose:
            say(f"{verdict} in {time.monotonic() - began:.1f} s: {trial}{why}")
        if (done := sum(list(self.tally.values()))) % 100 == 0:
            say(f"{done} faults in {time.monotonic() - self.began:.0f} s")

    def on_own_engine(self, faults, shared, image, run, binary):
        with own_engine(shared, image) as engine, closing(Stock(engine, run, binary)) as stock:
            for fault in faults:
                self.attempt(stock, *fault)

    def run(self, engine, run, cleanup):
        # A copy, so that a build meanwhile changes nothing.
        binary = shutil.copy(BINARY, scratch_folder(run))
        image = keep_image(engine, run)
        self.began = time.monotonic()
        stock = cleanup.enter_context(closing(Stock(engine, run, binary)))
        faults = plan(self.options, stock)
        say(f"seed {self.options.seed}, {len(faults)} faults")
        lanes = {"busy": ThreadPoolExecutor(self.options.jobs),
                 "waiting": ThreadPoolExecutor(WAITING_AT_ONCE)}
        for lane in lanes.values():
            cleanup.callback(lane.shutdown, cancel_futures=True)
        cleanup.callback(stock.interrupt)  # or Ctrl-C would wait for every stall
        restarts = [fault for fault in faults if KINDS[fault[0]].lane not in lanes]
        futures = [lanes[KINDS[kind].lane].submit(self.attempt, stock, kind, index)
                   for kind, index in faults if (kind, index) not in restarts]
        if restarts:
            self.on_own_engine(restarts, engine, image, run, binary)
        for future in futures:
            future.result()

    def report(self):
        verdicts = ("held", "BROKEN", "missed", "not started")
        totals = [sum(self.tally[kind, verdict] for kind in KINDS) for verdict in verdicts]
        rows = [(kind, *(self.tally[kind, verdict] for verdict in verdicts)) for kind in KINDS]
        for row in [("", *verdicts), *(row for row in rows if any(row[1:])), ("all", *totals)]:
            print("{:14}{:>6}{:>8}{:>8}{:>13}".format(*row))
        print(f"seed {self.options.seed}, {time.monotonic() - self.began:.0f} s")
        return totals[0] > 0 and totals[1] == 0


def main():
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    soak, engine = Soak(parse_arguments()), Engine()
    with new_run(engine) as run, ExitStack() as cleanup:
        soak.run(engine, run, cleanup)
    return 0 if soak.report() else 1


sys.exit(main())
