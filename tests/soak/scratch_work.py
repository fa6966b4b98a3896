"""Work in scratch sandboxes, and the check that none of it is lost."""
import re
import secrets
from pathlib import Path

from .subject import Broken

# A piece of work is a file whose one line names it. $0 is committed, and $0.more is not.
MAKE = 'echo "made $0" >$0; git add $0; git commit -qm $0; echo "made $0.more" >$0.more'


def new_name():
    return f"work-{secrets.token_hex(4)}"


def pieces(name):
    return [name, f"{name}.more"]


def line_of(piece):
    return f"made {piece}\n"


def create(subject, *flags):
    return subject.must("scratch", "create", *flags, "project").strip()


def lasting_sandbox(subject):
    subject.scratch = subject.scratch or create(subject)
    return subject.scratch


def add_work(subject, sandbox):
    subject.must("exec", "--in", sandbox, "sh", "-ec", MAKE, name := new_name())
    subject.work.update(dict.fromkeys(pieces(name), sandbox))
    return name


def sandbox_with_work(subject):
    if lasting_sandbox(subject) not in subject.work.values():
        add_work(subject, subject.scratch)
    return subject.scratch


def lacking_in(subject, sandbox, wanted):
    """Those of the pieces that a command in the sandbox cannot read."""
    output = subject.finish(subject.start("exec", "--in", sandbox, "cat", *wanted)).output
    return [piece for piece in wanted if line_of(piece) not in output]


def _named_files(subject):
    """What a command printed or an event names, and the patch in each finished run's folder."""
    events = subject.read_events()
    said = subject.said() + "".join(f" {path} " for event in events
                                    for path in event.get("unmerged_work", ()))
    paths = {*map(Path, re.findall(r"""/[^\s"']+\.(?:patch|tar)\b""", said)),
             *(subject.inbox / "headless-runs" / event["id"] / "changes.patch"
               for event in events if event["type"] == "run.finished" and event["scratch_id"])}
    return [path for path in paths if path.is_file()]


def _hand_over(subject, missing, path):
    """Work that has reached the host is from then on a file of the user's like any other."""
    content = path.read_text(errors="replace") if path.is_file() else ""
    for piece in [piece for piece in missing if line_of(piece) in content]:
        subject.keep(path)
        del subject.work[piece]
        missing.remove(piece)


def _lost(subject):
    """It looks in the order in which work moves, since a killed command's job may still move it."""
    missing = [piece for sandbox in set(subject.work.values()) for piece in lacking_in(
        subject, sandbox, [piece for piece in subject.work if subject.work[piece] == sandbox])]
    for piece in list(missing):
        _hand_over(subject, missing, subject.repository / piece)
    for path in _named_files(subject) if missing else ():
        _hand_over(subject, missing, path)
    return missing


def no_work_is_lost(subject):
    if missing := subject.lasting(lambda: _lost(subject)):
        raise Broken("lost work", f"{missing} of {subject.work[missing[0]]} is neither there, nor "
                                  "merged, nor in a file that was named")


def states(subject):
    return {row["id"]: row["state"] for row in subject.must_json("scratch", "list", "--json")}


def destroy(subject, *sandboxes):
    """The user gives their work up."""
    subject.work = {piece: id for piece, id in subject.work.items() if id not in sandboxes}
    if sandboxes:
        subject.must("scratch", "destroy", "--force", "--if-exists", *sandboxes)


def _ids_on_engine(subject):
    names = [row["Names"][0] for row in subject.containers()]
    names += [path.name for path in (subject.engine_root / "volumes").glob(f"{subject.login}*")]
    return {found[1] for name in names if (found := re.search(r"-scratch-(\w+)", name))}


def clear_others(subject, pooled=0):
    """What a fault has left must be listed, and go with `destroy`. A pool's are not listed."""
    def left():
        destroy(subject, *(id for id, state in states(subject).items()
                           if id != subject.scratch and state not in ("creating", "removing")))
        others = _ids_on_engine(subject) - {subject.scratch}
        return others if len(others) > pooled else None
    if others := subject.lasting(left):
        raise Broken("leftover", f"the engine still has parts of {sorted(others)}")
