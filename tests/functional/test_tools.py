"""The tool versions that a repository names, with the real mise and no network. tests/agents has
the real downloads."""
import json

import pytest

from support.observe import assert_says
from support.repositories import make_repository

pytestmark = pytest.mark.once

INSTALLS = "~/.cache/toolchains/mise/installs"


def install(world, tool, version, command=None):
    """A stand-in, where mise keeps that version."""
    program = f"{INSTALLS}/{tool}/{version}/bin/{command or tool}"
    world.sh(f"""mkdir -p $(dirname {program})
        printf '#!/bin/sh\\n[ "$1" != -c ] || eval "$2"\\necho {tool} {version}\\n' >{program}
        chmod +x {program}""")


def test_each_folder_gets_the_version_that_it_names(world):
    world.env["SANDBOX_NETWORK"] = "none"
    for tool, version in [("node", "22.1.0"), ("node", "20.3.0"), ("python", "3.11.2"),
                          ("go", "1.25.1"), ("pnpm", "9.1.0")]:
        install(world, tool, version)
    install(world, "cargo-ripgrep", "0.10.0", "rg2")
    world.sh("command -v go", status=1)
    own = world.sh("node -v")
    for name, files, command, shown in [
        ("a", {".nvmrc": "v22\r\n"}, "node", "node 22.1.0"),
        ("a/b", {".node-version": "20.3.0"}, "node", "node 20.3.0"),
        ("c", {".nvmrc": "lts/iron\n"}, "node", "node 20.3.0"),
        ("d", {".nvmrc": own[1:3]}, "node -v", own),
        ("e", {".tool-versions": "golang 1.25.1\nnodejs 22.1.0\nruby 1.0.0\n"}, "go", "go 1.25.1"),
        ("f", {".python-version": "3.11\n"}, "python", "python 3.11.2"),
        ("g", {"mise.toml": '[tools]\n"cargo:ripgrep" = "0.10.0"\n'
                            '[env]\n_.source = "run.sh"\n', "run.sh": "touch ran"},
         "rg2", "cargo-ripgrep 0.10.0"),
        ("h", {"package.json": json.dumps({"packageManager": "pnpm@9.1.0"})}, "pnpm", "pnpm 9.1.0"),
    ]:
        for file, text in files.items():
            world.write(f"{name}/{file}", text)
        result = world.run("exec", "-w", name, *command.split())
        assert (result.stdout.strip(), result.stderr) == (shown, "")
    assert not list(world.workspace.rglob("ran"))
    world.run("down")
    assert world.sh("cd e; go; node -c 'cd /tmp; node'").splitlines() == [
        "go 1.25.1", "node 22.1.0", "node 22.1.0"]
    assert world.sh("node -v") == own
    world.run("exec", "-w", "a", "--block", "node", "node", status=126)
    assert world.run("exec", "-w", "a", "--block", "node x", "node").stdout == "node 22.1.0\n"

    world.write("tool/package.json", '{"name": "tool", "version": "1.0.0", "bin": "a.js"}')
    world.write("tool/a.js", "#!/usr/bin/env node\nconsole.log(process.version)\n")
    assert world.sh("npm install -gs --offline --install-links ./tool; cd a; tool") == own


def test_a_version_that_cannot_be_had_is_an_error_and_not_another_version(world):
    world.env["SANDBOX_NETWORK"] = "none"
    make_repository(world, "app", {".nvmrc": "18\n"})
    assert_says(world.run("exec", "-w", "app", "node", "-v", status=127),
                "/workspace/oss/app/.nvmrc", "MISE_DISABLE_TOOLS=node")
    assert world.sh("cd app; MISE_DISABLE_TOOLS=node node -v") == world.sh("node -v")
