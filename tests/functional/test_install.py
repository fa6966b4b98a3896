"""make install, uninstall and deb, from the build that is there. tests/packages starts afresh."""
import re
import shutil
import stat
import subprocess
from pathlib import Path

import pytest

from support.places import BINARY, CHECKOUT

pytestmark = pytest.mark.once


def make(world, *arguments):
    """In a build folder of its own, around the program under test."""
    build = world.root / "build"
    build.mkdir(exist_ok=True)
    shutil.copy(BINARY, build)
    return subprocess.run(
        ["make", "-s", "-C", CHECKOUT, f"BUILD={build}", "-o", build / "sandbox", *arguments],
        check=True, stdout=subprocess.PIPE, text=True, umask=0o077).stdout


def modes(root):
    return {str(path.relative_to(root)): stat.S_IMODE(path.stat().st_mode)
            for path in root.rglob("*") if path.is_file()}


def test_install_keeps_to_its_places_and_uninstall_takes_only_its_own(bare_world):
    world = bare_world
    places = [f"DESTDIR={world.root}/staged here", "PREFIX=/opt/my tools"]
    prefix = world.root / "staged here/opt/my tools"
    make(world, "install", *places)
    make(world, "install", *places)
    pages = ["README.md", "LICENSE", *(page.relative_to(CHECKOUT)
                                       for page in (CHECKOUT / "docs").rglob("*.md"))]
    assert modes(prefix) == {"bin/sandbox": 0o755, **dict.fromkeys([
        "share/man/man1/sandbox.1", "share/bash-completion/completions/sandbox",
        "share/zsh/site-functions/_sandbox", "share/fish/vendor_completions.d/sandbox.fish",
        *(f"share/doc/sandbox/{page}" for page in pages)], 0o644)}
    assert "run-headless" in world.host("man", "-M", prefix / "share/man", "sandbox").stdout

    world.write(prefix / "bin/other", "")
    make(world, "uninstall", *places)
    assert list(modes(prefix)) == ["bin/other"] and not (prefix / "share/doc/sandbox").exists()


@pytest.mark.skipif(not shutil.which("dpkg"), reason="a .deb is made on Debian or Ubuntu")
@pytest.mark.slow
def test_the_deb_names_every_library_and_its_program_works(world):
    package = Path(make(world, "deb").strip())
    depends = world.host("dpkg-deb", "--field", package, "Depends").stdout
    for library in ("libc6", "libjansson", "libsodium", "libcurl", "libgit2", "libarchive"):
        assert re.search(rf"\b{library}\S* \(>= ", depends), depends
    listing = world.host("dpkg-deb", "--contents", package).stdout
    assert {tuple(line.split()[:2]) for line in listing.splitlines()} == {
        (mode, "root/root") for mode in ("drwxr-xr-x", "-rwxr-xr-x", "-rw-r--r--")}
    assert "./usr/share/zsh/vendor-completions/_sandbox" in listing

    world.host("dpkg-deb", "--extract", package, world.root / "unpacked")
    world.binary = world.root / "unpacked/usr/bin/sandbox"
    world.write("here", "the current folder is the workspace")
    assert world.sh("cat here", env={"SANDBOX_WORKSPACE": None}).startswith("the current")
