"""Plays any web hosts, in a container, and remembers what it was sent."""
import json

from . import certificates
from .backend import start_backend
from .places import SUPPORT


class Site:
    """Maps the hosts to itself in the world's SANDBOX_HOSTS."""

    def __init__(self, world, image, *hosts):
        self._engine, self._name = world.engine, f"{world.login}-site"
        pems = {f"/srv/{host}.pem": certificates.issue(world.root / "tmp", host).read_text()
                for host in hosts}
        self.address = start_backend(self._engine, self._name, image, SUPPORT / "site_backend.py",
                                     files={"/srv/requests": "", **pems})
        world.env["SANDBOX_HOSTS"] = " ".join(f"{host}:{self.address}" for host in hosts)

    @property
    def requests(self):
        """The path and the headers, named in lower case, of each request so far."""
        lines = self._engine.exec(self._name, "cat", "/srv/requests").stdout.splitlines()
        return [json.loads(line) for line in lines]


def start_origin(world, image, *hosts):
    """origin.py in a container. Returns its name and its address. One certificate has all hosts."""
    name, pem = f"{world.login}-origin", certificates.issue(world.root / "tmp", *hosts)
    return name, start_backend(world.engine, name, image, SUPPORT / "origin.py", "/srv", "80",
                               "443", files={"/srv/all.pem": pem.read_text()})
