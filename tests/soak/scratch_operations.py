"""The commands for scratch sandboxes, snapshots and pools that faults are aimed at."""
import json
import re
from pathlib import Path

from support.records import all_runs

from . import mcp
from .checks import next_command_works
from .jobs import ScratchJob
from .operations import Operation
from .scratch_work import (add_work, clear_others, create, lacking_in, lasting_sandbox, line_of,
                           new_name, pieces, states)
from .subject import Broken


class OnScratch(Operation):
    role = "warm"

    def again(self, subject):
        self.run(must=True)
        self.check_success()
        next_command_works(subject)

    def close(self):
        clear_others(self.subject)

    def lacks(self, sandbox, name):
        missing = lacking_in(self.subject, sandbox, pieces(name))
        return missing and f"{sandbox} lacks {missing}"


class NamedCreate(OnScratch):
    def __init__(self, subject):
        super().__init__(subject)
        self.name = new_name()
        self.arguments = ("scratch", "create", "--name", self.name, "project")

    def undone(self):
        named = [row["id"] for row in self.subject.must_json("scratch", "list", "--json")
                 if row["name"] == self.name and row["state"] != "abandoned"]
        if named != self.output.split():
            return f"it printed {self.output!r}, and the name belongs to {named}"
        add_work(self.subject, named[0])


class ScratchRun(OnScratch):
    """With a name, so the same command again must not run it twice."""

    def __init__(self, subject):
        super().__init__(subject)
        self.job = ScratchJob(subject)
        self.arguments, self.folder = self.job.arguments, subject.repository

    def _runs_that_began(self):
        return [folder for folder in all_runs(self.subject)
                if self.job.name in (folder / "command.txt").read_text()
                and (folder / "stdout.log").stat().st_size]

    def finish(self, process, limit):
        succeeded = super().finish(process, limit)
        # It prints only once the work is there.
        for folder in self._runs_that_began():
            sandbox = re.search(r"SCRATCH_ID=(\w+)", (folder / "meta.env").read_text())[1]
            self.subject.work.update(dict.fromkeys(pieces(self.job.name), sandbox))
        return succeeded

    def again(self, subject):
        """The name keeps the status of a run that was lost."""
        if self.run().returncode not in (0, 125) or len(self._runs_that_began()) > 1:
            raise Broken("next command", "a named run failed, or ran twice")
        next_command_works(subject)


class Removal(OnScratch):
    """Of a sandbox with work in it."""

    def __init__(self, subject):
        super().__init__(subject)
        self.id = create(subject)
        self.name = add_work(subject, self.id)

    def undone(self):
        return f"{self.id} is still there" if self.id in states(self.subject) else None


class Destroy(Removal):
    def __init__(self, subject):
        super().__init__(subject)
        subject.must("scratch", "merge", self.id)
        self.arguments = ("scratch", "destroy", "--if-exists", self.id)

    def again(self, subject):
        subject.lasting(lambda: states(subject).get(self.id) == "removing")
        super().again(subject)


class NukeWithWork(Removal):
    role, starts, ends = "nuked", "any", "fresh"
    arguments = ("nuke", "--yes")

    def __init__(self, subject):
        super().__init__(subject)
        subject.give_up(subject.volume("toolchains"))

    def again(self, subject):
        self.run(must=True)
        self.check_success()
        subject.state_now = self.ends


class McpCall:
    """Makes an operation a call to a server of its own."""
    arguments = ("mcp",)

    def start(self):
        return mcp.begin(self.subject, self.tool, given=self.given, **self.parameters)

    def finish(self, process, limit):
        self.result = mcp.end(self.subject, process, limit)
        return self.result is not None


class McpCreate(McpCall, OnScratch):
    tool, given, parameters = "create", None, {}

    def undone(self):
        add_work(self.subject, self.result["id"])


class McpDiscard(McpCall, Removal):
    tool = "destroy"

    def __init__(self, subject):
        super().__init__(subject)
        self.given, self.parameters = self.id, {"id": self.id, "discard": True}

    def again(self, subject):
        """The call goes on without its server, so there may be nothing left to destroy."""
        self.run()
        if left := subject.lasting(self.undone):
            raise Broken("next command", left)
        next_command_works(subject)


class OnSnapshot(OnScratch):
    """The world has a sandbox, and the snapshot `base` of it with the work of subject.in_base."""
    role = "snapshot"

    def __init__(self, subject):
        super().__init__(subject)
        self.id = lasting_sandbox(subject)
        if not subject.in_base:
            # `--from` keeps the home, and drops the work.
            subject.must("exec", "--in", self.id, "sh", "-c", "echo built >~/built")
            subject.in_base = add_work(subject, self.id)
            subject.must("snapshots", "create", self.id, "base")

    def is_from_base(self, sandbox):
        return self.subject.must("exec", "--in", sandbox, "sh", "-c", "cat ~/built") == "built\n"

    def snapshots(self):
        return {row["name"]: row["image"]
                for row in self.subject.must_json("snapshots", "list", "--json")}

    def _leftovers(self):
        subject, listed = self.subject, self.snapshots()
        for name in set(listed) - {"base"}:
            subject.must("snapshots", "remove", name)
        # To list its images, the engine would add up the layers of them all.
        tags = json.loads((subject.engine_root / "image/overlay2/repositories.json").read_text())
        return [*{*tags["Repositories"][f"{subject.login}/sandbox-snapshot"]} - {listed["base"]},
                *(row["Names"] for row in subject.containers() if "-snapshot-" in row["Names"][0])]

    def close(self):
        super().close()
        if left := self.subject.lasting(self._leftovers):
            raise Broken("leftover", f"the engine still has {left}")


class Snapshot(OnSnapshot):
    def __init__(self, subject):
        super().__init__(subject)
        self.name = add_work(subject, self.id)
        self.arguments = ("snapshots", "create", self.id, self.name)

    def undone(self):
        if not (tag := self.snapshots().get(self.name)):
            return "it is not listed"
        layer = Path(self.subject.engine.image(tag)["GraphDriver"]["Data"]["UpperDir"])
        for piece in pieces(self.name):
            path = layer / "workspace/project" / piece
            if not path.is_file() or path.read_text() != line_of(piece):
                return f"its image lacks {piece}"

    def again(self, subject):
        process = self.run()
        if process.returncode and "already" not in process.notes:
            raise Broken("next command", f"snapshots create exited with {process.returncode}")
        self.check_success()
        next_command_works(subject)

    def close(self):
        if self.name in self.snapshots():
            self.check_success()
        super().close()


class CreateFrom(OnSnapshot):
    arguments = ("scratch", "create", "--from", "base", "project")

    def undone(self):
        return None if self.is_from_base(self.output.strip()) else "it lacks the snapshot's files"


class Fork(OnSnapshot):
    def __init__(self, subject):
        super().__init__(subject)
        self.name = add_work(subject, self.id)
        self.arguments = ("scratch", "fork", self.id)

    def undone(self):
        return self.lacks(self.output.strip(), self.name)


class McpFork(McpCall, Fork):
    tool = "fork"

    def __init__(self, subject):
        super().__init__(subject)
        self.given, self.parameters = self.id, {"id": self.id}

    def undone(self):
        return self.lacks(self.result["id"], self.name)


class Restore(OnSnapshot):
    def __init__(self, subject):
        super().__init__(subject)
        self.name = add_work(subject, self.id)
        self.arguments = ("scratch", "restore", self.id, "base")

    def undone(self):
        if not self.lacks(self.id, self.name):
            return "it still has the later work"
        return self.lacks(self.id, self.subject.in_base)

    def close(self):
        was_restored = self.lacks(self.id, self.name)
        if was_restored and not any(event["type"] == "scratch.restored"
                                    for event in self.subject.read_events()[self.events_before:]):
            raise Broken("events", f"{self.id} has no scratch.restored")
        super().close()


class OnPool(OnSnapshot):
    role, size_before, size = "pool", 1, 1

    def __init__(self, subject):
        super().__init__(subject)
        subject.must("pool", "set", "base", str(self.size_before))
        self.arguments = ("pool", "set", "base", str(self.size))

    def undone(self):
        ready = sum(row["ready"] for row in self.subject.must_json("pool", "list", "--json"))
        return None if ready == self.size else f"the pool has {ready} ready"

    def close(self):
        self.subject.must("pool", "set", "base", str(self.size))
        if left := OnPool.undone(self):
            raise Broken("next command", left)
        clear_others(self.subject, pooled=self.size)


class FillPool(OnPool):
    size_before = 0


class EmptyPool(OnPool):
    size = 0


class Claim(OnPool):
    def __init__(self, subject):
        super().__init__(subject)
        self.arguments = CreateFrom.arguments
        self.handed_out = set()

    def undone(self):
        if (sandbox := self.output.strip()) in self.handed_out:
            return f"{sandbox} was handed out before"
        self.handed_out.add(sandbox)
        # The filling that follows must leave it alone.
        add_work(self.subject, sandbox)
        return None if self.is_from_base(sandbox) else "it lacks the snapshot's files"


SCRATCH = {"create --name": NamedCreate, "run --scratch": ScratchRun, "destroy": Destroy,
           "nuke with work": NukeWithWork}
MCP = {"mcp create": McpCreate, "mcp discard": McpDiscard, "mcp fork": McpFork}
SNAPSHOTS = {"snapshot": Snapshot, "create --from": CreateFrom}
FORKS = {"fork": Fork}
RESTORES = {"restore": Restore}
POOLS = {"fill a pool": FillPool, "empty a pool": EmptyPool, "claim": Claim}
