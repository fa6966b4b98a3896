"""The main commands, with an engine whose kernel and disk are not the host's."""
import os

from functional.test_network import CONNECT, decisions, fetch
from functional.test_ports import assert_answers, free_ports, get
from support.observe import assert_says, doctor, inspect, succeeding, walls_not_holding
from support.records import record
from support.repositories import git, save_as_an_editor_does
from support.scratch import Scratch, traces
from support.site import Site


def test_the_guest_has_cgroup_v2_and_apparmor_and_shares_one_folder(world, guest):
    info = world.engine.call("GET", "/info")
    assert (info["CgroupVersion"], info["CgroupDriver"]) == ("2", "systemd")
    assert "name=apparmor" in info["SecurityOptions"]
    assert info["KernelVersion"] == guest("uname -r") != os.uname().release
    assert guest("stat -fc %T /sys/fs/cgroup") == "cgroup2fs"
    assert guest(f"findmnt -no FSTYPE -T {world.workspace}") == "virtiofs"
    assert guest(f"cat {world.write('note', 'shared')}") == "shared"
    assert guest(f"test -e {__file__} || echo missing") == "missing"


def test_doctor(world):
    checks = doctor(world)
    assert world.engine.call("GET", "/version")["Version"] in checks["engine"]["detail"]
    assert [checks[name]["status"] for name in ("engine", "github", "mounts")] == ["ok"] * 3


def test_up_exec_down_and_up_again(world):
    world.write("from-host", "one")
    world.up()
    assert world.sh("cat /proc/self/attr/current; stat -fc %T /sys/fs/cgroup; id -u; id -g") == (
        "docker-default (enforce)\ncgroup2fs\n501\n20")
    assert world.sh("cat from-host; echo two >from-inside; echo kept >~/notes") == "one"
    made = world.workspace / "from-inside"
    assert (made.read_text(), made.stat().st_uid) == ("two\n", 501)
    assert world.run("exec", "sh", "-c", "rev; exit 7", input="abc\n", status=7).stdout == "cba\n"
    world.run("down")
    assert not inspect(world)
    world.up()
    assert world.sh("cat ~/notes; gh auth token").split() == ["kept", world.account.token]


def test_a_headless_run_and_its_timeout(world):
    run = record(world, "sh", "-c", "echo out; echo err >&2; exit 3", status=3)
    assert run.ending() == ("exited", 3)
    assert (run.text("stdout.log"), run.text("stderr.log")) == ("out\n", "err\n")
    late = record(world, "--timeout", "3", "sudo", "sleep", "7001", status=124)
    assert late.ending() == ("timeout", 124)
    assert world.sh("pgrep -cx sleep || true") == "0"


def test_the_walls_hold_on_the_shared_folder(world, repo):
    hidden = world.write(".envrc", "SECRET=1\n")
    world.up()
    assert walls_not_holding(world) == set()
    assert succeeding(world, "grep SECRET .envrc", "touch app/new") == ["touch app/new"]
    world.sh("touch app/.git/hooks/pre-commit")
    assert not (repo / ".git/hooks/pre-commit").exists()
    # The guest's kernel is not told of this, and the mount is on the file that was there.
    save_as_an_editor_does(hidden, "SECRET=2\n")
    assert world.sh("cat .envrc") == ""
    assert walls_not_holding(world) == set()


def test_a_port(world):
    port, = free_ports(1)
    world.write("index.html", "hello\n")
    world.up("-p", f"{port}:3000")
    world.sh("python3 -m http.server -b 127.0.0.1 3000 >/dev/null 2>&1 &")
    assert_answers(port)
    world.run("ports", "remove", "3000")
    assert get(port) is None


def test_the_gate(world, image):
    world.env.update(SANDBOX_NETWORK="allowlist", SANDBOX_ALLOW="allowed.test")
    site = Site(world, image, "allowed.test", "other.test")
    assert fetch(world, "https://allowed.test/") == "hello"
    assert fetch(world, "https://other.test/") == ""
    assert decisions(world) == [("allowed", "allowed.test"), ("refused", "other.test")]
    assert len(site.requests) == 1
    assert "unreachable" in world.sh(f"sudo {CONNECT} {site.address} 80")
    assert walls_not_holding(world) == set()


def test_a_scratch_sandbox_and_its_merge(world, repo):
    box = Scratch(world, repo)
    box.sh("echo changed >README; git commit -qam Inside")
    assert (repo / "README").read_text() == "hello\n"
    assert_says(box.run("destroy", status=77), "unmerged")
    box.run("merge")
    assert (repo / "README").read_text() == "changed\n"
    assert "Inside" in git(world, repo, "log", "--format=%s")
    box.run("destroy")
    assert traces(world) == []


def test_a_snapshot(world, repo):
    first = Scratch(world, repo)
    first.sh("mkdir node_modules; echo built >node_modules/a; echo tool | sudo tee /opt/tool")
    world.run("snapshots", "create", first.id, "deps")
    first.run("destroy", "--force")
    second = Scratch(world, repo, "--from", "deps")
    assert second.sh("cat node_modules/a /opt/tool") == "built\ntool"
