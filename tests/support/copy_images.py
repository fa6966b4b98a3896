"""copy_images HOST TAG: gives the engine at HOST the current image as TAG, with the builder's and
the gate's beside it. Prints their ids there."""
import subprocess
import sys

from .engine import Engine
from .image import builder_of, gate_of, keep_image
from .run import new_run


def contents(image):
    """Its id will not do: each run makes the last step of a build anew."""
    return image and (image["RootFS"], image["Config"]["Labels"])


def copy(source, target, ids):
    with subprocess.Popen(["docker", "-H", source.host, "save", *ids],
                          stdout=subprocess.PIPE) as save:
        subprocess.run(["docker", "-H", target.host, "load", "--quiet"], stdin=save.stdout,
                       stdout=subprocess.DEVNULL, check=True)
    assert save.returncode == 0, "docker save failed"


def main(host, tag):
    source, target = Engine(), Engine(host)
    with new_run(source) as run:
        built = keep_image(source, run, stdout=sys.stderr, stderr=None)
        images = {name_of(tag): source.image(name_of(built))
                  for name_of in (str, builder_of, gate_of)}
        changed = {name: image["Id"] for name, image in images.items()
                   if contents(image) != contents(target.image(name))}
        if changed:
            copy(source, target, changed.values())
    for name, id in changed.items():
        repository, version = name.split(":")
        target.call("POST", f"/images/{id}/tag", repo=repository, tag=version)
    target.call("POST", "/images/prune")
    print(*(target.image(name)["Id"] for name in images))


if __name__ == "__main__":
    main(*sys.argv[1:])
