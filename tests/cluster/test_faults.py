"""Parts of the cluster, and of the host's way to it, are killed."""
import json
import os
import signal
from contextlib import contextmanager, nullcontext

import pytest

from support.cluster import gate_process, killed, kubectl, own_processes
from support.observe import assert_says
from support.records import Run, begin, record, recorder_of
from support.scratch import Scratch, states
from support.wait import wait_until

pytestmark = pytest.mark.transport("engine")

# It goes on only once the test has made a file, and then writes more than any buffer holds.
JOB = ("sh", "-c", "echo first; curl -s early.test >/dev/null; until [ -e /tmp/go ]; do sleep 0.1; "
       "done; curl -s late.test >/dev/null; seq 2000000; echo work >file; touch /tmp/done; exit 3")
OUTPUT = "first\n" + "".join(f"{number}\n" for number in range(1, 2000001))


def kill_own(world, word, number=signal.SIGKILL):
    found = own_processes(world, word)
    assert found, word
    for pid in found:
        os.kill(pid, number)


@contextmanager
def offline(world):
    """The connection is cut, and kubeconfig leads nowhere."""
    path = world.home / ".kube/config"
    whole = path.read_text()
    path.write_text(whole.replace(":6443", ":9"))
    kill_own(world, "--unix-socket")
    yield
    path.write_text(whole)


def inject(world, pod, fault):
    if fault == "connection":
        return offline(world)
    if fault == "process":
        return nullcontext(kill_own(world, "--mux"))
    return killed(*(("control", "kube-apiserver") if fault == "server"
                    else (pod["spec"]["nodeName"], "kubelet")))


def inside(namespace, pod, script):
    return namespace.kubectl("exec", pod["metadata"]["name"], "-c", "sandbox", "--", "sh", "-c",
                             f"{script} && echo yes", check=False)


def assert_whole(run):
    assert run.ending() == ("exited", 3)
    assert run.text("stdout.log") == OUTPUT and "+work" in run.text("changes.patch")
    network = json.loads(run.text("network.json"))
    assert {row["host"] for row in network["hosts"]} == {"early.test", "late.test"}
    assert network["network_complete"]


@pytest.mark.alone
@pytest.mark.parametrize("fault", ["server", "kubelet", "connection", "process"])
def test_a_run_is_resumed(world, namespace, repo, fault):
    run = begin(world, "--scratch", *JOB, cwd=repo)
    run.await_output("first")
    pod, = namespace.pods()
    inside(namespace, pod, "(sleep 0.5; touch /tmp/go) >/dev/null 2>&1 & true")
    with inject(world, pod, fault):
        world.host("sleep", "2")
    assert_whole(run)
    assert not namespace.pods()


@pytest.mark.parametrize("number", [signal.SIGKILL,
                                    pytest.param(signal.SIGTERM, marks=pytest.mark.short)])
def test_a_detached_run_ends_while_the_host_is_off(world, namespace, repo, number):
    run = Run(world, world.run("run-headless", "--scratch", "--detach", *JOB,
                               cwd=repo).stdout.strip())
    run.await_output("first")
    pod, = namespace.pods()
    kill_own(world, "", number)
    inside(namespace, pod, "touch /tmp/go")
    wait_until(lambda: inside(namespace, pod, "test -e /tmp/done"), "the run to end alone")
    assert list(states(world).values()) == ["running"]
    world.run("runs", "wait", run.id, status=3)
    assert_whole(run)
    assert not namespace.pods() and not list(world.state.glob("detached/*"))


def test_a_shell_that_cannot_reach_the_cluster_holds_up_no_run(world, namespace, repo):
    run = Run(world, world.run("run-headless", "--scratch", "--detach", *JOB,
                               cwd=repo).stdout.strip())
    run.await_output("first")
    kill_own(world, "")
    inside(namespace, namespace.pods()[0], "touch /tmp/go")
    wrong = {"KUBECONFIG": world.write(world.home / "wrong", "{}")}
    world.run("runs", "list", env=wrong)
    wait_until(lambda: own_processes(world, run.id), "a new recorder")
    kill_own(world, run.id, signal.SIGTERM)
    world.run("runs", "wait", "--timeout", "2s", run.id, env=wrong, status=124)
    world.run("runs", "wait", run.id, status=3)
    assert_whole(run)
    assert "could not be resumed for a time" in run.text("meta.env")


def test_a_cancellation_reaches_a_run_whose_recorder_died(world, namespace, repo):
    box = Scratch(world, repo)
    run = record(world, "--in", box.id, "--detach", *JOB)
    kill_own(world, "run-headless")
    world.run("runs", "cancel", run.id)
    assert run.ending()[0] == "cancelled"
    box.run("destroy")


@pytest.mark.alone
@pytest.mark.parametrize("fault", ["server", "kubelet", "connection", "pod"])
def test_a_collection_is_cut(world, namespace, repo, fault):
    box = Scratch(world, repo)
    record(world, "--in", box.id, "sh", "-c", "echo early >early")
    pod, = namespace.pods()
    inside(namespace, pod, "cd /workspace/project; head -c 90M /dev/urandom >large")
    merge = world.spawn("scratch", "merge", box.id)
    wait_until(lambda: inside(namespace, pod, "pgrep -x git"), "the collection to begin")
    if fault == "pod":
        namespace.kubectl("delete", "pod", box.container, "--now")
    else:
        with inject(world, pod, fault):
            world.host("sleep", "1")
    said = merge.communicate()[1]
    if merge.returncode:
        assert not (repo / "early").exists() and "sandbox: " in said
        wait_until(lambda: box.run("merge", status=None).returncode == 0, "a second merge")
    assert (repo / "early").exists()
    if (repo / "large").exists() or fault != "pod":
        assert (repo / "large").stat().st_size == 90 << 20
    elif not merge.returncode:
        assert "as it was collected" in said


@pytest.mark.short
def test_work_outlives_a_restart_and_the_last_collected_outlives_the_pod(world, namespace, repo):
    box = Scratch(world, repo)
    run = begin(world, "--in", box.id, "sh", "-c", "echo one >file; echo begun; sleep 999")
    run.await_output("begun")
    inside(namespace, namespace.pod(box.container), "kill 1")
    assert run.ending()[0] == "lost"
    assert box.sh("cat file") == "one"
    assert namespace.pod(box.container)["status"]["containerStatuses"][1]["restartCount"] == 1
    record(world, "--in", box.id, "sh", "-c", "echo two >file; git add file; git commit -qm Two")

    run = begin(world, "--in", box.id, "sh", "-c", "echo begun; sleep 999")
    run.await_output("begun")
    namespace.kubectl("delete", "pod", box.container, "--now")
    assert run.ending()[0] == "lost" and states(world) == {box.id: "lost"}
    assert_says(world.run("exec", "--in", box.id, "true", status=125), "is lost", "scratch merge")
    assert_says(box.run("destroy", status=77), "unmerged work")
    repo.rename(repo.with_name("moved"))
    assert_says(world.run("nuke", "--yes", status=1), "its work cannot be saved")
    repo.with_name("moved").rename(repo)
    assert_says(box.run("merge"), "as it was collected")
    assert (repo / "file").read_text() == "two\n"
    box.run("destroy")


@pytest.mark.alone
def test_a_command_s_work_is_collected_too_and_a_node_may_go(world, namespace, repo):
    box = Scratch(world, repo)
    box.sh("echo one >file")
    wait_until(lambda: "collected" in (world.state / f"scratch/{box.id}.json").read_text())
    node = namespace.pod(box.container)["spec"]["nodeName"]
    with killed(node, "kubelet"):
        kubectl("delete", "node", node)
        wait_until(lambda: states(world) == {box.id: "lost"}, "its pod to go", timeout=180)
        assert "+one" in box.run("diff").stdout
    wait_until(lambda: "True" in kubectl("get", "node", node, "-o", "yaml", check=False))


def test_a_gate_that_dies_comes_back_with_its_rules(world, namespace, repo):
    box = Scratch(world, repo)
    run = begin(world, "--in", box.id, "sh", "-c", "echo begun; while curl -s a.test; do sleep 0.1;"
                " done; until curl -s b.test; do sleep 0.1; done")
    run.await_output("begun")
    os.kill(gate_process(namespace.pod(box.container)), signal.SIGKILL)
    assert run.ending() == ("exited", 0) and "b.test" in run.text("stdout.log")
    assert not json.loads(run.text("network.json"))["network_complete"]


def test_the_pods_of_a_vanished_caller_are_cleared(world, namespace, repo):
    run = begin(world, "--scratch", "true", cwd=repo)
    wait_until(namespace.pods, "a pod")
    os.kill(recorder_of(world, run), signal.SIGKILL)
    wait_until(lambda: not states(world) and not namespace.pods(), "the half made pod to go")

    box = Scratch(world, repo, env={"XDG_STATE_HOME": world.root / "other-state"})
    assert states(world) == {box.id: "abandoned"}
    archive = world.state / f"unmerged/{box.id}.tar"
    assert_says(world.run("scratch", "destroy", "--abandoned", status=77), str(archive))
    assert "workspace/project/draft" in world.host("tar", "tf", archive).stdout
    world.run("scratch", "destroy", "--abandoned", "--force")
    assert not namespace.pods()


def test_an_unreachable_cluster_loses_nothing(world, namespace, repo):
    box = Scratch(world, repo)
    with offline(world):
        assert states(world) == {box.id: "unreachable"}
        assert_says(box.run("destroy", "--force", status=1), "cannot be reached")
    assert box.sh("cat draft") == "one"
