"""What a run leaves in its folder."""
import base64
import json
import os
import random
import re
import shlex
import urllib.parse

import pytest

from support.records import Run, all_runs, begin, record
from support.repositories import make_repository
from support.scratch import states

NOISE = random.Random(1).randbytes(6 << 20)


def test_logs_are_byte_for_byte_and_stdin_is_closed_unless_asked_for(world):
    (world.workspace / "noise").write_bytes(NOISE)
    run = record(world, "bash", "-c", r"cat noise & head -c 999999 noise >&2; wait; printf '\r\n'")
    assert (run / "stdout.log").read_bytes() == NOISE + b"\r\n"
    assert (run / "stderr.log").read_bytes() == NOISE[:999999]
    assert "\0" not in run.text("summary.md") and len(run.text("summary.md")) < 65536

    assert record(world, "cat", input="unasked").text("stdout.log") == ""
    run = record(world, "--stdin", "cat", input=NOISE, text=False)
    assert (run / "stdout.log").read_bytes() == NOISE
    run = record(world, "--stdin", "head", "-c3", input=NOISE, text=False)
    assert (run / "stdout.log").read_bytes() == NOISE[:3]
    assert world.run("exec", "cat", input=NOISE, text=False).stdout == NOISE

    run = begin(world, "--tee", "bash", "-c", "echo early; until [ -e go ]; do sleep 0.05; done")
    run.await_output("early\n")
    assert run.caller.stderr.readline() == "early\n"
    assert not (run / "exit_code").exists()
    world.write("go", "")
    assert run.ending() == ("exited", 0)

    run = record(world, "bash", "-c", "cat noise; echo little >&2; exit 3", status=3,
                 env={"SANDBOX_LOG_LIMIT": "1m"})
    log = (run / "stdout.log").read_bytes()
    head, _, tail = re.split(rb"\n(\[sandbox: .* is left out here\])\n", log)
    assert NOISE.startswith(head) and NOISE.endswith(tail) and len(log) == 1 << 20
    assert len(head) == int(run.meta()["LOG_HEAD"]) and len(tail) > 500000
    assert run.text("stderr.log") == "little\n"
    meta = run.meta()
    assert (meta["TRUNCATED"], meta["LOG_LIMIT"], meta["STDOUT_BYTES"]) == (
        "1", str(1 << 20), str(len(NOISE)))
    assert "stdout.log was truncated" in run.text("summary.md") and "truncated" in run.stderr


@pytest.mark.once
def test_the_end_of_a_log_past_its_limit_is_in_the_summary_and_reaches_a_follower(world):
    run = begin(world, "sh", "-c", "seq 99999; until [ -e go ]; do sleep 0.05; done; echo verdict",
                env={"SANDBOX_LOG_LIMIT": "1k"})
    follower = world.spawn("runs", "logs", "-f", run.id)
    assert follower.stdout.readline() == "1\n"
    world.write("go", "")
    assert follower.stdout.read().endswith("\n99999\nverdict\n")
    assert "99999\nverdict\n" in run.text("summary.md")


def test_statuses_and_outcomes(world):
    world.write("plain", "not a program")
    for argv, outcome, status, words in [
        (["sh", "-c", "exit 124"], "exited", 124, ""),
        (["sh", "-c", "kill -SEGV $$"], "signalled", 139, ""),
        (["no-such-program"], "not-started", 127, "no-such-program: command not found"),
        (["./plain"], "not-started", 126, "Permission denied"),
        (["-w", "nowhere", "true"], "not-started", 125, "/nowhere: No such file"),
        (["-e", "IDEOGRAM_KEY=x", "true"], "not-started", 77, "refusing"),
    ]:
        run = record(world, *argv, status=status)
        assert run.ending() == (outcome, status)
        assert words in run.stderr and words in run.text("stderr.log")
        assert run.text("stdout.log") == ""
        result = world.run("exec", *argv, status=status)
        assert words in result.stderr and result.stdout == ""
    # A terminal that the image does not know is no reason to fail.
    assert world.sh("tput colors", env={"TERM": "xterm-newfangled"}) == "256"


@pytest.mark.once
def test_a_record_is_whole_private_and_safe_to_source(world):
    folder = "it's $(touch pwned) `touch pwned` \"a\\b\"\n$HOME; é"
    (world.workspace / folder).mkdir()
    argv = ["python3", "-c", "print(sum(bytearray(b'1' * (64 << 20))))", "", folder, "a=b", "*"]
    printed = world.json("run-headless", "--json", "-w", folder, *argv)
    run = Run(world, printed["folder"])
    assert sorted(os.listdir(run.folder)) == [
        "command.txt", "exit_code", "meta.env", "stderr.log", "stdout.log", "summary.md"]
    assert all(path.stat().st_mode & 0o077 == 0 for path in [run.folder, *run.folder.iterdir()])
    assert shlex.split(run.text("command.txt")) == argv

    meta = run.meta()
    assert not list(world.root.rglob("pwned"))
    assert meta["WORKDIR"] == printed["workdir"] == f"/workspace/oss/{folder}"
    assert (meta["RUN_ID"], meta["LOGIN"], meta["CONTAINER"], meta["IMAGE_ID"]) == (
        run.id, world.login, world.container, world.engine.container(world.container)["Image"])
    assert re.fullmatch(r"[\d-]{10}T[\d:]{8}Z", meta["STARTED_AT"])
    assert meta["STARTED_AT"] <= meta["FINISHED_AT"]
    assert printed["peak_rss_kb"] == int(meta["PEAK_RSS_KB"]) > 64 << 10
    assert 0 < printed["cpu_ms"] and 0 < printed["duration_ms"]
    assert (printed["outcome"], printed["exit_code"], printed["leftovers"]) == ("exited", 0, 0)


@pytest.mark.parametrize("arguments", [
    [], ["--timeout", "soon", "true"], ["--timeout", "-1", "true"], ["--nonsense", "true"],
    ["-w", "", "true"], ["-e", "1=2", "true"], ["--detach", "--tee", "true"],
    ["--artifact", "../x", "true"], ["--artifact", "/etc/passwd", "true"],
], ids=" ".join)
def test_wrong_usage_leaves_no_record(bare_world, arguments):
    result = bare_world.run("run-headless", *arguments, status=2)
    assert result.stderr and not result.stdout
    assert not bare_world.inbox.exists()


def test_a_sandbox_that_cannot_come_up_still_gives_an_exit_code(bare_world):
    run = record(bare_world, "true", status=125,
                 env={"DOCKER_HOST": f"unix://{bare_world.root}/no-engine"})
    assert run.ending() == ("not-started", 125)
    assert "no-engine" in run.meta()["REASON"]


def test_the_summary_holds_no_secret_and_no_live_markdown(world):
    # This token has no telling shape, and on a warm run the host does not read it.
    token = world.github.add_token(world.account, "k" + os.urandom(14).hex())
    world.gh.log_in(world.account, token)
    given = "v" + os.urandom(12).hex()
    world.up()
    forms = [token, base64.b64encode(token.encode()).decode(),
             base64.b64encode(f"x-access-token:{token}".encode()).decode(),
             urllib.parse.quote(f"a b:{token}")]
    world.write("forms", "".join(f"saw {form} here\n" for form in forms))
    run = record(world, "-e", "MY_PASSWORD", "bash", "-c", r"""
        cat forms; echo "and $MY_PASSWORD too"; gh auth token >&2
        printf '```\n````\n@everyone <img src=x> \033[2J\n'""", token, env={"MY_PASSWORD": given})
    assert all(form in run.text("stdout.log") for form in [*forms, given])
    assert run.text("stderr.log") == token + "\n"
    summary = run.text("summary.md")
    assert not any(form[-20:-4] in summary for form in [*forms, given])
    assert summary.count("saw ") == len(forms) and "\033" not in summary
    outside = re.sub(r"(?ms)^(`{3,})text$.*?^\1`*$", "", summary)
    assert "@everyone" in summary and "@everyone" not in outside and "<img" not in outside

    # Neither the log's limit nor the summary's own may leave a piece of it.
    run = record(world, "bash", "-c", "printf %1000s; gh auth token",
                 env={"SANDBOX_LOG_LIMIT": "1024"})
    assert token[:20] in run.text("stdout.log") and token[:20] not in run.text("summary.md")


def test_artifacts_are_collected_and_links_are_not_followed(world):
    (world.workspace / "job").mkdir()
    world.write("outside/private.xml", "private")
    run = record(world, "-w", "job", "--artifact", "**/*.xml", "--artifact", "out", "--artifact",
                 "linked/*", "--artifact", "*.none", "bash", "-ec", """
        mkdir -p a/b out/deep; echo top >top.xml; echo low >'a/b/l w.xml'; echo no >a/other
        head -c 300000 /dev/zero >out/deep/big; : >out/empty; mkfifo out/pipe
        ln -s ../outside/private.xml link.xml; ln -s ../outside linked; ln -s /etc out/etc
        exit 1""", status=1)
    kept = {str(path.relative_to(run / "artifacts")): path.read_bytes()
            for path in (run / "artifacts").rglob("*") if not path.is_dir()}
    assert kept == {"top.xml": b"top\n", "a/b/l w.xml": b"low\n", "out/deep/big": bytes(300000),
                    "out/empty": b""}
    for told in (run.stderr, run.text("summary.md")):
        assert "link.xml: left out" in told and "*.none: nothing matched" in told

    run = record(world, "--artifact", "**/top.xml", "--artifact", "job/out/deep/big",
                 "--timeout", "100ms", "sleep", "600", status=124, env={"SANDBOX_LOG_LIMIT": "64k"})
    assert [path.name for path in (run / "artifacts").iterdir()] == ["job"]
    assert os.listdir(run / "artifacts/job") == ["top.xml"] and "past the limit" in run.stderr

    run = record(world, "-w", "job", "--artifact", "*.xml", "bash", "-ec",
                 "cd ..; mv job moved; ln -s outside job")
    assert os.listdir(run / "artifacts") == ["top.xml"]

    run = record(world, "-w", "moved", "--artifact", "*.xml", "bash", "-ec",
                 "cd ..; rm -r moved; mkdir moved; touch moved/new.xml")
    assert os.listdir(run / "artifacts") == ["new.xml"]

    run = record(world, "-w", "moved", "--artifact", "many", "--artifact", "many/1*", "bash", "-ec",
                 "mkdir -p many/$(printf 'd/%.0s' {1..70}); cd many; for n in {10..59}; do "
                 "head -c 100 /dev/zero >$n; done", env={"SANDBOX_LOG_LIMIT": "1k"})
    assert len(os.listdir(run / "artifacts/many")) == 10
    assert run.meta()["ARTIFACTS_LEFT_OUT"] == "41" and "41 artifacts were left out" in run.stderr


@pytest.mark.once
def test_a_scratch_run_keeps_the_sandbox_that_has_an_artifacts_only_copy(world):
    world.env.update(SANDBOX_NETWORK="none", SANDBOX_LOG_LIMIT="1k")
    repo = make_repository(world, "app", {".gitignore": "report\n"})
    arguments = "--scratch", "--artifact", "report", "sh", "-c"
    run = record(world, *arguments, "echo fits >report", cwd=repo)
    assert run.text("artifacts/report") == "fits\n" and not states(world)

    run = record(world, *arguments, "seq 9999 >report", cwd=repo)
    kept, = states(world)
    assert "artifacts that were not copied out" in run.stderr
    assert world.run("exec", "--in", kept, "tail", "-1", "report").stdout == "9999\n"


@pytest.mark.once
def test_the_container_can_neither_add_a_record_nor_change_one(world):
    run = record(world, "false", status=1)
    before = {path: path.read_bytes() for path in run.folder.iterdir()}
    succeeded = world.sh(f"""
        for inbox in /workspace/inbox /workspace/oss/learnings-inbox; do
            runs=$inbox/headless-runs; run=$runs/{run.id}
            test -f $run/exit_code
            for attempt in "mkdir $runs/20990101T000000Z-000000-1" "echo 0 >$run/exit_code" \\
                    "rm $run/meta.env" "touch $run/new" "mv $run $runs/2" "chmod 777 $run" \\
                    "ln $run/exit_code $inbox/alias" "mv $runs $runs.old" "mv $inbox $inbox.old" \\
                    "umount $runs" "mount -o remount,rw $runs"; do
                if sudo sh -c "$attempt" 2>/dev/null; then echo "$attempt"; fi
            done
        done""")
    assert succeeded == ""
    assert all_runs(world) == [run.folder]
    assert {path: path.read_bytes() for path in run.folder.iterdir()} == before


def test_32_at_once_from_cold_are_neither_lost_nor_mixed(world):
    callers = [world.spawn("run-headless", "--json", "sh", "-c",
                           f"yes {n} | head -n 50000; echo err{n} >&2; exit {n}")
               for n in range(32)]
    for n, caller in enumerate(callers):
        printed, complaints = caller.communicate(timeout=180)
        assert caller.returncode == n, complaints
        run = Run(world, json.loads(printed)["folder"])
        assert run.text("stdout.log") == f"{n}\n" * 50000
        assert (run.text("stderr.log"), run.text("exit_code")) == (f"err{n}\n", f"{n}\n")
    assert len(all_runs(world)) == 32


@pytest.mark.once
def test_every_warning_is_in_the_record(world):
    early = {"SANDBOX_REFUSE_PATTERNS": ""}
    started = world.json("run-headless", "--json", "--detach", "--artifact", "absent", "sh", "-c",
                         "until [ -e go ]; do sleep 0.05; done", env=early)
    assert started["outcome"] == "running" and "guard" in started["warnings"][0]
    world.write("go", "")
    waited = world.run("runs", "wait", started["run_id"])
    warnings = world.json("runs", "show", "--json", started["run_id"])["warnings"]
    assert warnings == [*started["warnings"], "artifact absent: nothing matched"]
    assert json.loads(Run(world, started["folder"]).meta()["WARNINGS"]) == warnings
    shown = world.run("runs", "show", started["run_id"]).stdout
    assert all(warning in waited.stderr and warning in shown for warning in warnings)

    repo = make_repository(world, "app")
    result = world.run("run-headless", "--json", "--scratch", "sh", "-c",
                       "git switch -qc side; echo 1 >one; git add one; git commit -qm One;"
                       "git switch -q main", cwd=repo, env={"SANDBOX_NETWORK": "open"}, status=None)
    printed = [line.partition("warning: ")[2] for line in result.stderr.splitlines()]
    warnings = json.loads(result.stdout)["warnings"]
    assert warnings == [line for line in printed if line]
    assert "without a gate" in warnings[0] and any("side" in warning for warning in warnings)
