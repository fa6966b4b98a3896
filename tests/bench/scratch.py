"""`run-headless --scratch`, snapshots and pools beside a bare `docker run --rm`."""
import os
import random
import shutil
import time
from pathlib import Path

from measuring import compared, medians, then
from support.repositories import git
from support.scratch import Scratch, traces
from support.wait import wait_until

WORDS = [f"word{number}" for number in range(2000)]
COPIES = 16


def make_repository(world, name, files, packed=True):
    """Files of about 2 kB, 50 to a folder. A clone is packed; a new repository is not."""
    folder, chooser = world.workspace / name, random.Random(files)
    for number in range(files):
        path = folder / f"part{number // 2500}/folder{number // 50}/file{number}.txt"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(" ".join(chooser.choices(WORDS, k=8)) + "\n" for _ in range(30)))
    git(world, folder, "init", "-q")
    git(world, folder, "add", "-A")
    git(world, folder, "-c", "gc.auto=0", "commit", "-qm", "First")
    if packed:
        git(world, folder, "repack", "-adq", "--window=0")
    return folder


def within(folder, job):
    def moved():
        before = os.getcwd()
        os.chdir(folder)
        try:
            return job()
        finally:
            os.chdir(before)

    return moved


def rows(bench, require):
    world = bench.world
    small, large = (make_repository(world, f"files{count}", count) for count in (5000, 50000))
    loose = make_repository(world, "loose", 5000, packed=False)

    def once(folder):
        return within(folder, then(bench.ours("run-headless", "--scratch", "true"),
                                   lambda: require(not traces(world), "something was left")))

    once(small)()
    bare = bench.docker("run", "--rm", "--entrypoint", "true", world.image)
    ours, unpacked, larger, docker = medians(6, once(small), once(loose), (once(large), 3), bare)
    yield compared("`run-headless --scratch true`, 5,000 files", "`docker run --rm`", ours, docker,
                   at_most=2.5)
    yield compared("The same, in a repository that was never packed", "`docker run --rm`", unpacked,
                   docker, at_most=5)
    yield compared("The same with 50,000 files", "5,000 files", larger, ours, at_most=10)
    shutil.rmtree(large)

    def check():
        for n in range(COPIES):
            run = Path((world.root / f"said{n}").read_text().strip())
            added = [line for line in (run / "changes.patch").read_text().splitlines()
                     if line.startswith("+")]
            require(added == [f"+++ b/made{n}", "+5000"], "a patch was lost or mixed")
        require(not traces(world), "something was left")

    many = bench.ours("run-headless", "--scratch", "sh", "-c",
                      "find part* -type f | wc -l >made{n}", copies=COPIES,
                      output=world.root / "said{n}")
    yield compared("16 scratch runs at once, all whole", "16 of `docker run --rm`", *medians(
        1, within(small, then(many, check)),
        bench.docker("run", "--rm", "--entrypoint", "true", world.image, copies=COPIES)),
        at_most=3)


def pool_rows(bench, require):
    world = bench.world
    folder = make_repository(world, "files5000", 5000)
    world.env["GH_TOKEN"] = world.account.token  # the stand-in for gh is a shell script
    first = Scratch(world, folder)
    bench.start()
    yield compared("Warm `exec --in ID true`", "`docker exec`", *medians(
        40, bench.ours("exec", "--in", first.id, "true"), *bench.peers("true")), faster=10)
    world.run("snapshots", "create", first.id, "installed")
    first.run("destroy")
    said = world.root / "said"
    create = within(folder, bench.ours("scratch", "create", "--from", "installed", output=said))

    def first_command():
        seconds = create()
        id = said.read_text().strip()
        seconds += bench.ours("exec", "--in", id, "test", "-e", "part1/folder99/file4999.txt")()
        world.run("scratch", "destroy", "--force", id)
        wait_until(lambda: all(row["ready"] == 1 for row in world.json("pool", "--json")))
        time.sleep(0.5)
        return seconds

    bare = bench.docker("run", "--rm", "--entrypoint", "true", world.image)
    yield compared("From a snapshot to the end of the first command, 5,000 files",
                   "`docker run --rm`", *medians(3, first_command, bare))
    world.run("pool", "set", "installed", "1")
    yield compared("The same from a pool", "`docker run --rm`", *medians(7, first_command, bare),
                   faster=5)
    world.run("snapshots", "remove", "installed")
