"""A company's CA and proxy."""
import socket
import socketserver
import threading
from contextlib import closing

import pytest

from support import certificates
from support.engine_proxy import pump
from support.github import GitHub
from support.macos import act_as_macos, lookups
from support.observe import assert_says, doctor, inspect

pytestmark = pytest.mark.once


class Tunnel(socketserver.StreamRequestHandler):
    """Answers CONNECT, and leads only to the server's target."""

    def handle(self):
        self.server.asked.append(self.rfile.readline().decode().split()[:2])
        while self.rfile.readline().strip():
            continue
        with socket.create_connection(self.server.target) as target:
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            threading.Thread(target=pump, args=(target.recv, self.connection), daemon=True).start()
            pump(self.rfile.read1, target)


@pytest.fixture
def secure_github(bare_world):
    world = bare_world
    with closing(GitHub(certificates.issue(world.root / "tmp", "127.0.0.1"))) as github:
        github.add_token(world.account, world.account.token)
        world.env["SANDBOX_GITHUB_API"] = github.url
        yield github


def test_the_host_tool_trusts_the_ca_file_and_no_stranger(bare_world, secure_github):
    assert_says(bare_world.run("account", "use", bare_world.login, env={"SANDBOX_CA_FILE": ""},
                               status=77), "certificate", "SANDBOX_CA_FILE")
    assert not secure_github.requests
    assert doctor(bare_world)["github"]["status"] == "ok"


def test_the_host_tool_reaches_github_through_the_proxy(bare_world, secure_github):
    with socketserver.TCPServer(("127.0.0.1", 0), Tunnel) as proxy:
        authority = secure_github.url.removeprefix("https://")
        proxy.asked, proxy.target = [], authority.split(":")
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        address = "http://%s:%d" % proxy.server_address
        found = doctor(bare_world, env={"HTTPS_PROXY": address, "http_proxy": address})
    assert (found["github"]["status"], found["engine"]["status"]) == ("ok", "ok")
    assert proxy.asked == [["CONNECT", authority]]


def test_a_proxy_with_a_name_is_found_without_a_lookup_before_a_fork(bare_world, secure_github):
    act_as_macos(bare_world)
    with socketserver.TCPServer(("127.0.0.1", 0), Tunnel) as proxy:
        proxy.asked, proxy.target = [], secure_github.url.removeprefix("https://").split(":")
        threading.Thread(target=proxy.handle_request, daemon=True).start()
        found = doctor(bare_world, env={"HTTPS_PROXY": f"proxy.test:{proxy.server_address[1]}"})
    assert found["github"]["status"] == "ok" and proxy.asked
    assert lookups(bare_world) == ["proxy.test apart"]


def test_a_ca_file_without_a_certificate_is_an_error(bare_world):
    for path in (bare_world.write(bare_world.home / "ca.der", "0\x82"), bare_world.home / "none"):
        assert_says(bare_world.up(env={"SANDBOX_CA_FILE": path}, status=2),
                    "SANDBOX_CA_FILE", path, "PEM")


def test_the_host_tool_trusts_the_hosts_bundle(bare_world, secure_github):
    env = {"SANDBOX_CA_FILE": "", "SSL_CERT_FILE": bare_world.env["SANDBOX_CA_FILE"]}
    assert doctor(bare_world, env=env)["github"]["status"] == "ok"

    bare_world.write(bare_world.settings_file, "SANDBOX_STRICT=1\nSANDBOX_CA_FILE=\n")
    bare_world.account.token = secure_github.add_token(bare_world.account)
    bare_world.gh.log_in(bare_world.account)
    assert_says(bare_world.run("account", "use", bare_world.login, env=env, status=77),
                "certificate")


def test_the_hosts_bundle_is_not_missed_where_it_is_unset_or_stale(world):
    world.up(env={"SANDBOX_CA_FILE": "", "SSL_CERT_FILE": world.env["SANDBOX_CA_FILE"]})
    world.run("down")
    assert "building" not in world.up(env={"SANDBOX_CA_FILE": ""}).stderr
    result = world.up(env={"SANDBOX_CA_FILE": "", "SSL_CERT_FILE": world.home / "gone.pem"})
    assert_says(result, "SSL_CERT_FILE is ignored", "gone.pem")


@pytest.mark.parametrize("variable", ["SANDBOX_CA_FILE", "SSL_CERT_FILE"])
def test_the_tools_inside_trust_the_ca_file(world, git_server, variable):
    world.env[variable] = world.env.pop("SANDBOX_CA_FILE")
    url = git_server.create(f"{world.login}/notes") + "/info/refs?service=git-upload-pack"
    assert world.sh(f"""
        curl -so /dev/null -w '%{{http_code}}\\n' '{url}'
        python3 -c 'import urllib.request as r; print(r.urlopen("{url}").status)'
        sudo node -e 'https.get("{url}", r => {{ console.log(r.statusCode); r.resume() }})'
    """).split() == ["200"] * 3


def test_proxy_variables_reach_commands_and_sudo_but_not_the_configuration(world):
    proxy = f"http://me:{world.login[::-1]}@proxy.invalid:3128"
    world.env.update(HTTPS_PROXY=proxy, no_proxy=".test", http_proxy=world.github.url)
    assert world.sh("sudo sh -c 'echo $HTTPS_PROXY $no_proxy $http_proxy'") == f"{proxy} .test"
    assert "proxy.invalid" not in str(inspect(world))


def test_a_proxys_password_is_announced_unless_the_gate_keeps_it(world):
    with_password = {"https_proxy": "http://clerk:made-up-word@proxy.invalid:3128"}
    assert "password" not in world.up(env={"HTTPS_PROXY": "http://proxy.invalid:3128"}).stderr
    first, second = (world.run("exec", "true", env=with_password) for _ in range(2))
    for result in (first, world.up(env=with_password)):
        assert_says(result, "warning: https_proxy", "password", "gate", "SANDBOX_NETWORK allowlist")
        assert "made-up-word" not in result.stderr
    assert second.stderr == ""

    world.env.update(with_password, SANDBOX_NETWORK="allowlist")
    assert "password" not in world.up("--recreate").stderr
    assert "made-up-word" not in world.sh("env")
