"""One test's machine: a home, a workspace, a GitHub account and the real binary."""
import json
import os
import secrets
import shutil
import subprocess
from contextlib import ExitStack

from .casefs import ignoring_case
from .gh import Gh
from .github import GitHub
from .places import BINARY, CHECKOUT, provided
from .run import remove_named, scratch_folder
from .terminal import Terminal
from .traits import traits

# An `up` may have to build the image's later steps on a busy machine.
TIMEOUT = 180
# A rootless Docker compares all of an image's files after each step of a build.
ROOTLESS_TIMEOUT = 900


class World:
    """Whatever has a name that starts with self.login is removed from the engine at the end."""

    def __init__(self, engine, run, transport=None):
        unique = secrets.token_hex(3)
        self.engine = engine
        self.transport = transport
        self.login = f"{run}-{unique}"
        self.container = f"{self.login}-sandbox"
        self.image = f"{self.login}/sandbox:v1"
        self.binary = BINARY
        self.ignores_case = False
        self._user = {}
        self._lay_out(scratch_folder(run) / unique)
        self.github = GitHub()
        self.account = self.github.add_account(self.login, name="Test Account")
        self.gh = Gh(self.root / "bin")
        self.gh.log_in(self.account)
        self.env = self._environment()
        self._cleanup = ExitStack()
        self._cleanup.callback(shutil.rmtree, self.root, ignore_errors=True)
        self._cleanup.callback(remove_named, engine, self.login)
        self._cleanup.callback(self.github.close)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    def at_end(self, function, *arguments, **options):
        self._cleanup.callback(function, *arguments, **options)

    def _lay_out(self, root):
        self.root = root
        self.home = root / "home"
        self.workspace = root / "oss"
        self.sandbox_home = self.workspace / ".sandbox-home"
        self.inbox = self.workspace / "learnings-inbox"
        self.state = self.home / ".local/state/sandbox"
        self.settings_file = self.home / ".config/sandbox/mounts.env"
        for folder in (self.home, self.workspace, root / "bin", root / "tmp"):
            folder.mkdir(parents=True)
        (root / "run").mkdir(mode=0o700)

    def _environment(self):
        return {
            "PATH": f"{self.root}/bin:/usr/bin:/bin", "LANG": "C.UTF-8", "TERM": "xterm",
            "HOME": self.home, "USER": self.login, "LOGNAME": self.login,
            "TMPDIR": self.root / "tmp", "XDG_RUNTIME_DIR": self.root / "run",
            "XDG_CONFIG_HOME": self.home / ".config", "XDG_CACHE_HOME": self.home / ".cache",
            "XDG_STATE_HOME": self.home / ".local/state",
            "XDG_DATA_HOME": self.home / ".local/share",
            "DOCKER_HOST": self.engine.host,
            "SANDBOX_WORKSPACE": self.workspace,
            "SANDBOX_GITHUB_API": self.github.url,
            "SANDBOX_BASE_IMAGE": provided("SANDBOX_BASE_IMAGE"),
            "SANDBOX_CA_FILE": provided("SANDBOX_CA_FILE"),
            "SANDBOX_TRANSPORT": self.transport,
        }

    def process_options(self, env=None, **options):
        """What subprocess needs to start a program in this world. None in env unsets a name."""
        merged = {**self.env, **(env or {})}
        return {"env": {name: str(value) for name, value in merged.items() if value is not None},
                "cwd": self.workspace, **self._user, **options}

    def host(self, *argv, status=0, **options):
        """Runs a program on the host, and asserts its exit status unless that is None."""
        defaults = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True,
                    "timeout": ROOTLESS_TIMEOUT if traits()["rootless"] else TIMEOUT,
                    "start_new_session": True}
        if "input" not in options:
            defaults["stdin"] = subprocess.DEVNULL
        result = subprocess.run(argv, **self.process_options(**{**defaults, **options}))
        assert status in (None, result.returncode), (
            f"{argv} exited with {result.returncode}, not {status}\n"
            f"stdout: {(result.stdout or '')[-4000:]}\nstderr: {(result.stderr or '')[-4000:]}")
        return result

    def run(self, *arguments, **options):
        return self.host(self.binary, *arguments, **options)

    def json(self, *arguments, **options):
        return json.loads(self.run(*arguments, **options).stdout)

    def up(self, *arguments, **options):
        return self.run("up", "--no-attach", *arguments, **options)

    def sh(self, script, **options):
        """Runs a script inside through `sandbox exec`, and returns its output, stripped."""
        return self.run("exec", "bash", "-ec", script, **options).stdout.strip()

    def spawn(self, *arguments, **options):
        """Starts the binary in the background. It is killed at the end of the test."""
        defaults = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE,
                    "stderr": subprocess.PIPE, "text": True, "start_new_session": True}
        process = self._cleanup.enter_context(subprocess.Popen(
            [self.binary, *arguments], **self.process_options(**{**defaults, **options})))
        self._cleanup.callback(process.kill)
        return process

    def terminal(self, *arguments, program=None, **options):
        """Starts the binary, or another program, on a terminal of the given rows and columns."""
        terminal = Terminal([program or self.binary, *arguments],
                            **self.process_options(**options))
        self._cleanup.callback(terminal.close)
        return terminal

    def write(self, path, text):
        """Writes a file of this world's user. A relative path is in the workspace."""
        path = self.workspace / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        self._own(path, *(folder for folder in path.parents if self.root in folder.parents))
        return path

    def add_account(self, suffix, **members):
        """Another GitHub account, such as "-work" or "_corp". gh does not know it yet."""
        return self.github.add_account(self.login + suffix, **members)

    def remove_gh(self):
        """Leaves the host with no gh, and so with no token. The instance keeps its name."""
        self.gh.program.unlink()
        self.env.update(PATH=self.root / "bin", SANDBOX_LOGIN=self.login)

    def use_real_gh(self):
        """Replaces the stand-in with the machine's gh, logged in as self.account."""
        self.gh.program.unlink()
        self.gh.program.symlink_to(shutil.which("gh"))
        self.write(self.home / ".config/gh/config.yml", 'version: "1"\n')
        self.write(self.home / ".config/gh/hosts.yml",
                   f"github.com:\n    user: {self.login}\n    oauth_token: {self.account.token}\n")

    def become(self, uid, gid):
        """From now on, programs run as this user, who may use the engine. It takes root."""
        if self.binary == BINARY:
            self.binary = self.root / "bin/sandbox"
            shutil.copy(BINARY, self.binary)
        self._user = {"user": uid, "group": gid,
                      "extra_groups": [os.stat(self.engine.socket).st_gid]}
        self._own(self.root, *self.root.rglob("*"))

    def ignore_case(self):
        """From now on, all of its files lie on a disk that ignores case, as on a Mac."""
        self._cleanup.enter_context(ignoring_case(self.root))
        # Unwinding is in reverse, and a container would keep the disk busy.
        self._cleanup.callback(remove_named, self.engine, self.login)
        self.ignores_case = True

    def use_checkout(self, name="sandbox"):
        """From now on, the binary runs from a checkout in the workspace, which is returned."""
        checkout = self.workspace / name
        (checkout / "build").mkdir(parents=True)
        for file in ("Dockerfile", "mounts.env", "build/sandbox"):
            shutil.copy(CHECKOUT / file, checkout / file)
        self.binary = checkout / "build/sandbox"
        self._own(checkout, *checkout.rglob("*"))
        return checkout

    def _own(self, *paths):
        for path in paths if self._user else ():
            os.lchown(path, self._user["user"], self._user["group"])
