"""Ways to look at a world that many tests share."""
import json


def doctor(world, **options):
    """Returns doctor's checks by name, with its layout under "layout"."""
    report = world.json("doctor", "--json", **options)
    return {"layout": report["layout"], **{check["name"]: check for check in report["checks"]}}


def inspect(world):
    """The engine's description of the world's container, or None."""
    return world.engine.container(world.container)


def on_engine(world):
    """The names of the world's containers, volumes and image tags."""
    engine = world.engine
    names = [name.lstrip("/") for found in engine.containers() for name in found["Names"] or []]
    names += [volume["Name"] for volume in engine.volumes()]
    names += [tag.removeprefix("docker.io/") for tag in engine.tags()]
    return {name for name in names if name.startswith(world.login)}


def files_in(*folders):
    """{path: bytes} of each regular file, and {path: None} of all else."""
    return {path: path.read_bytes() if path.is_file() else None
            for folder in folders for path in folder.rglob("*")}


def token_inside(world, **options):
    return world.sh("gh auth token", **options)


def assert_says(result, *parts):
    """Each part is on stderr."""
    for part in parts:
        assert str(part) in result.stderr, f"{part!r} is not in:\n{result.stderr}"


def succeeding(world, *attempts, sudo=True):
    """Those of the shell commands that work inside."""
    script = "".join(f"if ({attempt}) 2>/dev/null; then echo {number}; fi\n"
                     for number, attempt in enumerate(attempts))
    numbers = world.run("exec", *["sudo"] * sudo, "bash", "-c", script).stdout.split()
    return [attempts[int(number)] for number in numbers]


def walls_not_holding(world):
    result = world.run("verify", "--json", status=None)
    states = {wall["name"]: wall["state"] for wall in json.loads(result.stdout)["walls"]}
    names = {name for name in states if states[name] != "holds"}
    assert result.returncode == ("broken" in states.values())
    assert world.account.token not in result.stdout + result.stderr
    return names
