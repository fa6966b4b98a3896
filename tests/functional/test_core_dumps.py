"""No process that holds a secret may leave a core dump. The gate's test is with its program."""
import os
import resource
import subprocess
import sys

import pytest

# Only a process that may not be dumped hides its program from others of the same user.
IS_SEALED = 'sealed() { if $2 readlink /proc/$1/exe >/dev/null; then echo no; else echo yes; fi; }'


def allow_cores():
    _, most = resource.getrlimit(resource.RLIMIT_CORE)
    resource.setrlimit(resource.RLIMIT_CORE, (most, most))


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_the_host_tool(bare_world):
    if os.geteuid() == 0:
        bare_world.become(4321, 4321)
    process = bare_world.spawn("redact", stdin=subprocess.PIPE, preexec_fn=allow_cores)
    print("started", file=process.stdin, flush=True)
    assert process.stdout.readline() == "started\n"
    limits = bare_world.host("grep", "core file", f"/proc/{process.pid}/limits").stdout
    assert limits.split()[4:6] == ["0", "0"]
    seen = bare_world.host("sh", "-c", f"{IS_SEALED}; sealed {process.pid}; sealed $$").stdout
    assert seen.split() == ["yes", "no"]


def test_pid_1_and_its_helpers_but_not_the_command(world):
    helpers = world.sh(f"{IS_SEALED}; for pid in $(pgrep -x sandbox-entrypo); do "
                       "sealed $pid sudo; done").split()
    # PID 1, the session, and on that transport the relay.
    assert len(helpers) >= 2 + (world.transport == "engine") and set(helpers) == {"yes"}
    plain = world.engine.exec(world.container, "bash", "-c", "ulimit -Hc").stdout.strip()
    assert world.sh(f"{IS_SEALED}; sealed $$; ulimit -Hc").split() == ["no", plain]
