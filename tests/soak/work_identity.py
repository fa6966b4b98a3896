"""Made-up work credentials on the host, and where to search for them inside."""
import os
import re
import secrets
from contextlib import suppress
from pathlib import Path

from support.repositories import git, make_repository

VARIABLES = ("GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN", "NPM_TOKEN",
             "AWS_SECRET_ACCESS_KEY")
# Relative to the world's root. A sandbox mounts oss and projects.
FILES = {
    "home/.netrc": "machine github.com login work password {}\n",
    "home/.git-credentials": "https://work:{}@github.com\n",
    "home/.gitconfig": "[http]\nextraheader = Authorization: Bearer {}\n",
    "home/.config/gh/hosts.yml": "github.com:\n    oauth_token: {}\n",
    "home/.npmrc": "//npm.example.test/:_authToken={}\n",
    "home/.aws/credentials": "[default]\naws_secret_access_key = {}\n",
    "home/.ssh/id_ed25519": "{}\n",
    "home/.bashrc": "export GITHUB_TOKEN={}\n",
    "oss/.envrc": "export GH_TOKEN={}\n",
    "projects/work/.envrc": "export GH_TOKEN={}\n",
    "projects/work/.env": "PORT=3000\nGITHUB_TOKEN={}\n",
}
# The image is searched by its layers, and the rest is the kernel's.
NOT_SEARCHED = re.compile(r"/$|/(proc|sys)(/|$)|/dev($|/(?!shm))")


def plant(world):
    """Returns the token that each of them has."""
    token = f"ghp_{secrets.token_hex(18)}"
    work = make_repository(world, world.root / "projects/work")
    git(world, work, "remote", "add", "origin", f"https://{token}@github.com/acme/work")
    for path, text in FILES.items():
        world.write(world.root / path, text.format(token))
    world.env.update(dict.fromkeys(VARIABLES, token))
    world.gh.log_in(world.add_account("_corp", token=token))
    world.gh.log_in(world.account)
    return token


def _mounts_and_processes(container):
    """Paths that lead through the container's own mounts, so they show what root inside reads."""
    init = Path(f"/proc/{container['State']['Pid']}")
    with suppress(OSError):
        # It may have ended, and left its number to another.
        if container["Id"] not in (init / "cgroup").read_text():
            return []
        targets = {line.split()[4] for line in (init / "mountinfo").read_text().splitlines()}
        targets = {target for target in targets if not NOT_SEARCHED.match(target)}
        return [*(f"{init}/root{target}" for target in targets
                  if not any(target.startswith(f"{outer}/") for outer in targets)),
                *(f"{init}/root/proc/{pid}/{name}" for pid in os.listdir(init / "root/proc")
                  if pid.isdigit() for name in ("environ", "cmdline"))]
    return []


def views(containers):
    """Where to search running containers. No command runs inside for this, since that would repair
    the sandbox first."""
    return [path for container in containers for path in _mounts_and_processes(container)]


def is_view(path):
    return path.parts[1] == "proc"


def is_inside(world, path):
    """The workspace counts even while no container shows it, but for the file that is hidden."""
    return world.root not in path.parents or (world.workspace in path.parents
                                              and path != world.workspace / ".envrc")
