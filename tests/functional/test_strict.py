"""SANDBOX_STRICT=1: every wall is on and proved, and nothing lowers one."""
import pytest

from support.observe import assert_says, inspect, on_engine
from support.repositories import git, make_repository
from support.wait import wait_until

NOTHING = "0000000000000000"


def status_inside(world, **options):
    lines = world.sh("cat /proc/self/status", **options).splitlines()
    return dict(line.split(":\t", 1) for line in lines if ":\t" in line)


def assert_confined(world, **options):
    status = status_inside(world, **options)
    assert [status[name] for name in ("CapPrm", "CapEff", "CapBnd", "NoNewPrivs")] == [
        NOTHING, NOTHING, NOTHING, "1"]
    assert world.run("exec", "sudo", "-n", "true", status=None, **options).returncode != 0
    assert "Placeholder" in world.sh("gh auth token", **options)


@pytest.mark.parametrize("user", [None, pytest.param((1234, 1234), marks=pytest.mark.root)])
@pytest.mark.once
def test_every_wall_is_on(world, user):
    app = make_repository(world, "app")
    make_repository(world, world.root / "projects/work")
    world.write(".envrc", "SECRET=1\n")
    if user:
        world.become(*user)
    world.env.update(SANDBOX_STRICT="1", SANDBOX_NETWORK="open", SANDBOX_REFUSE_PATTERNS="",
                     SANDBOX_HIDE="")
    assert_confined(world)
    assert world.engine.exec(world.container, "sudo", "-n", "true").returncode != 0
    assert world.sh("cat .envrc; ls /workspace | grep projects || true") == ""
    world.run("exec", "-e", "IDEOGRAM_KEY=1", "true", status=77)
    before = (app / ".git/config").read_text()
    assert world.run("exec", "-w", "app", "git", "config", "core.pager", "x",
                     status=None).returncode != 0
    world.sh("cd app; git checkout -qb work; git commit -q --allow-empty -m Works")
    assert (app / ".git/config").read_text() == before
    walls = world.json("verify", "--json")["walls"]
    assert {wall["state"] for wall in walls} == {"holds"}
    assert {"network", "allowlist", "masking", "push-owners", "strict", "git-config"} < {
        wall["name"] for wall in walls}
    # PID 1 still ends what a command starts.
    world.run("exec", "--timeout", "200ms", "sleep", "600", status=124)


def test_nothing_lowers_what_a_file_sets(world):
    world.up()
    world.write(world.settings_file, "SANDBOX_STRICT=1\nSANDBOX_ALLOW=allowed.test\n")
    assert_says(world.run("exec", "true", status=77), "SANDBOX_STRICT", "--recreate")
    assert world.json("verify", "--json", status=1)["walls"][-1]["state"] == "broken"
    lax = {"SANDBOX_STRICT": "0", "SANDBOX_NETWORK": "open", "SANDBOX_ALLOW": "other.test",
           "SANDBOX_PUSH_OWNERS": "employer", "SANDBOX_MOUNT_MORE": f"bind {world.root}/tmp /more"}
    assert_says(world.up("--recreate", env=lax), *lax)
    assert_says(world.run("net", "allow", "other.test", status=77), "strict mode")
    # Nor does another file, while the sandbox runs.
    lax["SANDBOX_CONFIG"] = world.write(world.root / "empty.env", "")
    assert_confined(world, env=lax)
    rules = world.json("net", "--json")
    assert (rules["allow"], rules["push_owners"]) == (["allowed.test"], [world.login])
    world.run("exec", "test", "-e", "/more", status=1)


@pytest.mark.once
def test_a_missing_wall_starts_nothing(world):
    app = make_repository(world, "app")
    (app / ".git/hooks").rename(app / "hooks")
    (app / ".git/hooks").symlink_to("../hooks")
    world.env["SANDBOX_STRICT"] = "1"
    assert_says(world.run("exec", "touch", "ran", status=77), "strict mode", ".git/hooks")
    assert not (world.workspace / "ran").exists()
    assert not inspect(world) and f"{world.container}-gate" not in on_engine(world)

    (app / ".git/hooks").unlink()
    world.sh("echo /tmp >app/.git/commondir")
    assert "commondir" in world.run("verify", status=1).stdout
    assert_says(world.up(status=77), "commondir")
    (app / ".git/commondir").unlink()
    busy = world.spawn("exec", "sh", "-c", "echo running; exec sleep 600")
    assert busy.stdout.readline() == "running\n"
    git(world, app, "config", "core.pager", "less")  # which replaces the file under its mount
    assert_says(world.up(status=77), "git-config")
    world.run("exec", "true", status=77)
    busy.terminate()
    wait_until(lambda: world.up(status=None).returncode == 0, "the repair of the idle sandbox")
    world.run("verify")
