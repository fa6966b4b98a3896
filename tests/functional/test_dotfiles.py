"""SANDBOX_DOTFILES and SANDBOX_SHELL."""
import pytest

from support.github import made_up_token
from support.observe import assert_says, files_in
from support.repositories import make_repository
from support.scratch import Scratch

pytestmark = pytest.mark.once


def test_dotfiles_come_in_without_secrets_or_the_work_identity(world):
    token = made_up_token()
    world.write(world.home / ".gitconfig", "[user]\nemail = me@acme.example\n")
    for name, text in {
        "dotfiles/.bashrc": f"""alias hi='echo hello'; PATH={world.home}/bin:$PATH
            if true; then
                export GH_TOKEN={token}
            fi
            export ANTHROPIC_API_KEY="{token}" IDEOGRAM_URL=x GIT_AUTHOR_EMAIL=me@acme.example""",
        "dotfiles/.gitconfig": "[user]\nname = Acme Me\n", "dotfiles/.ssh/id_ed25519": token,
        "dotfiles/.git/HEAD": "", "dotfiles/.zsh_history": "acme",
        "dotfiles/.npmrc": f"fund=false\n//r.example/:_authToken={token}\n",
        ".config/nvim/init.lua": "-- mine\n", "bin/tool": "#!/bin/sh\necho tool ran\n",
        "dotfiles/.config/app/settings.json": '{"env": {"GIT_AUTHOR_NAME": "Acme Me"}}\n',
        "dotfiles/.config/app/config.toml": '[env]\nIDEOGRAM_URL = "x"\n',
    }.items():
        world.write(world.home / name, text)
    (world.home / "bin/tool").chmod(0o755)
    world.run("config", "add", "SANDBOX_DOTFILES", "~/dotfiles/", world.home / ".config/nvim",
              "~/bin")
    assert_says(world.up(), "left secrets out", ".gitconfig was not copied")
    assert "left secrets" not in world.up().stderr
    everything = str(files_in(world.sandbox_home)).lower()
    assert not [word for word in (token.lower(), "acme", "ideogram") if word in everything]
    check = ("cat ~/.npmrc ~/.config/nvim/init.lua; tool; "
             "bash -lic 'hi; echo [$GH_TOKEN$ANTHROPIC_API_KEY$IDEOGRAM_URL$GIT_AUTHOR_EMAIL]'")
    expected = ["fund=false", "-- mine", "tool ran", "hello", "[]"]
    assert world.sh(check).splitlines() == expected
    box = Scratch(world, make_repository(world, "app"))
    assert box.sh(check).splitlines() == expected
    box.run("destroy")


def test_an_edit_on_either_side_is_not_lost(world):
    host = world.write(world.home / ".vimrc", "first\n")
    world.write(world.home / ".inputrc", "keys\n")
    inside = world.write(world.sandbox_home / ".vimrc", "older\n")
    world.env["SANDBOX_DOTFILES"] = "~/.vimrc ~/.inputrc"
    assert_says(world.up(), "kept as .vimrc.~1~")
    host.write_text("second\n")
    assert world.sh("cat ~/.vimrc; echo inside >~/.vimrc") == "second"
    world.run("down")
    assert world.sh("cat ~/.vimrc") == "inside"
    host.write_text("third\n")
    assert world.sh("cat ~/.vimrc*").split() == ["third", "older", "inside"]
    inside.write_text("again\n")
    world.up(env={"SANDBOX_DOTFILES": None})
    assert inside.exists() and not (world.sandbox_home / ".inputrc").exists()


def test_dotfiles_that_would_let_too_much_in_are_refused(world):
    world.write(world.home / ".ssh/id_rsa", "key")
    folder = world.write("dotfiles/.vimrc", "").parent
    (folder / ".planted").symlink_to(world.write(world.home / "notes", "private"))
    for item in ("~/", "~/.ssh", folder):
        world.up(env={"SANDBOX_DOTFILES": item}, status=77)
    world.write(world.home / "large/.data", "text\n" * (4 << 20))
    assert "large/.data" in world.up(env={"SANDBOX_DOTFILES": "~/large"}, status=None).stderr
    assert world.engine.container(world.container) is None


@pytest.mark.parametrize("name, file, settings, export", [
    ("bash", ".bashrc", "PS1='mine> '; HISTFILE=~/.raw", "export ACME_TOKEN={}"),
    ("zsh", ".zshrc", "PROMPT='mine> '; HISTFILE=~/.raw; SAVEHIST=9; setopt share_history",
     "export ACME_TOKEN={}"),
    ("fish", ".config/fish/config.fish", "function fish_prompt; echo 'mine> '; end",
     "set -gx ACME_TOKEN {}"),
])
def test_each_shell_reads_its_file_shows_the_account_and_saves_filtered_history(
        world, name, file, settings, export):
    secret = "correct-horse-battery-9"
    world.write(world.sandbox_home / file, f"{settings}\nalias hi='echo hel'lo\n")
    world.env["SANDBOX_SHELL"] = name
    prompt = rf"\({world.login}@sandbox\) mine> "
    shell = world.terminal("shell", columns=200)
    for line, answer in [("hi", "hello"), ("echo $SHELL", f"/bin/{name}"),
                         (export.format(secret), ""), (f"echo {secret} | wc -c", "24"),
                         ("echo remem''bered", "remembered")]:
        shell.expect(prompt)
        shell.type(line)
        shell.expect(answer)
    shell.type("exit")
    assert shell.wait() == 0
    world.run("down")
    history, = world.inbox.glob("*/history.txt")
    assert "ACME_TOKEN" in history.read_text() and "remem''bered" in history.read_text()
    assert secret not in str(files_in(world.workspace))

    shell = world.terminal("shell", columns=200)
    shell.expect(prompt)
    shell.control("p")
    shell.type("")
    shell.expect("remembered")
