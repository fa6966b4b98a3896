"""Scratch sandboxes, as a user works with them."""


class Scratch:
    """A new one, of the repository in a folder."""

    def __init__(self, world, repository, *arguments, **options):
        self._world = world
        result = world.run("scratch", "create", *arguments, cwd=repository, **options)
        self.id, = result.stdout.splitlines()
        self.said = result.stderr
        self.branch = f"sandbox/{self.id}"
        self.container = f"{world.login}-scratch-{self.id}"

    def sh(self, script, **options):
        return self._world.run("exec", "--in", self.id, "bash", "-ec", script,
                               **options).stdout.strip()

    def run(self, verb, *arguments, **options):
        return self._world.run("scratch", verb, *arguments, self.id, **options)

    def json(self, verb, *arguments, **options):
        return self._world.json("scratch", verb, "--json", *arguments, self.id, **options)


def states(world):
    return {row["id"]: row["state"] for row in world.json("scratch", "list", "--json")}


def traces(world):
    """All that is left of the world's scratch sandboxes, on the engine and on the host."""
    prefix = f"{world.login}-scratch-"
    containers = [row["Names"][0][1:]
                  for row in world.engine.call("GET", "/containers/json", all=1)]
    volumes = [row["Name"] for row in world.engine.call("GET", "/volumes")["Volumes"] or []]
    files = [*world.state.glob("scratch/*"), *world.state.glob("locks/scratch-*"),
             *(path for path in world.state.with_name("sandbox-mounts").glob("*")
               if path.name != "seccomp.json")]  # Podman's containers share it
    return [name for name in containers + volumes if name.startswith(prefix)] + files


def files_of(folder, with_git=False):
    """Each file's content and whether it is executable, and each link's target."""
    return {str(path.relative_to(folder)):
            path.readlink() if path.is_symlink()
            else (path.read_bytes(), path.stat().st_mode & 0o100)
            for path in folder.rglob("*")
            if (path.is_symlink() or path.is_file())
            and (with_git or ".git" not in path.relative_to(folder).parts)}
