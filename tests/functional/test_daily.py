"""Where a command starts, and what it has of the host's session."""
import os
import struct

import pytest

from support.observe import assert_says, doctor
from support.records import begin
from support.repositories import make_repository
from support.scratch import Scratch
from support.wait import wait_until

PROMPT = r"@sandbox\S*[#$] "
UTC_PLUS_NINE = (b"TZif2" + bytes(15) + struct.pack(">6I", 0, 0, 0, 0, 1, 4)
                 + struct.pack(">iBB", 32400, 0, 0) + b"JST\0") * 2 + b"\nJST-9\n"


@pytest.mark.once
def test_here_and_shell_start_in_the_current_folder(world):
    repo = make_repository(world, "my app", {"src/a": ""})
    work = make_repository(world, "../projects/work")
    data = world.write("../data/set/x", "").parent
    world.env["SANDBOX_MOUNT_DATA"] = f"bind {data.parent} /data ro"
    (world.root / "link").symlink_to(repo)
    for cwd, words, inside in [
        (repo / "src", ["exec"], "/workspace/oss"),
        (repo / "src", ["exec", "--here"], "/workspace/oss/my app/src"),
        (world.root / "link", ["exec", "--here", "-w", "src"], "/workspace/oss/my app/src"),
        (work, ["shell"], "/workspace/projects/work"),
        (data, ["shell"], "/data/set"),
    ]:
        assert world.run(*words, "pwd", cwd=cwd).stdout == f"{inside}\n"
    assert world.json("run-headless", "--json", "--here", "pwd", cwd=repo)["workdir"] == (
        "/workspace/oss/my app")
    assert world.run("up", input="pwd", cwd=repo).stdout == "/workspace/oss\n"
    assert world.run("shell", input="pwd", cwd=world.home).stdout == "/workspace/oss\n"
    for words in (["exec", "--here"], ["shell"]):
        assert_says(world.run(*words, "pwd", cwd=world.home, status=2), "does not have")

    box = Scratch(world, repo)
    assert world.run("shell", "--in", box.id, "pwd", cwd=repo / "src").stdout == (
        "/workspace/project/src\n")
    assert world.run("shell", "--in", box.id, input="pwd").stderr == ""
    assert "/workspace/project/src" in world.run(
        "run-headless", "--scratch", "--tee", "--here", "pwd", cwd=repo / "src").stderr

    shell = world.terminal("up", cwd=repo, env={"SANDBOX_LOGIN": f"{world.login}-second"})
    shell.expect(rf"{world.login}@sandbox\S*/workspace/oss/my app")


@pytest.mark.once
def test_the_usual_mistakes_get_the_command_to_type(world):
    repo = make_repository(world, "app")
    assert_says(world.run("exec", "git", "status", cwd=repo, status=128), "exec --here git")
    for words, cwd in [(["false"], world.workspace), (["-w", "app", "false"], repo),
                       (["--here", "false"], repo)]:
        assert world.run("exec", *words, cwd=cwd, status=1).stderr == ""
    for command in ("exec", "run-headless", "shell"):
        assert_says(world.run(command, "cd app && ls src/", status=127),
                    f"sandbox {command} ", "sh -c 'cd app && ls src/'")
    assert_says(world.run("shell", env={"SANDBOX_SHELL": "/opt/bin/nu"}, status=127),
                "config add SANDBOX_PACKAGES nu")


def test_stdout_and_stderr_on_one_file_stay_in_order(world):
    script = "for i in $(seq 300); do echo $i; echo $i >&2; done"
    result = world.host("sh", "-c", '"$0" exec sh -c "$1" 2>&1', world.binary, script)
    assert result.stdout.split()[-600:] == [str(i) for i in range(1, 301) for _ in range(2)]
    apart = world.run("exec", "sh", "-c", "echo out; echo err >&2")
    assert (apart.stdout, apart.stderr) == ("out\n", "err\n")


@pytest.mark.parametrize("stop", ["kill -STOP 0", "kill -TSTP $$"])
def test_a_program_that_stops_itself_suspends_exec_and_fg_resumes_both(world, stop):
    world.up()
    host = world.terminal("--norc", "-i", program="/bin/bash", env={"PS1": "host> "})
    host.type(f"{world.binary} exec sh -c 'echo be$((1))fore; {stop}; read x; echo got $x; exit 5'")
    host.expect("(?s)be1fore.*Stopped.*host> ")
    host.type("echo still $((6*7)); fg; echo status $?")
    host.expect("still 42")
    host.type("typed")
    host.expect("(?s)got typed.*status 5")


@pytest.mark.once
def test_tmux_outlives_the_window_that_started_it(world):
    for words in (["shell"], ["shell", "tmux", "new", "-s", "second"]):
        shell = world.terminal(*words)
        shell.expect("@sandbox")
        if words == ["shell"]:
            shell.type("tmux new -s first")
        shell.expect(r"\[(first|second)\]")
        shell.hang_up()
        shell.wait()
    wait_until(lambda: not world.sh("tmux list-clients"), "the clients to go")
    assert world.sh("tmux ls -F '#S'").split() == ["first", "second"]


@pytest.mark.once
def test_the_umask_shared_memory_locales_and_the_hosts_name(world):
    assert world.sh("touch a; mkdir b; stat -c %a a b", umask=0o077).split() == ["600", "700"]
    assert world.sh("umask", umask=0o002) == "0002"
    world.sh("head -c 128M /dev/zero >/dev/shm/big; getent hosts host.docker.internal")
    for name, shown in [("de_DE.UTF-8", "Januar UTF-8"), ("sv_SE.utf8", "januari UTF-8"),
                        ("it_IT.ISO8859-1", "gennaio ISO-8859-1"), ("en_DE.UTF-8", "January UTF-8"),
                        ("UTF-8", "January UTF-8")]:
        result = world.run("exec", "sh", "-c",
                           "perl -e 1; echo $(date -d @9999 +%B; locale charmap)",
                           env={"LC_ALL": name})
        assert (result.stdout.strip(), result.stderr) == (shown, "")
    world.up("--recreate", env={"SANDBOX_SHM": "8m"})
    assert world.sh("df --output=size -m /dev/shm").split()[-1] == "8"


@pytest.mark.once
def test_a_low_limit_on_open_files_is_raised(world, image):
    limits = {"Ulimits": [{"Name": "nofile", "Soft": 1024, "Hard": 4096}]}
    result = world.engine.run(f"{world.login}-files", image, "sh", "-c", "ulimit -n",
                              HostConfig=limits)
    assert int(result.stdout) >= 4096  # rootless Podman keeps a hard limit of its own


@pytest.mark.once
@pytest.mark.root
@pytest.mark.parametrize("make", ['ln -s /usr/share/zoneinfo/Asia/Tokyo "$1"', 'cp "$2" "$1"'])
def test_a_time_zone_that_only_etc_localtime_has(world, make):
    zone = world.root / "zone"
    zone.write_bytes(UTC_PLUS_NINE)
    script = f"""mkdir -p ../upper ../work; mount -t overlay -o "$3" overlay /etc
        rm -f "$1"; {make}
        exec "$0" exec date -d @0 +%H%Z"""
    result = world.host("unshare", "--mount", "sh", "-ec", script, world.binary, "/etc/localtime",
                        zone,
                        f"lowerdir=/etc,upperdir={world.root}/upper,workdir={world.root}/work")
    assert result.stdout == "09JST\n"


@pytest.mark.once
@pytest.mark.root
@pytest.mark.not_on("rootless", "the user is root inside")
def test_further_groups_count_and_what_sudo_made_is_the_users_after_down(world):
    old = world.write("old", "")
    world.become(1234, 1234)
    os.chown(old, 0, 0)
    shared = world.workspace / "shared"
    shared.mkdir(0o770)
    os.chown(shared, 4000, 4321)
    shared.chmod(0o770)
    groups = [4321, os.stat(world.engine.socket).st_gid]
    result = world.run("exec", "sh", "-ec", "touch shared/mine; id -Gn; sudo mkdir -p a/b; "
                       "sudo touch a/b/c ~/d; sudo ln -s /etc/passwd link", extra_groups=groups)
    assert "host4321" in result.stdout
    world.run("down")
    made = [world.workspace / name for name in ("a", "a/b", "a/b/c", "link", ".sandbox-home/d")]
    assert {path.lstat().st_uid for path in made} == {1234}
    assert (old.stat().st_uid, shared.stat().st_uid) == (0, 4000)


@pytest.mark.once
def test_doctor_names_a_venv_of_the_hosts(world):
    for name in ("theirs", "ours"):
        make_repository(world, name)
    world.sh("python -m venv --without-pip ours/.venv")
    assert "venv" not in doctor(world)
    world.host("/usr/bin/python3", "-m", "venv", "--without-pip", "theirs/.venv")
    assert "theirs/.venv" in doctor(world)["venv"]["detail"]


@pytest.mark.once
def test_status_shows_what_runs_and_as_whom(world):
    assert world.json("status", "--json")["state"] == "down"
    assert not world.inbox.exists()
    box = Scratch(world, make_repository(world, "app"))
    runs = [begin(world, *where, "sleep", "600") for where in ([], ["--in", box.id])]
    wait_until(lambda: len(world.json("status", "--json")["runs"]) == 2, "both runs")
    status = world.json("status", "--json", env={"SANDBOX_NETWORK": "allowlist"})
    assert (status["account"]["login"], status["state"], status["network"]) == (
        world.login, "up", "open")
    assert [row["id"] for row in status["scratch"]] == [box.id]
    assert status["programs"] == ["sleep"]
    shown = world.run("status").stdout
    for part in (world.account.noreply, box.id, "sleep 600", *(run.folder.name for run in runs)):
        assert part in shown
    assert len(shown.splitlines()) < 24
