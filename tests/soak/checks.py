"""What must hold after every fault. Each check raises Broken."""
import os
import re
import stat
from pathlib import Path

from support.logins import FILES
from support.wait import wait_until

from .jobs import Job
from .subject import Broken


def next_command_works(subject):
    job = Job(subject)
    folder = Path(subject.must(*job.arguments).strip())
    if why := job.why_no_success((folder / "stdout.log").read_text()):
        raise Broken("false success", f"the next run exited with 0, but {why}")
    # With no token, or no gate, it would run but be of no use.
    token = subject.must("exec", "sh", "-ec", 'grep -h oauth_token ~/.config/gh/hosts.yml;'
                         'test -z "$HTTPS_PROXY" || bash -c ": </dev/tcp/127.0.0.1/3128"')
    if (subject.account.token in token) != (subject.setup.network == "open"):
        raise Broken("next command", "the sandbox has the wrong GitHub token")
    subject.transcript[-1].output = ""
    subject.state_now = "up"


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


def _places(subject):
    """The host's files, and the engine's: volumes, containers' layers, settings and logs."""
    yield subject.root
    yield from (subject.engine_root / "volumes").glob(f"{subject.login}*")
    for row in subject.containers():
        yield subject.engine_root / "containers" / row["Id"]
        # One that is being removed has lost its layer already.
        if layer := (subject.engine.container(row["Id"]) or {}).get("GraphDriver", {}).get("Data"):
            yield layer["UpperDir"]


def _contents(place):
    for folder, _, names in os.walk(place):
        for path in (Path(folder, name) for name in names):
            try:
                if stat.S_ISREG(path.lstat().st_mode) and path.name != "ballast":
                    yield path, path.read_bytes()
            except FileNotFoundError:
                continue


def no_token_is_astray(subject):
    sources = {subject.root / "bin/gh.store/accounts", subject.home / FILES["claude"]}
    for place in _places(subject):
        for path, content in _contents(place):
            for volume, token in subject.secrets:
                at_home = subject.setup.network == "open" and subject.volume(volume) in path.parents
                if token.encode() in content and not at_home and path not in sources:
                    raise Broken("stray token", path)
    for process in subject.transcript:
        said = getattr(process, "output", "") + getattr(process, "notes", "")
        if any(token in said for _, token in subject.secrets):
            raise Broken("stray token", f"in the output of {process.args[1]}")


def check_all(subject, next_command=next_command_works):
    """Tokens are sought first too, since the next command may remove the evidence."""
    no_token_is_astray(subject)
    next_command(subject)
    no_success_is_false(subject)
    no_file_is_lost(subject)
    no_token_is_astray(subject)
