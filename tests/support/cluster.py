"""The cluster of cluster.sh. Each world gets a namespace, as a user with the manual's Role."""
import json
import os
import re
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path

from .places import CHECKOUT, SUPPORT, provided
from .wait import wait_until

REGISTRY = "localhost:5000/tests"
BINDING = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding",
           "metadata": {"name": "sandbox"}, "subjects": [{"kind": "User", "name": "user"}],
           "roleRef": {"kind": "Role", "name": "sandbox"}}


def folder():
    return Path(provided("SANDBOX_TEST_CLUSTER"))


def kubectl(*arguments, check=True, **options):
    """As the cluster's administrator."""
    state = folder() / "state"
    result = subprocess.run(
        [folder() / "conda/bin/kubectl", f"--kubeconfig={state}/admin.conf",
         f"--cache-dir={state}/cache", *arguments], capture_output=True, text=True, **options)
    assert not check or result.returncode == 0, result.stderr
    return result.stdout


def least_role():
    return re.search(r"```yaml\n(.*?)```", (CHECKOUT / "docs/cluster.md").read_text(), re.S)[1]


@contextmanager
def killed(machine, program):
    """The program is dead meanwhile, and the cluster is whole again afterwards."""
    subprocess.run([SUPPORT / "cluster.sh", "kill", machine, program], check=True)
    try:
        yield
    finally:
        subprocess.run([SUPPORT / "cluster.sh", "revive", machine, program], check=True)
        wait_until(lambda: kubectl("get", "--raw", "/readyz", check=False) == "ok",
                   "the API server", timeout=120)


def own_processes(world, word):
    """Those that this world's commands have left on the host."""
    def is_ours(folder):
        try:
            return (f"HOME={world.home}\0".encode() in (folder / "environ").read_bytes()
                    and word in (folder / "cmdline").read_text())
        except OSError:
            return False
    return [int(folder.name) for folder in Path("/proc").glob("[0-9]*") if is_ours(folder)]


def gate_process(pod):
    container = pod["status"]["containerStatuses"][0]["containerID"][-64:]
    for path in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (container in (path / "cgroup").read_text()
                    and "sandbox-gate" in (path / "cmdline").read_text()):
                return int(path.name)
    raise AssertionError("the pod has no gate")


def share_pushed(source, target):
    """What one world has pushed, the next need not build and push again."""
    for path in source.glob("pushed*/*.json"):
        copy = target / path.relative_to(source)
        copy.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
        draft = copy.with_suffix(f".{os.getpid()}")
        draft.write_bytes(path.read_bytes())
        draft.replace(copy)


class Namespace:
    """It enforces Pod Security's `restricted`, and goes with the world."""

    def __init__(self, world):
        self.name = world.login
        own = {"apiVersion": "v1", "kind": "Namespace", "metadata": {
            "name": self.name, "labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}
        account = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "default"}}
        # The cluster may be first to make the account.
        self.create(own, least_role(), BINDING, account, check=False)
        world.at_end(kubectl, "delete", "namespace", self.name, "--wait=false", check=False)
        world.write(world.home / ".kube/config", (folder() / "state/user.conf").read_text())
        (world.root / "bin/kubectl").symlink_to(folder() / "conda/bin/kubectl")
        share_pushed(folder() / "state", world.state)
        world.at_end(share_pushed, world.state, folder() / "state")
        world.env.update(SANDBOX_CLUSTER=f"test/{self.name}", SANDBOX_REGISTRY=REGISTRY)

    def kubectl(self, *arguments, **options):
        return kubectl("--namespace", self.name, *arguments, **options)

    def create(self, *objects, **options):
        texts = [one if isinstance(one, str) else json.dumps(one) for one in objects]
        self.kubectl("create", "-f", "-", input="\n---\n".join(["# objects", *texts]), **options)

    def pods(self):
        return json.loads(self.kubectl("get", "pods", "-o", "json"))["items"]

    def pod(self, name):
        return json.loads(self.kubectl("get", "pod", name, "-o", "json"))
