"""Ownership. All that a run makes on the engine has a name that starts with the run's own."""
import fcntl
import os
import secrets
import shutil
from contextlib import contextmanager
from pathlib import Path

from .engine import EngineError
from .places import cache
from .wait import wait_until


def scratch_folder(run):
    # Not pytest's tmp_path: socket paths must be short, and other users must be able to enter.
    return Path(os.environ.get("SANDBOX_TEST_FOLDER", "/tmp")).resolve() / run


def _delete(engine, path, **query):
    def gone():
        try:
            engine.call_if_present("DELETE", path, **query)
        except EngineError as error:
            # A container that is already on its way out conflicts, and so do its volumes.
            if error.status != 409:
                raise
            return False
        return True

    wait_until(gone, f"the removal of {path}")


def remove_named(engine, prefix, keep_layers=False):
    """Removes the containers, volumes and image tags whose name or login starts with prefix."""
    def is_ours(thing, name):
        login = (thing.get("Labels") or {}).get("sandbox.login", "")
        return name.startswith(prefix) or login.startswith(prefix)

    # Podman keeps a container for as long as a service shares its network.
    for container in sorted(engine.containers(),
                            key=lambda row: "-service-" not in str(row["Names"])):
        if is_ours(container, "".join(container["Names"] or []).lstrip("/")):
            _delete(engine, f"/containers/{container['Id']}", force=1, v=1)
    for volume in engine.volumes():
        if is_ours(volume, volume["Name"]):
            _delete(engine, f"/volumes/{volume['Name']}")
    for tag in engine.tags():
        if tag.removeprefix("localhost/").removeprefix("docker.io/").startswith(prefix):
            _delete(engine, f"/images/{tag}", force=1, noprune=int(keep_layers))


def _clean_up(engine, lock):
    # The layers stay as the next run's build cache.
    remove_named(engine, lock.name, keep_layers=True)
    shutil.rmtree(scratch_folder(lock.name), ignore_errors=True)
    lock.unlink(missing_ok=True)


def _clean_up_killed_runs(engine, locks):
    for lock in locks.glob("sbt-*"):
        try:
            with lock.open() as file:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                _clean_up(engine, lock)
        except (BlockingIOError, FileNotFoundError):
            continue


@contextmanager
def new_run(engine):
    """Yields a fresh run's name. Its lock tells other runs that it is still alive."""
    locks = cache() / "runs"
    locks.mkdir(exist_ok=True)
    _clean_up_killed_runs(engine, locks)
    name = f"sbt-{secrets.token_hex(3)}"
    unlisted = locks / f".{name}"
    with unlisted.open("x") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        lock = unlisted.rename(locks / name)
        scratch_folder(name).mkdir()
        try:
            yield name
        finally:
            _clean_up(engine, lock)
