"""What sets this engine or build apart, in the words that the `not_on` marker takes."""
import functools
import os

import pytest

from .engine import Engine


@functools.cache
def traits():
    engine = Engine()
    info = engine.call("GET", "/info")
    with engine.stream("GET", "/_ping") as ping:
        podman = bool(ping.headers["Libpod-API-Version"])
    return {
        "podman": podman,
        "rootless": "name=rootless" in info["SecurityOptions"],
        "no cgroups": "name=rootless" in info["SecurityOptions"] and info["CgroupVersion"] == "1",
        "host network": os.environ.get("SANDBOX_TEST_NETWORK") == "host",
        "portable": os.environ.get("SANDBOX_TEST_PATHS") == "portable",
    }


def skip_on(trait, reason):
    """The marker's work, for a fixture."""
    if traits()[trait]:
        pytest.skip(f"{trait}: {reason}")
