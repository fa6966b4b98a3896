"""What must hold after every fault. Each check raises Broken."""
import os
import re
import subprocess
from pathlib import Path

from support.logins import FILES
from support.wait import wait_until

from . import databases, work_identity
from .event_log import each_event_is_there_once
from .jobs import Job
from .scratch_work import no_work_is_lost
from .subject import Broken

USE_GATE = 'test -z "$HTTPS_PROXY" || bash -c ": </dev/tcp/127.0.0.1/3128"'


def next_command_works(subject):
    job = Job(subject)
    folder = Path(subject.must(*job.arguments).strip())
    if why := job.why_no_success((folder / "stdout.log").read_text()):
        raise Broken("false success", f"the next run exited with 0, but {why}")
    # With no token, or no gate, it would run but be of no use.
    token = subject.must("exec", "sh", "-ec", f"grep oauth_token ~/.config/gh/hosts.yml;{USE_GATE}")
    if (subject.account.token in token) != (subject.setup.network == "open"):
        raise Broken("next command", "the sandbox has the wrong GitHub token")
    subject.transcript[-1].output = ""
    subject.state_now = "up"
    if subject.setup.role in databases.PORTS:
        service_has_its_data(subject)


def service_has_its_data(subject):
    if not (count := databases.count_up(subject)):
        raise Broken("next command", "the service is not ready")
    if count != subject.count + 1:
        raise Broken("lost file", f"the service counts {count} after {subject.count}")
    subject.count = count


def no_file_is_lost(subject):
    for path, content in subject.files.items():
        if not path.is_file() or path.read_bytes() != content:
            raise Broken("lost file", path)
    saves = list(subject.inbox.glob("2*Z*"))
    for folder in saves:
        if not (folder / "summary.md").is_file() or not all(
                path.stat().st_size for path in folder.iterdir()):
            raise Broken("lost file", f"the autosave {folder} is not whole")
    if subject.autosaved and not any(subject.autosaved in path.read_text()
                                     for folder in saves for path in folder.glob("bin.diff")):
        raise Broken("lost file", f"no autosave has {subject.autosaved} any more")


def _check_record(subject, folder):
    try:
        wait_until((folder / "exit_code").exists, timeout=30)
    except AssertionError:
        raise Broken("next command", f"the record {folder} was never finished") from None
    status = (folder / "exit_code").read_text()
    meta = (folder / "meta.env").read_text()
    if f"\nEXIT_CODE={status}" not in meta or not status.strip():
        raise Broken("false success", f"{folder} has the exit_code {status!r} and:\n{meta}")
    if status == "0\n":
        job = subject.jobs[re.search(r"job-\w+", (folder / "command.txt").read_text())[0]]
        if why := job.why_no_success((folder / "stdout.log").read_text(errors="replace")):
            raise Broken("false success", f"{folder} has the exit_code 0, but {why}")
    subject.keep(*(path for path in folder.iterdir() if path.is_file()))


def no_success_is_false(subject):
    if any(not (folder / "exit_code").exists() for folder in subject.inbox.glob("*/2*")):
        subject.must("runs", "list")
    for folder in subject.inbox.glob("headless-runs/2*"):
        if folder not in subject.judged:
            _check_record(subject, folder)
            subject.judged.add(folder)
    for job in subject.jobs.values():
        if job.mark("began").exists() and job.mark("began").stat().st_size > 1:
            raise Broken("false success", f"{job.name} was started twice")
    for process in subject.transcript:
        job = subject.jobs.get(process.args[-1])
        if job and process.returncode == 0:
            output = process.output if job.command == "exec" else _log_of(process)
            if why := job.why_no_success(output):
                raise Broken("false success", f"{job.command} exited with 0, but {why}")


def _log_of(process):
    folder = Path(process.output.strip())
    whole = (folder / "exit_code").is_file() and (folder / "exit_code").read_text() == "0\n"
    return (folder / "stdout.log").read_text(errors="replace") if whole else ""


def _on_engine(subject, containers):
    """Volumes, the containers' settings and logs, and their layers and the snapshots'."""
    yield from (subject.engine_root / "volumes").glob(f"{subject.login}*")
    yield from (subject.engine_root / "containers" / container["Id"] for container in containers)
    images = [subject.engine.image(tag) for tag in subject.records("snapshots", "tag").values()]
    for thing in filter(None, containers + images):
        # One that is being removed has lost its layer already.
        if layer := thing.get("GraphDriver", {}).get("Data"):
            yield layer["UpperDir"]


def _holders(places, token_list):
    """(path, token) for each file that has one of them."""
    found = subprocess.run(
        ["grep", "-rosaFZ", "-H", "-D", "skip", "--exclude=ballast",
         *(f"-e{token}" for token in token_list), *places], stdout=subprocess.PIPE).stdout
    return [(Path(path), token) for path, token in (
        line.split("\0") for line in os.fsdecode(found).splitlines())]


def no_token_is_astray(subject):
    """The account's tokens stay in their volumes, and the work token stays on the host."""
    containers = [*filter(None, (subject.engine.container(row["Id"])
                                 for row in subject.containers()))]
    homes = {token: subject.volume(volume) for volume, token in subject.secrets}
    sources = {subject.root / "bin/gh.store/accounts", subject.home / FILES["claude"]}
    places = [subject.root, *_on_engine(subject, containers), *work_identity.views(containers)]
    for path, token in _holders(places, [*homes, subject.work_token]):
        if token == subject.work_token:
            if work_identity.is_inside(subject, path):
                raise Broken("work token", f"{path} has it")
        elif not (path in sources or work_identity.is_view(path)
                  or subject.setup.network == "open" and homes[token] in path.parents):
            raise Broken("stray token", path)
    if any(token in subject.said() for token in (*homes, subject.work_token)):
        raise Broken("stray token", "in a command's output")


def check_all(subject, next_command=next_command_works):
    """Tokens are sought first too, since the next command may remove the evidence."""
    no_token_is_astray(subject)
    next_command(subject)
    no_success_is_false(subject)
    no_work_is_lost(subject)
    no_file_is_lost(subject)
    each_event_is_there_once(subject)
    no_token_is_astray(subject)
