"""A scratch sandbox's work outlives its containers, an upgrade, a careless destroy and nuke."""
import io
import json
import tarfile
from pathlib import Path

import pytest

from support.engine_proxy import EngineProxy
from support.observe import assert_says
from support.records import record
from support.repositories import git, make_repository
from support.scratch import Scratch, states, traces
from support.traits import traits
from support.wait import wait_until


def has_pids_limit(world, box, limit):
    kept = world.engine.container(box.container)["HostConfig"]["PidsLimit"]
    return kept == limit or traits()["no cgroups"]


def remove_containers(world, box):
    """As a reboot and `docker container prune` do."""
    for name in (box.container, f"{box.container}-gate"):
        world.engine.call_if_present("DELETE", f"/containers/{name}", force=1)


@pytest.mark.once
def test_the_work_outlives_the_containers(world):
    repo = make_repository(world, "app", untracked={"mine": "uncommitted\n"})
    world.write(world.home / "skills/tidy/SKILL.md", "Be tidy.\n")
    box = Scratch(world, repo,
                  env={"SANDBOX_SKILLS": world.home / "skills", "SANDBOX_PIDS": "500"})
    box.sh("echo 1 >one; git add one; git commit -qm One; echo 2 >two; echo kept >~/notes")

    remove_containers(world, box)
    assert states(world) == {box.id: "stopped"}
    assert box.sh("cat two ~/notes ~/.claude/skills/tidy/SKILL.md") == "2\nkept\nBe tidy."
    assert has_pids_limit(world, box, 500)
    assert world.json("verify", "--json", "--in", box.id)["ok"]

    remove_containers(world, box)
    world.engine.call("DELETE", f"/volumes/{box.container}-gate")
    assert_says(box.run("destroy", status=77), "unmerged")
    assert box.run("diff", "--name-status").stdout.split() == ["added", "one", "added", "two"]
    remove_containers(world, box)
    box.run("merge")
    assert (repo / "one").exists() and (repo / "two").exists()

    remove_containers(world, box)
    world.engine.call("DELETE", f"/volumes/{box.container}-workspace")
    assert states(world) == {box.id: "lost"}
    assert_says(box.run("diff", status=1), "lost its files")
    box.run("destroy")
    assert traces(world) == []


def test_destroy_is_refused_while_anything_runs_and_nothing_starts_after_its_check(world):
    repo, late = make_repository(world, "app"), []

    def write_late(method, path):
        if method == "DELETE" and path.startswith("/containers/") and not late:
            late.append(world.spawn("exec", "--in", box.id, "sh", "-c", "echo started", cwd="/"))
            assert "waiting for another sandbox command" in late[0].stderr.readline()

    with EngineProxy(world.engine, world.root / "e.sock") as proxy:
        world.env["DOCKER_HOST"] = proxy.host
        box = Scratch(world, repo, env={"SANDBOX_NETWORK": "none"})
        run = record(world, "--in", box.id, "--detach", "sleep", "999")
        assert_says(box.run("destroy", status=77), f"the run {run.id}", "sleep")
        world.run("runs", "cancel", run.id)
        box.sh("setsid tail -f /dev/null >/dev/null 2>&1 &")
        assert_says(box.run("destroy", status=77), "tail")
        box.sh("pkill -x tail")
        proxy.before = write_late
        box.run("destroy")
        output, said = late[0].communicate()
    assert late[0].returncode != 0 and output == "" and "no scratch sandbox" in said


@pytest.mark.once
def test_nuke_keeps_unmerged_work(world):
    repo, moved = make_repository(world, "app"), make_repository(world, "moved")
    offline = {"env": {"SANDBOX_NETWORK": "none"}}
    clean, busy, stashed = (Scratch(world, repo, **offline) for _ in range(3))
    orphan = Scratch(world, moved, **offline)
    run = record(world, "--in", busy.id, "--detach", "sh", "-c",
                 "echo 1 >one; echo ready; sleep 999")
    run.await_output("ready")
    stashed.sh("echo 2 >README; git stash -q")
    remove_containers(world, stashed)
    orphan.sh("echo 3 >three")
    (world.state / f"scratch/{orphan.id}.json").write_text("")

    result = world.run("nuke", "--yes", "--json")
    saved = {item["name"]: [Path(path) for path in item["unmerged_work"]]
             for item in json.loads(result.stdout)["removed"] if "unmerged_work" in item}
    folder = world.state / "unmerged"
    assert saved == {clean.id: [], busy.id: [folder / f"{busy.id}.patch"],
                     stashed.id: [folder / f"{stashed.id}.tar"],
                     orphan.id: [folder / f"{orphan.id}.tar"]}
    assert run.id in result.stderr and traces(world) == []
    git(world, repo, "apply", *saved[busy.id])
    assert (repo / "one").read_text() == "1\n"
    for box in (stashed, orphan):
        (world.root / box.id).mkdir()
        world.host("tar", "-xf", *saved[box.id], cwd=world.root / box.id)
    assert git(world, world.root / stashed.id / "workspace/project", "show", "stash:README") == "2"
    assert (world.root / orphan.id / "workspace/project/three").read_text() == "3\n"


@pytest.mark.once
def test_each_gets_the_image_of_its_own_settings(world, image):
    """Another caller moves the login's tag just before the container is made."""
    repo, engine = make_repository(world, "app"), world.engine
    engine.create(f"{world.login}-other", image)
    other = engine.call("POST", "/commit", container=f"{world.login}-other",
                        repo=f"{world.login}-other", tag="1")["Id"]

    def move_tag(method, path):
        if path.startswith("/containers/create"):
            engine.call("POST", f"/images/{other}/tag", repo=f"{world.login}/sandbox", tag="v1")

    with EngineProxy(engine, world.root / "e.sock") as proxy:
        proxy.before = move_tag
        box = Scratch(world, repo, env={"DOCKER_HOST": proxy.host})
    assert engine.container(box.container)["Image"] == engine.image(image)["Id"]


class Released(Scratch):
    """One as version 0.1.0 made it: its record, its store on the host, and a container that has
    the clone, with the first pack linked a second time in /var/lib/sandbox-scratch."""

    def __init__(self, world, image, repo):
        self._world, self.id = world, "0123abcd"
        self.container = f"{world.login}-scratch-{self.id}"
        store = world.state / "scratch" / self.id
        for folder in ("objects", "refs"):
            world.host("mkdir", "-p", store / folder)
        world.write(store / "HEAD", "ref: refs/heads/none\n")
        world.write(store / "config", "[core]\n\tbare = true\n")
        aside = {"GIT_INDEX_FILE": world.root / "index", "GIT_OBJECT_DIRECTORY": store / "objects",
                 "GIT_ALTERNATE_OBJECT_DIRECTORIES": repo / ".git/objects"}
        git(world, repo, "add", "-A", env=aside)
        base = git(world, repo, "rev-parse", "HEAD")
        start = git(world, repo, "write-tree", env=aside)
        world.write(store.with_suffix(".json"), json.dumps({
            "version": 1, "phase": "ready", "run": None, "base": base, "start": start,
            "account_id": 0, "created": "2026-01-02T03:04:05Z", "engine": world.engine.host,
            "git_email": "me@example.com", "git_name": "Me", "login": world.login,
            "repository": str(repo), "workspace": str(world.workspace),
            "settings": {"SANDBOX_ALLOW": "@github @packages @llm", "SANDBOX_GITHUB_PERMIT": "",
                         "SANDBOX_HOSTS": "", "SANDBOX_LLM": "auto", "SANDBOX_MASK": "",
                         "SANDBOX_NETWORK": "allowlist", "SANDBOX_PUSH_OWNERS": None,
                         "SANDBOX_STRICT": "0", "SANDBOX_TRANSPORT": world.transport}}))
        git(world, repo, "pack-objects", "-q", "--revs", world.root / "tmp/pack",
            input=f"{base}\n{start}\n", env=aside)
        world.engine.create(
            self.container, image, Cmd=["--serve"], HostConfig={"NetworkMode": "none"},
            User=f"{repo.stat().st_uid}:{repo.stat().st_gid}",
            Labels={"sandbox.managed": "1", "sandbox.login": world.login, "sandbox.role": "scratch",
                    "sandbox.scratch": self.id, "sandbox.workspace": str(world.workspace),
                    "sandbox.settings": json.dumps({"SANDBOX_PIDS": "500"})})
        archive = io.BytesIO()
        with tarfile.open(fileobj=archive, mode="w") as tar:
            world.host("mkdir", "-p", world.root / "keep/objects")
            tar.add(world.root / "keep", "var/lib/sandbox-scratch")
            tar.add(world.root / "tmp", "var/lib/sandbox-scratch/objects/pack")
            tar.add(repo, "workspace/project")
        world.engine.raw("PUT", f"/containers/{self.container}/archive", archive.getvalue(),
                         path="/")
        world.engine.start(self.container)

    def docker_exec(self, script):
        result = self._world.engine.exec(self.container, "bash", "-ec", script,
                                         WorkingDir="/workspace/project")
        assert result.returncode == 0, result


@pytest.mark.once
@pytest.mark.parametrize("uid", [None, pytest.param(1234, marks=pytest.mark.root)])
def test_one_of_the_first_release_opens_whole(world, image, uid):
    if uid:
        world.become(uid, uid)
    repo = make_repository(world, "app", {".gitignore": "built\n"}, {"mine": "uncommitted\n"})
    box = Released(world, image, repo)
    box.docker_exec("echo 1 >one; git add one; git -c user.name=a -c user.email=a@b commit -qm One;"
                    "echo 2 >two; echo 3 >built; echo 4 >~/notes; echo 5 >/tmp/draft;"
                    "setsid sleep 999 >/dev/null 2>&1 &")
    assert states(world) == {box.id: "running"}
    assert_says(box.run("diff", status=77), "sleep", f"docker stop {box.container}")
    box.docker_exec("pkill -x sleep")

    with EngineProxy(world.engine, world.root / "e.sock") as proxy:
        (world.root / "e.sock").chmod(0o666)
        cut_short = []
        proxy.before = lambda method, path: "path=%2Ftmp" in path and cut_short[0].kill()
        cut_short.append(world.spawn("scratch", "diff", box.id, env={"DOCKER_HOST": proxy.host}))
        assert cut_short[0].wait() == -9
    wait_until(lambda: states(world) == {box.id: "stopped"}, "the sandbox to be listed")

    assert box.run("diff", "--name-status").stdout.split() == ["added", "one", "added", "two"]
    assert box.sh("cat built ~/notes /tmp/draft; git log --format=%s; touch ~/notes two .git/HEAD"
                  ).split() == ["3", "4", "5", "One", "First"]
    assert has_pids_limit(world, box, 500)
    remove_containers(world, box)
    box.run("merge")
    assert git(world, repo, "status", "--short") == "?? mine"
    assert git(world, repo, "show", "HEAD:one", "HEAD:two") == "1\n2"
    box.run("destroy")
    assert traces(world) == []


@pytest.mark.once
def test_nuke_keeps_the_commits_of_unmerged_work(world):
    repo = make_repository(world, "app")
    box = Scratch(world, repo, env={"SANDBOX_NETWORK": "none"})
    box.sh("echo 1 >README; git commit -qam 'Why it changed'")
    world.run("nuke", "--yes")
    git(world, repo, "fetch", world.state / f"unmerged/{box.id}.bundle", box.branch)
    assert git(world, repo, "log", "-1", "--format=%s", "FETCH_HEAD") == "Why it changed"
