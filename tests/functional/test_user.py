"""The user inside: whose files it makes, what sudo may do, and what PID 1 does for it."""
import pytest

from support.observe import inspect
from support.traits import traits
from support.wait import wait_until

pytestmark = pytest.mark.once

# As packages do, it has a set-gid program and a folder of a system user's.
MAKE_PACKAGE = """
    cd /tmp
    mkdir -p probe/DEBIAN probe/usr/bin
    printf '%s\\n' 'Package: probe' 'Version: 1' 'Architecture: all' 'Description: A probe' \\
        'Maintainer: Nobody <nobody@example.invalid>' >probe/DEBIAN/control
    printf '%s\\n' '#!/bin/sh -e' 'chgrp mail /usr/bin/probe' 'chmod 2755 /usr/bin/probe' \\
        'install -d -o daemon /var/lib/probe' 'chmod 700 /var/lib/probe' \\
        'touch /var/lib/probe/state' >probe/DEBIAN/postinst
    printf '#!/bin/sh\\necho installed\\n' >probe/usr/bin/probe
    chmod 755 probe/DEBIAN/postinst probe/usr/bin/probe
    dpkg-deb -Znone --root-owner-group -b probe >/dev/null
"""
USE_EACH_CAPABILITY = MAKE_PACKAGE + """
    sudo dpkg -i probe.deb
    test -g /usr/bin/probe
    sleep 600 &
    sudo kill $!
"""


@pytest.mark.root
@pytest.mark.parametrize("uid, gid", [(0, 0), (501, 20), (1000, 1000), (33, 33)],
                         ids=["root", "macOS", "Linux", "an id that the image has"])
def test_files_made_inside_belong_to_the_host_user(world, uid, gid):
    world.become(uid, gid)
    seen = world.sh("""
        touch made ~/made /workspace/inbox/made ~/.cache/made ~/.config/made
        touch ~/.cache/toolchains/made ~/.config/gh/made ~/.claude/made ~/.codex/made ~/.gemini/made
        echo $(id -u):$(id -g) $(sudo id -u) $HOME $(getent passwd $(id -u) | cut -d: -f6)
    """)
    assert seen == f"{uid}:{gid} 0 /workspace/home /workspace/home"
    plain = world.engine.exec(world.container, "bash", "-lec",
                              "touch plain; echo $(id -u):$(id -g) ~ $PWD $(gh auth token)")
    assert plain.stdout.split() == [f"{uid}:{gid}", "/workspace/home", "/workspace/oss",
                                    world.account.token]
    world.run("down")
    paths = list(world.workspace.rglob("*"))
    assert world.workspace / "plain" in paths
    assert {(path.lstat().st_uid, path.lstat().st_gid) for path in paths} == {(uid, gid)}
    world.run("nuke", "--all", "--yes")


@pytest.mark.root
@pytest.mark.parametrize("mount", ["", "volume $SANDBOX_LOGIN-home ~"], ids=["none", "volume"])
def test_a_home_that_is_not_the_hosts_folder_is_still_the_users(world, mount):
    world.become(1000, 1000)
    world.sh("touch ~/made ~/.cache/made ~/.config/made", env={"SANDBOX_MOUNT_HOME": mount})
    assert not (world.sandbox_home / "made").exists()


@pytest.mark.root
def test_sudo_apt_install_works_and_needs_each_capability(world, image):
    world.become(1000, 1000)
    result = world.run("exec", "bash", "-ec", MAKE_PACKAGE + "sudo apt-get install -y ./probe.deb")
    assert "sudo:" not in result.stderr
    assert world.sh("probe") == "installed"
    assert not inspect(world)["HostConfig"]["Privileged"]
    granted = world.sh("setpriv --dump | sed -n 's/.*bounding set: //p'").upper().split(",")

    def works(without):
        kept = [name for name in granted if name != without]
        result = world.engine.run(f"{world.login}-{without}", image, "bash", "-ec",
                                  USE_EACH_CAPABILITY, User="1000:1000", NetworkDisabled=True,
                                  HostConfig={"CapDrop": ["ALL"], "CapAdd": kept})
        return result.returncode == 0 and "sudo:" not in result.stderr

    assert works(without="nothing")
    # Without it, Podman's seccomp profile tells sudo that there is no audit to write to.
    spare = ["AUDIT_WRITE"] if traits()["podman"] else []
    assert [name for name in granted if works(without=name)] == spare


@pytest.mark.root
def test_npm_installs_globally_without_sudo_and_that_survives_down(world):
    world.become(1000, 1000)
    world.write("tool/package.json", '{"name": "tool", "version": "1.0.0", "bin": "main.js"}')
    world.write("tool/main.js", "#!/usr/bin/env node\nconsole.log('from npm')\n")
    world.sh("tar czf tool.tgz tool; npm install -g --offline --no-audit ./tool.tgz; rm -r tool*")
    world.run("down")
    assert world.sh("tool; bash -lc tool").splitlines() == ["from npm"] * 2


def test_pid_1_is_static_and_reaps_orphans(world):
    assert world.sh("ldd /usr/local/bin/sandbox-entrypoint 2>&1 || true") in (
        "not a dynamic executable", "statically linked")
    orphan = world.engine.exec(world.container, "sh", "-c", "sleep 600 >&- 2>&- & echo $!")
    pid = int(orphan.stdout)
    assert world.sh(f"ps -o ppid= {pid}; kill {pid}") == "1"
    wait_until(lambda: not world.sh(f"ls -d /proc/{pid} 2>&- || true"), "the orphan to be reaped")


def test_pid_1_forwards_signals_to_the_command_of_docker_run(world, image):
    engine, name = world.engine, f"{world.login}-run"
    engine.create(name, image, Cmd=["bash", "-c", "trap 'echo USR1' USR1; trap 'exit 9' TERM; "
                                    "sleep 600 & echo waiting; while :; do wait; done"])
    engine.start(name)
    for seen, signal in [("waiting", "USR1"), ("USR1", "TERM")]:
        wait_until(lambda: seen in engine.logs(name)[0], seen)
        engine.kill(name, signal)
    assert engine.call("POST", f"/containers/{name}/wait")["StatusCode"] == 9
