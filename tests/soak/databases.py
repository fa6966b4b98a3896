"""A real Redis or PostgreSQL as a service, with a counter that must outlive every fault."""
import re
import struct

from support.devcontainers import stand_in

PORTS = {"redis": 6379, "postgres": 5432}
COMMANDS = {"redis": " -- redis-server --appendonly yes --appendfsync always", "postgres": ""}
SQL = (b"create table if not exists counts (); insert into counts default values;"
       b"select ':' || count(*) || ';' from counts\0")


def _sized(body):
    return struct.pack(">I", len(body) + 4) + body


# The sandbox has no client, so these are the bytes that one would send.
REQUESTS = {"redis": b"INCR n\r\nQUIT\r\n",
            "postgres": _sized(b"\0\3\0\0user\0postgres\0\0") + b"Q" + _sized(SQL)
            + b"X" + _sized(b"")}


def setting(world, image, name):
    return stand_in(world, image, name) + COMMANDS[name]


def count_up(subject):
    """From inside the sandbox. Returns the new count, or None if the service gave none."""
    name = subject.setup.role
    reply = subject.must("exec", "bash", "-ec", 'exec 3<>/dev/tcp/db/$0; printf "$1" >&3; cat <&3',
                         str(PORTS[name]), "".join(f"\\x{byte:02x}" for byte in REQUESTS[name]))
    found = re.search(r":(\d+)(;|\n\+OK)", reply)
    return found and int(found[1])
