"""Builds the image once for a run. As a program, it is the build stage of tests/run.sh."""
import fcntl
import os

from .engine import Engine
from .run import new_run, scratch_folder
from .world import World

BUILD_TIMEOUT = 900


def builder_of(tag):
    return tag.replace("/sandbox:", "/sandbox-builder:")


def gate_of(tag):
    return tag.replace("/sandbox:", "/sandbox-gate:")


def tools_of(engine, image):
    """The id of the image's last layer that has none of our programs."""
    history = engine.call("GET", f"/images/{image}/history")
    at = next(i for i, layer in enumerate(history) if "${PACKAGES}" in layer["CreatedBy"])
    # Podman keeps no id for a step that added no files.
    return next(layer["Id"] for layer in history[at:] if "missing" not in layer["Id"])


def keep_image(engine, run, **options):
    """Returns a tag of the current image that lasts for the run, whatever tests remove. The
    builder's and the gate's are beside it."""
    if copied := os.environ.get("SANDBOX_TEST_COPIED_IMAGE"):
        return copied
    keeper = f"{run}-keeper"
    tag = f"{keeper}/sandbox:v1"
    with (scratch_folder(run) / "image.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not engine.image(gate_of(tag)):
            with World(engine, run) as world:
                world.run("rebuild", env={"SANDBOX_LOGIN": keeper, "SANDBOX_NETWORK": "allowlist"},
                          timeout=BUILD_TIMEOUT, **options)
    return tag


def main():
    engine = Engine()
    with new_run(engine) as run:
        tag = keep_image(engine, run, stdout=None, stderr=None)
        size, gate_size = (engine.image(name)["Size"] // 10**6 for name in (tag, gate_of(tag)))
        print(f"The image takes {size} MB, and the gate's {gate_size} MB")


if __name__ == "__main__":
    main()
