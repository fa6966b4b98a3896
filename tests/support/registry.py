"""registry_backend.py in a container, as the registry and the resolver of other containers."""
import json
from pathlib import Path

from . import certificates
from .backend import start_backend
from .places import SUPPORT
from .registry_backend import HOST


class Registry:
    def __init__(self, world, image, packages):
        self._engine, self._name, self.host = world.engine, f"{world.login}-registry", HOST
        pem = certificates.issue(world.root / "tmp", HOST).read_text()
        self.address = start_backend(self._engine, self._name, image,
                                     SUPPORT / "registry_backend.py", str(packages),
                                     files={"/srv/all.pem": pem})
        self.manifest = json.dumps({"dependencies": {f"p{n}": "1" for n in range(packages)}})

    def resolve_for(self, container):
        """It needs root, and the engine on this machine."""
        path = Path(self._engine.container(container)["ResolvConfPath"])
        path.write_text(f"nameserver {self.address}\n")

    @property
    def queries(self):
        return self._engine.exec(self._name, "cat", "/srv/queries").stdout.split()
