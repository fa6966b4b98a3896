"""Autosave's snapshot beside the three package managers, in a running sandbox."""
import json
import os
import re
import statistics

from support.places import CHECKOUT

ITEM_FIELDS = 7
TOOLS = "dpkg --get-selections; pip freeze; npm ls -g"
BUILD_DRIVER = """cc -O2 -static -D_GNU_SOURCE -Ilib -I. -ffunction-sections -Wl,--gc-sections \\
    -o /world/snapshot -x c - -x none entrypoint/autosave/*.c build/shared.a -ljansson -lsodium"""


def stored_packages(world, state):
    """What the first snapshot in a state folder holds, in the form of reported_packages."""
    def read(kind):
        fields = world.run("exec", "cat", f"{state}/{kind}.first").stdout.split("\0")
        return set(zip(fields[1::ITEM_FIELDS], fields[2::ITEM_FIELDS]))

    return {"dpkg": {name for name, _ in read("dpkg")}, "pip": read("pip"), "npm": read("npm")}


def reported_packages(world):
    selections = [line.split() for line in world.sh("dpkg --get-selections").splitlines()]
    frozen = [line.split("==") for line in world.sh("pip freeze --all").splitlines()]
    listed = json.loads(world.sh("npm ls -g --json")).get("dependencies", {})
    return {
        "dpkg": {name.split(":")[0] for name, wish in selections if wish in ("install", "hold")},
        "pip": {(re.sub(r"[-_.]+", "-", name).lower(), version) for name, version in frozen},
        "npm": {(name, package["version"]) for name, package in listed.items()},
    }


def _median_seconds(world, command, runs):
    lines = world.sh(f"""for run in $(seq {runs}); do
        state=$(mktemp -d -p /dev/shm)
        start=$EPOCHREALTIME; {{ {command}; }} >/dev/null; echo $start $EPOCHREALTIME
    done""").splitlines()
    return statistics.median(float(end) - float(start) for start, end in map(str.split, lines))


def measure(world, builder, runs=5):
    """Returns the median seconds of our snapshot and of the tools, each as a whole process."""
    world.host("docker", "run", "--rm", "-i", "-v", f"{world.workspace}:/world", builder,
               "sh", "-ec", BUILD_DRIVER, input=(CHECKOUT / "tests/bench/snapshot.c").read_text(),
               env={"PATH": os.environ["PATH"]})
    # Without its prefix, `npm ls -g` fails.
    world.sh('mkdir -p "$(npm root -g)" /dev/shm/checked; ./snapshot /dev/shm/checked')
    assert stored_packages(world, "/dev/shm/checked") == reported_packages(world)
    return (_median_seconds(world, './snapshot "$state"', runs),
            _median_seconds(world, TOOLS, runs))
