"""A disk that ignores case. It takes root, and the examples in Debian's libfuse3-dev."""
import hashlib
import os
import resource
import shutil
import subprocess
from contextlib import contextmanager

from .places import SUPPORT, cache

EXAMPLES = "/usr/share/doc/libfuse3-dev/examples"


def _server():
    source = SUPPORT / "casefs.c"
    program = cache() / f"casefs-{hashlib.sha256(source.read_bytes()).hexdigest()[:12]}"
    if not program.exists():
        draft = program.with_suffix(f".{os.getpid()}")
        subprocess.run(["cc", "-O2", "-w", "-U_FORTIFY_SOURCE", "-I/usr/include/fuse3",
                        f"{EXAMPLES}/passthrough_ll.c", source, "-o", draft, "-lfuse3", "-lpthread",
                        "-Wl,--wrap=openat,--wrap=mkdirat,--wrap=unlinkat,--wrap=renameat"],
                       check=True)
        draft.rename(program)
    return program


def _allow_many_files():
    """The server holds a descriptor for each file that the kernel knows."""
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))


@contextmanager
def ignoring_case(folder):
    """Shows the folder, with what it holds, through the file system of casefs.c."""
    backing = folder.rename(folder.with_name(f"{folder.name}.disk"))
    folder.mkdir()
    subprocess.run([_server(), "-o", f"source={backing},allow_other,flock,timeout=1", folder],
                   check=True, preexec_fn=_allow_many_files)
    try:
        yield
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)
        shutil.rmtree(backing, ignore_errors=True)
