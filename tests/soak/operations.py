"""The commands that faults are aimed at. Each knows where it starts, and what its success means."""
import shutil

from support.repositories import git

from .checks import next_command_works, service_has_its_data
from .jobs import Job
from .scratch_work import add_work, lasting_sandbox, line_of, pieces
from .subject import HANG_LIMIT, Broken


class Operation:
    starts, ends = "up", "up"
    arguments = ()
    role, limit = None, HANG_LIMIT

    def __init__(self, subject):
        self.subject, self.folder = subject, subject.workspace
        self.events_before = len(subject.events)

    def start(self):
        return self.subject.start(*self.arguments, cwd=self.folder)

    def finish(self, process, limit):
        """Returns whether it claims success."""
        self.output = self.subject.finish(process, limit).output
        return process.returncode == 0

    def run(self, must=False):
        if not self.finish(process := self.start(), self.limit) and must:
            raise Broken("next command", f"{self.arguments[:2]} failed: {process.returncode}")
        return process

    def undone(self):
        """What is left to do, if anything."""

    def check_success(self):
        if left := self.undone():
            raise Broken("false success", f"{self.arguments[0]} exited with 0, but {left}")

    def again(self, subject):
        """As a next command."""
        self.run(must=True)
        self.check_success()
        subject.state_now = self.ends
        if self.ends == "up":
            next_command_works(subject)

    def close(self):
        """Checks what only the next command settles."""


class Up(Operation):
    starts = "down"
    arguments = ("up", "--no-attach")

    def undone(self):
        return None if self.subject.is_up() else "the container does not run"


class FirstUp(Up):
    starts = "fresh"


class UpWithNewToken(Up):
    """GitHub has to vouch for it, where a token that it vouched for before would do without."""

    def __init__(self, subject):
        super().__init__(subject)
        subject.account.token = subject.github.add_token(subject.account)
        subject.gh.log_in(subject.account)
        subject.secrets.append(("gh", subject.account.token))


class UpFromStopped(Up):
    starts = "stopped"


class Recreate(Up):
    starts = "up"
    arguments = ("up", "--no-attach", "--recreate")

    def __init__(self, subject):
        super().__init__(subject)
        self.old = subject.engine.container(subject.container)["Id"]

    def undone(self):
        return "the old one is there" if self.subject.engine.container(self.old) else (
            super().undone())


class Down(Operation):
    ends = "down"
    arguments = ("down",)

    def undone(self):
        left = [name for name in (self.subject.container, self.subject.gate)
                if self.subject.engine.container(name)]
        return left and f"{left} is still there"


class Rebuild(Operation):
    arguments = ("rebuild",)

    def undone(self):
        engine, run = self.subject.engine, self.subject.login.rpartition("-")[0]
        if not (image := engine.image(self.subject.image)):
            return "there is no image"
        # Or a nuke could remove it, and the next rebuild would take minutes.
        name = image["Id"][-12:]
        engine.call("POST", f"/images/{image['Id']}/tag", repo=f"{run}-cache", tag=name)


class Nuke(Down):
    ends = "fresh"
    arguments = ("nuke", "--yes")

    def __init__(self, subject):
        super().__init__(subject)
        subject.give_up(subject.volume("toolchains"))

    def undone(self):
        subject = self.subject
        left = [*(subject.engine_root / "volumes").glob(f"{subject.login}*")]
        left += [subject.image] if subject.engine.image(subject.image) else []
        left += [row["Names"] for row in subject.containers()]
        return left and f"{left} is still there"


class NukeAll(Nuke):
    arguments = ("nuke", "--yes", "--all")

    def __init__(self, subject):
        super().__init__(subject)
        subject.give_up(subject.sandbox_home, subject.inbox)

    def undone(self):
        left = [path for path in (self.subject.sandbox_home, self.subject.inbox) if path.exists()]
        return f"{left} is still there" if left else super().undone()


class Import(Operation):
    """The volume ends with all of its old files, or with all of the new."""
    starts = ends = "down"
    flags = ()

    def __init__(self, subject):
        super().__init__(subject)
        self.volume, self.succeeded = subject.volume("toolchains"), False
        parcel = subject.root / f"{type(self).__name__}.sbv"
        subject.give_up(self.volume)
        subject.write(subject.home / "passphrase", "correct horse\n")
        if not parcel.exists():
            self._fill("new")
            subject.must("volumes", "export", *(["--credentials"] * bool(self.flags)), *self.flags,
                         parcel)
        self._fill("old")
        self.arguments = ("volumes", "import", "--replace", *self.flags, parcel)

    def _fill(self, side):
        for folder in self.volume.glob("tool-*"):
            shutil.rmtree(folder)
        for name in "abc":
            self.subject.write(self.volume / f"tool-{side}-{name}/bin/tool", side)

    def _holds(self, side):
        tools = {path.parts[-3]: path.read_text() for path in self.volume.glob("tool-*/bin/tool")}
        return tools == {f"tool-{side}-{name}": side for name in "abc"}

    def undone(self):
        self.succeeded = True
        return None if self._holds("new") else "the volume lacks the new files"

    def close(self):
        if not self._holds("new") and (self.succeeded or not self._holds("old")):
            raise Broken("lost file", f"the volume holds {sorted(self.volume.glob('*'))}")


class ImportWithLogins(Import):
    flags = ("--passphrase-file", "../home/passphrase")


class Merge(Operation):
    """A commit and an unsaved file come back from a scratch sandbox."""
    role, limit = "merging", 10 * 60 + HANG_LIMIT

    def __init__(self, subject):
        super().__init__(subject)
        self.name = add_work(subject, lasting_sandbox(subject))
        self.arguments = ("scratch", "merge", subject.scratch)

    def undone(self):
        repository = self.subject.repository
        for path in (repository / piece for piece in pieces(self.name)):
            if not path.exists() or path.read_text() != line_of(path.name):
                return f"{path} is not there"
            self.subject.work.pop(path.name, None)
            self.subject.keep(path)
        commits = git(self.subject, repository, "log", "--format=%s").split("\n").count(self.name)
        return None if commits == 1 else f"the branch has its commit {commits} times"

    def close(self):
        self.subject.must(*self.arguments)
        if left := self.undone():
            raise Broken("lost file", left)


class MergeFromStopped(Merge):
    def __init__(self, subject):
        super().__init__(subject)
        subject.engine.call("POST", f"/containers/{subject.login}-scratch-{subject.scratch}/stop")


class Run(Operation):
    """The checks of jobs judge it."""
    command = "run-headless"

    def __init__(self, subject):
        super().__init__(subject)
        self.arguments = Job(subject, self.command).arguments

    def again(self, subject):
        next_command_works(subject)


class ColdRun(Run):
    starts = "down"


class Exec(Run):
    command = "exec"


class RestartService(Operation):
    arguments = ("services", "restart", "db")

    def undone(self):
        service_has_its_data(self.subject)


def with_service(operation, name):
    return type(operation.__name__, (operation,), {"role": name})


LIFECYCLE = {"first up": FirstUp, "up": Up, "up from stopped": UpFromStopped,
             "up --recreate": Recreate, "down": Down, "rebuild": Rebuild, "nuke": Nuke,
             "import": Import, "merge": Merge, "merge from stopped": MergeFromStopped}
WITH_RUNS = {**LIFECYCLE, "run": Run, "cold run": ColdRun, "exec": Exec,
             "nuke --all": NukeAll, "import with logins": ImportWithLogins}
FOR_GITHUB = {"up": Up, "up with a new token": UpWithNewToken}
SERVICES = {f"{name} with {service}": with_service(operation, service)
            for service in ("redis", "postgres")
            for name, operation in {"up": Up, "up --recreate": Recreate, "down": Down,
                                    "services restart": RestartService}.items()}
