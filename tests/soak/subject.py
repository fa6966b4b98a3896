"""A world that takes one fault after another, and what is known about it meanwhile."""
import json
import os
import secrets
import shutil
import signal
import subprocess
import time
from collections import namedtuple
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

from support.logins import access_token, claude_login, log_in
from support.repositories import make_repository
from support.world import World

from . import databases, work_identity
from .saboteur import Saboteur

# Above the product's longest limit but a build's, with room for a busy machine.
HANG_LIMIT = 400
# A role keeps apart the worlds that have something costly to make, such as a snapshot or a service.
# No fault takes a warm one down, so a cheap fault need not start it first.
Setup = namedtuple("Setup", "network transport small_disks role", defaults=[False, None])


class Stopped(Exception):
    """The soak was told to end."""


class Broken(AssertionError):
    """One of the promises does not hold."""

    def __init__(self, promise, detail):
        super().__init__(f"{promise}: {detail}")
        self.promise = promise


class Subject(World):
    """files has what the user must not lose; work, the scratch sandbox of each piece of work; jobs,
    each command that was given to a sandbox; events, the log as far as it was read."""
    # How long a killed command's job may take to finish what it had begun.
    job_limit = 60

    def __init__(self, engine, run, setup, binary=None, image=None):
        super().__init__(engine, run, setup.transport)
        self.setup, self.binary = setup, binary or self.binary
        self.gate = f"{self.container}-gate"
        self.engine_root = Path(engine.call("GET", "/info")["DockerRootDir"])
        self.files, self.jobs, self.judged, self.transcript = {}, {}, set(), []
        self.autosaved, self.scratch, self.state_now, self.disks = None, None, "fresh", {}
        self.work, self.in_base, self.events, self.refused, self.count = {}, None, [], {}, 0
        self.is_stopped = False
        if setup.small_disks:
            self._mount_small_disks()
        self.secrets = [("gh", self.account.token),
                        ("claude", access_token(log_in(self, "claude", claude_login())))]
        self._interpose()
        self.env.update(SANDBOX_NETWORK=setup.network, SANDBOX_LOGIN=self.login)
        self.repository = make_repository(self, "project", untracked={"draft": "unsaved\n"})
        self.keep(*(path for path in self.repository.iterdir() if path.is_file()))
        self.work_token = work_identity.plant(self)
        if setup.role in databases.PORTS:
            self.env["SANDBOX_SERVICE_DB"] = databases.setting(self, image, setup.role)

    def _mount_small_disks(self):
        self.inbox = self.env["SANDBOX_INBOX_DIR"] = self.root / "inbox"
        self.disks = {"workspace": self.workspace, "inbox": self.inbox, "state": self.state.parent}
        for folder in self.disks.values():
            folder.mkdir(parents=True, exist_ok=True)
            subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m,mode=755", "soak", folder],
                           check=True)
            self._cleanup.callback(subprocess.run, ["umount", "--lazy", folder])

    def _interpose(self):
        github = ("127.0.0.1", urlsplit(self.github.url).port)
        self.to_engine = self._cleanup.enter_context(
            Saboteur(str(self.root / "run/engine"), self.engine.socket, self.login))
        self.to_github = self._cleanup.enter_context(
            Saboteur(("127.0.0.1", 0), github, self.login))
        self.env.update(DOCKER_HOST=f"unix://{self.to_engine.server_address}",
                        SANDBOX_GITHUB_API="http://%s:%d" % self.to_github.server_address)

    def retire_connections(self):
        """So that the next command opens its stream through the engine, where a fault can wait."""
        for path in self.state.glob("connections/*"):
            path.unlink(missing_ok=True)

    def volume(self, name):
        return self.engine_root / "volumes" / f"{self.login}-{name}" / "_data"

    def containers(self):
        return self.engine.call("GET", "/containers/json", all=1, filters=json.dumps(
            {"name": [self.login]}))

    def is_up(self):
        return (self.engine.container(self.container) or {}).get("State", {}).get("Running", False)

    def keep(self, *paths):
        self.files.update({path: path.read_bytes() for path in paths})

    def give_up(self, *folders):
        """The user asks for these to be removed."""
        self.files = {path: content for path, content in self.files.items()
                      if not any(folder in path.parents for folder in folders)}
        if self.inbox in folders:
            self.autosaved, self.events = None, []

    def plant(self):
        """Puts a file of the user's into each place that exists and has none."""
        for folder in (self.sandbox_home, self.inbox, self.volume("toolchains")):
            if (folder / ".gitignore").exists() or (folder.name == "_data" and folder.exists()):
                if folder / "notes" not in self.files:
                    self.keep(self.write(folder / "notes", secrets.token_hex(8)))

    def start(self, *arguments, stdin=subprocess.DEVNULL, **options):
        if self.is_stopped:
            raise Stopped
        process = subprocess.Popen([self.binary, *arguments], **self.process_options(
            stdin=stdin, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
            start_new_session=True, errors="replace", **options))
        self.transcript.append(process)
        return process

    def finish(self, process, limit=HANG_LIMIT):
        """Adds output and notes to the process, and returns it."""
        try:
            process.output, process.notes = process.communicate(timeout=limit)
        except subprocess.TimeoutExpired:
            raise Broken("hang", f"{process.args[1:]} took more than {limit} s") from None
        return process

    def must(self, *arguments):
        """A command that has every reason to work."""
        process = self.finish(self.start(*arguments))
        if process.returncode:
            raise Broken("next command", f"{arguments[:2]} exited with {process.returncode}")
        return process.output

    def must_json(self, *arguments):
        return json.loads(self.must(*arguments))

    def said(self):
        return "\n".join(getattr(process, stream, "") for process in self.transcript
                         for stream in ("output", "notes"))

    def lasting(self, find_flaw):
        """What find_flaw() still returns once a killed command's job has had its time."""
        deadline, pause = time.monotonic() + self.job_limit, 0.05
        while (flaw := find_flaw()) and time.monotonic() < deadline:
            time.sleep(pause)
            pause = min(2 * pause, 2)
        return flaw

    def events_after(self, seen):
        lines = self.must("events", *(["--since", seen[-1]["cursor"]] if seen else []))
        return [json.loads(line) for line in lines.splitlines()]

    def read_events(self):
        self.events += self.events_after(self.events)
        return self.events

    def records(self, kind, key):
        """{name: that key's value} of the host's records of a kind."""
        found = {}
        for path in self.state.glob(f"{kind}/*.json"):
            with suppress(FileNotFoundError):
                found[path.stem] = json.loads(path.read_text()).get(key)
        return found

    def reach(self, state):
        """fresh (nothing on the engine), down, stopped, up or any."""
        state = self.state_now if state == "any" else state
        if state == self.state_now:
            pass
        elif state == "fresh":
            self.give_up(self.volume("toolchains"))
            self.must("nuke", "--yes")
        else:
            if self.state_now == "fresh" or (state != "down" and self.state_now != "up"):
                self.must("up", "--no-attach")
            if state == "down":
                self.must("down")
            elif state == "stopped":
                self.engine.call("POST", f"/containers/{self.container}/stop")
        self.state_now = state
        self.plant()

    def tidy(self):
        """Between faults. It drops old records, which would make each check slower."""
        for folder in sorted(self.inbox.glob("headless-runs/2*"))[:-2]:
            self.give_up(folder)
            shutil.rmtree(folder)
        for job in self.jobs.values():
            job.remove_marks()
        self.jobs, self.transcript, self.refused = {}, [], {}

    def story(self):
        steps = (f"    $ {' '.join(map(str, process.args[1:]))[:70]!r} -> {process.poll()}\n"
                 + "".join(f"        {line[:300]!a}\n"
                           for line in getattr(process, "notes", "").splitlines()[-3:])
                 for process in self.transcript)
        return "".join([*dict.fromkeys(steps)][-40:])

    def kill_commands(self):
        for process in self.transcript:
            if process.poll() is None:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)

    def __exit__(self, *details):
        self.kill_commands()
        super().__exit__(*details)
