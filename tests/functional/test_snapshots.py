"""Snapshots, forks and restoring."""
import json
import tarfile
from pathlib import Path

import pytest

from support import logins
from support.engine_proxy import EngineProxy
from support.observe import assert_says, on_engine
from support.repositories import git, make_repository
from support.scratch import Scratch, states, traces
from support.wait import wait_until

pytestmark = pytest.mark.transport("engine")

INSTALL = """mkdir -p node_modules/a; echo built >node_modules/a/index.js
    ln node_modules/a/index.js node_modules/a/linked; echo mine >~/notes
    printf '#!/bin/sh\\necho tool' | sudo tee /usr/local/bin/tool; sudo chmod +x /usr/local/bin/tool
    sudo rm /usr/bin/nano; git config core.hooksPath .hooks"""
INSTALLED = """cat node_modules/a/index.js ~/notes; tool; stat -c %h node_modules/a/linked
    git config core.hooksPath; test ! -e /usr/bin/nano"""
AS_INSTALLED = "built\nmine\ntool\n2\n.hooks"
NPM_TOKEN = "npm_" + "aB3dE6gH9jK2" * 3


def app(world, **files):
    return make_repository(world, "app", {".gitignore": "node_modules\n", **files})


class Existing(Scratch):
    def __init__(self, world, id):
        self._world, self.id = world, id
        self.branch, self.container = f"sandbox/{id}", f"{world.login}-scratch-{id}"


def top_layer(world, name):
    """{path: bytes} of the files that an image adds to its base."""
    world.engine.create(made := f"{world.login}-reader", name)
    image = world.engine.image(name)
    base = world.engine.image(image["Config"]["Labels"]["sandbox.base-image"])
    assert image["RootFS"]["Layers"][:-1] == base["RootFS"]["Layers"]
    files = {}
    for path in "/workspace", "/etc", "/tmp", "/root", "/usr/local/share/ca-certificates":
        with world.engine.stream("GET", f"/containers/{made}/archive", path=path) as reply, \
                tarfile.open(fileobj=reply, mode="r|") as tar:
            files.update({str(Path(path).parent / entry.name): tar.extractfile(entry).read()
                          for entry in tar if entry.isfile()})
    return files


def test_a_new_sandbox_has_what_was_installed_and_the_hosts_present_files(world):
    repo = app(world, same="same\n", gone="gone\n", **{"was/folder": "1\n"})
    first = Scratch(world, repo)
    first.sh(INSTALL + "; echo inside >README; echo stray >stray; git checkout -qb old; "
             "git commit -qam Inside; touch -d 2001-01-01 same; git stash list")
    made = world.json("snapshots", "create", "--json", first.id, "deps")
    assert 0 < made["size"] < 5e6 and made["left_out"] == []
    assert_says(world.run("snapshots", "create", first.id, "deps", status=2), "already")
    first.run("destroy", "--force")

    git(world, repo, "rm", "-qr", "gone", "was")
    world.write(repo / "was", "a file now\n")
    git(world, repo, "add", "was")
    git(world, repo, "commit", "-qm", "Second")
    world.write(repo / "draft", "uncommitted\n")
    box = Scratch(world, repo, "--from", "deps")
    assert box.sh(INSTALLED) == AS_INSTALLED
    assert box.sh("git status --short; git log --format=%s --all; cat README was; ls") == (
        "?? draft\nSecond\nFirst\nhello\na file now\nREADME\ndraft\nnode_modules\nsame\nwas")
    assert box.sh("date -r same +%Y") == "2001"
    assert world.json("verify", "--json", "--in", box.id)["ok"]
    box.sh("echo work >work")
    box.run("merge")
    assert git(world, repo, "show", "--format=", "--name-only") == "work"

    run = world.run("run-headless", "--scratch", "--from", "deps", "cp", "node_modules/a/index.js",
                    "copy", cwd=world.root)
    assert "+built" in Path(run.stdout.strip(), "changes.patch").read_text()
    assert "deps" in world.run("snapshots", "list").stdout
    world.run("snapshots", "remove", "deps")
    assert box.sh("tool") == "tool" and world.json("snapshots", "list", "--json") == []
    box.run("destroy")
    assert traces(world) == [] and not world.engine.image(made["image"])


@pytest.mark.root
@pytest.mark.parametrize("strict", ["0", "1"])
@pytest.mark.slow
def test_an_ordinary_user_owns_the_copy_and_no_submodule_goes_back(world, strict):
    repo = app(world)
    library = make_repository(world, "library")
    git(world, repo, "submodule", "add", "-q", library, "library")
    git(world, repo, "commit", "-qm", "Library")
    bundle = world.host("git", "-C", library, "bundle", "create", "-", "main", text=False).stdout
    logins.log_in(world, "claude", logins.claude_login())
    world.become(1000, 1000)
    world.env.update(SANDBOX_STRICT=strict, SANDBOX_LLM="claude")
    first = Scratch(world, repo)
    world.run("exec", "--in", first.id, "sh", "-ec", """cat >~/bundle
        git clone -qb main ~/bundle ~/l
        git config submodule.library.url ~/l; git -c protocol.file.allow=always submodule update""",
              input=bundle, text=False)
    world.run("snapshots", "create", first.id, "deps")
    box = Scratch(world, repo, "--from", "deps")
    assert box.sh("cat library/README; find . ~ ! -user 1000") == "hello"
    git(world, repo / "library", "commit", "--allow-empty", "-qm", "Newer")
    git(world, repo, "commit", "-qam", "Newer library")
    box = Scratch(world, repo, "--from", "deps")
    assert box.sh("ls library; git status --short") == "" and box.run("diff").stdout == ""


def test_no_login_placeholder_or_gate_certificate_is_in_it(world):
    logins.log_in(world, "claude", logins.claude_login())
    world.env.update(SANDBOX_LLM="claude", SANDBOX_MASK="KEY@example.test", KEY=logins.made_up())
    repo, codex = app(world), logins.codex_login()
    first = Scratch(world, repo)
    identity = "gh auth token; echo $KEY; jq -r .claudeAiOauth.accessToken ~/.claude/.cred*; " \
        "sed -n 2p /usr/local/share/ca-certificates/sandbox-gate.crt"
    ours = first.sh(identity + "; sed -n 4p /usr/local/share/ca-certificates/sandbox-gate.crt")
    *placeholders, _, certificate = ours.split()
    first.sh(f"""mkdir -p ~/.codex ~/.ssh node_modules
        echo '{json.dumps(codex)}' >~/.codex/auth.json
        printf 'fund=false\\n//registry.example.test/:_authToken={NPM_TOKEN}\\n' >~/.npmrc
        ssh-keygen -q -N '' -t ed25519 -f ~/.ssh/id_ed25519; cp ~/.ssh/id_ed25519 node_modules/a.key
        echo https://me:hunter2-hunter2@example.test | sudo tee /root/.git-credentials
        env >/tmp/env; gh auth token >node_modules/token""")
    made = world.run("snapshots", "create", "--json", first.id, "deps")
    named = {"/workspace/home/.codex/auth.json", "/workspace/home/.npmrc", "/root/.git-credentials",
             "/workspace/home/.ssh/id_ed25519", "/tmp/env", "/workspace/project/node_modules/token"}
    assert set(json.loads(made.stdout)["left_out"]) == named
    assert_says(made, *named)
    files = top_layer(world, json.loads(made.stdout)["image"])
    assert files["/workspace/home/.npmrc"] == b"fund=false\n"
    assert b"PRIVATE KEY" in files["/workspace/project/node_modules/a.key"]
    for secret in (*placeholders, certificate, NPM_TOKEN, "hunter2", world.account.token,
                   codex["tokens"]["refresh_token"], world.env["KEY"]):
        assert [path for path, content in files.items() if secret.encode() in content] == []
    assert first.sh(identity).split()[:3] == placeholders and NPM_TOKEN in first.sh("cat ~/.npmrc")

    theirs = Scratch(world, repo, "--from", "deps").sh(identity).split()[:3]
    assert all("SandboxPlaceholder" in text for text in theirs) and not {*theirs} & {*placeholders}


@pytest.mark.not_on("no cgroups", "the program that the test replaces lists the processes")
def test_what_the_gate_trusts_and_pid_1_do_not_come_from_a_snapshot(world):
    repo = app(world)
    first = Scratch(world, repo)
    first.sh("""echo 'planted.test:443 @packages' | sudo tee -a /etc/sandbox/package-hosts
        sudo cp /bin/false /tmp/x; sudo mv /tmp/x /usr/local/bin/sandbox-entrypoint""")
    world.run("snapshots", "create", first.id, "deps")
    box = Scratch(world, repo, "--from", "deps")
    assert "planted" in box.sh("cat /etc/sandbox/package-hosts")
    assert box.sh("curl -s -o /dev/null -w %{http_connect} https://planted.test || true") == "403"

    assert_says(world.run("scratch", "create", "--from", "deps", cwd=repo, status=77,
                          env={"SANDBOX_STRICT": "1"}), "strict")
    assert_says(world.run("scratch", "create", "--from", "deps", status=2,
                          cwd=make_repository(world, "other")), "is of", "app")
    assert_says(world.run("scratch", "create", "--from", "none", cwd=repo, status=2), "no snapshot")
    for name in "", "a/b", "-a", ".a", "a b", "a" * 65:
        assert_says(world.run("snapshots", "create", "--", box.id, name, status=2), "no name")
    box.sh("touch .wh.README")
    assert_says(world.run("snapshots", "create", box.id, "odd", status=1), ".wh.README")
    assert [row["name"] for row in world.json("snapshots", "--json")] == ["deps"]
    world.run("pool", "set", "deps", "1")
    world.run("nuke", "--yes")
    assert not on_engine(world) and not list(world.state.glob("snapshots/*"))


@pytest.mark.slow
@pytest.mark.not_on("no cgroups", "nothing can be paused")
def test_forks_have_the_files_and_no_process_and_merge_after_their_parent(world):
    repo = app(world)
    parent = Scratch(world, repo)
    parent.sh(INSTALL + "; seq 5 >list; git add list; git commit -qm List")
    parent.run("merge")
    parent.sh("echo both >both; setsid sleep 999 >/dev/null 2>&1 &")
    world.run("net", "deny", "--in", parent.id, "github.com")
    ids = parent.run("fork", "--count", "2").stdout.split()
    assert states(world) == dict.fromkeys([parent.id, *ids], "running")
    assert parent.sh("pgrep -c sleep") == "1" and world.json("snapshots", "--json") == []
    one, two = (Existing(world, id) for id in ids)
    assert one.sh(INSTALLED + "; ! pgrep sleep") == AS_INSTALLED
    assert one.sh("curl -s -o /dev/null -w %{http_connect} https://github.com || true") == "403"
    one.sh("sed -i s/3/three/ list")
    two.sh("echo two >two")
    for fork in one, two:
        fork.run("merge")
        fork.run("destroy")
    assert [(repo / name).read_text() for name in ("list", "both", "two")] == [
        "1\n2\nthree\n4\n5\n", "both\n", "two\n"]
    assert git(world, repo, "log", "--format=%s").split("\n").count("List") == 1
    assert_says(parent.run("fork", "--count", "0", status=2), "--count")
    assert not [tag for tag in world.engine.tags() if f"{world.login}/sandbox-snapshot" in tag]


@pytest.mark.slow
def test_restore_keeps_what_it_drops_and_undoes_no_merge(world):
    repo = app(world)
    box = Scratch(world, repo)
    box.sh(INSTALL + "; echo early >early")
    world.run("snapshots", "create", box.id, "good")
    box.sh("echo merged >merged")
    box.run("merge")
    box.sh("echo late >late; echo data >node_modules/data; sudo rm /usr/local/bin/tool; "
           "setsid sleep 999 >/dev/null 2>&1 &")
    report = world.json("scratch", "restore", "--json", box.id, "good")
    assert box.sh(INSTALLED) == AS_INSTALLED and box.sh("ls") == "README\nearly\nnode_modules"
    assert "+late" in Path(report["unmerged_work"][0]).read_text()
    box.sh("echo after >after")
    box.run("merge")
    assert sorted(path.name for path in repo.glob("[a-z]*")) == ["after", "early", "merged"]
    world.run("scratch", "restore", box.id, report["kept_snapshot"])
    assert box.sh("cat late node_modules/data") == "late\ndata"


@pytest.mark.parametrize("method, part", [("DELETE", "/volumes/"), ("POST", "/containers/create")])
@pytest.mark.slow
def test_a_restore_that_is_killed_is_finished_by_the_next_command(world, method, part):
    repo, callers, removed = app(world), [], []

    def kill_there(verb, path):
        removed.extend([path] * (verb == "DELETE" and container_id in path))
        if removed and verb == method and path.startswith(part) and callers:
            callers.pop().kill()
            raise ConnectionAbortedError

    with EngineProxy(world.engine, world.root / "e.sock") as proxy:
        world.env["DOCKER_HOST"] = proxy.host
        box = Scratch(world, repo, env={"SANDBOX_NETWORK": "none"})
        container_id = world.engine.container(box.container)["Id"]
        box.sh("echo good >state")
        world.run("snapshots", "create", box.id, "good")
        box.sh("echo bad >state")
        proxy.before = kill_there
        callers.append(caller := world.spawn("scratch", "restore", box.id, "good"))
        assert caller.wait() == -9
        assert box.sh("cat state") == "good"


def test_what_a_killed_fork_leaves_is_cleared(world):
    repo, callers = app(world), []

    def kill_there(verb, path):
        if path.startswith("/commit") and callers:
            callers.pop().kill()

    with EngineProxy(world.engine, world.root / "e.sock") as proxy:
        world.env["DOCKER_HOST"] = proxy.host
        box = Scratch(world, repo, env={"SANDBOX_NETWORK": "none"})
        before = on_engine(world)
        proxy.before = kill_there
        callers.append(caller := world.spawn("scratch", "fork", box.id))
        assert caller.wait() == -9
        wait_until(lambda: world.json("snapshots", "--json") == []
                   and not list(world.state.glob("snapshots/*")), "the snapshot to go")
        assert on_engine(world) == before and box.sh("cat README") == "hello"
