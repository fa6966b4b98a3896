"""Each check of tests/soak passes on a sound world, and fails when its promise is broken."""
import os
from contextlib import contextmanager

import pytest

from soak import checks, scratch_operations, scratch_work
from soak.jobs import Job
from soak.of_daemons import check_reader
from soak.operations import Down
from soak.subject import Broken, Setup, Subject
from support.events import log_folder
from support.wait import wait_until

pytestmark = [pytest.mark.root, pytest.mark.once, pytest.mark.slow]


@pytest.fixture
def subject(request, engine, image, transport):
    """A test's parameter is its role."""
    if engine.call("GET", "/info").get("Driver") != "overlay2" or not engine.socket:
        pytest.skip("the soak reads the files of a local Docker")
    setup = Setup("open", transport, role=getattr(request, "param", None))
    with Subject(engine, os.environ["SANDBOX_TEST_RUN"], setup, image=image) as subject:
        subject.job_limit = 0
        subject.reach("up")
        yield subject


@contextmanager
def breaks(promise, subject):
    """The body does the damage."""
    yield
    with pytest.raises(Broken) as caught:
        checks.check_all(subject)
    assert caught.value.promise == promise, caught.value


def test_each_check_can_fail(subject):
    checks.check_all(subject)
    token = subject.account.token

    for path in (subject.inbox / "leak", subject.volume("claude") / "leak"):
        with breaks("stray token", subject):
            path.write_text(token)
        path.unlink()
    with breaks("stray token", subject):
        subject.sh("gh auth token >/tmp/leak")
    subject.sh("rm /tmp/leak")

    for path in (subject.repository / "draft", subject.volume("toolchains") / "notes"):
        with breaks("lost file", subject):
            path.write_text("")
        path.write_bytes(subject.files[path])
    with breaks("lost file", subject):
        subject.autosaved = "tool-that-no-save-has"
    subject.autosaved = None

    job = Job(subject, status=7)
    with breaks("false success", subject):
        folder = subject.workspace / subject.finish(job.start().process).output.strip()
        for name in ("exit_code", "meta.env"):
            (folder / name).write_text((folder / name).read_text().replace("7\n", "0\n"))
    with pytest.raises(Broken, match="false success"):
        Down(subject).check_success()

    with pytest.raises(Broken, match="hang"):
        subject.finish(subject.start("exec", "sleep", "600"), limit=0.1)
    with breaks("next command", subject):
        next(subject.state.glob("workspaces/*")).write_text("{")


def test_the_work_token_is_found_wherever_root_could_read_it(subject):
    checks.check_all(subject)
    token = subject.work_token
    # A layer, a tmpfs, a volume, and a bind of the host's.
    for path in ("/tmp/leak", "/dev/shm/leak", "/workspace/home/.claude/leak",
                 "/workspace/projects/leak"):
        with breaks("work token", subject):
            subject.engine.exec(subject.container, "sh", "-c", f"echo {token} >{path}")
        subject.engine.exec(subject.container, "rm", path)
    checks.check_all(subject)

    with breaks("work token", subject):
        subject.spawn("exec", "env", f"A={token}", "sh", "-c", "touch began; exec sleep 600")
        wait_until((subject.workspace / "began").exists)
    subject.reach("down")
    checks.no_token_is_astray(subject)
    with breaks("work token", subject):
        subject.write(subject.sandbox_home / "leak", token)
    (subject.sandbox_home / "leak").unlink()
    with breaks("work token", subject):
        subject.env["SANDBOX_REVEAL"] = "work/.env"


def test_work_must_be_in_its_sandbox_or_merged_or_in_a_named_file(subject):
    sandbox = scratch_work.lasting_sandbox(subject)
    merged = scratch_work.add_work(subject, sandbox)
    subject.must("scratch", "merge", sandbox)
    subject.must("exec", "--in", sandbox, "rm", merged)
    name = scratch_work.add_work(subject, sandbox)
    checks.check_all(subject)
    with breaks("lost work", subject):
        subject.must("exec", "--in", sandbox, "mv", f"{name}.more", "/tmp")
    subject.must("exec", "--in", sandbox, "mv", f"/tmp/{name}.more", ".")

    subject.give_up(subject.volume("toolchains"))
    subject.must("nuke", "--yes")
    folder = subject.state / "unmerged"
    with breaks("lost work", subject):
        unnamed = folder.rename(folder.with_name("unnamed"))
    unnamed.rename(folder)
    checks.check_all(subject)
    with breaks("lost file", subject):
        folder.rename(unnamed)


def test_an_event_that_is_missing_wrong_or_repeated_is_noticed(subject):
    scratch_work.destroy(subject, scratch_work.create(subject))
    checks.check_all(subject)
    log = log_folder(subject) / "current"
    lines = log.read_text().splitlines(True)
    assert len(lines) == 4
    for spoilt in (*([*lines, line] for line in lines),
                   *([other for other in lines if other != line] for line in lines),
                   [line.replace('"exit_code":0', '"exit_code":7') for line in lines]):
        log.write_text("".join(spoilt))
        subject.events = []
        with pytest.raises(Broken, match="events"):
            checks.each_event_is_there_once(subject)
    log.write_text("".join(lines))
    subject.events = []

    first, second, *_ = subject.read_events()
    check_reader(subject, [first, second])
    for seen in ([second], [first, first]):
        with pytest.raises(Broken, match="events"):
            check_reader(subject, seen)
    with breaks("events", subject):
        subject.refused["never.example"] = 1


def test_what_is_left_on_the_engine_or_lacks_in_a_snapshot_is_noticed(subject, image):
    snapshot = scratch_operations.Snapshot(subject)
    with pytest.raises(Broken, match="not listed"):
        snapshot.check_success()
    subject.must("exec", "--in", snapshot.id, "rm", snapshot.name)
    snapshot.run(must=True)
    with pytest.raises(Broken, match="its image lacks"):
        snapshot.check_success()
    subject.must("snapshots", "remove", snapshot.name)
    snapshot.close()

    for name in ("scratch-0123abcd", "snapshot-0123abcd"):
        subject.engine.create(f"{subject.login}-{name}", image)
        with pytest.raises(Broken, match="leftover"):
            snapshot.close()
        subject.engine.call("DELETE", f"/containers/{subject.login}-{name}", v=1)


@pytest.mark.parametrize("subject", ["redis"], indirect=True)
def test_a_service_that_has_lost_its_data_is_noticed(subject):
    checks.check_all(subject)
    with breaks("lost file", subject):
        subject.engine.exec(f"{subject.container}-service-db", "redis-cli", "flushall")
