"""Faults at one request to the engine or to GitHub."""
import signal
import threading

from . import scratch_operations, tricks
from .checks import check_all, next_command_works
from .operations import FOR_GITHUB, LIFECYCLE, SERVICES, WITH_RUNS
from .processes import send
from .subject import Setup

NETWORKS = ("open", "allowlist")
TRANSPORTS = ("socket", "engine")
SWEPT = [(name, network) for name in LIFECYCLE for network in NETWORKS]
FAMILIES = {"scratch": scratch_operations.SCRATCH, "snapshot": scratch_operations.SNAPSHOTS,
            "fork": scratch_operations.FORKS, "restore": scratch_operations.RESTORES,
            "pool": scratch_operations.POOLS, "mcp-request": scratch_operations.MCP,
            "service-request": SERVICES}
OPERATIONS = {name: operation for family in (WITH_RUNS, FOR_GITHUB, *FAMILIES.values())
              for name, operation in family.items()}
BUILD = "POST /build #1"
BUILD_LIMIT = 15 * 60 + 60


def _borrow(trial, name, setup):
    return trial.borrow(setup._replace(role=OPERATIONS[name].role), OPERATIONS[name].starts)


def survey(trial, name, network):
    """{request: the size of its reply} in a run with no fault. The engine's transport makes every
    request that the socket does, and more."""
    def measure():
        with _borrow(trial, name, Setup(network, "engine")) as subject:
            operation = OPERATIONS[name](subject)
            subject.retire_connections()
            subject.to_engine.arm()
            operation.run(must=True)
            seen = dict(subject.to_engine.seen)
            operation.check_success()
            subject.state_now = operation.ends
            check_all(subject, lambda _: None)
            operation.close()
            return {request: seen[request].received for request in sorted(seen)}
    return trial.once((name, network), measure)


def _setup_for(trial, network, request):
    return Setup(network, "engine" if "/exec" in request else trial.random.choice(TRANSPORTS))


def _inflict(trial, name, setup, request, make_trick, proxy="to_engine", limit=None,
             kills_asker=False):
    """make_trick gets a function that kills the command, and one that only notes the blow. A
    command leaves some steps to a job that outlives it, which kills_asker ends too."""
    with _borrow(trial, name, setup) as subject:
        operation = OPERATIONS[name](subject)
        started, whole_group = threading.Event(), trial.random.random() < 0.5

        def kill():
            started.wait()
            if process.poll() is None:
                asker = [subject.to_engine.seen[request].pid] if kills_asker else []
                send([*asker, -process.pid if whole_group else process.pid], signal.SIGKILL)

        subject.retire_connections()
        getattr(subject, proxy).arm(request, make_trick(kill, trial.land))
        process = operation.start()
        started.set()
        succeeded = operation.finish(process, limit or operation.limit)
        getattr(subject, proxy).arm()
        if process.returncode == -signal.SIGKILL:
            trial.land()
        if succeeded:
            operation.check_success()
        check_all(subject, trial.random.choice([operation.again, next_command_works]))
        operation.close()


def sweep(trial):
    """The index of each kill there is: before and after every request of every command."""
    counts = trial.in_parallel(lambda pair: 2 * len(survey(trial, *pair)), SWEPT)
    return [place * len(SWEPT) + column
            for column, count in enumerate(counts) for place in range(count)]


def kill(trial):
    place, column = divmod(trial.index, len(SWEPT))
    name, network = SWEPT[column]
    points = trial.shuffled([(request, when) for request in survey(trial, name, network)
                             for when in (tricks.before, tricks.after)])
    request, when = points[place % len(points)]
    setup = _setup_for(trial, network, request)
    trial.describe(setup, f"{name} is killed {when.__name__} {request}")
    _inflict(trial, name, setup, request, lambda kill, _: when(kill))


def _aim(trial, names, wanted=lambda request: True):
    name, network = trial.random.choice(list(names)), trial.random.choice(NETWORKS)
    sizes = survey(trial, name, network)
    requests = [request for request in sizes if wanted(request)]
    # Most requests only look. Those that change something, or stream, are worth more faults.
    request, = trial.random.choices(requests, [1 if "GET" in each else 4 for each in requests])
    return name, _setup_for(trial, network, request), request, sizes[request]


def kill_amid(trial):
    name, setup, request, _ = _aim(
        trial, [*LIFECYCLE, "nuke --all"],
        lambda request: not request.startswith(("GET", "POST /volumes/create")))
    delay = trial.random.uniform(0, 0.03)
    trial.describe(setup, f"{name} is killed {delay * 1000:.0f} ms into {request}")
    _inflict(trial, name, setup, request, lambda kill, _: tricks.amid(kill, delay))


def _spoil(trial, how, name, setup, request, size, **options):
    fraction = trial.random.choice([0, trial.random.random(), trial.random.random()]) * 0.95

    def make_trick(_, land):
        detail, trick = tricks.garble(land, fraction, size, trial.random) if how == "garble" else (
            f"a {how} at {fraction:.0%}", getattr(tricks, how)(land, fraction, size))
        trial.describe(setup, f"{name} gets {detail} for {request}")
        return trick
    _inflict(trial, name, setup, request, make_trick, **options)


def at_any_request(trial):
    """For the commands of one family: mostly a kill, and else a spoilt reply."""
    name, setup, request, size = _aim(trial, FAMILIES[trial.kind])
    how = trial.random.choice([tricks.before, tricks.after, tricks.after, "cut", "garble"])
    if isinstance(how, str):
        return _spoil(trial, how, name, setup, request, size)
    kills_asker = trial.random.random() < 0.5
    trial.describe(setup, f"{name} is killed{', with its job,' * kills_asker} {how.__name__} "
                          f"{request}")
    _inflict(trial, name, setup, request, lambda kill, _: how(kill), kills_asker=kills_asker)


def cut(trial):
    _spoil(trial, "cut", *_aim(trial, WITH_RUNS))


def garble(trial):
    _spoil(trial, "garble", *_aim(trial, WITH_RUNS))


def stall(trial):
    _spoil(trial, "stall", *_aim(trial, WITH_RUNS, lambda request: "/build " not in request))


def stall_build(trial):
    _spoil(trial, "stall", "rebuild", Setup("open", "socket"), BUILD, 0, limit=BUILD_LIMIT)


def _github(trial, how):
    setup = Setup(trial.random.choice(NETWORKS), trial.random.choice(TRANSPORTS))
    name = trial.random.choice(list(FOR_GITHUB))
    _spoil(trial, how, name, setup, "GET /user #1", 0, proxy="to_github")


def github(trial):
    _github(trial, trial.random.choice(["cut", "garble", "garble"]))


def github_stall(trial):
    _github(trial, "stall")
