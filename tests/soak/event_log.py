"""The check that the log has each event once."""
from collections import Counter

from support.records import all_runs

from .subject import Broken

ONCE = ("run.started", "run.finished", "scratch.created", "scratch.destroyed")


def _of_runs(subject, finished, events):
    ends = {event["id"]: event["exit_code"] for event in events if event["type"] == "run.finished"}
    starts = {event["id"] for event in events if event["type"] == "run.started"}
    for folder in finished:
        status = int((folder / "exit_code").read_text())
        if folder.name not in starts:
            yield f"{folder.name} has no run.started"
        if ends.get(folder.name) != status:
            yield f"{folder.name} ended with {status}, and its event with {ends.get(folder.name)}"


def _of_sandboxes(subject, events):
    made, gone = ({event["id"] for event in events if event["type"] == f"scratch.{what}"}
                  for what in ("created", "destroyed"))
    phases = subject.records("scratch", "phase")
    for id in sorted({id for id in phases if phases[id] == "ready"} - made | gone - made):
        yield f"{id} has no scratch.created"
    for id in sorted(made - gone - set(phases)):
        yield f"{id} has no scratch.destroyed"


def _flaws(subject):
    finished = [folder for folder in all_runs(subject) if (folder / "exit_code").exists()]
    events = subject.read_events()
    counts = Counter((event["type"], event["id"]) for event in events if event["type"] in ONCE)
    refusals = Counter()
    for event in events:
        refusals[event.get("host")] += event.get("count", 0)
    return [*(f"{key} is there {count} times" for key, count in counts.items() if count > 1),
            *_of_runs(subject, finished, events), *_of_sandboxes(subject, events),
            *(f"{host} was refused {count} times, and the log has {refusals[host]}"
              for host, count in subject.refused.items() if refusals[host] != count)]


def each_event_is_there_once(subject):
    if flaws := subject.lasting(lambda: _flaws(subject)):
        raise Broken("events", "; ".join(flaws))
