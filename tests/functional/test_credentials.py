"""Credentials in the projects folder cannot be read inside, with no setting."""
import os
import signal
from contextlib import suppress
from pathlib import Path

import pytest

from support.observe import assert_says, inspect, succeeding, walls_not_holding
from support.repositories import git, make_repository, save_as_an_editor_does
from support.scratch import Scratch
from support.traits import traits
from support.wait import wait_until

pytestmark = pytest.mark.once
on_either_disk = pytest.mark.usefixtures("either_disk")

MARK = "Zq7Kx2Lm9Pw4"
TOKEN = f"ghp_{MARK}Rt8Vb3Nc6Hd1Jf5Gs0Ya7Ue2"
PASSWORD = f"{MARK}x9Tq4"


def armored(kind):
    return f"-----BEGIN {kind}-----\n\n{MARK * 5}\n-----END {kind}-----\n"


SECRETS = {
    ".env": f"PORT=3000\nGITHUB_TOKEN={TOKEN}\n",
    "a/b/c/d/e/f/.env.production": f"DATABASE_URL=postgres://app:{PASSWORD}@db/app\r\n",
    ".npmrc": f"//npm.example.test/:_authToken={PASSWORD}\n",
    ".git-credentials": f"https://robin:{PASSWORD}@git.example.test\n",
    "src/settings.json": f'{{"apiKey": "{PASSWORD}"}}\n',
    ".bundle/config": f'BUNDLE_GITHUB__COM: "{TOKEN}"\n',
    ".terraform/terraform.tfstate": f'{{"token": "{TOKEN}"}}\n',
    "config/master.key": f"{PASSWORD}\n",
    "signing.p12": f"\0\1{MARK}",
    "edited.yml": f"token: {TOKEN}\n",
    ".npmrc.bak": f"//npm.example.test/:_authToken={PASSWORD}\n",
    "..env.swp": f"b0VIM\0\0\0DB_PASSWORD={PASSWORD}\0\0",
    "ops/secrets/database": f"{PASSWORD}\n",
    "notes/onboarding.md": f"Log in with {TOKEN} first.\n",
    "deploy.txt": armored("OPENSSH PRIVATE KEY"),
    "signing.asc": armored("PGP PRIVATE KEY BLOCK"),
    "vendor/acme/lib/.git/config": f'[remote "origin"]\nurl = https://a:{PASSWORD}@h/lib\n',
    "../target/shop/.env": f"TOKEN={TOKEN}\n",
    "../loose/deploy.env": f"TOKEN={TOKEN}\n",
}
READABLE = {
    ".env.test": "PORT=3001\n",
    "web/.npmrc": "//npm.example.test/:_authToken=${NPM_TOKEN}\n",
    "notes/idea.py": 'password = "Example9Value4Tests"\n',
    "copy/.env": "PASSWORD=Example9Value4Tests\n",
}


def leaks(world):
    """The files in which root inside finds a secret, by their own names or in capitals."""
    return world.sh(f"""sudo find /workspace/projects/ -type f >/tmp/all
        {{ cat /tmp/all; sed -E 's,[^/]*$,\\U&,' /tmp/all
          sed -E 's,(projects/)(.*),\\1\\U\\2,' /tmp/all
        }} | tr '\\n' '\\0' | sudo xargs -0 grep -lsa {MARK} || true""").split()


def watchers(world):
    """The processes that hold this world's lock of the watch. Only root can see their files."""
    found = []
    for link in Path("/proc").glob("[0-9]*/fd/3"):
        with suppress(OSError):
            if os.readlink(link).startswith(f"{world.state}/locks/watch-"):
                found.append(int(link.parts[2]))
    return found


def is_watched(world):
    held = Path("/proc/locks").read_text()
    with suppress(FileNotFoundError):
        return any(f":{lock.stat().st_ino} " in held for lock in world.state.glob("locks/watch-*"))


def await_halt(world):
    """An engine that cannot pause the sandbox stops it."""
    state = "exited" if traits()["no cgroups"] else "paused"
    wait_until(lambda: inspect(world)["State"]["Status"] == state, f"the state {state}")


def work_repository(world, untracked):
    tracked = {"Makefile": "test:\n\tgrep PORT .env >result; cat result src/a\n", "src/a": "ok\n",
               "edited.yml": "token: ''\n", ".env.example": READABLE["copy/.env"]}
    return make_repository(world, world.root / "projects/work", tracked, untracked)


@on_either_disk
def test_credentials_are_filtered_and_the_repository_can_be_tested(world):
    work = work_repository(world, {**SECRETS, **READABLE})
    (work / "windows.env").write_text(f"TOKEN={TOKEN}\r\n", encoding="utf-16")
    (work / "linked").symlink_to("src/a")
    git(world, work, "remote", "add", "origin", f"https://{TOKEN}@github.com/acme/work")
    git(world, work, "config", "http.extraheader", f"Authorization: Bearer {PASSWORD}")
    git(world, work, "update-ref", "-m", f"pull https://a:{PASSWORD}@git.example.test",
        "refs/heads/b", "HEAD")
    git(world, work.parent, "clone", "-q", "--bare", work, "mirror.git")
    git(world, work.parent / "mirror.git", "remote", "set-url", "origin", f"https://a:{PASSWORD}@h")
    first = world.up()
    assert_says(first, "work/.env,", "work/.git/config", "work/signing.p12", "SANDBOX_REVEAL")
    for _ in range(2):
        assert leaks(world) == [] and walls_not_holding(world) == set()
        assert world.sh("""cd ../projects/work; make -s test; git log --format=%s; cat linked
            wc -c <windows.env; git remote""").split() == ["PORT=3000", "ok", "First", "ok", "0",
                                                           "origin"]
        for name, text in READABLE.items():
            assert world.sh(f"cat ../projects/work/{name}") == text.strip()
        world.run("down")
        assert "work/.env" not in world.up().stderr
    assert succeeding(world, "echo >../projects/work/.env", "rm ../projects/work/.npmrc",
                      "git -C ../projects/work branch new") == []
    world.sh("cd ../projects/work; echo more >>README; echo more >>src/a")
    assert git(world, work, "diff", "--name-only").split() == ["README", "edited.yml", "src/a"]
    assert (work / ".env").read_text() == SECRETS[".env"]
    assert MARK not in first.stderr + world.run("doctor").stdout


@on_either_disk
def test_reveal_lets_one_through(world):
    work_repository(world, {".env": SECRETS[".env"], ".npmrc": SECRETS[".npmrc"]})
    world.up()
    world.env["SANDBOX_REVEAL"] = "work/.npmrc"
    world.up("--recreate")
    assert {os.path.basename(path).lower() for path in leaks(world)} == {".npmrc"}
    assert "SANDBOX_REVEAL" in world.run("verify").stdout


@on_either_disk
def test_each_command_first_checks_what_the_host_has_changed(world):
    work = work_repository(world, {".envrc": f"export GH_TOKEN={TOKEN}\n", ".env": "PORT=1\n",
                                   "deep/er/still/file": ""})
    world.sh("true")
    for change in (
        lambda: save_as_an_editor_does(work / ".envrc", f"export TOKEN={TOKEN}\n"),
        lambda: (work / ".env").write_text(f"PORT=2\nTOKEN={TOKEN}\n"),
        lambda: (work / "src/.npmrc").write_text(SECRETS[".npmrc"]),
        lambda: (work / "deep/er/still/.env").write_text(SECRETS[".env"]),
        lambda: (work / "edited.yml").write_text(SECRETS["edited.yml"]),
        lambda: git(world, work, "remote", "add", "origin", f"https://{TOKEN}@github.com/a/b"),
        lambda: make_repository(world, work.parent / "new", untracked={".env": SECRETS[".env"]}),
    ):
        change()
        assert leaks(world) == []
    (work / ".env").write_text(f"PORT=3\nTOKEN={TOKEN}\n")
    save_as_an_editor_does(work / "README", "saved\n")
    result = world.run("exec", "-w", work, "sh", "-c", "grep PORT .env; cat README")
    assert result.stdout == "PORT=3\nsaved\n", result.stderr


@pytest.mark.root
def test_on_a_disk_that_ignores_case_the_hosts_commits_show_and_nothing_made_inside_is_lost(world):
    world.ignore_case()
    work = work_repository(world, {".env": SECRETS[".env"]})
    git(world, work, "remote", "add", "origin", f"https://{TOKEN}@github.com/acme/work")
    world.sh("cd ../projects/work; touch empty; ln -s README link; echo mine >both")
    started = inspect(world)["State"]["StartedAt"]
    git(world, work, "switch", "-qc", "topic")
    assert world.sh("git -C ../projects/work branch --show-current") == "topic"
    assert inspect(world)["State"]["StartedAt"] == started
    world.run("down")
    (work / "both").mkdir()
    assert world.sh("cd ../projects/work; test -d both; cat empty link both.*") == "hello\nmine"


@pytest.mark.not_on("no cgroups", "nothing can be paused")
def test_a_sandbox_in_use_is_paused_while_a_credential_is_readable(world):
    work = work_repository(world, {".env": SECRETS[".env"]})
    world.up()
    busy = world.spawn("exec", "sh", "-c", "echo running; read line; echo $line", stdin=-1)
    assert busy.stdout.readline() == "running\n"
    save_as_an_editor_does(work / ".env", SECRETS[".env"])
    wait_until(lambda: inspect(world)["State"]["Paused"], "the pause")
    said = busy.stderr.readline()
    assert "paused" in said and f"{work}/.env" in said
    for command in (("exec", "cat", "../projects/work/.env"), ("up", "--no-attach")):
        assert_says(world.run(*command, status=77), "paused", "--recreate")
    assert inspect(world)["State"]["Paused"]
    (work / ".env").unlink()
    assert busy.communicate("done\n")[0] == "done\n"


@pytest.mark.root
def test_a_credential_in_the_workspace_that_cannot_be_hidden_stops_the_start(world):
    world.ignore_case()
    world.write(".envrc", f"export GH_TOKEN={TOKEN}\n")
    assert_says(world.run("exec", "cat", ".ENVRC", status=77), ".envrc", "ignores case",
                "SANDBOX_REVEAL")
    assert not inspect(world)
    assert TOKEN in world.sh("cat .envrc", env={"SANDBOX_REVEAL": ".envrc"})


@pytest.mark.parametrize("was_hidden", [True, False])
def test_what_runs_on_after_its_command_is_watched_too(world, was_hidden):
    work = work_repository(world, {".env": SECRETS[".env"] if was_hidden else "PORT=1\n"})
    world.sh("tmux new-session -d sleep 600")
    save_as_an_editor_does(work / ".env", SECRETS[".env"])
    await_halt(world)
    if not traits()["no cgroups"]:
        assert_says(world.run("exec", "true", status=77), "paused", "--recreate")


def test_what_an_editor_starts_is_watched_too(world):
    world.up()
    wait_until(lambda: is_watched(world), "the watch")
    world.engine.exec(world.container, "sh", "-c", "sleep 600 >/dev/null 2>&1 &")
    world.write(".envrc", f"export TOKEN={TOKEN}\n")
    await_halt(world)
    world.run("down")
    wait_until(lambda: not is_watched(world) and not watchers(world), "the watch's end")


@pytest.mark.root
def test_the_watch_ends_on_a_signal_and_the_next_command_starts_another(world):
    for _ in range(2):
        world.sh("true")
        pid, = wait_until(lambda: watchers(world), "the watch")
        os.kill(pid, signal.SIGTERM)
        wait_until(lambda: not watchers(world), "the watch's end")


def test_a_scratch_sandbox_of_a_work_repository_gets_none(world):
    names = (".env", ".npmrc", "edited.yml", "ops/secrets/database", "notes/onboarding.md",
             "deploy.txt", "signing.asc", "src/settings.json")
    work = work_repository(world, {**{name: SECRETS[name] for name in names}, **READABLE})
    world.env["SANDBOX_NETWORK"] = "none"
    box = Scratch(world, work)
    assert "work credential" in box.said
    world.run("cp", work, f"{box.id}:/tmp/copy")
    assert box.sh(f"grep -rl {MARK} . /tmp/copy || true") == ""
    assert box.sh("cat .env.test /tmp/copy/.env.test").split() == ["PORT=3001"] * 2
    assert TOKEN in Scratch(world, work, env={"SANDBOX_REVEAL": ".env"}).sh("cat .env")
