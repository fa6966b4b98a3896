"""Another machine: a second dockerd and an sshd, in namespaces where no world's files exist."""
import hashlib
import ipaddress
import os
import secrets
import shutil
import signal
import socket
import subprocess
from contextlib import ExitStack, closing
from pathlib import Path

from .certificates import issue
from .engine import Engine, EngineError
from .image import gate_of
from .places import cache
from .wait import wait_until

PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
# Reserved for benchmarks, so no real network has it.
NETWORKS = ipaddress.ip_network("198.18.0.0/15")

# It is PID 1 over there, so its end is the end of everything.
BOOT = """
mount -t tmpfs none /tmp; mount -t tmpfs none /run; mkdir /run/sshd
ip link set lo up
echo unshared; read -r linked
ip address add "$ADDRESS/30" dev far; ip link set far up
"$(command -v sshd)" -f "$PWD/sshd_config" -E "$PWD/sshd.log"
dockerd --config-file daemon.json --data-root "$PWD/data" --exec-root /run/docker \
    -H unix:///run/docker.sock -H "unix://$PWD/docker.sock" -H "tcp://$ADDRESS:2376" \
    --tlsverify --tlscacert client/cert.pem --tlscert "$ADDRESS.pem" --tlskey "$ADDRESS.pem" \
    >dockerd.log 2>&1 &
wait
"""

SSHD_CONFIG = """
HostKey {folder}/host_key
AuthorizedKeysFile {folder}/user_key.pub
PasswordAuthentication no
KbdInteractiveAuthentication no
StrictModes no
PermitUserRC no
SetEnv HOME={folder}
"""


def _run(*argv):
    subprocess.run(argv, check=True, capture_output=True, env={"PATH": PATH})


def make_client_certificate(folder):
    """Fills a folder as for DOCKER_CERT_PATH. The certificate is its own authority."""
    folder.mkdir(parents=True)
    shutil.copy(cache() / "ca.crt", folder / "ca.pem")
    _run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1",
         "-nodes", "-days", "2", "-subj", "/CN=client", "-addext", "extendedKeyUsage=clientAuth",
         "-keyout", folder / "key.pem", "-out", folder / "cert.pem")
    return folder


def _lend_layers(source, target, image):
    """Makes an image known to a new overlay2 data root. Its files stay where they are."""
    def copy(path, how=shutil.copy):
        (target / path).parent.mkdir(parents=True, exist_ok=True)
        how(source / path, target / path)

    copy(Path("image/overlay2/imagedb/content", *image["Id"].split(":")))
    chain = None
    for layer in image["RootFS"]["Layers"]:
        chain = chain and "sha256:" + hashlib.sha256(f"{chain} {layer}".encode()).hexdigest()
        chain = chain or layer
        record = Path("image/overlay2/layerdb", *chain.split(":"))
        copy(record, shutil.copytree)
        folder = Path("overlay2", (source / record / "cache-id").read_text())
        copy(folder / "diff", os.symlink)
        copy(Path("overlay2/l", (source / folder / "link").read_text()), os.symlink)
        for name in ("link", "lower"):
            if (source / folder / name).exists():
                copy(folder / name)


class FarMachine:
    """It has the world's images. `over_tls` and `over_ssh` are variables that choose its engine."""

    def __init__(self, world, image):
        self.world = world
        self.folder = cache() / "far" / world.login
        self.engine = Engine(f"unix://{self.folder}/docker.sock")
        first = 4 * secrets.randbelow(NETWORKS.num_addresses // 4)
        self.near_address, self.address = str(NETWORKS[first + 1]), str(NETWORKS[first + 2])
        with ExitStack() as cleanup:
            self.folder.mkdir(parents=True)
            cleanup.callback(shutil.rmtree, self.folder)
            self._set_up_tls()
            self._set_up_ssh()
            self._start_with({world.image: world.engine.image(image),
                              gate_of(world.image): world.engine.image(gate_of(image))}, cleanup)
            self._cleanup = cleanup.pop_all()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def logins(self):
        return (self.folder / "sshd.log").read_text().count("Accepted publickey")

    def sessions(self):
        """How many connections ssh is carrying to the engine."""
        found = subprocess.run(["pgrep", "--ns", str(self._init), "--nslist", "pid", "-f",
                                "^docker .*dial-stdio"], capture_output=True)
        return len(found.stdout.split())

    def _set_up_tls(self):
        issue(self.folder, self.address)
        self.certificates = make_client_certificate(self.folder / "client")
        self.over_tls = {"DOCKER_HOST": f"tcp://{self.address}", "DOCKER_TLS_VERIFY": "1",
                         "DOCKER_CERT_PATH": self.certificates}

    def _set_up_ssh(self):
        """ssh finds its files by the passwd entry, so the world's ssh is told where they are."""
        world, folder = self.world, self.folder
        for key in ("host_key", "user_key"):
            _run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key)
        (folder / "sshd_config").write_text(SSHD_CONFIG.format(folder=folder))
        self.known_hosts = world.write(world.home / ".ssh/known_hosts",
                                       f"{self.address} {(folder / 'host_key.pub').read_text()}")
        config = world.write(world.home / ".ssh/config",
                             f"IdentityFile {folder}/user_key\nIdentitiesOnly yes\n"
                             f"UserKnownHostsFile {self.known_hosts}\n")
        world.write(world.root / "bin/ssh",
                    f'#!/bin/sh\nexec {shutil.which("ssh")} -F {config} "$@"\n').chmod(0o755)
        self.over_ssh = {"DOCKER_HOST": f"ssh://root@{self.address}"}

    def _start_with(self, images, cleanup):
        near = self.world.engine
        info = near.call("GET", "/info")
        if lends := info["Driver"] == "overlay2":
            for image in images.values():
                _lend_layers(Path(info["DockerRootDir"]), self.folder / "data", image)
        settings = '{"storage-driver": "overlay2"}' if lends else "{}"
        (self.folder / "daemon.json").write_text(settings)
        self._boot(cleanup)
        for name, image in images.items():
            if not lends:
                saved = near.raw("GET", f"/images/{image['Id']}/get")
                self.engine.raw("POST", "/images/load", saved)
            repository, tag = name.split(":")
            self.engine.call("POST", f"/images/{image['Id']}/tag", repo=repository, tag=tag)

    def _boot(self, cleanup):
        process = cleanup.enter_context(subprocess.Popen(
            ["setpriv", "--pdeathsig", "KILL", "unshare", "--net", "--mount", "--pid",
             "--kill-child", "--mount-proc", "sh", "-ec", BOOT], cwd=self.folder, text=True,
            env={"PATH": PATH, "ADDRESS": self.address},
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT))
        assert (said := process.stdout.readline()) == "unshared\n", said
        self._init = int(subprocess.check_output(["pgrep", "-P", str(process.pid)]))
        cleanup.callback(self._stop, process)
        link = f"far{process.pid}"
        _run("ip", "link", "add", link, "type", "veth", "peer", "far", "netns", str(self._init))
        _run("ip", "address", "add", f"{self.near_address}/30", "dev", link)
        _run("ip", "link", "set", link, "up")
        print(file=process.stdin, flush=True)
        wait_until(lambda: self._answers(process), "the far engine")

    def _answers(self, process):
        assert process.poll() is None, [log.read_text() for log in self.folder.glob("*.log")]
        try:
            with closing(socket.create_connection((self.address, 2376), timeout=1)):
                return self.engine.raw("GET", "/_ping")
        except OSError:
            return False

    def _stop(self, process):
        """Containers go first, or their cgroups would stay. So do the shared ssh logins."""
        for shared in filter(Path.is_socket, self.world.state.glob("ssh/*")):
            subprocess.run(["ssh", "-F", "none", "-S", shared, "-O", "exit", self.address],
                           capture_output=True)
        try:
            for container in self.engine.containers():
                self.engine.call_if_present("DELETE", f"/containers/{container['Id']}", force=1)
        except (OSError, EngineError):
            pass
        if process.poll() is None:
            os.kill(self._init, signal.SIGKILL)
