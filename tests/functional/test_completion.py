"""Suggestions, completion in the real shells, the man page, and colour."""
import re
import shlex

import pytest

from support.observe import assert_says

LOADERS = {
    "bash": (["bash", "--norc", "-i"], 'eval "$(sandbox completion bash)"'),
    "zsh": (["zsh", "-f", "-i"],
            'autoload compinit; compinit -u -D; eval "$(sandbox completion zsh)"'),
    "fish": (["fish", "--no-config", "-i"], "sandbox completion fish | source"),
}
# What is typed before the tab, and the line that the shell then holds.
COMPLETED = {
    "reb": "rebuild",
    "runs pr": "runs prune",
    "runs prune --ol": "runs prune --older-than",
    "up -e A=b:c --rec": "up -e A=b:c --recreate",
    "help runs ca": "help runs cancel",
    "completion z": "completion zsh",
    "exec ls --work": "exec ls --work",
    "volumes import uniq": "volumes import unique file.sbv",
    "volumes import --passphrase-file uniq": "volumes import --passphrase-file unique file.sbv",
    "down uniq": "down uniq",
}


def all_commands(world):
    overview = world.run("help").stdout
    return re.findall(r"^  (\S+(?: [a-z]+)?) +[A-Z]", overview, re.MULTILINE)


def options_of(world, command):
    return re.findall(r"(?m)^  .{4}(--[^\s[]+)", world.run("help", *command.split()).stdout)


@pytest.mark.parametrize("typed, meant", [
    ("upp", "sandbox up"), ("dwon", "sandbox down"), ("DOCTOR", "sandbox doctor"),
    ("run-head", "sandbox run-headless"), ("prune", "sandbox runs prune"),
    ("version", "sandbox --version"), ("help rebiuld", "sandbox rebuild"),
    ("help runs shwo", "sandbox runs show"), ("runs lsit", "sandbox runs list"),
    ("runs prun --older-than 1d", "sandbox runs prune"), ("up --no-atach", "--no-attach"),
    ("exec --timeuot=5 true", "--timeout"), ("up -recreate", "--recreate"),
    ("xylophone", None), ("up --xylophone", None), ("runs xylophone", None), ("x" * 5000, None),
], ids=lambda value: str(value)[:30])
def test_the_nearest_name_is_suggested(bare_world, typed, meant):
    said = bare_world.run(*typed.split(), status=2).stderr
    assert re.findall(r"Did you mean `(.*?)`\?", said) == ([meant] if meant else [])
    assert "`sandbox help" in said


def test_every_command_and_option_is_offered_and_in_the_man_page(bare_world):
    world = bare_world

    def offers(*words):
        return [line.split("\t")[0] for line in world.run("--complete", *words).stdout.splitlines()]

    page = world.write("sandbox.1", world.run("help", "--man").stdout)
    shown = world.host("man", "--warnings", "-l", page, env={"MANWIDTH": "200"})
    assert shown.stderr == ""
    assert 'SANDBOX_MOUNT_GH="volume $SANDBOX_LOGIN-gh ~/.config/gh"' in shown.stdout
    commands = all_commands(world)
    assert len(commands) > 20
    for command in commands:
        *family, name = command.split()
        assert name in offers(*family, "")
        options = options_of(world, command)
        assert offers(*command.split(), "-") == [*options, "--help"]
        entry = re.search(rf"^ {{7}}{command}\s.*?(?=^ {{0,7}}\S)",
                          shown.stdout.partition("\nCOMMANDS")[2], re.MULTILINE | re.DOTALL)
        assert all(option in entry[0] for option in options), command


@pytest.mark.parametrize("shell", LOADERS)
def test_the_real_shell_completes(bare_world, shell):
    world = bare_world
    world.write("unique file.sbv", "")
    # A stand-in shows the words that the shell ran, and leaves all else to the real program.
    world.write(world.root / "bin/sandbox", f"""#!/bin/sh
case "$*" in *END) echo "RAN[$*]" ;; *) exec {shlex.quote(str(world.binary))} "$@" ;; esac
""").chmod(0o755)
    # Or fish starts by making completions from every man page.
    (world.home / ".local/share/fish/generated_completions").mkdir(parents=True)
    (program, *arguments), loader = LOADERS[shell]
    terminal = world.terminal(*arguments, program=program, columns=200)
    terminal.type(f"{loader}; sandbox END")
    terminal.expect(r"RAN\[END\]")
    for typed, completed in COMPLETED.items():
        terminal.type(f"sandbox {typed}\t END")
        assert terminal.expect(r"RAN\[(.*) END\]")[1] == completed


def test_an_unknown_shell_is_named(bare_world):
    assert_says(bare_world.run("completion", "csh", status=2), '"csh"', "bash, zsh or fish")


@pytest.mark.parametrize("command, coloured",
                         [("upp", "\x1b[31msandbox: "), ("doctor", "\x1b[32mok")])
def test_colour_is_only_for_a_terminal_that_wants_it(bare_world, command, coloured):
    def on_terminal(**env):
        terminal = bare_world.terminal(command, env=env)
        terminal.wait()
        return terminal.output.replace("\r\n", "\n")

    piped = bare_world.run(command, status=None)
    plain = piped.stdout + piped.stderr
    shown = on_terminal(NO_COLOR="")
    assert coloured in shown and re.sub(r"\x1b\[\d+m", "", shown) == plain
    assert on_terminal(NO_COLOR="1") == on_terminal(TERM="dumb") == on_terminal(TERM=None) == plain
