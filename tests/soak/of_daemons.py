"""Faults for what a daemon or an agent relies on: names, the log of events and the MCP server."""
import json
import secrets
import signal
import time

from support.records import all_runs

from . import mcp
from .checks import check_all
from .during_work import any_setup
from .jobs import Job
from .processes import children_of, kill_command, send
from .scratch_work import line_of, new_name, sandbox_with_work
from .subject import Broken

REFUSALS = 3


def _kill_recorders(callers):
    return send(children_of(*callers), signal.SIGKILL)


def named_run(trial):
    with trial.borrow(any_setup(trial, role="warm"), "up") as subject:
        victim = trial.random.choice(["callers", "callers", "recorder"])
        held = victim == "recorder" or trial.random.random() < 0.3
        count = trial.random.randint(1, 3)
        job = Job(subject, status=trial.random.choice([0, 0, 7]), held=True, named=True)
        callers = [job.start().process for _ in range(count)]
        trial.describe(subject.setup, f"{count} callers; the {victim} killed as the run "
                                      f"{'waits' if held else 'starts'}")
        if held:
            job.await_hold()
        time.sleep(trial.random.uniform(0, 0.02))
        if (_kill_recorders(callers) if victim == "recorder"
                else [caller for caller in callers if kill_command(caller, trial.random)]):
            trial.land()
        job.release()
        later = subject.finish(job.start().process)
        for caller in callers:
            subject.finish(caller)
        if later.returncode not in (job.status, *[125] * (victim == "recorder")):
            raise Broken("next command", f"the named run exited with {later.returncode}")
        if len({process.output for process in (*callers, later)} - {""}) > 1:
            raise Broken("false success", f"{job.name} has more than one record")
        check_all(subject)


def _follow(subject, seen):
    return subject.start("events", "-f", *(["--since", seen[-1]["cursor"]] if seen else []))


def _be_refused(subject):
    """Only the sandbox's own gate hears of these."""
    host = f"h{secrets.token_hex(4)}.example"
    subject.must("exec", "sh", "-c", f"curl -s 'http://{host}/[1-{REFUSALS}]' >/dev/null || true")
    subject.refused[host] = REFUSALS


def events(trial):
    """A reader is killed while runs start and end, and another goes on from its cursor."""
    with trial.borrow(any_setup(trial, role="warm"), "up") as subject:
        kills_recorders = trial.random.random() < 0.5
        trial.describe(subject.setup, "a reader is killed" + ", and recorders" * kills_recorders)
        if subject.setup.network == "allowlist":
            _be_refused(subject)
        seen = list(subject.events)
        reader = _follow(subject, seen)
        callers = [Job(subject, status=status).start().process for status in (0, 7)]
        time.sleep(trial.random.uniform(0, 0.03))
        if kills_recorders:
            _kill_recorders(callers)
        time.sleep(trial.random.uniform(0, 0.1))
        if kill_command(reader, trial.random):
            trial.land()
        for caller in callers:
            subject.finish(caller)
        seen += map(json.loads, subject.finish(reader).output.split("\n")[:-1])
        check_all(subject)
        check_reader(subject, seen)


def check_reader(subject, seen):
    """What it saw, and what follows its cursor, must be the log as others read it."""
    rest = subject.events_after(seen)
    if seen + rest != subject.read_events()[:len(seen + rest)] or not seen + rest:
        raise Broken("events", "a reader that resumed saw another log")


def _kill_server(trial, subject, server, with_call):
    if with_call:
        send(children_of(server), signal.SIGKILL)
    kill_command(server, trial.random)
    result = mcp.end(subject, server)
    if server.returncode == -signal.SIGKILL and not server.notes.endswith("}\n"):
        trial.land()
    return result


def _during_run(trial, subject, sandbox, with_call):
    """The command goes on, and the next server has its output."""
    job = Job(subject, held=True, sandbox=sandbox)
    server = job.process = mcp.begin(subject, "run", sandbox, id=sandbox, command=job.line)
    job.await_hold()
    _kill_server(trial, subject, server, with_call)
    job.release()
    run, = [folder.name for folder in all_runs(subject)
            if job.name in (folder / "command.txt").read_text()]
    result = mcp.must(subject, "wait", sandbox, run_id=run)
    if result["exit_code"] != 0 or not result["stdout"].endswith(job.output[-2000:]):
        raise Broken("next command", f"the run ended as {result['outcome']} without its server")


def _begin_slowly(trial, subject, sandbox, tool, **arguments):
    """A server that has answered once, so that the kill comes in the call and not before it."""
    server = mcp.serve(subject, sandbox)
    mcp.ask(server, "ping")
    server.stdout.readline()
    mcp.ask(server, "tools/call", name=tool, arguments={"id": sandbox, **arguments})
    time.sleep(trial.random.uniform(0.001, 0.02))
    return server


def _during_write(trial, subject, sandbox, with_call):
    """The file keeps its old text, or has all of the new."""
    name, sizes = new_name(), {"old": 0, "new": 1 << 19}
    texts = {side: line_of(name) + "x" * size for side, size in sizes.items()}
    mcp.must(subject, "write_file", sandbox, id=sandbox, path=name, content=texts["old"])
    subject.work[name] = sandbox
    server = _begin_slowly(trial, subject, sandbox, "write_file", path=name, content=texts["new"])
    allowed = [texts["new"]] if _kill_server(trial, subject, server, with_call) else texts.values()
    if subject.lasting(lambda: subject.must("exec", "--in", sandbox, "cat", name) not in allowed):
        raise Broken("lost work", f"{name} has neither its old text nor its new")
    # So that the sandbox does not grow. A write that is still on its way may bring it back.
    del subject.work[name]
    subject.must("exec", "--in", sandbox, "rm", name)


def _during_diff(trial, subject, sandbox, with_call):
    _kill_server(trial, subject, _begin_slowly(trial, subject, sandbox, "diff"), with_call)
    files = mcp.must(subject, "diff", sandbox, id=sandbox)["files"]
    if missing := set(subject.work) - {file["path"] for file in files}:
        raise Broken("false success", f"the diff lacks {missing}")


def mcp_server(trial):
    with trial.borrow(any_setup(trial, role="warm"), "up") as subject:
        during = trial.random.choice([_during_run, _during_write, _during_diff])
        with_call = trial.random.random() < 0.3
        trial.describe(subject.setup, f"the server{' and its call' * with_call} killed "
                                      + during.__name__[1:].replace("_", " "))
        during(trial, subject, sandbox_with_work(subject), with_call)
        check_all(subject)
