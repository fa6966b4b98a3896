"""Plays GitHub for git and gh, in a container, so that every engine's sandboxes reach it."""
import json

from . import certificates
from .backend import start_backend
from .places import SUPPORT

HOSTS = ("github.com", "api.github.com", "uploads.github.com", "github-cloud.s3.amazonaws.com")
CREATE = """
    git init -q --bare -b main "$1"
    cd "$2"
    git --git-dir="$1" --work-tree=. add -A
    git --git-dir="$1" --work-tree=. -c user.name=Seed -c user.email=seed@example.invalid \
        commit -q --allow-empty -m 'First commit'
"""


class GitServer:
    """Anyone reads a public repository. Only its owners push, or see a private one."""

    def __init__(self, engine, name, image, folder):
        self._engine = engine
        self._name = name
        self._logins = {}
        files = {"/srv/api_backend.py": (SUPPORT / "api_backend.py").read_text(),
                 "/srv/server.pem": certificates.issue(folder, *HOSTS).read_text(),
                 "/srv/tokens": "{}", "/srv/requests": ""}
        # The image's environment suits a sandbox.
        self.address = start_backend(engine, name, image, SUPPORT / "git_backend.py", files=files,
                                     Env=["GIT_CONFIG_COUNT=0", "HOME=/root"])
        self.hosts = " ".join(f"{host}:{self.address}" for host in HOSTS)  # for SANDBOX_HOSTS

    def allow(self, account, token=None, member_of=()):
        """The token may write to the account's repositories, and to those of member_of."""
        owners = [owner.lower() for owner in (account.login, *member_of)]
        self._logins[token or account.token] = account.login, owners
        self._engine.put_files(self._name, {"/srv/tokens": json.dumps(self._logins)})

    def create(self, repository, files=None, private=False):
        """Makes OWNER/NAME, with {path: text} as the one commit on main. Returns its URL."""
        seed = f"/srv/seeds/{repository}"
        self._exec("mkdir", "-p", seed)
        if files:
            self._engine.put_files(self._name,
                                   {f"{seed}/{path}": text for path, text in files.items()})
        self._exec("sh", "-ec", CREATE, "sh", self._folder(repository), seed)
        if private:
            self._exec("touch", f"{self._folder(repository)}/private")
        return f"https://github.com/{repository}.git"

    def git(self, repository, *arguments):
        """Runs git in the server's copy of OWNER/NAME, and returns its output."""
        return self._exec("git", "-C", self._folder(repository), *arguments).strip()

    @property
    def requests(self):
        """The method, path, login, status and deed of each request so far."""
        return [json.loads(line) for line in self._exec("cat", "/srv/requests").splitlines()]

    @property
    def deeds(self):
        """What the API has changed so far, such as "createIssue OWNER/NAME"."""
        return [request["deed"] for request in self.requests if request["deed"]]

    def _folder(self, repository):
        return f"/srv/git/{repository}.git"

    def _exec(self, *command):
        result = self._engine.exec(self._name, *command)
        assert result.returncode == 0, result
        return result.stdout
