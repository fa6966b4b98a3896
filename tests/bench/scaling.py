"""Each main input at ten times its usual size, beside the usual one."""
import json
import os
import shutil
from time import perf_counter

import redact
from gate import require
from measuring import compared, medians, timed
from support.gate import Gate, ask

API = "api.github.com"
ROUNDS = 15


def settings(world, _, count):
    lines = [f'V{n + 1}=${{V{n}:-x}}\nSANDBOX_MOUNT_M{n}="volume m{n} /mnt/$V{n + 1}/{n}"\n'
             for n in range(count // 2)]
    file = world.write(world.root / f"{count}.env", "".join(lines))
    return timed(world, world.binary, "runs", "list", env={"SANDBOX_CONFIG": file})


def arguments(world, _, count):
    return timed(world, world.binary, "exec", "true", *(f"file{n}.c" for n in range(count)))


def variables(world, _, count):
    return timed(world, world.binary, "exec", *(f"--env=NAME{n}=1" for n in range(count)), "true")


def filtering(world, text):
    file = world.root / f"{len(text)}.log"
    file.write_bytes(text)
    return timed(world, "sh", "-c", 'exec "$0" redact <"$1"', world.binary, file)


def log(world, _, mebibytes):
    redact.write_log(file := world.root / "build.log")
    return filtering(world, file.read_bytes()[:mebibytes << 20])


def line(world, _, mebibytes):
    piece = b'token="ghp_ https://a:b -----BEGIN password= '
    return filtering(world, piece * ((mebibytes << 20) // len(piece)))


def records(world, _, count):
    """Copies of one run, in an inbox of their own."""
    model = world.run("run-headless", "true").stdout.strip()
    inbox = world.root / f"inbox{count}"
    for number in range(count):
        shutil.copytree(model, inbox / f"headless-runs/{os.path.basename(model)}{number:x}",
                        copy_function=os.link)
    env = {"SANDBOX_INBOX_DIR": inbox}
    require(len(world.json("runs", "list", "--json", env=env)) == count, "runs are missing")
    return timed(world, world.binary, "runs", "list", env=env)


def repositories(world, _, count):
    workspace = world.root / f"workspace{count}"
    world.host("git", "init", "-q", "--template=", workspace / "0")
    (workspace / "0/.git/hooks").mkdir()
    for number in range(1, count):
        shutil.copytree(workspace / "0", workspace / str(number), copy_function=os.link)
    return timed(world, world.binary, "doctor",
                 env={"SANDBOX_WORKSPACE": workspace, "SANDBOX_LOGIN": f"{world.login}-{count}"})


def stopwatch(work):
    def job():
        started = perf_counter()
        work()
        return perf_counter() - started

    return job


def allowlist(_, gate, count):
    def work():
        gate.rules(allow=[f"*.host{n}.test" for n in range(count)], host="other.test:127.0.0.1")
        require(gate.refusal("other.test:443").status == 403, "a host was not refused")

    return stopwatch(work)


def graphql(_, gate, kilobytes):
    """Refused for its last field, so that all of it is read and nothing is sent on."""
    gate.rules(allow="@github", host=f"{API}:127.0.0.1", account="me", owner="me")
    fields = "".join(f'c{n:06}: addComment(input: {{body: "Hi"}}) {{ a }} '
                     for n in range(kilobytes * 20))
    body = json.dumps({"query": f"mutation {{ {fields} mergePullRequest {{ a }} }}"}).encode()
    connection = gate.secure(f"{API}:443")

    def work():
        reply = ask(connection, "/graphql", API, "Content-Type: application/json", method="POST",
                    body=body)
        require(b"merge" in reply.body, reply.body)

    return stopwatch(work)


INPUTS = [
    ("{:,} settings", settings, 100),
    ("{:,} arguments", arguments, 1000),
    ("{:,} variables from `-e`", variables, 100),
    ("`redact` on {} MiB of build log", log, 4),
    ("`redact` on one line of {} MiB of near misses", line, 1),
    ("`runs list` with {:,} runs", records, 300),
    ("`doctor` with {:,} repositories", repositories, 100),
    ("An allowlist of {:,} hosts, set and asked", allowlist, 150),
    ("A GraphQL body of {:,} kB", graphql, 100),
]


def rows(world):
    world.up()
    with Gate() as gate:
        for work, make, usual in INPUTS:
            jobs = [make(world, gate, size) for size in (10 * usual, usual)]
            # A fifth above linear allows for caches and noise.
            yield compared(work.format(10 * usual), "a tenth of it", *medians(ROUNDS, *jobs),
                           at_most=12)
