"""Faults that come while commands run, or an autosave is being written."""
import os
import secrets
import signal
import time
from contextlib import contextmanager, suppress

from support.connections import processes_for
from support.wait import wait_until

from . import tricks
from .at_requests import NETWORKS, TRANSPORTS
from .checks import USE_GATE, check_all, next_command_works, service_has_its_data
from .jobs import Job
from .processes import send
from .scratch_work import sandbox_with_work
from .subject import Broken, Setup

PAGE = 4096


def any_setup(trial, networks=NETWORKS, **more):
    return Setup(trial.random.choice(networks), trial.random.choice(TRANSPORTS), **more)


def _add_tool(subject):
    name = f"tool-{secrets.token_hex(4)}"
    subject.keep(subject.write(subject.sandbox_home / "bin" / name, "#!/bin/sh\n"))
    return name


@contextmanager
def runs(trial, subject, sandbox=None):
    """Runs that are half way, or just ending, or just starting."""
    moment = trial.random.choice(["held", "held", "ending", "starting"])
    trial.describe(subject.setup, f"runs are {moment}")
    jobs = [Job(subject, command, status, held=moment != "starting", sandbox=sandbox).start()
            for command, status in [("run-headless", 0), ("run-headless", 7), ("exec", 0)]]
    for job in jobs if moment != "starting" else ():
        job.await_hold()
    for job in jobs if moment == "ending" else ():
        job.release()
    time.sleep(trial.random.uniform(0, 0.015))
    yield
    for job in jobs:
        job.release()
    for job in jobs:
        subject.finish(job.process)


@contextmanager
def autosave(trial, subject):
    """A save that supersedes an earlier one, caught as its draft appears."""
    trial.describe(subject.setup, "an autosave is under way")
    name = _add_tool(subject)
    subject.must("save")
    subject.autosaved, name = name, _add_tool(subject)
    process = subject.start("save")
    draft = subject.inbox / f".autosave-draft-{subject.login}"
    while not draft.exists() and process.poll() is None:
        time.sleep(0.0002)
    yield
    if subject.finish(process).returncode == 0:
        subject.autosaved = name


def _strike_during_work(trial, subject, strike):
    with trial.random.choice([runs, runs, autosave])(trial, subject):
        if strike():
            trial.land()


@contextmanager
def _killer(subject, name):
    """As the kernel would, for want of memory: the engine learns of it only afterwards."""
    init = os.pidfd_open(subject.engine.container(name)["State"]["Pid"])
    try:
        yield lambda: signal.pidfd_send_signal(init, signal.SIGKILL) or True
    finally:
        os.close(init)


def _kill(trial, setup, container_of):
    with trial.borrow(setup, "up") as subject:
        with _killer(subject, container_of(subject)) as kill:
            _strike_during_work(trial, subject, kill)
        check_all(subject)


def container(trial):
    _kill(trial, any_setup(trial), lambda subject: subject.container)


def gate(trial):
    _kill(trial, any_setup(trial, ["allowlist"]), lambda subject: subject.gate)


def scratch_container(trial):
    with trial.borrow(any_setup(trial, role="warm"), "up") as subject:
        sandbox = sandbox_with_work(subject)
        suffix = trial.random.choice(["", "", "-gate"]) * (subject.setup.network != "open")
        trial.describe(subject.setup, f"the scratch sandbox{suffix} is killed")
        with _killer(subject, f"{subject.login}-scratch-{sandbox}{suffix}") as kill, \
                runs(trial, subject, sandbox):
            kill()
            trial.land()
        check_all(subject)
        subject.must("exec", "--in", sandbox, "sh", "-c", USE_GATE)


def service(trial):
    """After a service's own death, the user is the one to ask for it again."""
    setup = any_setup(trial, role=trial.random.choice(["redis", "redis", "postgres"]))
    with trial.borrow(setup, "up") as subject:
        suffix, first = trial.random.choice([("", ("exec", "true")),
                                             ("-service-db", ("up", "--no-attach")),
                                             ("-service-db", ("services", "restart", "db"))])
        trial.describe(setup, f"with {setup.role}, the sandbox{suffix} is killed before {first[0]}")
        service_has_its_data(subject)
        with _killer(subject, subject.container + suffix) as kill:
            _strike_during_work(trial, subject, kill)
        check_all(subject, lambda _: (subject.must(*first), next_command_works(subject)))


@contextmanager
def _connected(trial):
    """A world whose commands share a connection, and the processes that keep those."""
    setup = Setup(trial.random.choice(NETWORKS), "engine", role="warm")
    with trial.borrow(setup, "up") as subject:
        subject.must(*Job(subject).arguments)
        of_gate = setup.network != "open" and trial.random.random() < 0.3
        trial.describe(setup, "the gate's connection" if of_gate else "the shared connection")
        yield subject, processes_for(subject, subject.gate if of_gate else subject.container)


def connection(trial):
    with _connected(trial) as (subject, keepers):
        number = trial.random.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGTERM])
        trial.describe(subject.setup, f"its process gets {number.name}")
        _strike_during_work(trial, subject, lambda: send(keepers, number))
        check_all(subject)


def connection_cut(trial):
    with _connected(trial) as (subject, keepers):
        streams = [stream for stream in list(subject.to_engine.streams) if stream.pid in keepers]
        _strike_during_work(trial, subject, lambda: [stream.cut() for stream in streams])
        check_all(subject)


def connection_stop(trial):
    """Commands must not wait for a process that is stopped, and its runs go on when it does."""
    with _connected(trial) as (subject, keepers):
        number = trial.random.choice([signal.SIGCONT, signal.SIGKILL])
        trial.describe(subject.setup, f"its process is stopped, and then gets {number.name}")
        job = Job(subject, trial.random.choice(["run-headless", "exec"]), held=True).start()
        job.await_hold()
        try:
            if send(keepers, signal.SIGSTOP):
                trial.land()
            job.release()
            next_command_works(subject)
        finally:
            send(keepers, number)
        subject.finish(job.process)
        check_all(subject)


def restart(trial):
    how = trial.random.choice(["TERM", "KILL"])
    with trial.borrow(any_setup(trial), "up") as subject:
        trial.describe(subject.setup, f"the engine gets {how}")
        subject.up()  # an earlier restart stopped the worlds that were idle, too
        _strike_during_work(trial, subject, lambda: subject.engine.restart(how) or True)
        check_all(subject)


def pause(trial):
    with trial.borrow(any_setup(trial), "up") as subject:
        first = trial.random.choice([("save",), ("up", "--no-attach"), ("down",), ("exec", "true")])
        trial.describe(subject.setup, f"the container is paused before {first[0]}")
        subject.engine.call("POST", f"/containers/{subject.container}/pause")
        trial.land()
        check_all(subject, lambda _: (subject.must(*first), next_command_works(subject)))


def supervisor(trial):
    with trial.borrow(any_setup(trial), "up") as subject:
        job = Job(subject, trial.random.choice(["run-headless", "exec"]), held=True).start()
        trial.describe(subject.setup, f"the supervisor of {job.command} is killed")
        job.await_hold()
        find = f"pgrep -of '{job.name[:-1]}[{job.name[-1]}]'"
        subject.must("exec", "sh", "-c", f"sudo kill -9 $(ps -o ppid= -p $({find}))")
        trial.land()
        subject.finish(job.process)
        try:
            wait_until(lambda: not subject.must("exec", "sh", "-c", f"{find} || true"), timeout=10)
        except AssertionError:
            raise Broken("next command", "the lost run's processes live on") from None
        check_all(subject)


def stall_run(trial):
    """A run that is only silent for as long is not given up on."""
    with trial.borrow(Setup(trial.random.choice(NETWORKS), "engine"), "up") as subject:
        command, passed = trial.random.choice(["run-headless", "exec"]), trial.random.random()
        trial.describe(subject.setup, f"the stream of {command} stalls in mid-run")
        silent, job = Job(subject, command, held=True).start(), Job(subject, command)
        silent.await_hold()
        subject.retire_connections()
        subject.to_engine.arm("POST /exec/ID/start #1",
                              tricks.stall(trial.land, 0.2 + 0.7 * passed, len(job.output)))
        subject.finish(job.start().process)
        subject.to_engine.arm()
        time.sleep(15)
        silent.release()
        if subject.finish(silent.process).returncode:
            raise Broken("next command", "a silent run was taken for a stalled one")
        check_all(subject)


def _fill(folder, spare_pages):
    with (folder / "ballast").open("wb", buffering=0) as ballast:
        with suppress(OSError):
            while True:
                ballast.write(bytes(64 * PAGE))
        ballast.truncate(max(0, ballast.tell() - spare_pages * PAGE))


def _work_on_full_disk(trial, subject, fill):
    """Each of these may fail, but not in silence."""
    work = trial.random.choice(["held runs", "runs", "save", "save", "down", "up"])
    trial.describe(subject.setup, f"during {work}")
    if work == "held runs":
        with runs(trial, subject):
            fill()
        return
    if work == "up":
        subject.reach("down")
    elif work != "runs":
        subject.autosaved = _add_tool(subject)
        subject.must("save")
    name = _add_tool(subject)
    fill()
    arguments = {"runs": Job(subject).arguments, "up": ("up", "--no-attach")}.get(work, (work,))
    process = subject.finish(subject.start(*arguments))
    if work in ("save", "down") and process.returncode == 0 and "failed" not in process.output:
        subject.autosaved = name


def disk(trial):
    with trial.borrow(any_setup(trial, small_disks=True), "up") as subject:
        which, spare = trial.random.choice(sorted(subject.disks)), trial.random.randrange(7)
        trial.describe(subject.setup, f"the {which} disk has {spare} pages left")
        _work_on_full_disk(trial, subject, lambda: _fill(subject.disks[which], spare))
        trial.land()
        (subject.disks[which] / "ballast").unlink()
        check_all(subject)


def race(trial):
    state = trial.random.choice(["fresh", "down", "up"])
    with trial.borrow(any_setup(trial), state) as subject:
        callers = [("down",)] * trial.random.randint(1, 6) + [("up", "--no-attach")] * 8
        while len(callers) < 32:
            callers.append(Job(subject, trial.random.choice(["run-headless", "exec"]),
                               trial.random.choice([0, 0, 7])).arguments)
        trial.random.shuffle(callers)
        trial.describe(subject.setup, f"32 callers, {callers.count(('down',))} of them down, "
                                      f"from {state}")
        processes = [subject.start(*arguments) for arguments in callers]
        trial.land()
        for process in processes:
            job = subject.jobs.get(subject.finish(process).args[-1])
            # A down may end a run, but is no reason for anything else to fail.
            if process.returncode not in ((job.status, 125) if job else (0,)):
                raise Broken("next command", f"{process.args[1]} exited with {process.returncode}")
        check_all(subject)
