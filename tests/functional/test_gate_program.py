"""The gate's program alone, on mocks on loopback. test_gate_clients.py has it in its container."""
import base64
import fcntl
import hashlib
import http.client
import json
import os
import re
import resource
import signal
import select
import socket
import ssl
import struct
import sys
from contextlib import suppress

import pytest

from support import certificates
from support.gate import (ERROR, LOG, PENDING, PROBE, QUESTION, RECEIPT, RULES, SECRET, STDOUT,
                          WATCH, Gate, ask, read_head, read_reply, read_to_end)
from support.origin import BLOCK, Origin
from support.places import cache
from support.wait import wait_until

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the gate is a Linux program")

NAMES = ["api.github.com", "open.test", "secret.test"]
HOSTS = [f"{name}:127.0.0.1" for name in (*NAMES, "misnamed.test", "a.b.wild.test", "wild.test")]
WEBSOCKET = "Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Key: a2V5"


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    for name in NAMES:
        certificates.issue(folder, name)
    return folder


@pytest.fixture
def origin(keys):
    with Origin(keys) as server:
        server.open, server.secret = f"open.test:{server.port}", f"secret.test:{server.port}"
        server.as_proxy = f"http://clerk:p%40ss%20word@127.0.0.1:{server.port}/"
        yield server


@pytest.fixture
def gate(origin):
    with Gate() as gate:
        gate.rules(allow=[origin.open, origin.secret], host=HOSTS)
        gate.placeholder, gate.value = gate.mask("$KEY", origin.secret)
        gate.bearer = f"Authorization: Bearer {gate.placeholder}"
        yield gate


def real_trust():
    return ssl.create_default_context(cafile=cache() / "ca.crt")


def basic(pair):
    return "Basic " + base64.b64encode(pair.encode()).decode()


def assert_refused(reply, *words, status=403):
    assert reply.status == status, reply.body
    assert reply.headers["X-Sandbox-Gate"] == ("refused" if status < 500 else "failed")
    for word in words:
        assert word in reply.body.decode() and word in reply.reason


def is_closed(connection):
    with suppress(ConnectionError, ssl.SSLError):
        return connection.recv(1) == b""
    return True


def test_only_allowed_hosts_and_ports_are_reached(origin):
    port = origin.port
    with Gate(package_hosts=f"open.test:{port}\n") as gate:
        gate.rules(allow=["@packages", f"*.wild.test:{port}", "secret.test"], host=HOSTS)
        for target in (f"wild.test:{port}", origin.secret, f"127.0.0.1:{port}"):
            assert_refused(gate.refusal(target), f"sandbox net allow {target}", "--save")
            assert_refused(ask(gate.open(), f"http://{target}/", target), target)
        assert origin.connections == 0
        assert ask(gate.tunnel(f"A.b.wild.test.:{port}"), "/", "anything").status == 200
        # The server's own certificate arrives, so the gate did not look inside.
        assert ask(gate.secure(origin.open, trust=real_trust()), "/", origin.open).status == 200
        assert [line["decision"] for line in gate.log()] == ["refused"] * 6 + ["allowed"] * 2


def test_a_name_that_leads_to_loopback_needs_its_address_allowed(gate, origin):
    target = f"localhost:{origin.port}"
    gate.rules(allow=[target])
    assert_refused(gate.refusal(target), "loopback")
    assert_refused(ask(gate.open(), f"http://{target}/", target), "loopback")
    assert origin.connections == 0
    gate.rules(allow=[target, f"127.0.0.1:{origin.port}"])
    tunnel = gate.tunnel(target)
    assert ask(tunnel, "/", target).status == 200
    gate.rules(allow=[target])
    assert is_closed(tunnel)


def test_addresses_are_tried_in_turn(gate, origin):
    gate.rules(allow=[origin.open], host=["open.test:127.0.0.2"])
    assert_refused(gate.refusal(origin.open), origin.open, "refused", status=502)
    # A listener whose queue is full answers nothing at all.
    with socket.create_server(("127.0.0.3", origin.port), backlog=0) as mute, \
            socket.create_connection(mute.getsockname()):
        gate.rules(allow=[origin.open], host=[f"open.test:127.0.0.{n}" for n in (2, 3, 1)])
        assert ask(gate.tunnel(origin.open), "/", origin.open).status == 200


def test_a_tunnel_keeps_early_bytes_and_a_half_close(gate, origin):
    connection = gate.open()
    connection.sendall(f"CONNECT {origin.open} HTTP/1.0\r\n\r\n"
                       f"GET /bytes/{8 * len(BLOCK)} HTTP/1.1\r\nHost: x\r\n\r\n".encode())
    connection.shutdown(socket.SHUT_WR)
    assert read_to_end(connection).split(b"\r\n\r\n", 2)[2] == BLOCK * 8


def test_a_hello_may_come_with_its_connect(gate, origin):
    incoming, outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
    tls = gate.trust.wrap_bio(incoming, outgoing, server_hostname="secret.test")
    connection = gate.open()

    def drive(action, first=b""):
        while True:
            with suppress(ssl.SSLWantReadError):
                return action()
            connection.sendall(first + outgoing.read())
            assert not first or " 200 " in read_head(connection)
            first, data = b"", connection.recv(65536)
            assert data
            incoming.write(data)

    drive(tls.do_handshake, f"CONNECT {origin.secret} HTTP/1.1\r\n\r\n".encode())
    tls.write(f"GET / HTTP/1.1\r\nHost: {origin.secret}\r\n\r\n".encode())
    assert drive(tls.read).startswith(b"HTTP/1.1 200 ")


def test_each_request_of_a_pipeline_is_judged(gate, origin):
    connection, hosts = gate.open(), [origin.open, "denied.test", origin.open, origin.secret]
    connection.sendall("".join(
        f"GET http://{host}/{n}?q HTTP/1.1\r\nHost: {host}\r\nProxy-Authorization: x\r\n"
        "Connection: X-Hop\r\nX-Hop: 1\r\nX-Kept:  a b \r\n\r\n" for n, host in enumerate(hosts)
    ).encode())
    assert [read_reply(connection).status for _ in hosts] == [200, 403, 200, 200]
    first, second, third = origin.requests
    assert [first["path"], second["path"], third["path"]] == ["/0?q", "/2?q", "/3?q"]
    assert first["headers"] == {"host": origin.open, "x-kept": "a b"}
    assert first["port"] == second["port"] != third["port"]
    assert_refused(ask(connection, f"http://{origin.open}/", origin.secret), "Host header")


def test_ambiguous_requests_are_refused(gate, origin):
    start = f"POST / HTTP/1.1\r\nHost: {origin.secret}\r\n"
    for request in [
        start + "Content-Length: 5\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        start + "Transfer-Encoding: chunked\r\nContent-Length: 5\r\n\r\n0\r\n\r\n",
        start + "Content-Length: 1\r\nContent-Length: 1\r\n\r\nx",
        start + "Content-Length: 1, 1\r\n\r\nx",
        start + "Content-Length: +1\r\n\r\nx",
        start + "Content-Length : 1\r\n\r\nx",
        start + "Content-Length: 99999999999999999999999\r\n\r\n",
        start + "Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n",
        start + "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        start + "Transfer-Encoding: identity\r\n\r\n",
        start + "Transfer-Encoding:\r\n\r\n",
        start + "X: a\rContent-Length: 1\r\n\r\nx",
        start + "X: a\nContent-Length: 1\r\n\r\nx",
        start + "X: a\0b\r\n\r\n",
        start + f"Host: {origin.secret}\r\n\r\n",
        start.replace("1.1", "1.0") + "Transfer-Encoding: chunked\r\n\r\n0\r\n\r\n",
        start.replace("1.1", "2.0") + "\r\n",
        start.replace(" / ", " /a#b ") + "\r\n",
        start.replace(" / ", f" https://user@{origin.secret}/ ") + "\r\n",
        "GET / HTTP/1.1\r\n\r\n",
        f"CONNECT {origin.open} HTTP/1.1\r\n\r\n",
    ]:
        connection = gate.secure(origin.secret)
        connection.sendall(request.encode())
        assert read_reply(connection).status == 400, request
        assert is_closed(connection)
    assert origin.connections == 0
    connection = gate.secure(origin.secret)
    connection.sendall(f"{start}Transfer-Encoding: chunked\r\n\r\n1\r\nxy\r\n0\r\n\r\n".encode())
    assert_refused(read_reply(connection), "malformed", status=400)
    assert not any("length" in request for request in origin.requests)


def test_heads_and_connections_have_limits(gate, origin):
    url = f"http://{origin.open}/"
    assert ask(gate.open(), url, origin.open, "X: " + "a" * 60000).status == 200
    assert_refused(ask(gate.open(), url, origin.open, "X: " + "a" * 66000), "64 KiB", status=431)
    assert_refused(ask(gate.open(), url, origin.open, *["X: a"] * 200), "200 headers", status=431)
    crowd = [gate.open() for _ in range(2048)]
    assert_refused(read_reply(gate.open()), "2048 connections", status=503)
    assert gate.control.ask(PROBE)["door"] == ["1"]
    for connection in crowd:
        connection.close()
    wait_until(lambda: ask(gate.open(), url, origin.open).status == 200, "room again")


def test_a_request_that_is_all_there_before_the_gate_looks(gate, origin):
    """It is longer than one read, and no further byte comes to wake the gate."""
    gate.rules(allow=["@github", origin.open], host=HOSTS, https_proxy=origin.as_proxy)
    query = json.dumps({"query": "{ viewer { login } }" + " " * 40000})
    for connection, request in [
        (gate.open(), f"GET http://{origin.open}/ HTTP/1.0\r\nX: {'a' * 40000}\r\n\r\n"),
        (gate.secure("api.github.com:443"),
         "POST /graphql HTTP/1.0\r\nContent-Type: application/json\r\n"
         f"Content-Length: {len(query)}\r\n\r\n{query}"),
    ]:
        gate.process.send_signal(signal.SIGSTOP)
        connection.sendall(request.encode())
        gate.process.send_signal(signal.SIGCONT)
        assert read_reply(connection).status == 200


@pytest.mark.slow
def test_many_masked_connections_stay_open(gate, origin):
    crowd = [gate.secure(origin.secret) for _ in range(500)]
    for connection in crowd * 2:
        assert ask(connection, "/", origin.secret, gate.bearer).status == 200
    assert {seen["headers"]["authorization"] for seen in origin.requests} == {
        f"Bearer {gate.value}"}
    assert origin.connections == len(crowd)


def test_the_real_value_goes_only_into_authentication_headers(gate, origin):
    fake, real = gate.placeholder, gate.value
    connection = gate.secure(origin.secret)
    for name, given, expected in [
        ("authorization", f"Bearer {fake}", f"Bearer {real}"),
        ("authorization", f"TOKEN {fake}", f"TOKEN {real}"),
        ("authorization", fake, real),
        ("authorization", basic(f"me:{fake}"), basic(f"me:{real}")),
        ("authorization", basic(f"{fake}:"), basic(f"{real}:")),
        ("x-api-key", fake, real),
        ("x-goog-api-key", fake, real),
        ("authorization", f"Bearer x{fake}", None),
        ("authorization", f"Bearer {fake} x", None),
        ("authorization", f"Odd {fake}", None),
        ("authorization", basic(f"me:{fake}x"), None),
        ("user-agent", fake, None),
        ("cookie", fake, None),
    ]:
        ask(connection, f"/{fake}?{fake}", origin.secret, f"{name.title()}: {given}",
            method="POST", body=fake.encode())
        seen = origin.requests[-1]
        assert seen["headers"][name] == (expected or given)
        assert seen["path"] == f"/{fake}?{fake}"
        assert seen["digest"] == hashlib.sha256(fake.encode()).hexdigest()
        assert gate.log()[-1].get("masked") == (expected and "$KEY")
    assert origin.connections == 1


def test_the_real_value_goes_only_to_its_own_host_over_tls(gate, origin):
    gate.mask("$OTHER", origin.open)
    ask(gate.secure(origin.open), "/", origin.open, gate.bearer)
    ask(gate.open(), f"http://{origin.secret}/", origin.secret, gate.bearer)
    assert [seen["headers"]["authorization"] for seen in origin.requests] == [
        f"Bearer {gate.placeholder}"] * 2

    connection = gate.secure(origin.secret)
    assert_refused(ask(connection, "/", origin.secret, gate.bearer, method="TRACE"), "TRACE")
    assert_refused(ask(connection, "/", origin.secret, gate.bearer, gate.bearer), "more than one")
    for host in (origin.open, "secret.test", "secret.test:1"):
        assert_refused(ask(connection, "/", host, gate.bearer), "Host header")
    assert_refused(ask(connection, f"https://{origin.open}/", origin.secret, gate.bearer), "URL")
    with pytest.raises(ssl.SSLError, match="UNRECOGNIZED_NAME"):
        gate.secure(origin.secret, name="open.test")
    nameless = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    nameless.check_hostname, nameless.verify_mode = False, ssl.CERT_NONE
    with pytest.raises(ssl.SSLError, match="UNRECOGNIZED_NAME"):
        nameless.wrap_socket(gate.tunnel(origin.secret))
    assert "TLS name" in gate.log()[-1]["reason"]
    assert len(origin.requests) == 2
    assert ask(connection, f"https://{origin.secret}/a", origin.secret.upper()).status == 200
    assert origin.requests[-1]["path"] == "/a"


def test_the_real_value_does_not_come_back_in_a_head(gate, origin):
    for credential in (f"Bearer {gate.placeholder}", basic(f"me:{gate.placeholder}")):
        reply = ask(gate.secure(origin.secret), "/reflect", origin.secret,
                    f"Authorization: {credential}")
        assert (reply.status, reply.reason, reply.headers["X-Harmless"]) == (200, "", "kept")
        assert "X-Given" not in reply.headers and "Set-Cookie" not in reply.headers
    raw = ("HTTP/1.1 103 Hint\r\nLink: {0}\r\n\r\nHTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n"
           "\r\n0\r\nLate: {0}\r\n\r\n").format(gate.value).encode()
    connection = gate.secure(origin.secret)
    connection.sendall(f"GET /raw/{raw.hex()} HTTP/1.1\r\nHost: {origin.secret}\r\n"
                       "Connection: close\r\n\r\n".encode())
    everything = read_to_end(connection)
    assert b" 103 " in everything and b" 200 " in everything and b"real" not in everything


def test_the_real_value_does_not_come_back_in_a_body(gate, origin):
    connection = gate.secure(origin.secret)
    for credential in (gate.bearer, "Authorization: " + basic(f"me:{gate.placeholder}")):
        for form in ("plain", "chunks", "gzip"):
            reply = ask(connection, f"/echo/{form}", origin.secret, credential,
                        "Accept-Encoding: br, gzip, zstd")
            start, _, echo = reply.body.rpartition(b"<")
            assert start == (BLOCK * 20 if form == "gzip" else b"")
            assert re.fullmatch(rb"(Bearer|Basic) \*{30,} \w{8,10}\*{30,}[\w=]{0,4}>", echo), echo
            assert "Content-Encoding" not in reply.headers
    assert origin.requests[-1]["headers"]["accept-encoding"] == "gzip"
    assert gate.status("VmHWM") < 20000
    assert_refused(ask(connection, "/echo/br", origin.secret, gate.bearer), "Content-Encoding",
                   status=502)
    socket_ = gate.secure(origin.secret)
    assert ask(socket_, "/socket", origin.secret, *WEBSOCKET).status == 101
    socket_.sendall(gate.value.encode())
    assert socket_.recv(100) == b"*" * len(gate.value)


def test_public_hosts_only_even_through_a_companys_proxy(gate, origin):
    gate.rules(allow=["@public"], host=[*HOSTS, "far.test:203.0.113.7"],
               https_proxy=origin.as_proxy)
    assert ask(gate.tunnel("far.test:8443"), "/", "far.test").status == 200
    assert_refused(gate.refusal(origin.open), "loopback")
    assert_refused(gate.refusal("localhost:443"), "loopback")
    assert origin.proxied == ["CONNECT far.test:8443"]


def test_a_flood_of_hosts_grows_nothing_and_hides_nothing(gate, origin):
    watcher, recorder = gate.new_control(), gate.new_control()
    recorder.ask(RECEIPT, run="one")
    for _ in range(2):
        gate.refusal("wanted.test:443")
    watcher.ask(WATCH)
    held = [gate.open() for _ in range(17)]
    for number, connection in enumerate(held):
        connection.sendall(f"CONNECT held{number}.test:443 HTTP/1.1\r\n\r\n".encode())
        assert number or watcher.receive() == (QUESTION, "item=held0.test\0")
    refused, = select.select(held, [], [], 30)[0]
    assert read_reply(refused).status == 403
    flood, before = gate.open(), gate.status("VmRSS")
    for number in range(5000):
        assert ask(flood, f"http://{number}x.test/", f"{number}x.test").status == 403
    assert gate.status("VmRSS") - before < 3000
    gate.tunnel(origin.open)
    pending = watcher.lines(PENDING)  # no further question came
    assert len(pending) == 200
    assert {"host": "wanted.test", "count": 2}.items() <= pending[-1].items()
    hosts = [line["host"] for line in recorder.lines(RECEIPT)]
    assert len(hosts) == 101 and hosts[-1]["decision"] == "allowed"
    watcher.socket.close()
    assert {read_reply(connection).status for connection in {*held} - {refused}} == {403}


def test_a_server_must_prove_its_name(gate, origin):
    misnamed = f"misnamed.test:{origin.port}"
    gate.rules(allow=[misnamed], host=HOSTS)
    gate.mask("$KEY", misnamed)
    assert_refused(ask(gate.secure(misnamed), "/", misnamed), "mismatch", status=502)
    with Gate() as wary:
        done = wary.rules(allow=[origin.secret], host=HOSTS)
        wary.rules(allow=[origin.secret], host=HOSTS, certificates=done["authority"][0])
        wary.mask("$KEY", origin.secret)
        assert_refused(ask(wary.secure(origin.secret), "/", origin.secret), "certificate",
                       "SANDBOX_CA_FILE", status=502)
    assert origin.requests == []


def test_large_bodies_stream_in_bounded_memory(gate, origin):
    connection = gate.secure(origin.secret)
    connection.sendall(f"POST / HTTP/1.1\r\nHost: {origin.secret}\r\nExpect: 100-continue\r\n"
                       "Transfer-Encoding: chunked\r\n\r\n".encode())
    assert read_head(connection).startswith("HTTP/1.1 100 ")
    before = gate.status("VmHWM")
    for _ in range(48):
        connection.sendall(b"%x;note=1\r\n%b\r\n" % (len(BLOCK), BLOCK))
    connection.sendall(b"0\r\nAuthorization: late\r\n\r\n")
    seen = json.loads(read_reply(connection).body)
    assert (seen["digest"], seen["trailer"]) == (hashlib.sha256(BLOCK * 48).hexdigest(), "")

    connection.sendall(f"GET /bytes/{48 << 20} HTTP/1.1\r\nHost: {origin.secret}\r\n\r\n".encode())
    wait_until(lambda: origin.requests[-1].get("sent"), "the download to start")
    assert ask(gate.secure(origin.secret), "/", origin.secret).status == 200
    assert origin.requests[-2]["sent"] < 48 << 20
    assert read_reply(connection).body == BLOCK * 48
    assert gate.status("VmHWM") - before < 4 << 10


def test_events_arrive_as_they_are_sent(gate, origin):
    connection = gate.secure(origin.secret)
    connection.sendall(f"GET /events HTTP/1.1\r\nHost: {origin.secret}\r\n\r\n".encode())
    reply = http.client.HTTPResponse(connection)
    reply.begin()
    assert reply.readline() == b"data: one\n"
    origin.released.set()
    assert reply.read() == b"\ndata: two\n\n"


def test_a_websocket_needs_the_servers_consent(gate, origin):
    connection = gate.secure(origin.secret)
    head = "\r\n".join([f"HTTP/1.1\r\nHost: {origin.secret}", gate.bearer, *WEBSOCKET, "", ""])
    connection.sendall(f"GET /socket {head}early".encode())
    assert "Upgrade: websocket" in read_head(connection)
    assert origin.requests[-1]["headers"]["authorization"] == f"Bearer {gate.value}"
    connection.sendall(gate.bearer.encode())
    expected = b"early" + gate.bearer.encode()
    assert connection.makefile("rb").read(len(expected)) == expected

    # With no 101, what follows is a request like any other.
    connection = gate.secure(origin.secret)
    connection.sendall(f"GET / {head}GET / HTTP/1.1\r\nHost: other.test\r\n\r\n".encode())
    assert read_reply(connection).status == 200
    assert_refused(read_reply(connection), "Host header")
    ask(connection, "/", origin.secret, "Connection: Upgrade", "Upgrade: h2c")
    assert "upgrade" not in origin.requests[-1]["headers"]
    unasked = b"HTTP/1.1 101 X\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n"
    assert_refused(ask(connection, f"/raw/{unasked.hex()}", origin.secret), "asked", status=502)


def test_replies_keep_their_meaning(gate, origin):
    def raw(text, connection=None, **options):
        return ask(connection or gate.open(), f"http://{origin.open}/raw/{text.encode().hex()}",
                   origin.open, **options)

    assert raw("HTTP/1.0 200 OK\r\n\r\nto the end").body == b"to the end"
    kept = gate.open()
    closes = "Connection: close\r\nContent-Length: 9\r\n\r\n"
    assert raw(f"HTTP/1.1 200 OK\r\n{closes}", kept, method="HEAD").headers["Content-Length"] == "9"
    assert raw(f"HTTP/1.1 304 Same\r\n{closes}", kept).status == 304
    assert raw(f"HTTP/1.1 404 No\r\n{closes}not found and more", kept).body == b"not found"
    for text in ("", "nonsense\r\n\r\n",
                 "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n"):
        assert_refused(raw(text), "cannot be used", status=502)
    for text in ("Content-Length: 9\r\n\r\nshort", "Transfer-Encoding: chunked\r\n\r\n1\r\nx\r\n"):
        with pytest.raises(ConnectionResetError):
            raw(f"HTTP/1.1 200 OK\r\n{text}")
    old = gate.open()
    chunks = b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n"
    old.sendall(f"GET http://{origin.open}/raw/{chunks.hex()} HTTP/1.0\r\n\r\n".encode())
    assert read_to_end(old) == b"HTTP/1.1 200 OK\r\nConnection: close\r\n\r\nhi"
    cut = gate.open()
    cut.sendall(f"GET http://{origin.open}/raw/{chunks[:-5].hex()} HTTP/1.0\r\n\r\n".encode())
    with pytest.raises(ConnectionResetError):
        read_to_end(cut)


def test_changes_reach_open_connections(gate, origin):
    tunnel, kept = gate.tunnel(origin.open), gate.secure(origin.secret)
    assert ask(kept, "/", origin.secret).status == 200
    gate.control.ask(SECRET, name="$KEY", placeholder=gate.placeholder, host=origin.secret,
                     value="renewed")
    assert b"Bearer renewed" in ask(kept, "/", origin.secret, gate.bearer).body
    gate.control.ask(SECRET, name="$KEY", value="")
    assert gate.placeholder.encode() in ask(kept, "/", origin.secret, gate.bearer).body
    gate.rules(allow=[origin.open], host=HOSTS)
    assert_refused(ask(kept, "/", origin.secret), "allowlist")
    assert ask(tunnel, "/", origin.open).status == 200
    gate.mask("$NEW", origin.open)
    assert is_closed(tunnel)
    stream = gate.secure(origin.open)
    stream.sendall(f"GET /events HTTP/1.1\r\nHost: {origin.open}\r\n\r\n".encode())
    assert " 200 " in read_head(stream)
    assert gate.rules(allow=[])["secret"] == ["$NEW"]
    origin.released.set()
    assert b"two" not in read_to_end(stream)


def test_a_companys_proxy(gate, origin):
    allow = ["only-the-proxy-knows.invalid", "secret.test", origin.open, "localhost"]
    proxies = {"http_proxy": origin.as_proxy, "https_proxy": origin.as_proxy}
    gate.rules(allow=allow, host=HOSTS, no_proxy="example.test, .open.test", **proxies)
    gate.rules(allow=allow, host=HOSTS, keep_proxy=1)
    placeholder, value = gate.mask("$KEY", "secret.test")
    assert ask(gate.tunnel(f"{allow[0]}:443"), "/", allow[0]).status == 200
    assert ask(gate.open(), "http://secret.test/a", "secret.test").status == 200
    ask(gate.secure("secret.test:443"), "/", "secret.test", f"x-api-key: {placeholder}")
    assert origin.requests[-1]["headers"] == {"host": "secret.test", "x-api-key": value}
    assert ask(gate.tunnel(origin.open), "/", origin.open).status == 200
    assert_refused(gate.refusal("localhost:443"), "loopback")
    assert_refused(gate.refusal("denied.test:443"), "allowlist")
    assert origin.proxied == [f"CONNECT {allow[0]}:443", "GET http://secret.test/a",
                              "CONNECT secret.test:443"]

    origin.proxy_login = "clerk:changed"
    for reply in (gate.refusal(f"{allow[0]}:443"),
                  ask(gate.open(), "http://secret.test/", "secret.test")):
        assert_refused(reply, "407", "password", status=502)
        assert b"Basic" not in reply.body
    error = gate.control.ask(RULES, ERROR, seed=gate.seed, https_proxy="socks5://a:hush@b:1")
    assert "https_proxy" in error["text"][0] and "hush" not in str(error)
    assert gate.control.ask(PROBE)["allow"] == allow


def test_a_body_for_github_is_held_until_it_is_judged(gate, origin):
    host, query = "api.github.com", json.dumps({"query": "{ viewer { login } }"}).encode()
    gate.rules(allow=["@github"], host=HOSTS, https_proxy=origin.as_proxy, account="me", owner="me")
    placeholder, value = gate.mask("github")
    headers = f"Authorization: token {placeholder}", "Content-Type: application/json"
    start = "\r\n".join([f"POST /graphql HTTP/1.1\r\nHost: {host}", *headers, ""]).encode()
    connection = gate.secure(f"{host}:443")
    connection.sendall(start + b"Expect: 100-continue\r\nTransfer-Encoding: chunked\r\n\r\n")
    assert " 100 " in read_head(connection) and origin.connections == 0
    connection.sendall(b"%x\r\n%b\r\n0\r\n\r\n" % (len(query), query))
    assert read_reply(connection).status == 200
    seen = origin.requests[-1]
    assert (seen["length"], seen["headers"]["authorization"]) == (len(query), f"token {value}")

    merge = json.dumps({"query": "mutation { mergePullRequest(input: {}) { clientMutationId } }"})
    reply = ask(connection, "/graphql", host, *headers, method="POST", body=merge.encode())
    assert reply.status == 403 and "merge" in json.loads(reply.body)["message"]
    assert_refused(ask(connection, "/socket", host, *WEBSOCKET), "WebSocket")
    assert_refused(ask(gate.secure(f"{host}:443"), "/graphql", host, *headers, method="POST",
                       body=BLOCK * 9), "1 MiB", status=413)
    connection = gate.secure(f"{host}:443")
    connection.sendall(start + b"Transfer-Encoding: chunked\r\n\r\n900000\r\n" + BLOCK * 9)
    assert_refused(read_reply(connection), "1 MiB", status=413)
    for _ in range(33):
        gate.secure(f"{host}:443").sendall(start + b"Content-Length: 1048576\r\n\r\n" + BLOCK[1:])
    wait_until(lambda: "32 MiB" in gate.log()[-1]["reason"], "the limit on held bodies")
    assert len(origin.requests) == 1


def test_github_is_told_nothing_in_a_body_that_was_not_judged(gate, origin):
    host, form = "api.github.com", "Content-Type: application/x-www-form-urlencoded"
    gate.rules(allow=["@github"], host=HOSTS, https_proxy=origin.as_proxy, account="me", owner="me")
    token = f"Authorization: token {gate.mask('github')[0]}"
    for method, path, headers, body in [
        ("POST", "/repos/other/x/issues", [token, form], b"_method=DELETE"),
        ("POST", "/repos/other/x/issues", [form], b"access_token=ghp_" + b"a" * 36),
        ("GET", "/graphql", [token, "Content-Type: application/json"], b'{"query":"{ a }"}'),
    ]:
        assert_refused(ask(gate.secure(f"{host}:443"), path, host, *headers, method=method,
                           body=body))
        chunked = gate.secure(f"{host}:443")
        chunked.sendall("\r\n".join([f"{method} {path} HTTP/1.1", f"Host: {host}", *headers,
                                     "Transfer-Encoding: chunked", "", f"{len(body):x}",
                                     body.decode(), "0", "", ""]).encode())
        assert_refused(read_reply(chunked))
    assert origin.requests == []
    assert ask(gate.secure(f"{host}:443"), "/repos/other/x/issues", host, token, form,
               method="POST", body=b'{"title":"Hello"}').status == 200


def test_a_proxys_error_page_does_not_give_its_password_away(gate):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        gate.rules(allow=["open.test"], host=HOSTS,
                   http_proxy=f"http://clerk:made-up@127.0.0.1:{proxy.getsockname()[1]}")
        client, login = gate.open(), basic("clerk:made-up")
        client.sendall(b"GET http://open.test/ HTTP/1.0\r\n\r\n")
        with proxy.accept()[0] as server:
            head = read_head(server)
            assert login in head
            server.sendall(f"HTTP/1.1 503 Down\r\nX-Given: {login}\r\nRetry-After: 1\r\n"
                           f"Content-Length: {len(head)}\r\n\r\n{head}".encode())
            said = read_to_end(client).decode()
    assert said.startswith("HTTP/1.1 503 Down\r\nRetry-After: 1\r\n") and "withholds" in said
    assert login.split()[1] not in said


@pytest.mark.root
def test_stalled_tunnels_hold_few_large_pipes(gate, origin):
    def sizes():
        folder, found = f"/proc/{gate.process.pid}/fd", {}
        for name in os.listdir(folder):
            with suppress(OSError):
                pipe = os.open(f"{folder}/{name}", os.O_RDONLY | os.O_NONBLOCK)
                with open(pipe, "rb") as file:
                    found[os.fstat(pipe).st_ino] = fcntl.fcntl(file, fcntl.F_GETPIPE_SZ)
        return list(found.values())

    tunnels = [gate.tunnel(origin.open) for _ in range(12)]
    for tunnel in tunnels:
        tunnel.sendall(f"GET /bytes/{32 << 20} HTTP/1.1\r\nHost: x\r\n\r\n".encode())
    wait_until(lambda: min(sizes()) < 65536, "a small pipe")
    assert sizes().count(1 << 20) <= 8
    assert read_reply(tunnels[-1]).body == BLOCK * 32


def test_the_log_is_harmless_bounded_and_lasting(gate, origin):
    follower = gate.new_control()
    follower.send(LOG, follow=1)
    token = "ghp_" + "a1B2" * 9
    ask(gate.secure(origin.secret), f"/a/{gate.placeholder}/{gate.value}/{token}?key=hush",
        origin.secret, gate.bearer)
    kind, text = follower.receive()
    line = json.loads(text)
    assert kind == STDOUT and line.pop("time").endswith("Z")
    assert line == {"decision": "allowed", "host": "secret.test", "port": origin.port,
                    "method": "GET", "path": "/a/[masked]/[masked]/[REDACTED]", "masked": "$KEY"}
    gate.refusal(f"{gate.placeholder}.test:443")
    for url in ("http://me:hush@denied.test/", "http://denied.test/\x1b[2J"):
        assert ask(gate.open(), url, "denied.test").status == 400
    text = (gate.volume / "log").read_text()
    assert not any(word in text for word in ("hush", "fake", "real", "\x1b", "u001b"))

    connection = gate.open()
    for number in range(4500):
        connection.sendall(f"GET http://denied.test/{number}/{'x' * 2000} HTTP/1.1\r\n"
                           "Host: denied.test\r\n\r\n".encode())
        assert connection.recv(4096).startswith(b"HTTP/1.1 403 ")
    assert sum(file.stat().st_size for file in gate.volume.iterdir()) <= 4 << 20
    gate.process.kill()
    gate.process.wait()
    with (gate.volume / "log").open("a") as log:
        log.write('{"half a li')
    gate.start()
    gate.rules()
    gate.refusal("last.test:443")
    *older, before, last = gate.log()
    assert len(older) > 1500 and before["path"].startswith("/4499/") and last["host"] == "last.test"


def test_a_new_gate_is_trusted_if_it_has_the_same_seed(gate, origin):
    trust, port = gate.trust, gate.port
    gate.process.terminate()
    assert gate.process.wait() == 0
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", port))
    gate.start()
    assert not gate.rules(allow=[origin.secret], host=HOSTS).get("secret")
    gate.mask("$KEY", origin.secret)
    trust.set_alpn_protocols(["h2", "http/1.1"])
    assert gate.secure(origin.secret, trust=trust).selected_alpn_protocol() == "http/1.1"
    gate.rules(allow=[origin.secret], host=HOSTS, seed="0" * 64)
    with pytest.raises(ssl.SSLCertVerificationError):
        gate.secure(origin.secret, trust=trust)


def test_the_door_takes_only_a_loopback_listener(gate, origin):
    def descriptors():
        return gate.control.ask(PROBE) and len(os.listdir(f"/proc/{gate.process.pid}/fd"))

    before = os.geteuid() == 0 and descriptors()
    with socket.socket() as idle, socket.socket(type=socket.SOCK_DGRAM) as udp, \
            socket.create_server(("127.0.0.2", 0)) as elsewhere, open(os.devnull) as file, \
            socket.create_server(("127.0.0.1", 0)) as good:
        for handed in ([], [idle], [udp], [elsewhere], [file], [file, good, good]):
            assert gate.hand_over(*(each.fileno() for each in handed)) == b""
        assert gate.hand_over(good.fileno(), word=b"?") == b""
        assert not before or descriptors() == before
        assert gate.refusal("denied.test:443").status == 403

        good.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 600))
        assert gate.hand_over(good.fileno()) == b"A"
        with pytest.raises(ConnectionRefusedError):
            gate.open()
        gate.port = good.getsockname()[1]
        assert gate.refusal("denied.test:443").status == 403
        good.shutdown(socket.SHUT_RD)
        wait_until(lambda: gate.control.ask(PROBE)["door"] == ["0"], "the gate to let go")


def test_control_requests(gate, origin):
    digest = hashlib.sha256(gate.value.encode()).hexdigest()
    for kind, fields, word in [
        (PROBE, {"version": 2}, "version"),
        (99, {}, "type 99"),
        (RULES, {"seed": "00"}, "seed"),
        (RULES, {"seed": gate.seed, "allow": "not a host"}, "not a host"),
        (SECRET, {"name": "$KEY", "placeholder": "p", "value": "a\r\nX: hush"}, "header"),
        (SECRET, {"name": "$KEY", "placeholder": "", "value": "hush"}, "placeholder"),
        (SECRET, {"name": "$KEY", "placeholder": "p", "value": "hush", "host": "a/b"}, "a/b"),
    ]:
        error = gate.control.ask(kind, ERROR, **fields)
        assert word in error["text"][0] and "hush" not in str(error)
    assert gate.control.ask(PROBE) == {"door": ["1"], "allow": [origin.open, origin.secret],
                                       "secret": [f"$KEY {digest} {gate.placeholder}"]}
    assert resource.prlimit(gate.process.pid, resource.RLIMIT_CORE) == (0, 0)
