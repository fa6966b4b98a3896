"""Commands for the sandbox that leave proof of how far they came."""
import secrets
import shlex

from support.wait import wait_until

from . import scratch_work

LINES = 2000
SCRIPT = 'echo >>"$0.began"; seq {lines}; {hold} echo "$0"; : >"$0.ended"; exit {status}'
HOLD = 'until [ -e "$0.go" ]; do sleep 0.01; done;'


class Job:
    """A held job waits, half way, for release(). In a scratch sandbox, its marks are in the home,
    where they are no work."""

    def __init__(self, subject, command="run-headless", status=0, held=False, named=False,
                 sandbox=None):
        self.subject, self.command, self.status = subject, command, status
        self.name, self.folder = f"job-{secrets.token_hex(4)}", subject.workspace
        self.output = "".join(f"{line + 1}\n" for line in range(LINES)) + f"{self.name}\n"
        script = SCRIPT.format(lines=LINES, hold=HOLD if held else "", status=status)
        flags = ("--name", self.name) if named else ()
        if sandbox:
            script, flags = f"cd; {script}", (*flags, "--in", sandbox)
            self.folder = subject.volume(f"scratch-{sandbox}-workspace") / "home"
        self.line = shlex.join(["sh", "-c", script, self.name])
        self.arguments = (command, *flags, "sh", "-c", script, self.name)
        subject.jobs[self.name] = self

    def mark(self, suffix):
        return self.folder / f"{self.name}.{suffix}"

    def remove_marks(self):
        for suffix in ("began", "go", "ended"):
            self.mark(suffix).unlink(missing_ok=True)

    def start(self):
        self.process = self.subject.start(*self.arguments)
        return self

    def await_hold(self):
        wait_until(lambda: self.mark("began").exists() or self.process.poll() is not None,
                   f"the start of {self.name}")

    def release(self):
        self.mark("go").touch()

    def reached_its_end(self):
        return self.mark("ended").exists()

    def why_no_success(self, output):
        """None if the job truly succeeded, and this is all that it printed."""
        if self.status:
            return f"it exits with {self.status}"
        if not self.reached_its_end():
            return "it never reached its end"
        return None if output == self.output else f"{len(output)} bytes of output are not its own"


class ScratchJob(Job):
    """Its sandbox goes with it, so its proof is the work in its patch."""

    def __init__(self, subject):
        super().__init__(subject)
        self.arguments = ("run-headless", "--scratch", "--name", self.name, "sh", "-ec",
                          f"{scratch_work.MAKE}; seq {LINES}; echo $0", self.name)

    def reached_its_end(self):
        return any(scratch_work.line_of(f"{self.name}.more") in path.read_text()
                   for path in self.subject.inbox.glob("headless-runs/*/changes.patch"))
