"""A mock server in a container of its own, so that every engine's sandboxes reach it."""
from .traits import skip_on
from .wait import wait_until


def start_backend(engine, name, image, script, *arguments, files, **config):
    """Runs a Python script as root, beside {absolute path: text}. Returns the container's address
    once the script has printed "listening"."""
    skip_on("host network", "a mock server needs an address of its own")
    path = f"/srv/{script.name}"
    # The label would be inherited from the image.
    engine.create(name, image, Entrypoint=["python3", path, *arguments], Cmd=[], User="0",
                  Labels={"sandbox.managed": "0"}, WorkingDir="/", **config)
    engine.put_files(name, {path: script.read_text(), **files})
    engine.start(name)

    def is_listening():
        running = engine.container(name)["State"]["Running"]
        stdout, stderr = engine.logs(name)
        assert running, f"{script.name} ended: {stderr}"
        return "listening" in stdout

    wait_until(is_listening, script.name)
    network, = engine.container(name)["NetworkSettings"]["Networks"].values()
    return network["IPAddress"]
