"""Every kind of fault."""
from collections import namedtuple

from . import at_requests, during_work

# share: how many a full run has, but of kill, which it has all of.
# lane: faults that mostly wait run all at once, beside the others.
Kind = namedtuple("Kind", "inflict share lane", defaults=["busy"])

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
}
