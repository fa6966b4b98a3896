"""The image's own clients, with no set-up, through the gate in its container."""
import base64
import json
import re

import pytest

from support.registry import Registry
from support.site import start_origin

pytestmark = pytest.mark.once

MASKED = "masked.test"
KEY = "made-up-key-0123456789"
HIDDEN = "*" * len(KEY)  # as the origin's echo of it arrives

# One package each for npm, pip and apt, and for each way to the registry.
MAKE_PACKAGES = r"""
for name in direct masked; do
    mkdir -p /srv/files/simple/$name /tmp/$name/package /tmp/$name/$name-1.dist-info
    cd /tmp/$name
    echo '{"name":"'$name'","version":"1.0.0"}' >package/package.json
    tar -czf /srv/files/$name.tgz package
    echo 'NAME = "'$name'"' >$name.py
    printf 'Metadata-Version: 2.1\nName: %s\nVersion: 1\n' $name >$name-1.dist-info/METADATA
    printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\n' >$name-1.dist-info/WHEEL
    touch $name-1.dist-info/RECORD
    wheel=$name-1-py3-none-any.whl
    python3 -m zipfile -c /srv/files/$wheel $name.py $name-1.dist-info
    echo "<a href='/files/$wheel'>$wheel</a>" >/srv/files/simple/$name/index.html
    for n in 1 2 3; do
        mkdir -p deb$n/DEBIAN /srv/files/$name-apt
        printf 'Package: %s\nVersion: 1\nArchitecture: all\nMaintainer: -\nDescription: -\n' \
            $name$n >deb$n/DEBIAN/control
        dpkg-deb -b deb$n /srv/files/$name-apt/$name$n.deb
    done
    cd /srv/files/$name-apt
    dpkg-scanpackages . >Packages
done
"""

INSTALL = r"""
cd "$(mktemp -d)"
npm_host=$(npm config get registry | cut -d/ -f3)
pip_host=$(pip download --help | grep -A3 -e --index-url | grep -o 'https://[^/]*' | head -n 1)
apt_host=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' | head -n 1 | cut -d/ -f3)
npm install --no-audit --no-fund --no-update-notifier --//masked.test/:_authToken="$KEY" \
    "https://$npm_host/files/direct.tgz" https://masked.test/files/masked.tgz >&2
pip install --disable-pip-version-check -t . -i "$pip_host/files/simple" \
    --extra-index-url "https://me:$KEY@masked.test/files/simple" direct masked >&2
printf 'deb [trusted=yes] %s ./\n' "http://$apt_host/files/direct-apt" \
    https://masked.test/files/masked-apt >sources.list
mkdir -p lists/partial
root=$(sudo true && echo sudo || true) # a pod has none
apt="$root apt-get -o Dir::Etc::sourcelist=$PWD/sources.list -o Dir::Etc::sourceparts=-
    -o Dir::State::lists=$PWD/lists -o APT::Sandbox::User=root"
$apt update >&2
$apt download direct{1,2,3} masked{1,2,3} >&2
echo node_modules/* *.py *.deb
"""

STREAM = r"""
import os, socket, ssl, urllib.request
events = urllib.request.urlopen("https://masked.test/events")
print(events.readline())
urllib.request.urlopen("https://masked.test/release")
print(events.read())

plain = socket.create_connection(("127.0.0.1", 3128))
plain.sendall(b"CONNECT masked.test:443 HTTP/1.1\r\n\r\n")
plain.recv(100)
tls = ssl.create_default_context().wrap_socket(plain, server_hostname="masked.test")
tls.sendall(b"GET /socket HTTP/1.1\r\nHost: masked.test\r\nConnection: Upgrade\r\n"
            b"Upgrade: websocket\r\nSec-WebSocket-Key: a2V5\r\n\r\n")
print(tls.recv(1000)[:12])
tls.sendall(b"frame")
print(tls.recv(100))
"""


def gate_world(world, address, *hosts):
    world.env.update(SANDBOX_NETWORK="allowlist", SANDBOX_MASK=f"KEY@{MASKED}", KEY=KEY,
                     SANDBOX_HOSTS=" ".join(f"{host}:{address}" for host in hosts))


def decisions(world):
    return [json.loads(line) for line in world.run("net", "log", "--json").stdout.splitlines()]


def test_package_managers(world, image):
    listed = world.engine.run(f"{world.login}-hosts", image, "/etc/sandbox/package-hosts",
                              Entrypoint=["cat"]).stdout.split()[::2]
    hosts = sorted({item.rpartition(":")[0] for item in listed})
    origin, address = start_origin(world, image, MASKED, *hosts)
    made = world.engine.exec(origin, "bash", "-ec", MAKE_PACKAGES)
    assert made.returncode == 0, made
    gate_world(world, address, MASKED, *hosts)
    assert world.sh(INSTALL).split() == [
        "node_modules/direct", "node_modules/masked", "direct.py", "masked.py",
        *(f"{name}{n}_1_all.deb" for name in ("direct", "masked") for n in (1, 2, 3))]
    log = decisions(world)
    assert {line["decision"] for line in log} == {"allowed"}
    assert {"/files/masked.tgz", "/files/simple/masked/"} <= {
        line["path"] for line in log if "masked" in line}


def test_streams_names_and_refusals(world, image):
    _, address = start_origin(world, image, MASKED)
    gate_world(world, address, MASKED, "misnamed.test")
    world.env["SANDBOX_MASK"] += " KEY@misnamed.test"
    assert world.run("exec", "python3", "-c", STREAM).stdout.splitlines() == [
        r"b'data: one\n'", r"b'\ndata: two\n\n'", "b'HTTP/1.1 101'", "b'frame'"]

    curl = 'curl -sS -H "Authorization: Bearer $KEY"'
    seen = json.loads(world.sh(f"head -c 30000000 /dev/zero | {curl} -T - https://{MASKED}/"))
    assert (seen["length"], seen["headers"]["authorization"]) == (30000000, f"Bearer {HIDDEN}")
    assert "hostname mismatch" in world.sh(f"{curl} https://misnamed.test/")
    assert "Host header" in world.sh(f"{curl} -H 'Host: misnamed.test' https://{MASKED}/")
    assert "unrecognized name" in world.sh(
        f"! {curl} --connect-to ::{MASKED}: https://misnamed.test/ 2>&1")

    for client in ("git ls-remote https://denied.test/a", "curl -v https://denied.test",
                   "curl http://denied.test", "npm --registry https://denied.test view a",
                   "gh api --hostname denied.test user"):
        said = world.sh(f"GH_ENTERPRISE_TOKEN=made-up {client} 2>&1 || true")
        assert re.search(r"`sandbox net allow (--in \w+ )?denied.test`", said), client
    said = world.run("exec", "curl", "-s", "https://other.test", status=56).stderr
    assert re.search(r"`sandbox net allow (--in \w+ )?other.test`", said)
    assert "denied.test" not in said


def test_a_companys_proxy(world, image):
    _, address = start_origin(world, image, MASKED, "tunnelled.test")
    gate_world(world, address, MASKED, "tunnelled.test", "proxy.test")
    proxy = "http://clerk:p%40ss%20word@proxy.test:80"
    world.env.update(http_proxy=proxy, HTTPS_PROXY=proxy, no_proxy="127.0.0.1",
                     SANDBOX_ALLOW="tunnelled.test")
    masked, tunnelled, plain = json.loads(world.sh(
        f'curl -sS -H "x-api-key: $KEY" https://{MASKED} https://tunnelled.test '
        "http://tunnelled.test | jq -s"))
    assert (masked["tunnel"], masked["headers"]["x-api-key"]) == (f"{MASKED}:443", HIDDEN)
    assert tunnelled["tunnel"] == "tunnelled.test:443" and KEY not in str(tunnelled)
    assert plain["path"] == "http://tunnelled.test/"
    assert base64.b64decode(plain["headers"]["proxy-authorization"][6:]) == b"clerk:p@ss word"
    assert "clerk" not in world.sh("env")


@pytest.mark.root
@pytest.mark.slow
def test_a_burst_of_connections_shares_one_lookup(world, image):
    registry = Registry(world, image, 1)
    world.env.update(SANDBOX_NETWORK="allowlist", SANDBOX_ALLOW=f"*.test {registry.address}")
    world.up()
    registry.resolve_for(f"{world.container}-gate")
    curl = "curl -fsSk --parallel --parallel-immediate --parallel-max 100"
    world.sh(f"{curl} -H 'Connection: close' 'https://{registry.host}/p0#[1-300]'")
    assert registry.queries in (["answered"], ["answered"] * 2)
    world.sh(f"{curl} 'https://name[1-20].test/p0'")  # what is dropped is asked again
    assert "dropped" in registry.queries
    assert {line["decision"] for line in decisions(world)} == {"allowed"}
