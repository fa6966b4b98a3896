"""The faults of macos.c, for a world's host tool."""
import subprocess

from .places import SUPPORT


def act_as_macos(world):
    library = world.root / "macos.so"
    # With 64-bit offsets, which the host tool asks for, this defines openat64.
    subprocess.run(["cc", "-shared", "-fPIC", "-D_GNU_SOURCE", "-D_FILE_OFFSET_BITS=64",
                    "-U_FORTIFY_SOURCE", SUPPORT / "macos.c", "-o", library, "-ldl"], check=True)
    sanitizer = world.env.get("ASAN_OPTIONS", "") + ":verify_asan_link_order=0"
    world.env.update(LD_PRELOAD=library, MACOS_LOG=world.write(world.root / "macos.log", ""),
                     ASAN_OPTIONS=sanitizer)


def _notes(world, kind):
    lines = (world.root / "macos.log").read_text().splitlines()
    return sorted({line.removeprefix(kind) for line in lines if line.startswith(kind)})


def lookups(world):
    """Each name, and whether it was looked up "apart" or "in the command"."""
    return _notes(world, "lookup ")


def lost_races(world):
    return _notes(world, "race ")
