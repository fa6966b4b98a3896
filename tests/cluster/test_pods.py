"""Scratch sandboxes as pods: what a daemon sees, and what the cluster says when it refuses."""
import json

import pytest

from functional.test_ports import free_ports, get
from support.api_proxy import ApiProxy
from support.mcp import Client
from support.observe import assert_says, doctor, on_engine
from support.records import record
from support.repositories import git
from support.scratch import Scratch, states
from support.wait import wait_until

pytestmark = pytest.mark.transport("engine")
LOCAL = {"SANDBOX_CLUSTER": ""}


@pytest.mark.short
def test_from_create_to_merge(world, namespace, repo):
    box = Scratch(world, repo, "--name", "first")
    assert box.sh("cat draft; id -un; pwd; echo more >>README; git commit -qam More").split() == [
        "one", "dev", "/workspace/project"]
    assert not [name for name in on_engine(world) if "-scratch-" in name]
    row, = world.json("scratch", "list", "--json", env=LOCAL)
    assert (row["state"], row["cluster"]) == ("running", f"test/{namespace.name}")
    assert all("@sha256:" in one["image"]
               for one in namespace.pod(row["container"])["spec"]["containers"])

    run = record(world, "--in", "first", "--artifact", "*.bin", "sh", "-c",
                 "head -c 20M /dev/urandom | tee /tmp/a; cp /tmp/a a.bin; exit 3", status=3)
    assert (run / "stdout.log").read_bytes() == (run / "artifacts/a.bin").read_bytes()
    assert (run / "stdout.log").stat().st_size == 20 << 20
    assert world.run("exec", "--in", box.id, "sh", "-c", "rm a.bin; wc -c",
                     input="x" * 5000000).stdout == "5000000\n"
    assert_says(world.run("exec", "--in", box.id, "sudo", "true", status=1), "no root")
    assert_says(box.run("destroy", status=77), "unmerged work")
    box.run("merge")
    assert git(world, repo, "log", "--format=%s", "-1", box.branch) == "More"
    box.run("destroy")

    run = record(world, "--scratch", "sh", "-c", "echo new >file", cwd=repo)
    assert "+new" in run.text("changes.patch") and "pushing" not in run.stderr
    assert not namespace.pods() and not list(world.state.glob("pods/*"))
    assert [json.loads(line)["type"] for line in world.run("events").stdout.splitlines()].count(
        "scratch.destroyed") == 2


def test_ports_mcp_and_what_cannot_work_there(world, namespace, repo):
    client = Client(world, repo)
    made = client.call("create")
    id, = states(world)
    assert id in made.values() and len(namespace.pods()) == 1
    port, = free_ports(1)
    world.run("exec", "--in", id, "sh", "-c", "python3 -m http.server 8000 >/dev/null 2>&1 &")
    world.run("ports", "add", "--in", id, f"{port}:8000")
    assert "hello" in str(wait_until(lambda: get(port, "/README")))
    assert_says(world.run("scratch", "destroy", id, status=77), "python3")
    for words in (["scratch", "fork", id], ["snapshots", "create", id, "a"]):
        assert_says(world.run(*words, status=2), "cannot work in a cluster")
    for setting in ({"SANDBOX_STRICT": "1"}, {"SANDBOX_SERVICE_DB": "postgres"}):
        assert_says(world.run("scratch", "create", cwd=repo, env=setting, status=2),
                    "cannot work in a cluster")
    assert_says(world.up(), "only scratch sandboxes run in SANDBOX_CLUSTER")
    world.run("exec", "--in", id, "sh", "-c", "echo a >>README; git stash -q; echo b >new")
    removed = world.json("nuke", "--yes", "--json")["removed"]
    patch, archive = next(row["unmerged_work"] for row in removed if "unmerged_work" in row)
    assert "+b" in world.host("cat", patch).stdout
    assert "workspace/project/.git/refs/stash" in world.host("tar", "tf", archive).stdout
    assert not namespace.pods()


def test_a_pool_from_a_local_snapshot(world, namespace, repo):
    first = Scratch(world, repo, env=LOCAL)
    first.sh("mkdir node_modules; echo built >node_modules/a; sudo touch /opt/installed")
    world.run("snapshots", "create", first.id, "deps")
    first.run("destroy")
    world.run("pool", "set", "deps", "1")
    waiting, = namespace.pods()
    world.write(repo / "draft", "two\n")
    box = Scratch(world, repo, "--from", "deps")
    assert box.container == waiting["metadata"]["name"]
    assert box.sh("cat node_modules/a draft; ls /opt/installed; rm -r node_modules").split() == [
        "built", "two", "/opt/installed"]
    wait_until(lambda: world.json("pool", "--json")[0]["ready"], "the pool to fill again")
    world.run("pool", "set", "deps", "0")
    assert len(namespace.pods()) == 1


def test_an_idle_pod_forgets_its_tokens_and_an_expired_one_goes(world, namespace, repo):
    box = Scratch(world, repo, "--idle", "1s")
    box.sh("echo kept >file")

    def gate_listens():
        return "0C38 00000000:0000 0A" in namespace.kubectl(
            "exec", box.container, "-c", "sandbox", "--", "cat", "/proc/net/tcp", check=False)

    wait_until(lambda: not gate_listens(), "the gate to start afresh")
    assert box.sh("cat file") == "kept" and world.json("verify", "--json", "--in", box.id)["ok"]
    assert {one["restartCount"]
            for one in namespace.pod(box.container)["status"]["containerStatuses"]} == {0}
    brief = Scratch(world, repo, "--ttl", "12s")
    brief.sh("echo saved >file")
    wait_until(lambda: brief.id not in states(world), "its time to be up")
    assert "+saved" in (world.state / f"unmerged/{brief.id}.patch").read_text()
    assert len(namespace.pods()) == 1


def refused(world, namespace, repo, *words, status=1, **env):
    assert_says(world.run("scratch", "create", cwd=repo, env=env, status=status), *words)
    assert not namespace.pods() and not states(world)


@pytest.mark.short
def test_a_quota_and_a_missing_right(world, namespace, repo):
    world.run("rebuild")
    assert doctor(world)["pod"]["detail"].startswith("one was started")
    namespace.kubectl("create", "quota", "none", "--hard=pods=0")
    wait_until(lambda: "0/0" in namespace.kubectl("get", "quota"), "the quota to count")
    refused(world, namespace, repo, "exceeded quota", "SANDBOX_SCRATCH_MAX")
    assert "exceeded quota" in doctor(world, status=1)["pod"]["detail"]
    namespace.kubectl("delete", "quota", "none")
    namespace.kubectl("patch", "role", "sandbox", "--type=json",
                      '--patch=[{"op": "remove", "path": "/rules/1"}]')
    assert "get pods/exec, create pods/exec" in doctor(world, status=1)["cluster"]["detail"]
    refused(world, namespace, repo, "pods/exec", "Role")


def test_a_pod_that_cannot_start(world, namespace, repo):
    refused(world, namespace, repo, "Insufficient memory", SANDBOX_MEMORY="900g")
    refused(world, namespace, repo, "RuntimeClass", "SANDBOX_RUNTIME", SANDBOX_RUNTIME="none")
    namespace.create({"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "handler": "absent",
                      "metadata": {"name": namespace.name}})
    refused(world, namespace, repo, "no runtime for", SANDBOX_RUNTIME=namespace.name)
    # The engine reaches the registry by this name, and the nodes do not.
    refused(world, namespace, repo, "cannot pull", SANDBOX_REGISTRY="127.0.0.1:5000/tests")
    refused(world, namespace, repo, "docker login", SANDBOX_REGISTRY="127.0.0.1:9/tests")


def test_bad_settings(world, namespace, repo):
    refused(world, namespace, repo, "no context", status=2, SANDBOX_CLUSTER="other/a")
    refused(world, namespace, repo, "namespace's name", status=2, SANDBOX_CLUSTER="test/A_B")
    refused(world, namespace, repo, "SANDBOX_REGISTRY", status=2, SANDBOX_REGISTRY="")
    exposed = world.write("kubeconfig", (world.home / ".kube/config").read_text())
    refused(world, namespace, repo, "a sandbox can write", status=77, KUBECONFIG=exposed)

    config = json.loads(exposed.read_text())
    config["contexts"][0]["name"] = "arn:aws:eks:x:1:cluster/a"
    config["contexts"][0]["context"]["namespace"] = namespace.name
    config["current-context"] = ""
    world.write(world.home / ".kube/config", json.dumps(config))
    world.env["SANDBOX_CLUSTER"] = "arn:aws:eks:x:1:cluster/a"
    assert namespace.name in doctor(world)["cluster"]["detail"]
    config["users"][0]["user"]["token"] = "expired"
    world.write(world.home / ".kube/config", json.dumps(config))
    assert_says(world.run("scratch", "create", cwd=repo, status=1), "Unauthorized", "Log in")


def test_rate_limits_and_expired_watches(world, namespace, repo):
    busy = 429, ["Retry-After: 1"], {"kind": "Status", "message": "too many requests"}
    expired = {"kind": "Status", "code": 410, "reason": "Expired"}
    answers = {"POST": [busy, busy], "DELETE": [busy],
               "watch=1": [(200, [], {"type": "ERROR", "object": expired}), (410, [], expired)]}

    def answer(request):
        return next((left.pop() for word, left in answers.items() if word in request and left),
                    None)

    proxy = ApiProxy(world, answer)
    assert "+new" in record(world, "--scratch", "sh", "-c", "echo new >file",
                            cwd=repo).text("changes.patch")
    assert not any(answers.values()) and not namespace.pods()
    assert len([request for request in proxy.requests if request.startswith("POST")]) == 3
