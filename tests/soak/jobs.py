"""Commands for the sandbox that leave proof of how far they came."""
import secrets

from support.wait import wait_until

LINES = 2000
SCRIPT = 'echo >>"$0.began"; seq {lines}; {hold} echo "$0"; : >"$0.ended"; exit {status}'
HOLD = 'until [ -e "$0.go" ]; do sleep 0.01; done;'


class Job:
    """A held job waits, half way, for release()."""

    def __init__(self, subject, command="run-headless", status=0, held=False):
        self.subject, self.command, self.status = subject, command, status
        self.name = f"job-{secrets.token_hex(4)}"
        self.output = "".join(f"{line + 1}\n" for line in range(LINES)) + f"{self.name}\n"
        script = SCRIPT.format(lines=LINES, hold=HOLD if held else "", status=status)
        self.arguments = (command, "sh", "-c", script, self.name)
        subject.jobs[self.name] = self

    def mark(self, suffix):
        return self.subject.workspace / f"{self.name}.{suffix}"

    def start(self):
        self.process = self.subject.start(*self.arguments)
        return self

    def await_hold(self):
        wait_until(lambda: self.mark("began").exists() or self.process.poll() is not None,
                   f"the start of {self.name}")

    def release(self):
        self.mark("go").touch()

    def why_no_success(self, output):
        """None if the job truly succeeded, and this is all that it printed."""
        if self.status:
            return f"it exits with {self.status}"
        if not self.mark("ended").exists():
            return "it never reached its end"
        return None if output == self.output else f"{len(output)} bytes of output are not its own"
