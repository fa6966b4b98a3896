"""When autosave fires, what it catches in a shell, and what it keeps out of the inbox."""
import base64
import os
import re
import secrets
from urllib.parse import quote

import pytest

from support.wait import wait_until

PROMPT = r"@sandbox\S*[$#] "


def folders(world):
    return sorted(world.inbox.glob("2*Z*"))


def saved(world, name):
    """A file of the stay's one folder. Empty if it is missing, or is just being replaced."""
    try:
        (folder,) = folders(world)
        return (folder / name).read_text()
    except (ValueError, FileNotFoundError):
        return ""


def await_saved(world, name, text):
    wait_until(lambda: text in saved(world, name), f"{text!r} in {name}")


def add_tool(world, name):
    world.sh(f"mkdir -p ~/bin; echo 'echo {name}' >~/bin/{name}")


def enter(shell, *lines):
    for line in lines:
        shell.type(line)
        shell.expect(PROMPT)


def open_shell(world, *lines):
    shell = world.terminal("up", columns=500)
    shell.expect(PROMPT)
    enter(shell, *lines)
    return shell


def leave_running(shell, command):
    # A bash that is hung up just as it forks a job waits for that job instead of ending.
    shell.type(f"{command}; (sleep 0.1; echo $((6 * 7))ready; sleep 600)")
    shell.expect("42ready")


def test_save_and_down_keep_one_current_folder(world):
    add_tool(world, "first")
    world.run("exec", "bash", "-ic", "export ONE=1")
    world.run("save")
    assert "+echo first" in saved(world, "bin.diff") and saved(world, "env.diff") == "+ONE=1\n"
    add_tool(world, "second")
    result = world.run("down")
    (folder,) = folders(world)
    assert re.fullmatch(r"\d{8}T\d{6}Z(-\d+)?", folder.name)
    assert sorted(os.listdir(folder)) == ["bin.diff", "env.diff", "replay.sh", "summary.md"]
    (line,) = [line for line in (result.stdout + result.stderr).splitlines() if folder.name in line]
    assert "2 bin files, 1 variable" in line


@pytest.mark.once
def test_the_engines_stop_saves_an_open_shell(world):
    leave_running(open_shell(world), "export LAST=1")
    world.engine.call("POST", f"/containers/{world.container}/stop", t=60)
    assert saved(world, "env.diff") == "+LAST=1\n"
    assert saved(world, "history.txt").endswith("sleep 600)\n")


@pytest.mark.once
def test_sigkill_loses_at_most_one_period(world):
    world.env["SANDBOX_AUTOSAVE_SECONDS"] = 1
    shell = open_shell(world)
    for name in ("ONE", "TWO"):
        enter(shell, f"export {name}=1")
        await_saved(world, "env.diff", name)
    world.engine.kill(world.container)
    assert saved(world, "env.diff") == "+ONE=1\n+TWO=1\n"


def test_an_idle_sandbox_writes_nothing(world):
    world.write(world.sandbox_home / ".profile", "export FROM_DOTFILES=1\n")
    world.up("-e", "GIVEN=1")
    before = world.inbox.stat().st_mtime_ns
    world.up("-e", "GIVEN_LATER=1")
    world.run("exec", "-e", "PER_RUN=1", "bash", "-lic", "cd /")
    shell = open_shell(world)
    shell.type("exit")
    shell.wait()
    world.run("save")
    world.run("down")
    assert folders(world) == []
    assert world.inbox.stat().st_mtime_ns == before


def test_each_way_out_of_a_shell_saves_its_last_command(world):
    first, second, third = (open_shell(world, "cd /tmp") for _ in range(3))
    enter(first, "bash", "export NESTED=$'two\\nlines'", "exit")
    first.type("export BY_EXIT=1; unset GH_NO_UPDATE_NOTIFIER; exit")
    await_saved(world, "env.diff", "BY_EXIT")
    enter(second, "export BY_EOF=1")
    second.control("d")
    await_saved(world, "env.diff", "BY_EOF")
    leave_running(third, "export BY_HANG_UP=1")
    third.hang_up()
    await_saved(world, "history.txt", "sleep 600")
    assert saved(world, "env.diff").splitlines() == [
        "+BY_EOF=1", "+BY_EXIT=1", "+BY_HANG_UP=1", "-GH_NO_UPDATE_NOTIFIER=1",
        "+NESTED=two\\x0alines"]
    assert len(saved(world, "history.txt").splitlines()) == 8


@pytest.mark.once
@pytest.mark.parametrize("dotfile", [
    "PROMPT_COMMAND='echo status=$?; history -a'; HISTFILE=~/.bash_history; HISTFILESIZE=1",
    "PROMPT_COMMAND=('echo status=$?'); set -aCu",
    "PROMPT_COMMAND+=('echo status=$?'); trap 'echo \"it'\\''s $?\" >~/trapped' EXIT",
], ids=["assigned", "replaced", "trap"])
def test_the_hook_lives_with_the_users_own(world, dotfile):
    world.write(world.sandbox_home / ".profile", dotfile + "\n")
    shell = open_shell(world, "(exit 5)", "export ONE=1")
    assert "status=5" in shell.output
    shell.type("export TWO=2; exit 3")
    assert shell.wait() == 3
    world.run("down")
    assert saved(world, "env.diff") == "+ONE=1\n+TWO=2\n"
    assert saved(world, "history.txt") == "(exit 5)\nexport ONE=1\nexport TWO=2; exit 3\n"
    assert not (world.sandbox_home / ".bash_history").exists()
    if "trap" in dotfile:
        assert (world.sandbox_home / "trapped").read_text() == "it's 3\n"


def test_no_secret_reaches_the_host(world):
    token = world.env["GH_TOKEN"] = f"odd/{secrets.token_hex(12)}+end"
    world.github.add_token(world.account, token)
    typed, old = secrets.token_hex(12), "ghp" + "_" + secrets.token_hex(18)
    forms = [token, quote(token, safe=""), base64.b64encode(token.encode()).decode(),
             base64.b64encode(f"x:{token}".encode()).decode()]
    tool = world.write(world.sandbox_home / "bin/tool", f"use {old}\nkept\n")
    shell = open_shell(world, f"export MY_TOKEN={typed}", f"export PLAIN='{' '.join(forms)}'",
                       f"echo {typed} $PLAIN >~/bin/tool", ": remembered")
    world.run("down")
    shell.wait()
    tool.unlink()
    assert "+MY_TOKEN=" in saved(world, "env.diff") and "-kept" in saved(world, "bin.diff")
    for file in filter(lambda path: path.is_file(), world.workspace.rglob("*")):
        text = file.read_text(errors="replace")
        assert not [secret for secret in (*forms, typed, old) if secret[8:20] in text], file

    shell = open_shell(world)
    shell.control("p")
    shell.expect(": remembered")


@pytest.mark.root
@pytest.mark.once
def test_a_full_inbox_is_reported_and_retried(world):
    world.inbox.mkdir()
    world.host("mount", "-t", "tmpfs", "-o", "size=256k", "tmpfs", world.inbox)
    try:
        add_tool(world, "first")
        world.sh("! cat /dev/zero >/workspace/inbox/filler")
        error = world.run("save", status=1).stderr
        assert "No space left" in error and "Free some space" in error
        assert folders(world) == [] and not list(world.inbox.glob(".autosave*"))
        (world.inbox / "filler").unlink()
        world.run("down")
        assert "first" in saved(world, "bin.diff")
    finally:
        world.host("umount", "--lazy", world.inbox)


@pytest.mark.not_on("rootless", "the user is root inside, whom no mode stops")
def test_an_unwritable_inbox_does_not_block_down(world):
    if os.geteuid() == 0:
        world.become(1234, 1234)
    add_tool(world, "first")
    world.sh("chmod a-w /workspace/inbox")
    error = world.run("down").stdout
    world.inbox.chmod(0o700)
    assert "inbox" in error and "Permission denied" in error
    assert world.engine.container(world.container) is None
