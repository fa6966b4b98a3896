"""`make bench`: medians of whole processes beside their peers, as a Markdown table.

`tests/run.sh bench NAME...` measures only the named groups of rows.
"""
import json
import os
import shutil
import sys
import time
from pathlib import Path

import daemons
import gate
import pods
import redact
import remote
import scaling
import scratch
import snapshot
from measuring import HEAD, Row, compared, in_a_row, medians, then, timed
from support import logins
from support.connections import processes_for, resident_kb
from support.devcontainers import Project, feature_files, stand_in
from support.engine import Engine
from support.image import builder_of, keep_image
from support.records import all_runs
from support.registry import Registry
from support.run import new_run
from support.world import World

BULK_BYTES = 512 << 20
MANY_RUNS = 10000


class Bench:
    """A world, with the peers' ways of doing what we do in it."""

    def __init__(self, world, run, image):
        self.world, self.run, self.image = world, run, image
        self.builder = builder_of(image)
        self.peer = f"{world.login}-peer"
        # The peers get the tools that they were found with, and a plain container of our image.
        self._peer_env = {"PATH": os.environ["PATH"]}
        self._folder = world.root / "peer"
        world.write(self._folder / ".devcontainer.json", json.dumps({
            "image": world.image, "runArgs": ["--name", self.peer], "overrideCommand": True,
            "userEnvProbe": "none", "updateRemoteUserUID": False}))

    def ours(self, *arguments, **options):
        return timed(self.world, self.world.binary, *arguments, **options)

    def docker(self, *arguments, **options):
        return timed(self.world, "docker", *arguments, env=self._peer_env, **options)

    def devcontainer(self, verb, *arguments, **options):
        return timed(self.world, "devcontainer", verb, "--workspace-folder", self._folder,
                     *arguments, env=self._peer_env, **options)

    def start(self):
        self.world.up()
        self.devcontainer("up")()

    def peers(self, *command, **options):
        """docker exec and devcontainer exec, which is so slow that it gets fewer turns."""
        return (self.docker("exec", self.peer, *command, **options),
                (self.devcontainer("exec", *command, **options), 8))

    def remove_peer(self):
        self.world.engine.call("DELETE", f"/containers/{self.peer}", force=1)


def require(condition, what):
    if not condition:
        raise RuntimeError(f"the measurement is void: {what}")


def warm(bench):
    bench.start()
    headless, plain, *peers = medians(
        40, bench.ours("run-headless", "true"), bench.ours("exec", "true"), *bench.peers("true"))
    yield compared("Warm `run-headless true`", "`docker exec`", headless, *peers, faster=20)
    yield compared("Warm `exec true`", "`docker exec`", plain, *peers, faster=18)
    yield compared("Warm `run-headless true`, 20 in a row", "`docker exec`", *medians(
        7, in_a_row(20, bench.ours("run-headless", "true")), in_a_row(20, bench.peers("true")[0])),
        faster=10)


def agents(bench):
    world = bench.world
    world.env["SANDBOX_LLM"] = "claude codex gemini"
    for provider, login in {"claude": logins.claude_login(), "codex": logins.codex_login(),
                            "gemini": logins.gemini_login()}.items():
        logins.log_in(world, provider, login)
    bench.start()
    require(all(logins.inside(world, provider) for provider in logins.FILES), "a login is missing")
    yield compared("Warm `run-headless true`, with three agents' logins", "`docker exec`",
                   *medians(40, bench.ours("run-headless", "true"), *bench.peers("true")),
                   faster=10)


def engine(bench):
    bench.world.env["SANDBOX_TRANSPORT"] = "engine"
    bench.start()
    yield compared("Warm `run-headless true` through the Engine API", "`docker exec`",
                   *medians(40, bench.ours("run-headless", "true"), *bench.peers("true")),
                   faster=10)
    pid, = processes_for(bench.world, bench.world.container)
    batch = bench.ours("exec", "true", copies=4)
    in_a_row(100, batch)()
    before = resident_kb(pid, "RssAnon")
    for _ in range(MANY_RUNS // 4):
        batch()
    require(processes_for(bench.world, bench.world.container) == [pid], "it was replaced")
    megabytes, growth = resident_kb(pid) * 1024 / 1e6, resident_kb(pid, "RssAnon") - before
    yield Row("The shared connection's process", f"{megabytes:.1f} MB", target="under 10 MB",
              met=megabytes < 10)
    yield Row("Its growth over 10,000 commands", f"{growth} kB", target="no growth",
              met=growth <= 0)


def blocking(bench):
    def calls(program):
        return bench.ours("exec", "sh", "-ec", f"for i in $(seq 200); do {program} version; done")

    bench.world.up()
    yield compared("200 unblocked calls of `git version`", "git with no shim",
                   *medians(9, calls("git"), calls("/usr/libexec/sandbox/git")))
    yield compared("Warm `exec --block @deploy true`", "`exec true`", *medians(
        40, bench.ours("exec", "--block", "@deploy", "true"), bench.ours("exec", "true")))


def peak_kb(world, *arguments):
    """Of the host tool and its recorder. A child of Python would count Python's own memory."""
    flags = ["-l"] if sys.platform == "darwin" else ["-f", "%M maximum resident"]
    said = world.host("/usr/bin/time", *flags, world.binary, *arguments).stderr
    figure = int(next(line for line in said.splitlines() if "maximum resident" in line).split()[0])
    return figure >> 10 if sys.platform == "darwin" else figure


def bulk(bench):
    world, copy = bench.world, bench.world.root / "copy"
    command = "dd", "if=/dev/zero", "bs=1M", f"count={BULK_BYTES >> 20}", "status=none"

    def take(log):
        require(log.stat().st_size == BULK_BYTES, f"{log} is not whole")
        log.unlink()

    def take_log():
        take(all_runs(world)[-1] / "stdout.log")

    bench.start()
    docker, (devcontainer, _) = bench.peers(*command, output=copy)
    ours, floor, *peers = medians(
        7, then(bench.ours("run-headless", *command), take_log),
        then(timed(world, *command, output=copy), lambda: take(copy)),
        then(docker, lambda: take(copy)), (then(devcontainer, lambda: take(copy)), 3))
    yield compared("512 MiB of stdout to the log", "`docker exec`", ours, *peers, faster=5)
    yield compared("The same, beside no container at all", "`dd` to a file", ours, floor)
    peak = peak_kb(world, "run-headless", *command) * 1024 / 1e6
    take_log()
    yield Row("The host tool's memory meanwhile", f"{peak:.1f} MB", target="under 16 MB",
              met=peak < 16)


def volumes(bench):
    world, file, tar = bench.world, bench.world.root / "volumes", bench.world.root / "tar"
    world.sh("cd ~/.cache/toolchains; cp -r /usr/include .; "
             "cp -r /usr/local/share/mise/installs/node/latest/lib/node_modules .; "
             f"head -c {BULK_BYTES} /dev/urandom >large")
    world.run("down")
    run = "run", "--rm", "--log-driver=none", "--user=0", "--entrypoint=tar", "-v"
    pack = bench.docker(*run, f"{world.login}-toolchains:/v", world.image, "-cC/v", ".", output=tar)
    yield compared("`volumes export` of 512 MiB and some thousand files", "`docker run tar`",
                   *medians(3, bench.ours("volumes", "export", "-", output=file), pack))
    require(file.stat().st_size > BULK_BYTES, "the export is not whole")
    peak = max(peak_kb(world, "volumes", "export", file),
               peak_kb(world, "volumes", "import", "--replace", file)) * 1024 / 1e6
    yield Row("The host tool's memory in an export or import", f"{peak:.1f} MB")


def parallel(bench):
    world, copies = bench.world, 32

    def check():
        for n in range(copies):
            folder = Path((world.root / f"said{n}").read_text().strip())
            require([(folder / name).read_text() for name in ("stdout.log", "exit_code")]
                    == [f"{n}\n", "0\n"], "a run was lost or mixed")

    bench.start()
    options = {"copies": copies, "output": world.root / "said{n}"}
    ours = then(bench.ours("run-headless", "echo", "{n}", **options), check)
    yield compared("32 runs at once, none lost or mixed", "`docker exec`",
                   *medians(7, ours, *bench.peers("echo", "{n}", **options)), faster=10)


def make_repositories(world, count):
    """Each is a real repository, and its node_modules has 200 packages of 5 files."""
    model = world.root / "model"
    for path in ("package.json", "src/index.js", "src/lib/util.js", "test/index.js"):
        world.write(model / path, "{}\n")
    world.host("sh", "-ec", "git init -q; git add .; git -c user.name=A -c user.email=a@b.invalid"
               " commit -qm First", cwd=model)
    for number in range(1000):
        world.write(model / f"node_modules/package{number // 5}/file{number}.js", "")
    for number in range(count):
        # Past the first 50 they are left out, since making them would take minutes.
        leave_out = shutil.ignore_patterns("package[0-9]*") if number >= 50 else None
        shutil.copytree(model, world.workspace / f"repository{number}", copy_function=os.link,
                        ignore=leave_out)


def cold_start(bench, work, rounds, at_most=None):
    world = bench.world
    ours = then(bench.ours("up", "--no-attach"), lambda: world.run("down"))
    docker = bench.docker("run", "-d", "--name", bench.peer, "--entrypoint", "sleep", world.image,
                          "600")
    return compared(work, "`docker run -d`", *medians(
        rounds, ours, then(docker, bench.remove_peer),
        (then(bench.devcontainer("up"), bench.remove_peer), 4)), at_most=at_most)


def cold(bench):
    yield cold_start(bench, "Cold `up --no-attach`", 11, at_most=1.5)


def cold_gated(bench):
    bench.world.env["SANDBOX_NETWORK"] = "allowlist"
    yield cold_start(bench, "Cold `up --no-attach`, behind the gate", 11, at_most=2.5)


def second_start(bench):
    """Each tool has built its images, and has no container."""
    world = bench.world
    app = Project(world, {
        "build": {"dockerfile": "Dockerfile"}, "features": {"./tool": {}},
        "runArgs": ["--name", bench.peer], "postCreateCommand": "true",
    }, {".devcontainer/Dockerfile": f"FROM {stand_in(world, bench.image, 'dev')}\nRUN touch /a\n",
        **{f".devcontainer/tool/{name}": text for name, text in feature_files("tool").items()}})
    ours = bench.ours("up", "--no-attach", f"--devcontainer={app.folder}")
    peer = timed(world, "devcontainer", "up", "--workspace-folder", app.folder,
                 env={"PATH": os.environ["PATH"]})
    yield compared("A second `up --devcontainer`, with a Dockerfile and a Feature",
                   "`devcontainer up`", *medians(7, then(ours, lambda: app.run("down")),
                                                 then(peer, bench.remove_peer)), at_most=0.5)
    yield compared("The same, while it is up", "`devcontainer up`", *medians(7, ours, peer),
                   at_most=0.5)


def through_gate(bench):
    yield from gate.rows(bench.world)


def install(bench):
    if os.geteuid() != 0:  # only root can give a container another resolver
        return
    gated = bench.world
    registry = Registry(gated, bench.image, 500)
    gated.env.update(SANDBOX_NETWORK="allowlist",
                     SANDBOX_ALLOW=f"{registry.host} {registry.address}")
    script = ("rm -rf /tmp/app; mkdir /tmp/app; cp package.json /tmp/app; cd /tmp/app; "
              f"npm install --registry https://{registry.host} --cache cache --no-audit "
              "--no-update-notifier --fetch-retries 0 && test -e node_modules/p499/9.js")
    with World(gated.engine, bench.run) as other:
        for world, resolver in (gated, f"{gated.container}-gate"), (other, other.container):
            world.write("package.json", registry.manifest)
            world.up()
            registry.resolve_for(resolver)
        times = medians(7, *(timed(world, world.binary, "exec", "sh", "-c", script)
                             for world in (gated, other)))
    require("failed" not in gated.run("net", "log").stdout, "a connection failed")
    yield compared("`npm install` of 500 packages behind the gate, with no failed connection",
                   "an open network", *times, at_most=1.15)


def cold50(bench):
    make_repositories(bench.world, 50)
    yield cold_start(bench, "Cold `up`, 50 repositories with node_modules", 7, at_most=2)


def cold500(bench):
    make_repositories(bench.world, 500)
    yield cold_start(bench, "Cold `up`, 500 repositories", 5, at_most=3)


def pid_1(world):
    """Its resident kB and its descriptors."""
    status = world.engine.exec(world.container, "cat", "/proc/1/status").stdout
    facts = dict(line.split(":", 1) for line in status.splitlines())
    listing = world.engine.exec(world.container, "ls", "/proc/1/fd", User="0")
    require(listing.returncode == 0, listing)
    return int(facts["VmRSS"].split()[0]), len(listing.stdout.split())


def many(bench):
    world = bench.world
    world.up()
    batch = bench.ours("run-headless", "true", copies=4)
    batch()
    before = pid_1(world)
    for _ in range(MANY_RUNS // 4):
        batch()
    after = pid_1(world)
    require(len(all_runs(world)) > MANY_RUNS, "runs are missing")
    megabytes = before[0] * 1024 / 1e6
    yield Row("Idle PID 1", f"{megabytes:.2f} MB", target="under 3 MB", met=megabytes < 3)
    yield Row("Its growth over 10,000 runs",
              f"{after[0] - before[0]} kB, {after[1] - before[1]} descriptors", target="no growth",
              met=after[0] <= before[0] and after[1] <= before[1])
    with World(world.engine, world.login) as fresh:
        fresh.up()
        first = then(Bench(fresh, bench.builder).ours("run-headless", "true"),
                     lambda: shutil.rmtree(all_runs(fresh)[0]))
        yield compared("A run with 10,000 older ones in the inbox", "with none",
                       *medians(300, bench.ours("run-headless", "true"), first), at_most=1.1)


def filtering(bench):
    for work, with_token in (("`redact` on 64 MiB of build log", False),
                             ("The same, also looking for a known token", True)):
        yield compared(work, "`sed -E`", faster=1,
                       *redact.measure(str(bench.world.binary), bench.world.root, with_token))


def autosave(bench):
    yield compared("Autosave's snapshot", "dpkg, pip and npm",
                   *snapshot.measure(bench.world, bench.builder), faster=20)


def scratch_runs(bench):
    return scratch.rows(bench, require)


def pools(bench):
    return scratch.pool_rows(bench, require)


def for_daemons(bench):
    return daemons.rows(bench, require)


def in_cluster(bench):
    return pods.rows(bench, require)


def tenfold(bench):
    return scaling.rows(bench.world)


GROUPS = {"warm": warm, "agents": agents, "bulk": bulk, "parallel": parallel, "engine": engine,
          "cold": cold, "cold50": cold50, "cold500": cold500, "many": many, "redact": filtering,
          "snapshot": autosave, "volumes": volumes, "blocking": blocking,
          "scratch": scratch_runs, "gate": through_gate, "coldgate": cold_gated,
          "devcontainer": second_start,
          "pool": pools, "ssh": remote.rows, "install": install, "daemons": for_daemons,
          "scaling": tenfold, "cluster": in_cluster}


def main(names):
    if not set(names) <= set(GROUPS):
        sys.exit(f"usage: tests/run.sh bench [{'|'.join(GROUPS)}]...")
    docker, started = Engine(), time.monotonic()
    with new_run(docker) as run:
        image = keep_image(docker, run)
        version = docker.call("GET", "/version")
        print(f"Engine {version['Version']} on {version['Os']} {version['KernelVersion']}, "
              f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f} at the start.\n\n{HEAD}")
        for name in names or [name for name in GROUPS if name != "cluster"]:
            with World(docker, run) as world:
                for row in GROUPS[name](Bench(world, run, image)):
                    print(row, flush=True)
    print(f"\nMeasured in {time.monotonic() - started:.0f} s.")


if __name__ == "__main__":
    main(sys.argv[1:])
