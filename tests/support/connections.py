"""The host processes that keep shared connections."""
import subprocess
from pathlib import Path


def processes_for(world, container):
    """The ids of those for a container. A gate's is known by its name, and any other by its id."""
    key = container if container.endswith("-gate") else world.engine.container(container)["Id"]
    found = subprocess.run(["pgrep", "-f", f"sandbox(-asan)? --mux {key} "], capture_output=True)
    return [int(pid) for pid in found.stdout.split()]


def resident_kb(pid, kind="VmRSS"):
    """RssAnon leaves out the program's code, which is paged in as it is first used."""
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{kind}:")[1].split()[0])


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")
