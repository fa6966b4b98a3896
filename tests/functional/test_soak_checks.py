"""Each check of tests/soak passes on a sound world, and fails when its promise is broken."""
import os
from contextlib import contextmanager

import pytest

from soak import checks
from soak.jobs import Job
from soak.operations import Down
from soak.subject import Broken, Setup, Subject

pytestmark = [pytest.mark.root, pytest.mark.once]


@pytest.fixture
def subject(engine, image, transport):
    if engine.call("GET", "/info").get("Driver") != "overlay2" or not engine.socket:
        pytest.skip("the soak reads the files of a local Docker")
    with Subject(engine, os.environ["SANDBOX_TEST_RUN"], Setup("open", transport)) as subject:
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
