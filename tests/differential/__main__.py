"""Runs the cases of some seeds, and counts how they end."""
import argparse
import os
import queue
import re
import shutil
import signal
import subprocess
import sys
import time
import traceback
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from support.engine import Engine
from support.image import BUILD_TIMEOUT
from support.places import BINARY
from support.run import new_run, scratch_folder
from support.traits import traits
from support.world import World

from .cases import FORMS, draw
from .trial import Fault, Trial, Verdict

SHORT = 48
# An ordinary case is never refused, so this share keeps the run from passing on refusals alone.
LEAST_ORDINARY = 0.3


def say(text):
    print(text + "\n", end="", flush=True)


def parse_arguments():
    parser = argparse.ArgumentParser(prog="tests/run.sh differential", description=__doc__)
    parser.add_argument("seeds", nargs="*", type=int, metavar="SEED", help="run only these")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--cases", type=int, default=SHORT, help="how many seeds")
    parser.add_argument("--jobs", type=int, default=os.cpu_count() + 1)
    parser.add_argument("--reduce", action="store_true", help="drop the steps that no fault needs")
    parser.add_argument("--binary", default=BINARY, help="another build of the host tool")
    parser.add_argument("--git", default=shutil.which("git"), help="another git for the host")
    return parser.parse_args()


class Runner:
    def __init__(self, options, worlds):
        self.options, self.worlds = options, worlds
        version = subprocess.check_output([options.git, "version"], text=True)
        self.git_version = tuple(map(int, re.search(r"(\d+)\.(\d+)", version).groups()))
        self.has_socket = sys.platform == "linux" and not traits()["portable"]
        self.began = time.monotonic()
        self.seeds = defaultdict(list)

    def attempt(self, case):
        """The verdict, and for a fault its details."""
        if FORMS[case.form].git > self.git_version:
            return Verdict("not run", f"{case.form} needs a newer git"), ""
        world = self.worlds.get()
        # The socket is quicker, and the other transport is the default.
        world.env["SANDBOX_TRANSPORT"] = "socket" if self.has_socket and case.seed % 4 else None
        try:
            return Trial(world, case, Path(self.options.git).parent).run(), ""
        except Fault as fault:
            return Verdict("FAULT", fault.args[0]), fault.args[1]
        except Exception as error:
            return Verdict("FAULT", type(error).__name__), traceback.format_exc(limit=-3)
        finally:
            self.worlds.put(world)

    def reduce(self, case, verdict, detail):
        for smaller in case.smaller():
            found, said = self.attempt(smaller)
            if found == verdict:
                return self.reduce(smaller, verdict, said)
        return case, detail

    def run(self, seed):
        case = draw(seed)
        verdict, detail = self.attempt(case)
        if verdict.kind == "FAULT":
            if self.options.reduce:
                case, detail = self.reduce(case, verdict, detail)
            say(f"FAULT: {verdict.reason}\n{case}\n{detail.rstrip()}\n")
        self.seeds[verdict].append(seed)
        if (done := sum(map(len, list(self.seeds.values())))) % 100 == 0:
            say(f"{done} cases in {time.monotonic() - self.began:.0f} s")

    def report(self):
        kinds = Counter()
        for verdict, seeds in sorted(self.seeds.items()):
            kinds[verdict.kind] += len(seeds)
            reason = verdict.reason or ("ordinary" if verdict.ordinary else "could be refused")
            some = " ".join(map(str, sorted(seeds)[:12])) if verdict.kind == "FAULT" else ""
            say(f"{len(seeds):6}  {verdict.kind}: {reason}  {some}".rstrip())
        ran = kinds.total() - kinds["not run"]
        say(f"{ran} cases in {time.monotonic() - self.began:.0f} s: {kinds['equal']} equal, "
            f"{kinds['refused']} refused, {kinds['FAULT']} faults")
        ordinary = len(self.seeds[Verdict("equal", ordinary=True)])
        if kinds["FAULT"]:
            say("To see one again: tests/run.sh differential --reduce SEED")
        elif not self.options.seeds and ordinary <= LEAST_ORDINARY * ran:
            say(f"Only {ordinary} cases were ordinary ones that went through")
            return False
        return not kinds["FAULT"]


def main():
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    options, engine = parse_arguments(), Engine()
    seeds = options.seeds or range(options.first, options.first + options.cases)
    with new_run(engine) as run, ExitStack() as cleanup:
        # A copy, so that a build meanwhile changes nothing.
        binary = shutil.copy(options.binary, scratch_folder(run) / "sandbox")
        worlds = queue.Queue()
        for _ in range(min(options.jobs, len(seeds))):
            world = cleanup.enter_context(World(engine, run))
            world.binary = binary
            world.env["SANDBOX_NETWORK"] = "none"
            worlds.put(world)
        # This tag outlives the worlds, so that their removal leaves the layers in the cache.
        world.run("rebuild", env={"SANDBOX_LOGIN": f"{run}-keeper"}, timeout=BUILD_TIMEOUT)
        runner = Runner(options, worlds)
        pool = ThreadPoolExecutor(options.jobs)
        cleanup.callback(pool.shutdown, cancel_futures=True)
        list(pool.map(runner.run, seeds))
    return 0 if runner.report() else 1


sys.exit(main())
