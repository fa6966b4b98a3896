"""A second private engine, which can be restarted because nobody else uses it."""
import fcntl
import os
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

from support.engine import Engine
from support.image import gate_of
from support.places import SUPPORT, cache
from support.run import remove_named


class OwnEngine(Engine):
    def __init__(self, env):
        super().__init__()
        self._env = env
        self.host = self.script(SUPPORT / "engine.sh", "start").strip()
        self.socket = self.host.removeprefix("unix://")

    def script(self, *argv):
        return subprocess.run(argv, env=self._env, check=True, text=True,
                              stdout=subprocess.PIPE).stdout

    def restart(self, signal):
        self.script(Path(__file__).with_name("own-engine.sh"), signal)

    def take_image(self, source, tag):
        """The image stays, so that a later run need not copy it."""
        image, kept = source.image(tag)["Id"], "soak/" + re.search(r"/(.*):", tag)[1]
        if not self.image(image):
            self.call_if_present("DELETE", f"/images/{kept}:v1", force=1)
            with subprocess.Popen(["docker", "-H", source.host, "save", image],
                                  stdout=subprocess.PIPE) as saving:
                subprocess.run(["docker", "-H", self.host, "load", "-q"], stdin=saving.stdout,
                               stdout=subprocess.DEVNULL, check=True)
        self.call("POST", f"/images/{image}/tag", repo=kept, tag="v1")


@contextmanager
def own_engine(shared, image):
    folder = Path(f"{cache()}-soak")
    folder.mkdir(exist_ok=True)
    if not (folder / "trixie.tar").exists() and (cache() / "trixie.tar").exists():
        os.link(cache() / "trixie.tar", folder / "trixie.tar")
    with (folder / "soak.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        engine = OwnEngine({**os.environ, "SANDBOX_TEST_CACHE": str(folder)})
        try:
            remove_named(engine, "sbt-")
            # Without the gate's, this engine would compile our programs again.
            for tag in (image, gate_of(image)):
                engine.take_image(shared, tag)
            yield engine
        finally:
            engine.script(SUPPORT / "engine.sh", "stop")
