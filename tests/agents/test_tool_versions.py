"""Real downloads of the versions that settings and repositories name, from the usual mirrors."""
import json
import re

import pytest

from support.image import BUILD_TIMEOUT
from support.records import record
from support.repositories import make_repository
from support.scratch import Scratch

pytestmark = pytest.mark.once

GO = 'package main\nimport ("fmt"; "net")\nfunc main() { fmt.Println(net.IPv4zero) }\n'


def test_a_repositorys_versions_come_through_the_gate_and_last(world):
    world.env["SANDBOX_NETWORK"] = "allowlist"
    app = make_repository(world, "app", {".nvmrc": "22\n", ".python-version": "3.12\n",
                                         ".tool-versions": "golang 1.25\n", "main.go": GO})
    script = "cd app; node -v; python -V; pip -V; go version; go run main.go; npm prefix -g"
    shown = world.sh(script)
    for part in ("v22.", "Python 3.12.", "(python 3.12)", "go1.25.", "0.0.0.0", "toolchains/npm"):
        assert part in shown
    world.run("down")
    assert world.sh(script, env={"SANDBOX_NETWORK": "none"}) == shown
    assert Scratch(world, app).sh("node -v").startswith("v22.")


@pytest.mark.parametrize("manager", ["pnpm@9.15.4", "yarn@1.22.22", "yarn@4.5.0", "npm@10.8.2"])
def test_a_package_manager_is_the_one_that_package_json_names(world, manager):
    name, version = manager.split("@")
    make_repository(world, "app", {"package.json": json.dumps({
        "name": "app", "packageManager": manager, "scripts": {"test": "node -p 40+2"}})})
    assert world.sh(f"cd app; {name} install >&2; {name} --version") == version
    assert "42" in record(world, "./app", command="test-repo").text("stdout.log")


def test_the_images_tools_and_a_git_that_reads_relative_worktrees(world):
    config = make_repository(world, "new") / ".git/config"
    config.write_text(config.read_text().replace("version = 0", "version = 1")
                      + "[extensions]\nrelativeWorktrees = true\n")
    world.write(world.home / ".gitconfig", "[alias]\nst = status\n")
    world.env["SANDBOX_TOOLS"] = "node@22 git"
    assert "too old" not in world.up(timeout=BUILD_TIMEOUT).stderr
    assert world.sh("node -v; gh --version").startswith("v22.")
    assert world.sh("cd new; git st >&2; git commit -q --allow-empty -m A; git log -1 --format=%ae"
                    ) == world.account.noreply
    world.run("exec", "--block", "git push", "git", "push", status=126)
    world.run("verify")


def test_agents_in_the_image_start_in_a_scratch_sandbox(world):
    repo = make_repository(world, "app")
    world.env["SANDBOX_NETWORK"] = "none"
    said = world.run("run-headless", "--scratch", "claude", cwd=repo, status=127).stderr
    item = re.search(r"config add SANDBOX_TOOLS (\S+)`", said)[1]
    world.env["SANDBOX_TOOLS"] = f"{item} npm:@openai/codex@0.177.3"
    said = world.run("run-headless", "--scratch", "--tee", "sh", "-c",
                     "claude --version && codex --version", cwd=repo, timeout=BUILD_TIMEOUT).stderr
    assert "(Claude Code)" in said and "0.177.3" in said
