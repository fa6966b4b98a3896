"""Real package managers on packages made here, and replay.sh in a fresh sandbox."""
import io
import json
import re
import shlex
import tarfile
import zipfile

import pytest

from bench.snapshot import reported_packages, stored_packages

pytestmark = pytest.mark.once

REGISTRY = "http://127.0.0.1:4873"
# Points each package manager at the workspace's repo folder, and at nothing else.
USE_REPO = f"""cd repo
python3 -m http.server --bind 127.0.0.1 4873 >/dev/null 2>&1 &
for package in deb/*; do dpkg-deb --root-owner-group -b "$package" .; done
dpkg-scanpackages . >Packages
sudo rm -f /etc/apt/sources.list.d/*
echo 'deb [trusted=yes] {REGISTRY} ./' | sudo tee /etc/apt/sources.list
printf '[global]\\nno-index=1\\nfind-links=%s\\n' "$PWD" | sudo tee /etc/pip.conf
printf 'registry={REGISTRY}\\naudit=false\\nupdate-notifier=false\\n' >~/.npmrc
curl -s --retry 30 --retry-connrefused --retry-delay 1 {REGISTRY}"""
INSTALL = """sudo apt-get update; sudo apt-get install -y deb-tool
pip install --user py-tool; npm install -g js-tool @scope/js-tool"""
ODD_NAMES = ["$(touch pwned)", "a'; touch pwned; '", "-rf", "two\ntouch pwned", "`touch pwned`"]


def add_deb(world, name, extra=""):
    world.write(f"repo/deb/{name}/DEBIAN/control",
                f"Package: {name}\nVersion: 1.0\nArchitecture: all\n{extra}"
                "Maintainer: Test <test@example.com>\nDescription: test\n")


def add_wheel(world, name, extra=""):
    with zipfile.ZipFile(world.workspace / f"repo/{name}-1.0-py3-none-any.whl", "w") as wheel:
        for file, text in {
            "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n{extra}",
            "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
            "entry_points.txt": f"[console_scripts]\n{name} = os:getcwd\n", "RECORD": "",
        }.items():
            wheel.writestr(f"{name}-1.0.dist-info/{file}", text)


def add_npm_package(world, name):
    manifest = {"name": name, "version": "1.0.0"}
    dist = {"tarball": f"{REGISTRY}/{name}.tgz"}
    index = world.write(f"repo/{name}", json.dumps(
        {"name": name, "dist-tags": {"latest": "1.0.0"},
         "versions": {"1.0.0": {**manifest, "dist": dist}}}))
    with tarfile.open(f"{index}.tgz", "w:gz") as tar:
        member = tarfile.TarInfo("package/package.json")
        member.size = len(content := json.dumps(manifest).encode())
        tar.addfile(member, io.BytesIO(content))


def offer_packages(world):
    add_deb(world, "deb-lib")
    add_deb(world, "deb-tool", "Depends: deb-lib\n")
    add_wheel(world, "py_lib")
    add_wheel(world, "py_tool", "Requires-Dist: py-lib\n")
    add_npm_package(world, "js-tool")
    add_npm_package(world, "@scope/js-tool")
    world.sh(USE_REPO)


def save(world):
    world.run("save")
    (folder,) = world.inbox.glob("2*Z*")
    return folder


def bin_files(world):
    return {file.name: (file.is_symlink(), file.stat().st_mode, file.read_text())
            for file in (world.sandbox_home / "bin").iterdir()}


def test_replay_makes_a_fresh_sandbox_the_same(world, other_world):
    offer_packages(world)
    world.sh(INSTALL)
    for name in ODD_NAMES:
        world.write(world.sandbox_home / "bin" / name, f"#!/bin/sh\n# {name}\n").chmod(0o750)
    (world.sandbox_home / "bin/link").symlink_to("-rf")
    folder = save(world)
    assert (folder / "dpkg.diff").read_text() == "+deb-lib 1.0 (dependency)\n+deb-tool 1.0\n"
    assert (folder / "pip.diff").read_text() == "+py-lib 1.0 (dependency)\n+py-tool 1.0\n"
    assert (folder / "npm.diff").read_text() == "+@scope/js-tool 1.0.0\n+js-tool 1.0.0\n"
    script = (folder / "replay.sh").read_text()
    assert not [name for name in ("deb-lib", "py-lib", "py_lib") if name in script]

    offer_packages(other_world)
    other_world.write("replay.sh", script)
    other_world.sh("sh replay.sh")
    assert bin_files(other_world) == bin_files(world)
    assert not list(other_world.workspace.rglob("pwned"))
    assert ({file.name: file.read_text() for file in save(other_world).glob("*.diff")} ==
            {file.name: file.read_text() for file in folder.glob("*.diff")})

    # The next stay starts with the pip and npm packages, which are in the home and a volume.
    world.run("down")
    assert stored_packages(world, "/run/sandbox/save") == reported_packages(world)


@pytest.mark.slow
def test_what_came_from_elsewhere_is_not_replayed_by_name(world):
    offer_packages(world)
    for name in ("own-deb", "own-dpkg"):
        add_deb(world, name)
    for name in ("own_links", "own_wheel"):
        add_wheel(world, name)
    for name in ("own-tarball", "own-registry"):
        add_npm_package(world, name)
    for name in ("own-folder", "own-git"):
        world.write(f"{name}/package.json", json.dumps({"name": name, "version": "1.0.0"}))
    world.sh(f"""
        mkdir mine repo/other; mv repo/own* mine; mv mine/own-registry* repo/other
        sed -i 's|/own-registry.tgz|/other&|' repo/other/own-registry
        for name in own-deb own-dpkg; do dpkg-deb --root-owner-group -b repo/deb/$name mine; done
        rm -r repo/deb/own-*
        sudo apt-get update; sudo apt-get install -y deb-tool ./mine/own-deb_*
        sudo dpkg -i mine/own-dpkg_*
        pip install --user mine/own_wheel-*
        echo '--find-links mine' >needs.txt; echo own-links >>needs.txt
        sudo rm /etc/pip.conf; pip install --user --no-index -r needs.txt
        (cd own-git; git init -q; git add .; git commit -qm First)
        npm install -g ./own-folder ./mine/own-tarball.tgz git+file://$PWD/own-git
        sudo npm install -g --prefix /usr/local --registry {REGISTRY}/other own-registry
    """)
    script = (save(world) / "replay.sh").read_text()
    commands = [shlex.split(line)[1:] for line in script.splitlines() if line.startswith("try ")]
    mine = "/workspace/oss/mine"
    assert [[word for word in words if "/" in word or "own" in word or word == "--no-index"]
            for words in commands] == [
        [REGISTRY], [f"{mine}/own-deb_1.0_all.deb"],
        ["--no-index", f"--find-links={mine}", "own-links==1.0"],
        [f"file://{mine}/own_wheel-1.0-py3-none-any.whl"],
        ["/workspace/oss/own-folder"], ["git+file:///workspace/oss/own-git"],
        [f"{mine}/own-tarball.tgz"],
        ["/usr/local", f"--registry={REGISTRY}/other", "own-registry@1.0.0"]]
    assert re.search("# Not replayed, as its origin is not known.*own-dpkg", script)

    # The source that deb-tool came from is gone, and the rest comes back from where it was.
    world.sh("pip uninstall -y own-links own-wheel; npm rm -g own-folder own-git own-tarball")
    world.write("replay.sh", script)
    world.run("down")
    world.sh("cd repo; python3 -m http.server --bind 127.0.0.1 4873 >/dev/null 2>&1 &\n"
             "sudo rm -f /etc/apt/sources.list /etc/apt/sources.list.d/*\n"
             f"curl -s --retry 30 --retry-connrefused --retry-delay 1 {REGISTRY}")
    result = world.run("exec", "sh", "replay.sh", status=1)
    assert f"deb-tool came from {REGISTRY}" in result.stderr
    assert result.stderr.count("replay: failed") == 1
    world.sh("dpkg -s own-deb; pip show own-links; pip show own-wheel; "
             "ls ~/.cache/toolchains/npm/lib/node_modules/own-{folder,git,tarball} "
             "/usr/local/lib/node_modules/own-registry")


def test_replay_goes_on_past_a_failure_and_overwrites_nothing(world):
    world.sh("mkdir -p ~/bin; echo saved | tee ~/bin/a ~/bin/b")
    folder = save(world)
    world.sh("echo mine >~/bin/a; rm ~/bin/b")
    result = world.run("exec", f"/workspace/inbox/{folder.name}/replay.sh", status=1)
    assert "replay: failed: put_file bin/a\n" in result.stderr
    assert world.sh("cat ~/bin/a ~/bin/b") == "mine\nsaved"
