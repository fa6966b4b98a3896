"""Every kind of fault."""
from collections import namedtuple

from . import at_requests, during_work

# share: how many a full run has. lane: faults that mostly wait run all at once, beside the others.
Kind = namedtuple("Kind", "inflict share lane", defaults=["busy"])

KINDS = {
    "kill": Kind(at_requests.kill, 600),
    "kill-amid": Kind(at_requests.kill_amid, 50),
    "cut": Kind(at_requests.cut, 50),
    "garble": Kind(at_requests.garble, 80),
    "stall": Kind(at_requests.stall, 24, "waiting"),
    "stall-build": Kind(at_requests.stall_build, 1, "waiting"),
    "github": Kind(at_requests.github, 24),
    "github-stall": Kind(at_requests.github_stall, 6, "waiting"),
    "container": Kind(during_work.container, 40),
    "gate": Kind(during_work.gate, 24),
    "supervisor": Kind(during_work.supervisor, 12),
    "pause": Kind(during_work.pause, 12),
    "disk": Kind(during_work.disk, 80),
    "restart": Kind(during_work.restart, 8, "own engine"),
    "race": Kind(during_work.race, 8),
}
