"""`sandbox config` and `sandbox keep`."""
from concurrent.futures import ThreadPoolExecutor

import pytest

from support.observe import assert_says

FILE = """# My settings
DATA=/tmp
export SANDBOX_MEMORY = 2g   # the laptop has 16
SANDBOX_MOUNT_DATA="bind $DATA /data ro"
SANDBOX_PACKAGES="tmux
    libpq-dev"  # for the app
  SANDBOX_CPUS=2 # too few?
"""


def get(world, name, **options):
    return world.run("config", "get", name, **options).stdout.removesuffix("\n")


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_an_edit_keeps_the_rest_of_the_file(bare_world, line_end):
    world = bare_world
    real = world.write(world.home / "dotfiles/sandbox.env", "")
    real.write_bytes(FILE.replace("\n", line_end).encode())
    real.chmod(0o640)
    world.settings_file.parent.mkdir(parents=True)
    world.settings_file.symlink_to(real)
    assert "--recreate" in world.run("config", "set", "SANDBOX_MEMORY", "4g").stdout
    world.run("config", "add", "packages", "jq", "tmux")
    world.run("config", "unset", "SANDBOX_CPUS")
    world.run("config", "add", "SANDBOX_ALLOW", "Example.com")
    assert real.read_bytes().decode() == (
        FILE.replace("2g", "4g").replace("libpq-dev", "libpq-dev jq")
        .replace("  SANDBOX_CPUS=2 ", "")
        + 'SANDBOX_ALLOW="$SANDBOX_ALLOW example.com"\n').replace("\n", line_end)
    assert world.settings_file.is_symlink() and real.stat().st_mode & 0o777 == 0o640
    assert get(world, "allow") == "@github @packages @llm example.com"
    world.run("config", "remove", "allow", "@llm")
    assert get(world, "allow") == "@github @packages example.com"


def test_values_stay_text(bare_world):
    world = bare_world
    for value in ["Zoë O'Neil", 'a "b" \\ $HOME `id` $(id) # c', " padded", "'quoted'"]:
        world.run("config", "set", "SANDBOX_GIT_NAME", value)
        assert get(world, "git_name") == value
    for before in ["", "SANDBOX_BLOCK=gh", "SANDBOX_BLOCK='gh'", 'SANDBOX_BLOCK=gh "npm publish"']:
        world.write(world.settings_file, before)
        world.run("config", "add", "SANDBOX_BLOCK", "git push")
        kept = get(world, "block")
        assert kept.startswith("gh " if before else "@deploy ") and kept.endswith(' "git push"')
        assert ("npm publish" in kept) == ("npm" in before)
        world.run("config", "set", "SANDBOX_BLOCK", kept)
        assert get(world, "block") == kept
    world.run("config", "set", "SANDBOX_MOUNT_CACHE", "volume $SANDBOX_LOGIN-cache ~/.cache/x")
    assert get(world, "mount_cache") == "volume $SANDBOX_LOGIN-cache ~/.cache/x"


def test_a_bad_change_leaves_the_file_and_a_broken_file_can_be_repaired(bare_world):
    world = bare_world
    world.write(world.settings_file, FILE)
    for words, said in [
        (["set", "SANDBOX_MEMORY", "lots"], "such as 512m"),
        (["set", "SANDBOX_MEMRY", "1g"], "no setting"),
        (["set", "SANDBOX_GIT_NAME", "a\nSANDBOX_STRICT=0"], "line break"),
        (["add", "SANDBOX_MEMORY", "1g"], "not a list"),
        (["add", "SANDBOX_PORTS", "80:1", "80:2"], "both 1 and 2"),
        (["add", "SANDBOX_TOOLS", "go;id"], "node@22"),
        (["remove", "SANDBOX_PACKAGES", "vim"], "does not have"),
        (["set", "SANDBOX_MOUNT_X", "bind /no/such /x"], "cannot mount"),
        (["set", "SANDBOX_DOTFILES", "~/.absent"], "does not exist"),
        (["--workspace", "set", "SANDBOX_WORKSPACE", "/tmp"], "cannot choose"),
    ]:
        assert_says(world.run("config", *words, status=2), said)
    world.run("config", "set", "SANDBOX_MOUNT_X", "bind ~ /x", status=77)
    assert world.settings_file.read_text() == FILE
    assert [path.name for path in world.settings_file.parent.rglob("*.env")] == ["mounts.env"]

    world.write(world.settings_file, "SANDBOX_MEMORY=lots # mine\n")
    world.run("config", status=2)
    world.run("config", "set", "SANDBOX_MEMORY", "1g")
    assert world.settings_file.read_text() == "SANDBOX_MEMORY=1g # mine\n"


def test_the_workspaces_file_ranks_between_the_users_and_the_environment(bare_world):
    world = bare_world
    other = {"SANDBOX_WORKSPACE": world.write("../other/x", "").parent}
    world.run("config", "set", "memory", "1g")
    world.run("config", "--workspace", "set", "memory", "2g")
    world.run("config", "add", "--workspace", "packages", "jq")
    assert "has its own" in world.run("config", "add", "packages", "vim").stderr
    assert (get(world, "packages"), get(world, "packages", env=other)) == ("vim jq", "vim")
    assert "in your environment" in world.run("config", "set", "cpus", "2",
                                              env={"SANDBOX_CPUS": 3}).stderr
    rows = {row["name"]: (row["value"], row["source"])
            for row in world.json("config", "--json", env={"SANDBOX_PIDS": 99})}
    assert [rows[f"SANDBOX_{name}"] for name in ("MEMORY", "CPUS", "PIDS", "SHM")] == [
        ("2g", "workspace"), ("2", "user"), ("99", "environment"), ("1g", "default")]
    assert list(world.workspace.iterdir()) == []

    world.run("config", "--workspace", "set", "strict", "1")
    assert get(world, "network", env={"SANDBOX_NETWORK": "open"}) == "allowlist"
    assert get(world, "strict", env={"SANDBOX_STRICT": "0"}) == "1"


def test_edits_at_once_lose_nothing(bare_world):
    names = [f"package{number}" for number in range(12)]
    with ThreadPoolExecutor(12) as pool:
        list(pool.map(lambda name: bare_world.run("config", "add", "packages", name), names))
    assert sorted(get(bare_world, "packages").split()) == sorted(names)


@pytest.mark.once
def test_down_names_the_apt_packages_and_keep_keeps_them(world):
    world.sh("""for name in from-apt from-file; do
            mkdir -p /tmp/$name/DEBIAN
            printf 'Package: %s\\nVersion: 1\\nArchitecture: all\\n'\\
'Maintainer: x\\nDescription: x\\n' \\
                $name >/tmp/$name/DEBIAN/control
            dpkg-deb -b /tmp/$name; sudo dpkg -i /tmp/$name.deb
        done
        printf 'Package: from-apt\\nVersion: 1\\nOrigin: image\\n\\n' |
            sudo tee /var/log/apt/sandbox-origins""")
    assert_says(world.run("keep", status=2), "from-apt", "--yes")
    down = world.run("down", "--json")
    assert_says(down, "from-apt", "`sandbox keep`")
    assert "from-file" not in down.stderr and not world.settings_file.exists()

    script, = world.inbox.glob("*/replay.sh")
    script.write_text(script.read_text() + "try apt_install '$(id)'\ntry apt_install git-\n"
                      "try apt_install 'a\"; SANDBOX_STRICT=0'\n")
    asked = world.terminal("keep")
    asked.expect("Add from-apt to the image")
    asked.type("y")
    assert asked.wait() == 0
    assert world.settings_file.read_text() == 'SANDBOX_PACKAGES="from-apt"\n'
    assert world.json("keep", "--yes", "--json")["added"] == []
