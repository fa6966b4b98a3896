"""volumes export and import."""
import json
import os
import random
import subprocess
import tarfile
import termios

import pytest

from support.far_machine import FarMachine
from support.observe import assert_says, on_engine
from support.traits import traits
from support.volume_archives import (HEAD, archive_of, entry, join_records, names_in, tar_of,
                                     tars_in)
from support.places import SUPPORT
from support.wait import wait_until

pytestmark = pytest.mark.once
TOOLCHAINS = "/workspace/home/.cache/toolchains"
OLD = tar_of(entry("./old", data=b"old"))


def trees(world, *arguments):
    return world.run("exec", "sudo", "python3", "-", *arguments, TOOLCHAINS,
                     input=(SUPPORT / "trees.py").read_text()).stdout


def import_bytes(world, file, *arguments, **options):
    (world.root / "file").write_bytes(file)
    return world.run("volumes", "import", world.root / "file", *arguments, **options)


def held(world):
    """{volume: its names}, as an export shows them."""
    file = world.run("volumes", "export", "-", text=False).stdout
    return {name.removeprefix(world.login): names for name, names in names_in(file).items()}


@pytest.mark.slow
def test_a_random_tree_arrives_whole_for_another_login_and_user(world, other_world):
    seed = os.environ.get("SANDBOX_TEST_SEED", "1")
    if os.geteuid() == 0:
        world.become(1500, 1600)
        other_world.become(501, 20)
    trees(world, "grow", seed)
    before = json.loads(trees(world, "list"))
    assert len(before) > 200

    exporter = world.spawn("volumes", "export", "-")
    result = other_world.json("volumes", "import", "-", "--json", stdin=exporter.stdout)
    said = exporter.stderr.read()
    assert exporter.wait() == 0 and f"leaving out {world.login}-gh" in said
    assert ("cannot pause" if traits()["no cgroups"] else "is running") in said
    assert [(volume["name"], volume["entries"]) for volume in result["volumes"]] == [
        (f"{other_world.login}-toolchains", len(before) - 1)]
    assert on_engine(other_world) == {other_world.image, f"{other_world.login}-toolchains"}
    assert json.loads(trees(other_world, "list")) == before, f"seed {seed}"

    running = import_bytes(other_world, archive_of("x", {"x-toolchains": OLD}), "--replace",
                           status=1)
    assert_says(running, "is running", "sandbox down")


# Rewrites one file in place, in many writes, and keeps another open.
WRITER = f"""
import itertools, os, time
log = open("{TOOLCHAINS}/log", "w")
for turn in itertools.count():
    file = os.open("{TOOLCHAINS}/data", os.O_WRONLY | os.O_CREAT)
    for piece in range(64):
        os.write(file, bytes([turn % 256]) * 100000)
    os.close(file)
    if os.path.exists("close"):
        log.close()
    print("written", flush=True)
    time.sleep(0.01)
"""


@pytest.mark.not_on("no cgroups", "nothing can be paused")
@pytest.mark.slow
def test_each_file_of_a_running_sandbox_is_whole(world):
    def is_paused():
        return world.engine.container(world.container)["State"]["Paused"]

    writer = world.spawn("exec", "python3", "-c", WRITER)
    assert writer.stdout.readline() == "written\n"
    stalled = world.spawn("volumes", "export", "-")
    assert any(f"{TOOLCHAINS}/log" in line for line in stalled.stderr) and is_paused()
    stalled.kill()
    wait_until(lambda: not is_paused(), "the sandbox to run again")

    world.write("close", "")
    for _ in range(3):
        result = world.run("volumes", "export", "-", text=False)
        data = tars_in(result.stdout)[f"{world.login}-toolchains"].extractfile("./data").read()
        assert (len(data), len(set(data))) == (6400000, 1) and b"stay open" not in result.stderr
    assert not is_paused() and writer.poll() is None


def test_credentials_go_only_on_request_encrypted_and_to_their_own_account(world, other_world):
    world.sh(f"mkdir {TOOLCHAINS}/cargo; echo crate-token >{TOOLCHAINS}/cargo/credentials.toml")
    world.sh(f"mkdir -p {TOOLCHAINS}/npm/etc; echo npm-token >{TOOLCHAINS}/npm/etc/npmrc")
    world.run("down")
    assert sorted(held(world)["-toolchains"]) == [".", "./cargo", "./npm", "./npm/etc"]
    assert list(held(world)) == ["-toolchains"]

    file, export = world.root / "all.sbv", ("volumes", "export", "--credentials")
    assert_says(world.run(*export, file, status=2), "--passphrase-file")
    unpinned = world.write(world.root / "elsewhere/file", "").parent
    terminal = world.terminal(*export, file,
                              env={"SANDBOX_WORKSPACE": unpinned, "SANDBOX_LOGIN": world.login})
    for prompt in ("Passphrase: ", "again: "):
        terminal.expect(prompt)
        terminal.type("correct hörse")
    assert terminal.wait() == 0 and "hörse" not in terminal.output
    assert "entries, 0 MB\x1b" in terminal.output, "a terminal shows progress"
    assert file.stat().st_mode & 0o777 == 0o600
    for secret in (world.account.token, "crate-token", world.login):
        assert secret.encode() not in file.read_bytes()

    phrase = world.write(world.root / "phrase", "wrong horse\n")
    restore = ("volumes", "import", file, "--passphrase-file", phrase)
    assert_says(world.run(*restore, status=1), "passphrase is wrong")
    phrase.write_bytes("correct hörse\r\n".encode("utf-16"))
    assert_says(other_world.run(*restore, status=77), "refusing", other_world.login)
    assert on_engine(other_world) == set()

    world.run("nuke", "--yes")
    world.run("volumes", "import", file, "--passphrase-fd", "0", input="correct hörse")
    world.remove_gh()
    assert world.sh(f"gh auth token; cat {TOOLCHAINS}/cargo/*").split() == [
        world.account.token, "crate-token"]


def test_credentials_are_those_of_their_volumes_wherever_the_caller_stands(world, other_world):
    file, phrase = world.root / "file", world.write(world.root / "phrase", "correct horse\n")
    other_world.env["XDG_STATE_HOME"] = world.env["XDG_STATE_HOME"]
    for each in (world, other_world):
        each.up(env={"SANDBOX_ACCOUNT": each.login})
        each.run("down")
    other_world.run("volumes", "export", "--credentials", file, "--passphrase-file", phrase,
                    env={"SANDBOX_LOGIN": world.login})
    restore = "volumes", "import", "--replace", file, "--passphrase-file", phrase
    assert_says(other_world.run(*restore, status=77), "refusing", other_world.login)
    assert_says(world.run(*restore, env={"SANDBOX_LOGIN": other_world.login}, status=77),
                "refusing", other_world.login)
    world.run(*restore)


def test_an_import_with_nobody_to_own_it_is_refused(bare_world):
    bare_world.remove_gh()
    said = import_bytes(bare_world, archive_of("x", {"x-toolchains": OLD}), status=1,
                        env={"SANDBOX_LOGIN": None})
    assert_says(said, "gh auth login", "SANDBOX_LOGIN")
    assert on_engine(bare_world) == set()


def test_a_fifo_in_the_workspace_is_not_opened(bare_world):
    os.mkfifo(bare_world.workspace / "backup")
    for verb in ("export", "import"):
        assert_says(bare_world.run("volumes", verb, "backup", status=77), "refusing", "FIFO")


def test_a_prompt_that_is_interrupted_or_mistyped_leaves_nothing(bare_world):
    export = ("volumes", "export", "--credentials", "file")
    terminal = bare_world.terminal(*export)
    terminal.expect("Passphrase: ")
    assert not terminal.modes()[3] & termios.ECHO
    terminal.control("c")
    assert terminal.wait() == -2 and terminal.modes() == terminal.modes_at_start

    terminal = bare_world.terminal(*export)
    for prompt in ("Passphrase: ", "again: "):
        terminal.expect(prompt)
        terminal.type(prompt)
    assert terminal.wait() == 2 and "differ" in terminal.output
    assert bare_world.terminal("volumes", "export", "-").wait() == 2
    assert_says(bare_world.run("volumes", "export", "file", status=1), "no volume")
    assert os.listdir(bare_world.workspace) == []


@pytest.mark.slow
def test_a_bad_file_changes_nothing(world):
    world.env["SANDBOX_MOUNT_MORE"] = "volume $SANDBOX_LOGIN-more /more"
    import_bytes(world, archive_of("x", {"x-toolchains": OLD}))
    before = on_engine(world)
    new = tar_of(entry("./new", data=random.Random(1).randbytes(3 << 20)))
    good = archive_of("x", {"x-toolchains": new, "x-more": new})

    def hostile(*entries):
        return archive_of("x", {"x-toolchains": tar_of(*entries)})

    way_out = entry("./out", tarfile.SYMTYPE, linkname="../..")
    for file, status, cause in [
        (b"", 1, "cut short"),
        (b"\x1f\x8b" + good, 1, "not from"),
        (join_records([], HEAD[:-2] + b"\x02\x00"), 1, "newer"),
        (good[:-1], 1, "cut short"),
        (good[:-99999] + bytes([good[-99999] ^ 1]) + good[-99998:], 1, "damaged"),
        (hostile(way_out, entry("./out/old", data=b"overwritten")), 1, "out of place"),
        (hostile(way_out, entry("./twin", tarfile.LNKTYPE, linkname="./out/old")), 1, "out/old"),
        (archive_of("x", {"x-gh": OLD}), 77, "not encrypted"),
        (archive_of("x", {"x-sandbox-gate": OLD}), 77, "no setting"),
        (archive_of("x", {"x-other-gh": OLD}), 77, "no setting"),
    ]:
        assert_says(import_bytes(world, file, "--replace", status=status), cause)
        assert on_engine(world) == before
    assert_says(import_bytes(world, good, status=1), f"{world.login}-toolchains", "--replace")
    assert held(world) == {"-toolchains": [".", "./old"]}

    import_bytes(world, good, "--replace")
    assert held(world) == {"-toolchains": [".", "./new"], "-more": [".", "./new"]}


@pytest.mark.slow
def test_a_killed_import_is_undone_or_finished_by_the_next_command(world):
    world.env["SANDBOX_MOUNT_MORE"] = "volume $SANDBOX_LOGIN-more /more"
    import_bytes(world, archive_of("x", {"x-toolchains": OLD}))
    before = on_engine(world)
    new = tar_of(entry("./new", data=bytes(3 << 20)))
    good = archive_of("x", {"x-toolchains": new, "x-more": new})

    def start(file):
        importer = world.spawn("volumes", "import", "--replace", "-", stdin=subprocess.PIPE,
                               text=False)
        importer.stdin.write(file)
        importer.stdin.flush()
        return importer

    start(good[:-1]).kill()
    assert held(world) == {"-toolchains": [".", "./old"]} and on_engine(world) == before

    importer = start(good)
    importer.stdin.close()
    wait_until(lambda: world.engine.container(f"{world.login}-import-committed"), "the commit")
    importer.kill()
    assert_says(world.up(), "finishing an import")
    assert world.sh(f"ls -A {TOOLCHAINS}; ls -A /more").split() == ["new", "new"]

    world.run("down")
    start(good[:-1]).kill()
    world.run("nuke", "--yes")
    assert on_engine(world) == set()


def test_the_swap_can_be_killed_after_any_step(world, image):
    """Each program that the porter starts is in turn its last."""
    result = world.engine.run(f"{world.login}-swap", image, r"""
        mkdir /stoppers
        for program in touch chown chmod rm sync mv rmdir; do
            printf '#!/bin/sh\n/usr/bin/%s "$@" || exit\n. /count\n' $program >/stoppers/$program
        done
        echo 'echo >>/steps; [ $(wc -l </steps) != "$LAST" ] || kill -9 0' >/count
        chmod +x /stoppers/*
        porter=/usr/local/lib/sandbox/porter
        sed 's,^PATH=,&/stoppers:,' $porter >/stopping
        for last in $(seq 50); do
            rm -rf /volumes /steps
            mkdir -p /volumes/v/same/old /volumes/v/old /volumes/v/.sandbox-import/new/same/new
            LAST=$last setsid -w sh /stopping commit </dev/null >/dev/null && break
            $porter commit </dev/null >/dev/null
            find /volumes/v -mindepth 1 -printf '%P '; echo
        done""", Entrypoint=["sh", "-ec"], User="0")
    outcomes = result.stdout.splitlines()
    assert 8 < len(outcomes) < 50 and set(outcomes) == {"same same/new "}, result


def test_a_full_disk_changes_nothing(world):
    volume = f"{world.login}-toolchains"
    world.engine.call("POST", "/volumes/create", {
        "Name": volume, "Labels": {"sandbox.managed": "1", "sandbox.login": world.login},
        "DriverOpts": {"type": "tmpfs", "device": "tmpfs", "o": "size=1m"}})
    large = tar_of(*(entry(f"./{number}", data=bytes(9000)) for number in range(2000)))
    assert_says(import_bytes(world, archive_of("x", {"x-toolchains": large}), status=1),
                "nothing was imported", "Make room")
    assert on_engine(world) == {volume, world.image}


@pytest.mark.root
def test_one_login_moves_to_another_machine_and_back(world, image):
    tar = tar_of(entry("./large", data=random.Random(1).randbytes(5 << 20)))
    import_bytes(world, archive_of("x", {"x-toolchains": tar}))
    with FarMachine(world, image) as far:
        exporter = world.spawn("volumes", "export", "-")
        world.run("volumes", "import", "-", stdin=exporter.stdout, env=far.over_ssh)
        assert exporter.wait() == 0 and far.engine.volume(f"{world.login}-toolchains")
        there = world.run("volumes", "export", "-", text=False, env=far.over_tls).stdout
    assert there == world.run("volumes", "export", "-", text=False).stdout
