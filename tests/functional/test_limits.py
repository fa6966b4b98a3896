"""Input far past a limit is refused by name, in less memory than it would take to hold it."""
import resource
import sys

import pytest

from support.places import BINARY

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")

DOUBLINGS = "".join(f"V{n + 1}=$V{n}$V{n}\n" for n in range(60))
SETTINGS = {
    "limit of 2000 settings": "A=1\n" * 60000,
    "limit of 32768 bytes": f"V0=x\n{DOUBLINGS}SANDBOX_GIT_NAME=$V60\n",
    "nested more than 8 deep": "SANDBOX_GIT_NAME=" + "${A:-" * 40000 + "}" * 40000,
    "16 words": f"SANDBOX_BLOCK=\"'{'git ' * 100}'\"",
}


def cap():
    """The processor's time too, so that a refusal that is not quick ends in a signal."""
    resource.setrlimit(resource.RLIMIT_AS, (256 << 20, 256 << 20))
    resource.setrlimit(resource.RLIMIT_CPU, (5, 5))


def refusal(world, *arguments, status=2, **options):
    """Always from the ordinary build: ASan needs far more address space."""
    said = world.host(BINARY, *arguments, status=status, preexec_fn=cap, **options).stderr
    assert len(said) < 1000
    return said


def huge(path, start=""):
    """It takes no room on the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        file.write(start)
        file.truncate(4 << 30)
    return path


def test_settings(bare_world):
    for limit, text in SETTINGS.items():
        bare_world.write(bare_world.settings_file, text)
        assert limit in refusal(bare_world, "runs", "list")


def test_files(bare_world):
    world, file = bare_world, huge(bare_world.root / "huge")
    assert "262144" in refusal(world, "runs", "list", env={"SANDBOX_CONFIG": file})
    assert "4194304" in refusal(world, "up", env={"SANDBOX_CA_FILE": file})
    assert "4096" in refusal(world, "volumes", "export", "--credentials", "--passphrase-file",
                             file, world.root / "export", env={"SANDBOX_LOGIN": world.login})
    huge(world.home / ".docker/config.json", "{")
    assert "8388608" in refusal(world, "list", env={"DOCKER_HOST": None}, status=1)


def test_arguments_and_variables(bare_world):
    world, long = bare_world, "x" * 100000
    assert "2048" in refusal(world, "exec", "--workdir", long, "true")
    assert "512" in refusal(world, "exec", "--block", f"git {long}", "true")
    assert "64" in refusal(world, "up", *(f"-p{port}" for port in range(20000, 30000)))
    assert "32768" in refusal(world, "runs", "list", env={"SANDBOX_ALLOW": "a.test " * 10000})
    assert "token" in refusal(world, "up", env={"GH_TOKEN": long}, status=None)
    assert long not in [request.token for request in world.github.requests]


def test_a_workspace_with_too_much_to_protect(bare_world):
    for number in range(3100):
        bare_world.write(f"{number}.pem", "")
    assert "3000" in refusal(bare_world, "up", env={"SANDBOX_HIDE": "*.pem"}, status=77)
