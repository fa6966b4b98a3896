"""The workspace's events, as a daemon reads them."""
import json


def events(world, *arguments, **options):
    lines = world.run("events", *arguments, **options).stdout.splitlines()
    return [json.loads(line) for line in lines]


def of_type(world, kind):
    return [event for event in events(world) if event["type"] == kind]


def log_folder(world):
    folder, = world.state.glob("events/*")
    return folder


def add_filler(world, count, size=0):
    """Appends events as the product writes them, to its current file."""
    line = json.dumps({"time": "2026-01-01T00:00:00Z", "type": "run.started", "id": "filler",
                       "labels": {"pad": "x" * size}}, separators=(",", ":")) + "\n"
    with open(log_folder(world) / "current", "a") as file:
        file.write(line * count)
