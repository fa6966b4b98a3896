"""What the released commit stored, or left running, opens whole in today's build."""
import socket
import urllib.request

import pytest

from support.observe import (assert_says, files_in, inspect, on_engine, token_inside,
                             walls_not_holding)
from support.records import record
from support.repositories import git, make_repository
from support.scratch import Scratch, states, traces
from support.site import Site
from support.wait import wait_until

TOOLCHAINS = "/workspace/home/.cache/toolchains"
FURNISH = f"""
    mkdir -p ~/bin /tmp/tool {TOOLCHAINS}/kept
    echo 'echo from the home' >~/bin/mine; chmod +x ~/bin/mine
    cd /tmp/tool
    echo '{{"name": "tool", "version": "1.2.3", "bin": "tool"}}' >package.json
    printf '#!/bin/sh\\necho from npm\\n' >tool
    npm install -g --offline "./$(npm pack --silent)"
    cd {TOOLCHAINS}/kept
    echo private >file; chmod 640 file; touch -d @1000000000.5 file; ln file hard; ln -s file link
    echo memory >~/.claude/CLAUDE.md"""
SHOW_VOLUMES = (f"tool; cat ~/.claude/CLAUDE.md; cd {TOOLCHAINS}/kept; cat link; "
                "stat -c '%a %h %.1Y' hard; [ -O hard ]")
VOLUMES = ["from npm", "memory", "private", "640 2 1000000000.5"]


def stop(world, container):
    """As a restart of the engine does."""
    for name in (container, f"{container}-gate"):
        world.engine.call_if_present("POST", f"/containers/{name}/stop")


def autosaved(world, name):
    return "".join(path.read_text() for path in sorted(world.inbox.glob(f"2*Z*/{name}")))


def findings(world, *arguments):
    rows = world.json("audit", "--json", *arguments, status=None)["findings"]
    return {(row["kind"], row["path"].removeprefix(f"{world.workspace}/")) for row in rows}


@pytest.mark.once
def test_the_pin_volumes_home_runs_and_autosaves(world, release, image):
    with release.installed(world):
        world.sh(FURNISH)
        assert inspect(world)["Image"] == release.image_id
        run = record(world, "--artifact", "*.xml", "sh", "-c",
                     "echo out; echo err >&2; echo passed >report.xml; exit 3", status=3)
        shown = world.json("runs", "show", "--json", run.id)
        world.run("down")
    autosave, = world.inbox.glob("2*Z*")
    stored = files_in(autosave, run.folder)
    assert stored[run / "artifacts/report.xml"] == b"passed\n"

    stranger = world.add_account("-work")
    assert_says(world.up(env={"GH_TOKEN": stranger.token}, status=77), world.account.login)
    assert world.json("account", "--json")["account"]["id"] == world.account.id

    assert world.json("runs", "show", "--json", run.id).items() >= shown.items()
    assert [row["run_id"] for row in world.json("runs", "list", "--json")] == [run.id]
    logs = world.run("runs", "logs", run.id)
    assert (logs.stdout, logs.stderr) == ("out\n", "err\n")
    world.run("runs", "wait", run.id, status=3)

    # With no token on the host, the one inside can only be the volume's.
    world.remove_gh()
    assert token_inside(world) == world.account.token
    assert inspect(world)["Image"] == world.engine.image(image)["Id"]
    assert world.sh(f"mine; {SHOW_VOLUMES}").splitlines() == ["from the home", *VOLUMES]
    # Its npm package is in no registry, so only the file can be put back.
    assert world.sh(f"""rm ~/bin/mine; npm() {{ echo npm "$@"; }}; export -f npm
                        bash /workspace/inbox/{autosave.name}/replay.sh | grep -o tool@1.2.3
                        mine""").splitlines()[-2:] == ["tool@1.2.3", "from the home"]
    world.run("down")
    assert files_in(autosave, run.folder) == stored

    world.run("nuke", "--all", "--yes")
    assert not on_engine(world) and not world.sandbox_home.exists() and not world.inbox.exists()


@pytest.mark.once
def test_exports(world, release):
    plain, sealed = world.root / "plain.sbv", world.root / "sealed.sbv"
    passphrase = "--passphrase-file", world.write(world.root / "words", "made up words\n")
    with release.installed(world):
        world.sh(FURNISH)
        world.run("down")
        world.run("volumes", "export", plain)
        world.run("volumes", "export", "--credentials", *passphrase, sealed)
        world.run("nuke", "--yes")
    assert not on_engine(world)

    world.run("volumes", "import", plain)
    assert world.sh(f"touch ~/.claude/CLAUDE.md; {SHOW_VOLUMES}").splitlines() == [
        line for line in VOLUMES if line != "memory"]
    world.run("nuke", "--yes")
    world.run("volumes", "import", *passphrase, sealed)
    world.remove_gh()
    assert world.sh(f"gh auth token; {SHOW_VOLUMES}").splitlines() == [
        world.account.token, *VOLUMES]


@pytest.mark.once
@pytest.mark.parametrize("is_up", [False, True], ids=["down", "up"])
def test_the_audit_baseline(world, release, is_up):
    app = make_repository(world, "app", untracked={
        ".exrc": "mine\n", ".git/hooks/pre-push": "mine\n", ".husky/pre-commit": "mine\n"})
    git(world, app, "config", "core.pager", "less")
    expected = {("settings", "app/.exrc"), ("git-config", "app/.git/config"),
                ("hook", "new/.git/hooks/post-checkout")}
    with release.installed(world):
        world.sh("""git -C app config core.pager ./planted
                    git -C app commit -q --allow-empty -m Everyday
                    git init -q new; echo planted >new/.git/hooks/post-checkout""")
        world.write(app / ".exrc", "planted\n")  # read-only inside
        assert findings(world) == expected
        if not is_up:
            world.run("down")

    assert findings(world) == expected
    world.sh("echo planted >app/.nvim.lua; "
             "GIT_COMMITTER_EMAIL=me@work.example git -C app commit -q --allow-empty -m Wrong")
    world.run("down")
    wrong = {("commit", "app/.git")}
    assert findings(world) == expected | wrong | {("settings", "app/.nvim.lua")}
    assert findings(world, "--revert") == wrong
    for name in (".exrc", ".git/hooks/pre-push", ".husky/pre-commit"):
        assert (app / name).read_text() == "mine\n"
    assert git(world, app, "config", "core.pager") == "less"
    assert not (world.workspace / "new/.git/hooks/post-checkout").exists()


def test_a_running_sandbox_goes_on_until_it_is_recreated(world, release, image):
    make_repository(world, "app", {".vscode/settings.json": "{}"})
    make_repository(world, world.root / "projects/work", untracked={".envrc": "HIDDEN=1\n"})
    world.write(".envrc", "HIDDEN=1\n")
    with release.installed(world):
        world.sh("echo draft >/tmp/draft; mkdir ~/bin; echo before >~/bin/before")
        run = record(world, "--detach", "sh", "-c",
                     "echo begun; until [ -e /tmp/go ]; do sleep 0.05; done; echo ended; exit 4")
    container = inspect(world)["Id"]

    assert_says(world.up(), "--recreate")
    assert [row["login"] for row in world.json("list", "--json")].count(world.login) == 1
    assert world.sh("cat /tmp/draft .envrc ../projects/work/.envrc; gh auth token").split() == [
        "draft", world.account.token]
    # The release's PID 1 lacks some probes, and those walls are not said to hold.
    unproven = [line for line in world.run("verify", status=1).stdout.splitlines()
                if line.split()[1] != "holds"]
    assert unproven and all("not probed" in line and "--recreate" in line for line in unproven)
    assert world.json("runs", "show", "--json", run.id)["outcome"] == "running"
    world.sh("touch /tmp/go")
    world.run("runs", "wait", run.id, status=4)
    assert run.text("stdout.log") == "begun\nended\n"

    later = record(world, "--artifact", "result", "sh", "-c", "echo made | tee result")
    assert later.text("stdout.log") == later.text("artifacts/result") == "made\n"
    assert later.meta()["IMAGE_ID"] == release.image_id
    world.run("exec", "--block", "git push", "git", "push", status=126)
    world.run("exec", "--timeout", "100ms", "sleep", "60", status=124)
    world.run("save")
    assert "+before" in autosaved(world, "bin.diff")
    world.sh("echo after >~/bin/after")
    assert inspect(world)["Id"] == container

    world.up("--recreate")
    assert "+after" in autosaved(world, "bin.diff")
    assert inspect(world)["Image"] == world.engine.image(image)["Id"]
    assert not walls_not_holding(world)


@pytest.mark.once
def test_strict_mode_does_not_use_a_running_sandbox_that_it_cannot_probe(world, release):
    make_repository(world, "app")
    world.env["SANDBOX_STRICT"] = "1"
    with release.installed(world):
        world.sh("echo draft >/tmp/draft; echo kept >~/notes")
    assert_says(world.run("exec", "true", status=77), "earlier version", "--recreate")
    assert world.engine.exec(world.container, "cat", "/tmp/draft").stdout == "draft\n"
    world.up("--recreate")
    assert world.sh("cat ~/notes") == "kept"


@pytest.mark.once
def test_a_running_sandbox_that_shows_a_credential_is_not_used(world, release):
    """The release did not filter work repositories' files."""
    secret = world.add_account("-work").token
    make_repository(world, world.root / "projects/work", untracked={".env": f"TOKEN={secret}\n"})
    with release.installed(world):
        assert secret in world.sh("echo draft >/tmp/draft; cat ../projects/work/.env")
    assert_says(world.run("exec", "true", status=77), ".env", "--recreate")
    assert world.engine.exec(world.container, "cat", "/tmp/draft").stdout == "draft\n"
    world.up("--recreate")
    assert world.sh("cat ../projects/work/.env") == "TOKEN=REDACTED"


@pytest.mark.once
def test_a_stopped_sandbox_is_replaced(world, release, image):
    with release.installed(world):
        world.sh(FURNISH)
    stop(world, world.container)
    assert world.sh(f"mine; {SHOW_VOLUMES}").splitlines() == ["from the home", *VOLUMES]
    assert inspect(world)["Image"] == world.engine.image(image)["Id"]
    assert "+echo from the home" in autosaved(world, "bin.diff")


def test_a_running_sandbox_keeps_its_gate(world, release, image, git_server):
    url = git_server.create(f"{world.login}/notes")
    site = Site(world, image, "granted.test", "other.test")
    world.env.update(SANDBOX_NETWORK="allowlist", SANDBOX_HOSTS=(
        f"{git_server.hosts} granted.test:{site.address} other.test:{site.address}"))
    with release.installed(world):
        placeholder = world.sh(f"git clone -q {url}; gh auth token")
        world.run("net", "allow", "granted.test")
    container = inspect(world)["Id"]

    def assert_works(subject):
        assert world.sh(f"""cd notes; git commit -q --allow-empty -m '{subject}'; git push -q
                            gh auth token; curl -fsS https://granted.test/
                            ! curl -fsS https://other.test/""").split() == [placeholder, "hello"]
        assert git_server.git(f"{world.login}/notes", "log", "-1", "--format=%s") == subject
        assert inspect(world)["Id"] == container

    assert placeholder != world.account.token
    assert_works("Through the old gate")
    assert "other.test" in world.run("net", "log").stdout
    world.engine.call("DELETE", f"/containers/{world.container}-gate", force=1)
    world.up()
    assert_works("Through a new gate")
    world.run("nuke", "--yes")
    assert not [name for name in on_engine(world) if "sandbox" in name]


WORK = """
    echo committed >one; git add one; git commit -qm One
    echo staged >two; git add two; echo untracked >three; echo edited >>README; git rm -q old
    printf '\\0\\1' >binary; chmod +x binary
    echo ignored >built; echo home >~/notes; echo temporary >/tmp/draft"""


def scratch_with_work(world, release, name, script=WORK):
    repository = make_repository(world, name, {".gitignore": "built\n", "old": "old\n"},
                                 {"mine": "uncommitted\n"})
    with release.installed(world):
        box = Scratch(world, repository)
        box.sh(script)
    assert world.engine.container(box.container)["Image"] == release.image_id
    return repository, box


@pytest.mark.once
@pytest.mark.parametrize("state", ["running", "stopped"])
def test_a_scratch_sandbox_gives_up_its_work(world, release, state):
    repository, box = scratch_with_work(world, release, "app")
    if state == "stopped":
        stop(world, box.container)

    assert states(world) == {box.id: state}
    assert_says(box.run("destroy", status=77), "merge")
    assert sorted(map(str.split, box.run("diff", "--name-status").stdout.splitlines())) == [
        ["added", "binary"], ["added", "one"], ["added", "three"], ["added", "two"],
        ["deleted", "old"], ["modified", "README"]]
    assert box.sh("""cat built ~/notes /tmp/draft mine; git diff --cached --name-only
                     touch built ~/notes /tmp/draft .git/HEAD""").split() == [
        "ignored", "home", "temporary", "uncommitted", "old", "two"]

    box.run("merge")
    assert git(world, repository, "status", "--short") == "?? mine"
    assert git(world, repository, "show", "HEAD:README", "HEAD:one", "HEAD:two", "HEAD:three"
               ).split() == ["hello", "edited", "committed", "staged", "untracked"]
    assert (repository / "binary").read_bytes() == b"\0\1" and not (repository / "old").exists()
    assert git(world, repository, "ls-files", "-s", "binary").startswith("100755")
    assert git(world, repository, "log", "-1", "--format=%s %ae", "--", "one") == (
        f"One {world.account.noreply}")
    box.run("destroy")
    assert traces(world) == []


@pytest.mark.once
def test_a_scratch_sandbox_that_was_merged_before_adds_only_what_is_new(world, release):
    repository, box = scratch_with_work(world, release, "app")
    with release.installed(world):
        box.run("merge")
        box.sh("echo later >four; echo again >>three")
    merged = git(world, repository, "rev-parse", "HEAD")

    box.run("merge")
    assert git(world, repository, "diff", "--name-status", merged).split() == [
        "A", "four", "M", "three"]
    assert git(world, repository, "show", "HEAD:three", "HEAD:four").split() == [
        "untracked", "again", "later"]
    assert git(world, repository, "log", "--format=%s").splitlines().count("One") == 1
    assert git(world, repository, "status", "--short") == "?? mine"


@pytest.mark.once
def test_a_busy_scratch_sandbox_is_left_running_and_nuke_saves_its_work(world, release):
    repository, box = scratch_with_work(
        world, release, "app", f"{WORK}; setsid sleep 999 </dev/null >/dev/null 2>&1 &")
    wait_until(lambda: world.engine.exec(box.container, "pgrep", "-x", "sleep").stdout, "sleep")
    assert_says(box.run("merge", status=77), "sleep", f"docker stop {box.container}")
    assert world.engine.exec(box.container, "pgrep", "-x", "sleep").stdout

    world.run("nuke", "--yes")
    assert not on_engine(world)
    git(world, repository, "apply", world.state / "unmerged" / f"{box.id}.patch")
    assert [(repository / name).read_text() for name in ("one", "two", "three")] == [
        "committed\n", "staged\n", "untracked\n"]


@pytest.mark.once
def test_a_published_port_outlasts_the_upgrade(world, release):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with release.installed(world):
        world.up("-p", f"{port}:8000")
    world.up("--recreate")
    world.write("hello.txt", "hello")
    world.sh("python3 -m http.server >/dev/null 2>&1 &"
             "until ss -ltn | grep :8000; do sleep .1; done")
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    assert direct.open(f"http://127.0.0.1:{port}/hello.txt").read() == b"hello"
