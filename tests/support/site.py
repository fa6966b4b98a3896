"""Plays any web hosts, in a container, and remembers what it was sent."""
import json

from . import certificates
from .places import SUPPORT
from .traits import skip_on
from .wait import wait_until


class Site:
    """Maps the hosts to itself in the world's SANDBOX_HOSTS."""

    def __init__(self, world, image, *hosts):
        skip_on("host network", "the site needs an address of its own")
        engine, name = self._engine, self._name = world.engine, f"{world.login}-site"
        engine.create(name, image, Entrypoint=["python3", "/srv/backend.py"], Cmd=[], User="0",
                      Labels={"sandbox.managed": "0"}, WorkingDir="/")
        engine.put_files(name, {
            "/srv/backend.py": (SUPPORT / "site_backend.py").read_text(), "/srv/requests": "",
            **{f"/srv/{host}.pem": certificates.issue(world.root / "tmp", host).read_text()
               for host in hosts}})
        engine.start(name)
        wait_until(lambda: "listening" in engine.logs(name)[0], "the site")
        network, = engine.container(name)["NetworkSettings"]["Networks"].values()
        self.address = network["IPAddress"]
        world.env["SANDBOX_HOSTS"] = " ".join(f"{host}:{self.address}" for host in hosts)

    @property
    def requests(self):
        """The path and the headers, named in lower case, of each request so far."""
        lines = self._engine.exec(self._name, "cat", "/srv/requests").stdout.splitlines()
        return [json.loads(line) for line in lines]
