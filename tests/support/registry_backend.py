"""Runs in a container: an npm registry of made-up packages, and a DNS server that drops bursts.

The DNS server answers every name with the container's address, and logs each query to /srv/queries.
"""
import io
import json
import socket
import struct
import subprocess
import sys
import tarfile
import time
from pathlib import Path

HOST = "registry.test"
BURST, PER_SECOND = 10, 20
# In Node, so that the server's own time hides as little as it can of the client's.
SERVER = """
const fs = require('fs'), pem = fs.readFileSync('/srv/all.pem');
require('https').createServer({key: pem, cert: pem}, (request, reply) =>
  fs.readFile('/srv/files' + request.url,
              (error, body) => reply.writeHead(error ? 404 : 200).end(body))
).listen({port: 443, backlog: 4096}, () => console.log('listening'));
"""


def publish(name):
    manifest = {"name": name, "version": "1.0.0"}
    files = {"package.json": json.dumps(manifest),
             **{f"{n}.js": f"exports.n = {n};\n" * 100 for n in range(10)}}
    with tarfile.open(f"/srv/files/{name}.tgz", "w:gz") as archive:
        for path, text in files.items():
            member = tarfile.TarInfo(f"package/{path}")
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    manifest["dist"] = {"tarball": f"https://{HOST}/{name}.tgz"}
    Path("/srv/files", name).write_text(json.dumps(
        {"name": name, "dist-tags": {"latest": "1.0.0"}, "versions": {"1.0.0": manifest}}))


def reply_to(query, address):
    end = query.index(b"\0", 12) + 5
    is_a = query[end - 4:end - 2] == b"\0\1"
    record = struct.pack(">HHHIH", 0xc00c, 1, 1, 60, 4) + socket.inet_aton(address)
    return query[:2] + struct.pack(">5H", 0x8180, 1, is_a, 0, 0) + query[12:end] + record * is_a


def main():
    Path("/srv/files").mkdir()
    for number in range(int(sys.argv[1])):
        publish(f"p{number}")
    address = socket.gethostbyname(socket.gethostname())
    server = socket.socket(type=socket.SOCK_DGRAM)
    server.bind(("", 53))
    subprocess.Popen(["/usr/local/bin/node", "-e", SERVER])
    tokens, last = BURST, time.monotonic()
    with open("/srv/queries", "a", buffering=1) as log:
        while True:
            query, sender = server.recvfrom(512)
            now = time.monotonic()
            tokens, last = min(BURST, tokens + (now - last) * PER_SECOND), now
            print("answered" if tokens >= 1 else "dropped", file=log)
            if tokens >= 1:
                tokens -= 1
                server.sendto(reply_to(query, address), sender)


if __name__ == "__main__":
    main()
