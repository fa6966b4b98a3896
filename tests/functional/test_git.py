"""git inside carries the account's identity, and nothing of the host's."""
import socket

import pytest

from support.observe import files_in, inspect

pytestmark = pytest.mark.once

WORK_CONFIG = """
[user]
    name = Work Name
    email = me@work.example
    signingKey = ABCDEF
[author]
    email = author@work.example
[committer]
    name = Work Committer
[commit]
    gpgSign = true
[tag]
    gpgSign = true
"""
COMMIT = ("git commit -q --allow-empty -m Test; "
          "git log -1 --format='%an <%ae>%n%cn <%ce>' | sort -u")


def test_the_account_beats_a_repositorys_own_identity(world):
    world.host("git", "init", "-q", "repo")
    config = world.workspace / "repo/.git/config"
    world.write(config, config.read_text() + WORK_CONFIG)
    world.write(world.home / ".gitconfig", WORK_CONFIG + "[alias]\n    fromhost = !true\n")
    before = config.read_text(), (world.home / ".gitconfig").read_text()

    account = f"Test Account <{world.account.noreply}>"
    assert world.sh(f"cd repo; {COMMIT}") == account
    assert world.sh("cd repo; git tag -m Tag v1; git tag --format='%(taggeremail)'") == (
        f"<{world.account.noreply}>")
    assert world.sh("cd repo; sudo git var GIT_AUTHOR_IDENT").startswith(account)
    plain = world.engine.exec(world.container, "bash", "-lec", f"cd repo; {COMMIT}")
    assert plain.stdout.strip() == account
    assert "fromhost" not in world.sh("git config --list")
    assert (config.read_text(), (world.home / ".gitconfig").read_text()) == before
    assert "work.example" not in str(files_in(world.sandbox_home))


def test_the_name_is_the_setting_else_the_accounts_else_the_login(world):
    def identity(**env):
        env["GH_TOKEN"] = world.github.add_token(world.account)
        return world.sh(f"git init -q; {COMMIT}", env=env)

    world.account.name = 'Zoë "Z" O\'Neil #1 \\ $(id)\n[core]'
    assert identity() == f'Zoë "Z" O\'Neil #1 \\ $(id) [core] <{world.account.noreply}>'
    world.account.name = None
    assert identity() == f"{world.login} <{world.account.noreply}>"
    assert identity(SANDBOX_GIT_NAME="Pen Name", SANDBOX_GIT_EMAIL="pen@example.com") == (
        "Pen Name <pen@example.com>")


def test_with_no_token_a_repositorys_work_address_still_loses(world):
    world.remove_gh()
    assert world.sh(f"git init -q; git config user.email me@work.example; {COMMIT}") == (
        f"{world.login} <{world.login}@sandbox.invalid>")


def test_no_ssh_agent_or_engine_socket_goes_in(world):
    with socket.socket(socket.AF_UNIX) as agent:
        agent.bind(str(world.root / "run/agent"))
        world.env["SSH_AUTH_SOCK"] = world.root / "run/agent"
        found = world.sh("echo $SSH_AUTH_SOCK $DOCKER_HOST; "
                         "sudo find /run /tmp /workspace -type s ! -path '/run/sandbox/*'")
    assert found == ""
    sources = [mount["Source"] for mount in inspect(world)["Mounts"] if mount["Type"] == "bind"]
    ours = (str(world.workspace), f"{world.state}-mounts")
    assert sources and all(source.startswith(ours) for source in sources)
