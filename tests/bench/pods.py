"""Scratch sandboxes in a cluster, beside kubectl."""
import collections
import itertools
import json
import os
import re
import time
from pathlib import Path

from measuring import Row, compared, medians, timed
from support.api_proxy import ApiProxy
from support.cluster import Namespace, folder, kubectl, own_processes
from support.records import all_runs
from support.repositories import make_repository
from support.scratch import Scratch

AT_ONCE = 32


def as_admin(world, namespace, *arguments):
    return timed(world, str(folder() / "conda/bin/kubectl"), "--namespace", namespace.name,
                 "--kubeconfig", folder() / "state/admin.conf", *arguments)


def counted(proxy, work, job):
    proxy.requests.clear()
    proxy.sizes.clear()
    job()
    kinds = collections.Counter("exec" if "/exec?" in one else "watch" if "watch=1" in one
                                else one.split()[0] for one in proxy.requests)
    return Row(work, f"{len(proxy.requests)} requests, {sum(proxy.sizes) / 1000:,.0f} kB",
               ratio=", ".join(f"{count} {kind}" for kind, count in sorted(kinds.items())))


def proportional_kb(pid):
    return int(re.search(r"(?m)^Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text())[1])


def rows(bench, require):
    world = bench.world
    namespace = Namespace(world)
    repository = make_repository(world, "app", {f"src/{n}.txt": f"{n}\n" * 400 for n in range(100)})
    os.chdir(repository)
    scratch_run = ("run-headless", "--scratch")
    box = Scratch(world, repository)
    pod = namespace.pod(box.container)
    peer = as_admin(world, namespace, "exec", box.container, "-c", "sandbox", "--", "true")
    command, run, theirs = medians(40, bench.ours("exec", "--in", box.id, "true"),
                                   bench.ours("run-headless", "--in", box.id, "true"), peer)
    yield compared("Warm `exec --in` a pod", "`kubectl exec`", command, theirs, faster=10)
    yield compared("Warm `run-headless --in`, with the collection of its work", "`kubectl exec`",
                   run, theirs)
    box.run("destroy")

    kubectl("label", "namespace", namespace.name, "pod-security.kubernetes.io/enforce-")
    numbers = itertools.count()

    def bare():
        return as_admin(world, namespace, "run", f"bare-{next(numbers)}", "--rm", "--attach",
                        "--restart=Never", "--image", pod["spec"]["containers"][0]["image"],
                        "--command", "--", "true")()

    yield compared("`run-headless --scratch true` in a cluster, 100 files", "`kubectl run --rm`",
                   *medians(7, bench.ours(*scratch_run, "true"), bare), at_most=2)

    before = set(all_runs(world))
    seconds = bench.ours(*scratch_run, "sh", "-c", "echo {n} | tee file", copies=AT_ONCE)()
    whole = {(run / "stdout.log").read_text() for run in set(all_runs(world)) - before
             if "+" + (run / "stdout.log").read_text() in (run / "changes.patch").read_text()}
    require(not namespace.pods(), "pods were left")
    yield Row(f"{AT_ONCE} of those at once, on two nodes", f"{seconds:.1f} s",
              ratio=f"{len(whole)} whole", target=f"all {AT_ONCE}", met=len(whole) == AT_ONCE)

    proxy = ApiProxy(world)
    yield counted(proxy, "The API's share of one such run", bench.ours(*scratch_run, "true"))
    box = Scratch(world, repository)
    world.run("run-headless", "--in", box.id, "--detach", "sleep", "100")
    yield counted(proxy, "Of a minute in which a command runs", lambda: time.sleep(60))
    own = [pid for word in ("--mux", "--detach") for pid in own_processes(world, word)
           if box.id in Path(f"/proc/{pid}/cmdline").read_text()]
    memory = sum(proportional_kb(pid) for pid in own)
    yield Row("The host's share meanwhile", f"{len(own)} processes, {memory / 1000:.1f} MB")
    size = len(json.dumps(namespace.pod(box.container), separators=(",", ":")))
    yield Row("A pod's object, as JSON", f"{size / 1000:.1f} kB")
    box.run("destroy", "--force")
