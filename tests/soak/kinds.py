"""Every kind of fault."""
from collections import namedtuple

from . import at_requests, during_work, of_daemons

# share: how many a full run has, but of kill, which it has all of.
# lane: faults that mostly wait run all at once, beside the others.
# is_costly: it first needs a snapshot or a database, so a short run leaves it out.
Kind = namedtuple("Kind", "inflict share lane is_costly", defaults=["busy", False])

KINDS = {
    "kill": Kind(at_requests.kill, 700),
    "kill-amid": Kind(at_requests.kill_amid, 60),
    "cut": Kind(at_requests.cut, 40),
    "garble": Kind(at_requests.garble, 70),
    "stall": Kind(at_requests.stall, 15, "waiting"),
    "stall-run": Kind(during_work.stall_run, 4, "waiting"),
    "stall-build": Kind(at_requests.stall_build, 1, "waiting"),
    "github": Kind(at_requests.github, 20),
    "github-stall": Kind(at_requests.github_stall, 4, "waiting"),
    "container": Kind(during_work.container, 40),
    "gate": Kind(during_work.gate, 20),
    "supervisor": Kind(during_work.supervisor, 8),
    "pause": Kind(during_work.pause, 8),
    "disk": Kind(during_work.disk, 70),
    "restart": Kind(during_work.restart, 6, "own engine"),
    "race": Kind(during_work.race, 6),
    "connection": Kind(during_work.connection, 200),
    "connection-cut": Kind(during_work.connection_cut, 130),
    "connection-stop": Kind(during_work.connection_stop, 40),
    "named-run": Kind(of_daemons.named_run, 220),
    "events": Kind(of_daemons.events, 180),
    "mcp": Kind(of_daemons.mcp_server, 200),
    "mcp-request": Kind(at_requests.at_any_request, 30, is_costly=True),
    "scratch": Kind(at_requests.at_any_request, 60),
    "scratch-container": Kind(during_work.scratch_container, 30),
    "snapshot": Kind(at_requests.at_any_request, 30, is_costly=True),
    "fork": Kind(at_requests.at_any_request, 25, is_costly=True),
    "restore": Kind(at_requests.at_any_request, 25, is_costly=True),
    "pool": Kind(at_requests.at_any_request, 40, is_costly=True),
    "service": Kind(during_work.service, 30, is_costly=True),
    "service-request": Kind(at_requests.at_any_request, 40, is_costly=True),
}
