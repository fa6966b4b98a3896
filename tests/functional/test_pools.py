"""Pools of started scratch sandboxes."""
import os
import time

import pytest

from support.observe import assert_says, on_engine
from support.repositories import git, make_repository
from support.scratch import Scratch, states, traces
from support.wait import wait_until

pytestmark = pytest.mark.transport("engine")


@pytest.fixture
def repo(world):
    folder = make_repository(world, "app", {".gitignore": "node_modules\n"},
                             {"draft": "one\n", "notes/a": "a\n"})
    first = Scratch(world, folder)
    first.sh("mkdir node_modules; echo built >node_modules/a")
    world.run("snapshots", "create", first.id, "deps")
    first.run("destroy")
    yield folder
    world.run("pool", "set", "deps", "0", status=None)


def waiting(world):
    """The ids of the sandboxes that the engine runs and `scratch list` does not show."""
    names = [row["Names"][0] for row in world.engine.containers() if row["State"] == "running"]
    prefix = f"/{world.login}-scratch-"
    return {name[len(prefix):][:8] for name in names if name.startswith(prefix)} - {*states(world)}


def await_full(world, size):
    wait_until(lambda: world.json("pool", "list", "--json")[0]["ready"] == size, "a full pool")


def test_each_is_handed_out_once_gets_its_logins_then_and_is_replaced(world, repo):
    world.run("pool", "set", "deps", "2")
    assert world.json("pool", "--json") == [
        {"snapshot": "deps", "size": 2, "ready": 2, "usable": True}]
    pooled = waiting(world)
    assert len(pooled) == 2 and states(world) == {}
    for id in pooled:
        found = world.engine.exec(f"{world.login}-scratch-{id}", "grep", "-rlE",
                                  "SandboxPlaceholder|oauth_token", "/workspace", "/run", "/etc")
        assert not found.stdout
        assert_says(world.run("exec", "--in", id, "true", status=2), "no scratch sandbox")

    callers = [world.spawn("scratch", "create", "--from", "deps", cwd=repo) for _ in range(3)]
    ids = {caller.communicate()[0].strip() for caller in callers}
    assert len(ids) == 3 and pooled < ids and set(states(world)) == ids
    tokens = {world.run("exec", "--in", id, "gh", "auth", "token").stdout for id in ids}
    assert len(tokens) == 3
    await_full(world, 2)
    assert len(waiting(world)) == 2 and not waiting(world) & ids
    assert world.json("verify", "--json", "--in", min(pooled))["ok"]

    world.run("pool", "set", "deps", "1")
    assert len(waiting(world)) == 1
    assert {row["id"] for row in world.json("status", "--json")["scratch"]} == ids
    world.run("pool", "set", "deps", "2")
    record, = world.state.glob("snapshots/*.json")
    record.write_text("damaged")
    world.run("nuke", "--yes")
    assert not on_engine(world) and traces(world) == []


@pytest.mark.slow
def test_one_that_is_claimed_has_the_hosts_present_files(world, repo):
    def same_size_and_time():
        before = (repo / "draft").stat()
        (repo / "draft").write_text("two\n")
        os.utime(repo / "draft", ns=(before.st_atime_ns, before.st_mtime_ns))

    def commit():
        git(world, repo, "add", "-A")
        git(world, repo, "commit", "-qm", "Second")

    look = "cat draft notes/* README; git log --format=%s; git status --short"
    world.run("pool", "set", "deps", "1")
    for change in (lambda: None, same_size_and_time, lambda: world.write(repo / "notes/b", "b\n"),
                   lambda: world.write(repo / "README", "edited\n"), commit):
        await_full(world, 1)
        pooled = waiting(world)
        change()
        time.sleep(2)  # until its time stamp can be relied on, for the next one
        box = Scratch(world, repo, "--from", "deps")
        assert {box.id} == pooled and box.sh("cat node_modules/a") == "built"
        assert box.sh(look) == world.host("sh", "-c", look, cwd=repo).stdout.strip()
        assert box.run("diff").stdout == ""
        box.run("destroy")


def test_other_settings_or_another_account_take_nothing_from_it(world, repo):
    world.run("pool", "set", "deps", "1")
    pooled, other = waiting(world), {"SANDBOX_ALLOW": "example.test"}
    box = Scratch(world, repo, "--from", "deps", env=other)
    assert "other settings" in box.said and waiting(world) == pooled
    assert not world.json("pool", "--json", env=other)[0]["usable"]

    world.engine.call("DELETE", f"/containers/{world.login}-scratch-{min(pooled)}", force=1)
    box = Scratch(world, repo, "--from", "deps")
    assert box.id not in pooled and box.sh("cat node_modules/a") == "built"
    await_full(world, 1)

    pooled, second = waiting(world), world.add_account("-second")
    world.gh.log_in(second)
    world.env["SANDBOX_LOGIN"] = world.login
    world.run("account", "use", second.login)
    assert_says(world.run("scratch", "create", "--from", "deps", cwd=repo, status=77), "account")
    assert waiting(world) == pooled
    world.run("snapshots", "remove", "deps")
    assert not waiting(world)


@pytest.mark.slow
def test_what_a_killed_filling_leaves_is_cleared_by_the_next(world, repo):
    caller = world.spawn("pool", "set", "deps", "2")
    wait_until(lambda: [name for name in on_engine(world) if "-scratch-" in name])
    caller.kill()
    caller.wait()
    wait_until(lambda: "abandoned" in states(world).values())
    world.run("pool", "set", "deps", "1")
    assert states(world) == {} and len(waiting(world)) == 1
    assert_says(world.run("pool", "set", "deps", "many", status=2), "from 0 to")
    world.run("pool", "set", "deps", "0")
    assert traces(world) == [] and world.json("pool", "--json") == []
