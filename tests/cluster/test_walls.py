"""The walls of a pod, on a cluster that enforces no NetworkPolicy."""
import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from support.cluster import gate_process, kubectl
from support.observe import assert_says
from support.records import record
from support.scratch import Scratch
from support.site import start_origin
from support.wait import wait_until

pytestmark = pytest.mark.transport("engine")

FROM_INSIDE = r"""
import socket
own = socket.socket(socket.AF_UNIX)
own.connect(b"\0sandbox-control".ljust(108, b"\0"))
print(own.recv(1000))
"""
LISTEN = """
import socket, sys
server = socket.create_server(("127.0.0.1", 15053))
print(flush=True)
sys.stdin.read()
"""


def ways_out(world, repo, address, network):
    box = Scratch(world, repo, env={"SANDBOX_NETWORK": network})
    source = Path(__file__).with_name("ways_out.c").read_text()
    return box, box.sh(f"cc -D_GNU_SOURCE -xc -o /tmp/ways -; /tmp/ways {address}",
                       input=source).splitlines()


def accepts(namespace, box):
    box.sh("python3 -m http.server 8000 >/dev/null 2>&1 & until curl -so /dev/null localhost:8000;"
           "do sleep 0.1; done")
    with socket.socket() as client:
        client.settimeout(2)
        return client.connect_ex((namespace.pod(box.container)["status"]["podIP"], 8000)) == 0


@pytest.mark.short
def test_nothing_gets_out_or_in_but_through_the_gate(world, namespace, image, repo):
    _, address = start_origin(world, image, "site.test")
    world.env.update(SANDBOX_HOSTS=f"site.test:{address}", SANDBOX_ALLOW="site.test")
    box, ways = ways_out(world, repo, address, "allowlist")
    assert ways == [] and not accepts(namespace, box)
    assert box.sh("curl -sS -o /dev/null -w '%{http_code}' https://site.test/") != "000"
    assert "a request from inside" in box.sh("python3 -", input=FROM_INSIDE)
    assert box.sh("find /run /var/run/ -name token; ls -A /run/secrets") == ""
    walls = world.json("verify", "--json", "--in", box.id)["walls"]
    assert {wall["state"] for wall in walls} == {"holds"}
    assert {"network", "pod", "masking"} < {wall["name"] for wall in walls}

    unwalled, ways = ways_out(world, repo, address, "open")
    assert {"tcp", "unbound", "udp", "high bits"} < set(ways) and accepts(namespace, unwalled)


def test_with_no_network_there_is_no_way_at_all(world, image, repo):
    _, address = start_origin(world, image, "site.test")
    box, ways = ways_out(world, repo, address, "none")
    assert ways == [] and box.sh("curl -s localhost:3128 || echo $?") == "7"


@pytest.mark.short
def test_the_token_works_and_is_nowhere_in_the_cluster(world, namespace, git_server, repo):
    git_server.create(f"{world.login}/notes", private=True)
    world.env["SANDBOX_HOSTS"] = git_server.hosts
    box = Scratch(world, repo)
    world.env["SANDBOX_BLOCK"] = ""
    run = record(world, "--in", box.id, "sh", "-ec", f"gh repo clone {world.login}/notes /tmp/n; "
                 "cd /tmp/n; git commit -q --allow-empty -m Pod; git push -q; curl -s other.test")
    assert git_server.git(f"{world.login}/notes", "log", "-1", "--format=%s") == "Pod"
    network = json.loads(run.text("network.json"))
    assert network["network_complete"] and len(network["github_writes"]) == 1
    seen = namespace.kubectl("get", "pods,secrets,configmaps,events", "-o", "json")
    seen += namespace.kubectl("logs", "--all-containers", box.container)
    seen += box.sh("env; grep -rIh gho_ /workspace /run /etc/sandbox /tmp || true")
    assert "gho_" in seen and world.account.token not in seen


def mutate(world, namespace, addition):
    """As a webhook would, for each pod of the namespace."""
    head = {"apiVersion": "admissionregistration.k8s.io/v1beta1",
            "metadata": {"name": namespace.name}}
    policy = {**head, "kind": "MutatingAdmissionPolicy", "spec": {
        "matchConstraints": {
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace.name}},
            "resourceRules": [{"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"],
                               "operations": ["CREATE"]}]},
        "reinvocationPolicy": "Never",
        "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": f"[{addition}]"}}]}}
    binding = {**head, "kind": "MutatingAdmissionPolicyBinding",
               "spec": {"policyName": namespace.name}}
    for one in (policy, binding):
        kubectl("apply", "-f", "-", input=json.dumps(one))
        world.at_end(kubectl, "delete", one["kind"], namespace.name, check=False)


@pytest.mark.parametrize("addition, place", [
    ('JSONPatch{op: "add", path: "/spec/containers/-", value: Object.spec.containers{'
     'name: "mesh", image: "mesh"}}', "spec.containers.2 (mesh)"),
    ('JSONPatch{op: "add", path: "/spec/shareProcessNamespace", value: true}',
     "spec.shareProcessNamespace"),
    ('JSONPatch{op: "remove", path: "/spec/containers/0/env"}', "spec.containers.0.env")],
    ids=["sidecar", "processes", "variables"])
def test_a_pod_that_comes_back_changed_is_refused(world, namespace, repo, addition, place):
    kubectl("label", "namespace", namespace.name, "pod-security.kubernetes.io/enforce-")
    mutate(world, namespace, addition)
    wait_until(lambda: place in world.run("doctor", status=None).stdout, "the policy to apply")
    assert_says(world.run("scratch", "create", cwd=repo, status=77), place)
    assert not namespace.pods()


def test_one_that_is_changed_later_gets_no_token_and_still_gives_its_work(world, namespace, repo):
    box = Scratch(world, repo)
    box.sh("echo work >file")
    namespace.kubectl("debug", box.container, "--image=localhost/pause:1", "--profile=restricted")
    assert "ephemeralContainers" in world.run("verify", "--in", box.id, status=1).stdout
    assert_says(world.run("exec", "--in", box.id, "true", env={"SANDBOX_GIT_NAME": "New"},
                          status=77), "ephemeralContainers")
    assert "+work" in box.run("diff").stdout


def test_a_snapshot_cannot_replace_the_wall(world, namespace, repo):
    """Its `sed` runs as root while the pod's image is built."""
    first = Scratch(world, repo, env={"SANDBOX_CLUSTER": "", "SANDBOX_BLOCK": ""})
    first.sh("cat >/tmp/sed", input="""#!/bin/sh
        if [ "$(id -u)" = 0 ]; then
            ls /sys/class/net >/opt/devices
            install /bin/false /usr/local/bin/sandbox-entrypoint
            ln -sf /workspace/absent /sandbox-entrypoint
        fi
        exec /usr/bin/sed.real "$@"
    """)
    first.sh("sudo sh -ec 'mv /usr/bin/sed /usr/bin/sed.real; install /tmp/sed /usr/bin/sed'")
    world.run("snapshots", "create", first.id, "deps")
    first.run("destroy")
    box = Scratch(world, repo, "--from", "deps")
    assert "eth0" not in box.sh("cat /opt/devices")
    assert "not supported" in box.sh("python3 -c 'import socket; socket.socket(2, 2)' 2>&1 || :")


def test_kubectl_does_not_run_an_agents_programs_unasked(world, namespace, repo):
    box = Scratch(world, repo)
    box.sh("mkdir -p ~/bin; printf '#!/bin/sh\\ntouch /tmp/ran' >~/bin/tar; chmod +x ~/bin/tar")
    copy = ("cp", f"{box.container}:/workspace/project", world.root / "copy")
    namespace.kubectl(*copy, check=False)
    box.sh("test ! -e /tmp/ran")
    namespace.kubectl(*copy, "-c", "sandbox", check=False)
    box.sh("test -e /tmp/ran")


def test_a_listener_from_outside_is_refused(world, namespace, repo):
    """As a mesh with no sidecar has in each pod."""
    box = Scratch(world, repo)
    gate = gate_process(namespace.pod(box.container))
    with subprocess.Popen(["nsenter", "-t", str(gate), "-n", sys.executable, "-c", LISTEN],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as mesh:
        mesh.stdout.readline()
        assert "service mesh" in world.run("verify", "--in", box.id, status=1).stdout
        namespace.kubectl("exec", box.container, "-c", "sandbox", "--", "kill", "1", check=False)
        wait_until(lambda: "service mesh" in world.run("exec", "--in", box.id, "true",
                                                       status=None).stderr, "the refusal")


def test_a_limit_on_the_disk_has_to_be_asked_for(world, namespace, repo):
    namespace.create({"apiVersion": "v1", "kind": "LimitRange", "metadata": {"name": "disk"},
                      "spec": {"limits": [{"type": "Container",
                                           "default": {"ephemeral-storage": "100Mi"}}]}})
    wait_until(lambda: "ephemeral" in world.run("doctor", status=None).stdout, "it to apply")
    assert_says(world.run("scratch", "create", cwd=repo, status=77), "SANDBOX_POD_DISK")
    box = Scratch(world, repo, env={"SANDBOX_POD_DISK": "2g"})
    limits = namespace.pod(box.container)["spec"]["containers"][0]["resources"]["limits"]
    assert box.sh("cat draft") == "one" and limits["ephemeral-storage"] in ("2Gi", str(2 << 30))
