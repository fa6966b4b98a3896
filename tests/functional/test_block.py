"""Blocked commands: --block, SANDBOX_BLOCK and the wrapper."""
import re
from pathlib import Path

import pytest

from support.observe import assert_says, on_engine
from support.repositories import git, make_repository
from support.scratch import Scratch
from support.wait import wait_until

GIT_DENIED = "[BLOCKED] git access denied"
FAKE_AWS = "printf '#!/bin/sh\\necho real \"$@\"\\n' | sudo install /dev/stdin /usr/local/bin/aws"


def outcomes(world, flags, commands, **options):
    """Runs the commands in one run, and returns "STATUS OUTPUT" for each."""
    script = 'for c; do out=$(bash -c "$c" 2>&1); printf "%s %s\\0" $? "$out"; done'
    result = world.run("exec", *flags, "bash", "-c", script, "-", *commands, **options)
    return dict(zip(commands, result.stdout.split("\0")[:-1], strict=True))


def expect(world, flags, expected, **options):
    assert outcomes(world, flags, expected, **options) == expected


def as_user(world):
    if world.host("id", "-u").stdout == "0\n":
        world.become(1000, 1000)


def test_a_bad_rule_starts_nothing(bare_world):
    for rule in ("", "/usr/bin/git", "git,gh"):
        assert_says(bare_world.run("exec", "--block", rule, "true", status=2), "--block",
                    '"gh workflow run"')
    assert_says(bare_world.run("exec", "true", env={"SANDBOX_BLOCK": "../x"}, status=2),
                "SANDBOX_BLOCK", "bare name")
    assert not on_engine(bare_world)


@pytest.mark.once
def test_git_is_denied_however_it_is_called_and_to_that_run_alone(world):
    as_user(world)
    expect(world, ["--block", "git"], {
        **{f"{way} --version": f"126 {GIT_DENIED}" for way in (
            "git", "/usr/bin/git", "/bin/git", "/opt/internal/bin/git", "/usr/lib/git-core/git",
            "/usr/lib/git-core/git-push", "sudo git", "sudo -i /opt/internal/bin/git",
            "sudo -u nobody git", "env -i git", "setsid -w git", "ln -s /usr/bin/git ~/g; ~/g")},
        "curl --version >/dev/null && npm --version >/dev/null && gh --version >/dev/null": "0 ",
    })

    # What a run leaves behind keeps its rules, while all else keeps git.
    world.run("exec", "--block", "git", "sh", "-c", """mkfifo go
        setsid sh -c 'cat go; git --version; echo $? >left' </dev/null >/dev/null 2>&1 &""")
    assert world.sh("git --version").startswith("git version")
    assert world.engine.exec(world.container, "/opt/internal/bin/git", "init", "-q",
                             "/tmp/x").returncode == 0
    world.sh(": >go")
    left = world.workspace / "left"
    assert wait_until(lambda: left.exists() and left.read_text()) == "126\n"

    log = (world.inbox / "blocked-commands.log").read_text().splitlines()
    assert re.fullmatch(r"\S+Z \[git\] git --version", log[0]) and len(log) == 12
    wait_until(lambda: world.sh("ls /run/sandbox/block") == "", "the rules to be removed")

    # The shim changes nothing for the real program, and dpkg does not replace it.
    assert world.sh("TMPDIR=/t LD_LIBRARY_PATH=/l; export TMPDIR LD_LIBRARY_PATH; umask 27\n"
                    "git -c 'alias.x=!echo $TMPDIR $LD_LIBRARY_PATH $(umask)' x") == "/t /l 0027"
    world.sh("""cd /tmp; mkdir -p p/DEBIAN p/usr/bin; cp /bin/echo p/usr/bin/git
        printf '%s\\n' 'Package: git' 'Version: 9:9' 'Architecture: all' 'Maintainer: none' \\
            'Description: an upgrade' >p/DEBIAN/control
        dpkg-deb -b p git.deb; sudo dpkg -i git.deb""")
    assert world.sh("git upgraded") == "upgraded"
    assert_says(world.run("exec", "--block", "git", "/usr/bin/git", status=126), GIT_DENIED)


@pytest.mark.once
def test_subcommands_and_programs_that_are_not_installed(world):
    as_user(world)
    world.write(world.settings_file, "SANDBOX_BLOCK=@deploy, \"npm publish\"\r\n")
    push = "126 [BLOCKED] git push access denied"
    remove = "126 [BLOCKED] aws s3 rm access denied"
    expect(world, ["--block", "python3 -m pip"], {
        "git init -q r && git -C r commit -q --allow-empty -m push": "0 ",
        "git -C r --no-pager push": push, "git -C r -c alias.x=push x": push,
        "git -C r -c 'alias.x=!git push' x": push, "/usr/lib/git-core/git-push": push,
        "sudo /usr/bin/gh -R o/r workflow run ci": "126 [BLOCKED] gh workflow run access denied",
        "npm --prefix r publish": "126 [BLOCKED] npm publish access denied",
        "python3 -m pip list": "126 [BLOCKED] python3 -m pip access denied",
        "python3 -c 'import sys; print(sys.executable)'": "0 /usr/bin/python3",
        "aws --region r s3 rm x": remove, "bash -lc 'aws s3 rm x'": remove,
        "sudo -u root aws s3 rm x": remove, "sudo sh -c 'aws s3 rm x'": remove,
        "echo aws s3 rm x | sudo -i": remove,
        "aws s3 ls": "127 sandbox: aws: command not found",
    })
    assert world.sh("command -v aws || sudo which aws || echo missing",
                    env={"SANDBOX_BLOCK": ""}) == "missing"
    expect(world, [], {FAKE_AWS: "0 ", "aws s3 ls": "0 real s3 ls",
                       "sudo aws s3 ls": "0 real s3 ls", "aws s3 rm x": remove})
    world.run("verify", env={"SANDBOX_BLOCK": "git gh curl"})


def test_denials_are_in_the_record_without_secrets(world, git_server):
    url = git_server.create(f"{world.login}/notes")
    result = world.run("run-headless", "--block", "gh", "-e", "API_KEY=plain-looking-words",
                       "bash", "-ec", f"""
        git clone -q {url}; git -C notes commit -q --allow-empty -m Hello; git -C notes push -q
        env -i gh api {world.account.token} $API_KEY $'a\\nb\\e' || sudo gh pr list""", status=126)
    assert git_server.git(f"{world.login}/notes", "log", "-1", "--format=%s") == "Hello"
    folder = Path(result.stdout.strip())
    first, second = (folder / "blocked-commands.log").read_text().splitlines()
    assert "[gh] gh api " in first and second.endswith("[gh] gh pr list")
    assert not re.search(f"{world.account.token}|plain-looking|\x1b", first)
    assert "2 commands were blocked" in (folder / "summary.md").read_text()

    # test-repo's own clone is not the tests' doing.
    world.write("notes/Makefile", "test:\n\tgit status\n")
    world.sh("cd notes; git add .; git commit -qm Tests; git push -q; rm -rf ../notes")
    assert_says(world.run("test-repo", "--block", "git", "notes", status=2), GIT_DENIED)
    assert git(world, "notes", "log", "-1", "--format=%s") == "Tests"

    folder = Path(world.run("run-headless", "--block", "gh", "git", "version").stdout.strip())
    assert not (folder / "blocked-commands.log").exists()
    run = world.json("run-headless", "--json", "sandbox-block", "git", "version", status=126)
    assert "[git]" in Path(run["folder"], "blocked-commands.log").read_text()
    assert run["leftovers"] == 0 and not (world.inbox / "blocked-commands.log").exists()


@pytest.mark.once
def test_an_application_keeps_git_and_starts_its_agent_blocked(world, image):
    as_user(world)
    world.env.update(SANDBOX_STRICT="1", SANDBOX_NETWORK="none")
    expect(world, ["--block", "aws"], {
        "sandbox-block /opt/internal/bin/git status": f"126 {GIT_DENIED}",
        "sandbox-block aws": "126 [BLOCKED] aws access denied",
        "sandbox-block --block=gh --block curl -- sh -c 'git version >/dev/null && curl'":
            "126 [BLOCKED] curl access denied",
        "echo in | sandbox-block sh -c 'cat; exit 7'": "7 in",
        "sandbox-block nothing": "127 sandbox: nothing: command not found",
        """mkfifo ready
           sandbox-block sh -c 'trap "exit 9" TERM; : >ready; sleep 99 >&- 2>&- & wait' &
           cat ready; kill $!; wait $!""": "9 ",
        """mkfifo go; sandbox-block sh -c '(cat go; git status) &'; : >go""": f"0 {GIT_DENIED}",
    })
    application = "/opt/internal/bin/git version && sandbox-block git version"
    for result in (world.engine.exec(world.container, "sh", "-c", application),
                   world.engine.run(f"{world.login}-alone", image, "sh", "-c", application,
                                    User="1234:1234")):
        assert result.stdout.startswith("git version")
        assert (result.returncode, result.stderr) == (126, GIT_DENIED + "\n")


@pytest.mark.once
def test_a_scratch_sandbox_denies_deploy_commands_unless_told_otherwise(world):
    repository = make_repository(world, "app")
    box = Scratch(world, repository)
    commands = {"git push": "git push", "gh release create v1": "gh release create",
                "az -o json group delete": "az group delete", "aws --debug s3 rb x": "aws s3 rb",
                "gcloud --project p app deploy": "gcloud app deploy", "curl": "curl",
                "kubectl -n x apply": "kubectl apply",
                "sudo terraform -chdir=x destroy": "terraform destroy"}
    expect(world, ["--in", box.id, "--block", "curl"], {
        "git log --format=%s": "0 First",
        "kubectl -n x get pods": "127 sandbox: kubectl: command not found",
        **{command: f"126 [BLOCKED] {what} access denied" for command, what in commands.items()}})
    assert box.sh("wc -l </workspace/inbox/blocked-commands.log") == str(len(commands))
    expect(world, ["--in", box.id], {"git push 2>/dev/null": "128 "}, env={"SANDBOX_BLOCK": ""})

    result = world.run("run-headless", "--scratch", "git", "push", cwd=repository, status=126)
    assert "[git push]" in Path(result.stdout.strip(), "blocked-commands.log").read_text()
