"""Scratch sandboxes: what goes in, how they are used, and how they end."""
import json
import os
import shutil
import signal
import tarfile

import pytest

from support import logins
from support.engine_proxy import EngineProxy
from support.records import begin, record, recorder_of
from support.repositories import git, make_repository
from support.scratch import Scratch, files_of, states, traces
from support.wait import wait_until

SECRET = "ghp_" + "Ab3dEf6hIj9k" * 3


def test_the_clone_has_the_work_in_progress_and_nothing_else_of_the_host(world):
    repo = make_repository(world, "app",
                           {".gitignore": "*.log\n", "gone": "x", "keys/a.pem": "key",
                            "vault": "cipher", "env.txt": "x"})
    git(world, repo, "checkout", "-qb", "private")
    world.write(repo / "plans", "on another branch")
    git(world, repo, "add", "plans")
    git(world, repo, "commit", "-qm", "Private")
    unreachable = git(world, repo, "rev-parse", "HEAD:plans")
    git(world, repo, "checkout", "-q", "main")
    git(world, repo, "gc", "-q")
    git(world, repo, "commit", "-q", "--allow-empty", "-m", "Second")
    for name in ("README", "new file", "built.log", "forced.log", ".envrc", "b.pem", "vault"):
        world.write(repo / name, "changed\n")
    git(world, repo, "rm", "-q", "--cached", "env.txt")
    world.write(repo / ".git/info/exclude", "env.txt\n")
    git(world, repo, "add", "-f", "forced.log")
    (repo / "gone").unlink()
    (repo / "link").symlink_to(world.home)
    git(world, repo, "remote", "add", "origin", f"https://me:{SECRET}@github.com/me/app.git")
    ran = world.root / "ran"
    world.write(repo / ".git/info/attributes", "vault filter=spy\n")
    world.write(repo / ".git/hooks/post-checkout", f"#!/bin/sh\ntouch {ran}\n").chmod(0o755)
    for key in ("filter.spy.clean", "core.fsmonitor", "user.email"):
        git(world, repo, "config", key, f"touch {ran}")
    logins.log_in(world, "claude", logins.claude_login())
    before = files_of(repo, with_git=True), {p: p.stat().st_mtime_ns for p in repo.rglob("*.pack")}

    host = {"TMUX": "/tmp/tmux-0/default,1,0", "WORK_THING": "1", "SANDBOX_HIDE": "*.pem",
            "SANDBOX_LLM": "claude"}
    box = Scratch(world, repo / "keys", env=host)
    assert "SANDBOX_HIDE" in box.said and "vault: it needs a filter" in box.said
    assert not ran.exists()
    assert before == (files_of(repo, with_git=True),
                      {p: p.stat().st_mtime_ns for p in repo.rglob("*.pack")})
    assert box.sh("pwd; echo $SANDBOX_MODE $SANDBOX_ID ${TMUX-no} ${WORK_THING-no}; "
                  "git fsck 2>&1 >/dev/null; git log --format=%s%d; git status --short; "
                  "git remote get-url origin", env=host).splitlines() == [
        "/workspace/project", f"true {box.id} no no", "Second (HEAD -> main)", "First",
        " M README", " D env.txt", " A forced.log", " D gone", " D keys/a.pem", "?? link",
        '?? "new file"', "https://github.com/me/app.git"]
    box.sh(f"""
        test ! -e built.log; test -z "$(ls .git/hooks)"
        test -z "$(grep -e spy -e touch .git/config)"
        if git cat-file -e {unreachable}; then exit 1; fi
        test -z "$(sudo find /workspace/sandbox-scratch -path '*incoming*')"
        test -s ~/.config/gh/hosts.yml; test -s ~/.claude/.credentials.json
        test -z "$(grep -rl {world.account.token} ~)" """)
    container = world.engine.call("GET", f"/containers/{box.container}/json")
    binds = [mount["Destination"] for mount in container["Mounts"] if mount["Type"] == "bind"]
    assert binds == (["/run/sandbox/root/host"] if world.transport == "socket" else [])
    assert container["HostConfig"]["NetworkMode"] == "none"

    # From anywhere, and with the walls that it was made with.
    elsewhere = {"cwd": world.home, "env": {"SANDBOX_WORKSPACE": None, "SANDBOX_NETWORK": "open",
                                            "SANDBOX_ALLOW": "example.com"}}
    walls = world.json("verify", "--json", "--in", box.id, **elsewhere)["walls"]
    assert {wall["state"] for wall in walls} == {"holds"}
    assert "example.com" not in world.json("net", "--json", "--in", box.id, **elsewhere)["allow"]
    run = record(world, "--in", box.id, "cat", "README", **elsewhere)
    assert run.text("stdout.log") == "changed\n" and run.meta()["CONTAINER"] == box.container
    assert "SANDBOX_NETWORK" in world.run("exec", "--in", box.id, "true", status=77,
                                          env={"SANDBOX_NETWORK": "none"}).stderr
    assert box.run("diff").stdout == "" and states(world) == {box.id: "running"}
    box.run("destroy")
    assert traces(world) == []


@pytest.mark.once
@pytest.mark.parametrize("kind", ["worktree", "shallow", "unborn", "submodule"])
def test_each_kind_of_repository_goes_in_and_comes_back(world, kind):
    origin = make_repository(world, world.root / "origin")
    git(world, origin, "commit", "-q", "--allow-empty", "-m", "Second")
    repo = world.workspace / "app"
    if kind == "worktree":
        git(world, origin, "worktree", "add", "-q", "--detach", repo)
    elif kind == "unborn":
        world.write(repo / "README", "hello\n")
        git(world, repo, "init", "-q")
    else:
        git(world, origin, "clone", "-q", "--depth=1", f"file://{origin}", repo)
    if kind == "submodule":
        git(world, repo, "submodule", "add", "-q", origin, "lib")
        git(world, repo, "commit", "-qm", "Add lib")
    box = Scratch(world, world.workspace, "app", env={"SANDBOX_NETWORK": "none"})
    assert ("lib: a submodule" in box.said) == (kind == "submodule")
    assert box.sh("cat README; echo 1 >one; git add one; git commit -qm One") == "hello"
    if kind == "shallow":
        git(world, repo, "commit", "-q", "--allow-empty", "-m", "Meanwhile")
    box.run("merge")
    assert git(world, repo, "show", "HEAD:one") == (repo / "one").read_text().strip() == "1"
    assert git(world, repo, "status", "--short") == ("?? README" if kind == "unborn" else "")
    git(world, repo, "fsck", "--strict")
    if kind == "submodule":
        box.sh("echo unseen >lib/new")
        assert "files in the submodule lib" in box.run("destroy", status=77).stderr
        box.sh("rm lib/new")
    box.run("destroy")


@pytest.mark.once
@pytest.mark.root
def test_a_strict_one_of_an_ordinary_user_has_no_mount_and_wakes_from_a_pause(world):
    world.become(1234, 1234)
    world.env["SANDBOX_TRANSPORT"] = None
    repo = make_repository(world, "app", {"far/away": "x", "crlf": "a\n"})
    git(world, repo, "config", "core.autocrlf", "true")
    git(world, repo, "sparse-checkout", "set", "near")
    (repo / "crlf").write_bytes(b"a\r\nb\r\n")
    box = Scratch(world, repo, env={"SANDBOX_STRICT": "1"})
    mounts = world.engine.call("GET", f"/containers/{box.container}/json")["Mounts"]
    assert {mount["Name"] for mount in mounts} == {f"{box.container}-{name}"
                                                   for name in ("gate", "workspace")}
    assert box.sh("id -u; cat crlf | wc -c; git status --short; sudo -n true 2>&- || echo no sudo;"
                  "echo y >far/away").splitlines() == ["1234", "4", " M crlf", "no sudo"]
    world.engine.call("POST", f"/containers/{box.container}/pause")
    box.run("merge")
    assert not (repo / "far").exists()
    git(world, repo, "sparse-checkout", "disable")
    assert (repo / "far/away").read_bytes() == b"y\r\n"
    box.run("destroy")


@pytest.mark.once
def test_what_cannot_be_a_scratch_sandbox_leaves_nothing(world):
    assert "git init" in world.run("scratch", "create", status=2).stderr
    assert "git init" in world.run("run-headless", "--scratch", "true", status=2).stderr
    assert "scratch list" in world.run("exec", "--in", "../../x", "true", status=2).stderr
    assert "scratch list" in world.run("scratch", "destroy", "0123abcd", status=2).stderr
    git(world, world.home, "init", "-q")
    assert "home folder" in world.run("scratch", "create", world.home, status=77).stderr
    work = make_repository(world, world.root / "work")
    world.write("decoy/.git", f"gitdir: {work}/.git\n")
    assert str(work) in world.run("scratch", "create", "decoy", status=77).stderr
    assert traces(world) == []


@pytest.mark.once
def test_skills_and_filtered_settings_are_copied_and_tmux_outlives_the_terminal(world):
    repo = make_repository(world, "app")
    world.write(world.home / "skills/tidy/SKILL.md", "Be tidy.\n")
    claude = world.home / ".claude"
    world.write(claude / "hooks/stop.sh", f"#!/bin/sh\nT={SECRET}\necho hooked\n").chmod(0o755)
    world.write(claude / "history.jsonl", "what I asked at work")
    world.write(claude / "settings.json", "\ufeff" + json.dumps({
        "apiKeyHelper": "vault read", "hooks": {"Stop": [{"command": f"{claude}/hooks/stop.sh"}]},
        "env": {"EDITOR": "vi", "DB_PASSWORD": "hunter2", "X": SECRET, "IDEOGRAM_URL": "a"}}))
    box = Scratch(world, repo, "--agent-settings", "claude",
                  env={"SANDBOX_SKILLS": world.home / "skills", "SANDBOX_NETWORK": "open"})
    assert "without any login" in box.said and "left secrets out" in box.said
    assert json.loads(box.sh("cat ~/.claude/settings.json")) == {
        "hooks": {"Stop": [{"command": "/workspace/home/.claude/hooks/stop.sh"}]},
        "env": {"EDITOR": "vi"}}
    assert box.sh("cat ~/.claude/skills/tidy/SKILL.md; ~/.claude/hooks/stop.sh; "
                  f"grep -rl -e {SECRET} -e {world.account.token} -e 'at work' ~ || true"
                  ) == "Be tidy.\nhooked"

    agent = "sh", "-c", 'while read -r line; do n=$((n + 1)); echo "heard $n"; done'
    for turn in (1, 2):
        terminal = world.terminal("scratch", "attach", box.id, *agent)
        terminal.expect("sandbox")
        terminal.send("hello\r")
        terminal.expect(f"heard {turn}")
        terminal.hang_up()
        terminal.wait()
    world.run("scratch", "attach", box.id, "no-such-agent", status=127)


def test_a_scratch_run_keeps_its_patch_however_it_ends(world):
    repo = make_repository(world, "app", untracked={"mine": "uncommitted\n"})
    work = "echo theirs >>mine; echo 'exit 0' >.envrc; echo ready; "
    options = {"cwd": repo}
    failing = begin(world, "--scratch", "sh", "-c", work + "rm -rf .git; exit 3", **options)
    late = begin(world, "--scratch", "--timeout=1", "sh", "-c", work + "sleep 99", **options)
    killed = begin(world, "--scratch", "sh", "-c", work + "sleep 99", **options)
    killed.await_output("ready")
    killed.caller.kill()
    assert [run.ending() for run in (failing, late, killed)] == [
        ("exited", 3), ("timeout", 124), ("cancelled", 137)]
    assert len({run.text("changes.patch") for run in (failing, late, killed)}) == 1
    assert "direnv" in failing.text("summary.md") and traces(world) == []
    assert sorted(files_of(repo)) == ["README", "mine"]
    git(world, repo, "apply", failing / "changes.patch")
    assert (repo / "mine").read_text() == "uncommitted\ntheirs\n"


@pytest.mark.once
def test_the_clone_is_emptied_from_inside_since_the_engine_is_slow_to(world):
    repo, left = make_repository(world, "app"), []

    def look(method, path):
        if method == "DELETE" and path.startswith("/containers/"):
            container = world.engine.call("GET", path.partition("?")[0] + "/json")
            if container["Name"].endswith(box.id):
                found = world.engine.exec(container["Id"], "find", "/workspace", "-name", "README",
                                          WorkingDir="/")
                left.append((found.returncode, found.stdout))

    with EngineProxy(world.engine, world.root / "e.sock") as proxy:
        world.env["DOCKER_HOST"] = proxy.host
        box = Scratch(world, repo)
        proxy.before = look
        box.run("destroy")
    assert left == [(0, "")]


@pytest.mark.once
def test_work_outlives_a_killed_recorder_a_failed_collection_and_a_stop(world):
    repo = make_repository(world, "app")
    stashed = record(world, "--scratch", "sh", "-c", "echo 1 >README; git stash -q", cwd=repo)
    assert "a stash" in stashed.stderr and list(states(world).values()) == ["stopped"]
    kept, = states(world)
    assert "a stash" in world.run("scratch", "destroy", kept, status=77).stderr

    run = begin(world, "--scratch", "sh", "-c", "echo 1 >one; echo ready; sleep 99", cwd=repo)
    run.await_output("ready")
    left, = set(states(world)) - {kept}
    assert run.id in world.run("scratch", "destroy", left, status=77).stderr
    os.kill(recorder_of(world, run), signal.SIGKILL)
    wait_until(lambda: states(world)[left] == "abandoned", "the sandbox to be abandoned")
    assert "unmerged" in world.run("scratch", "destroy", "--abandoned", status=77).stderr
    for suffix in ("", "-gate"):
        world.engine.call("POST", f"/containers/{world.login}-scratch-{left}{suffix}/kill")
    assert f"exec --in {left}" in world.run("verify", "--in", left, status=1).stderr
    assert world.run("exec", "--in", left, "cat", "one",
                     env={"SANDBOX_MEMORY": "1g"}).stdout == "1\n"
    repo.rename(repo.with_name("moved"))
    assert "unmerged" in world.run("scratch", "destroy", left, status=77).stderr
    repo.with_name("moved").rename(repo)
    world.run("scratch", "merge", left)
    assert world.run("scratch", "destroy", "--abandoned").stdout == f"destroyed {left}\n"

    path = world.state / f"scratch/{kept}.json"
    path.write_text(json.dumps({**json.loads(path.read_text()), "version": 2}))
    assert "newer" in world.run("scratch", "diff", kept, status=1).stderr
    shutil.rmtree(world.state / "scratch")
    assert states(world) == {kept: "abandoned"}
    assert f"scratch sandbox {kept}" in world.run("nuke", "--yes").stdout
    assert traces(world) == []
    with tarfile.open(world.state / f"unmerged/{kept}.tar") as archive:
        assert any(name.endswith("/.git/HEAD") for name in archive.getnames())
