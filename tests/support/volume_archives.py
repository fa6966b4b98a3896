"""The format of `volumes export` without encryption, written again from docs/dev/formats.md."""
import hashlib
import io
import json
import struct
import tarfile

HEAD = b"sandbox volumes\n\x01\x00"
CHUNK = 1 << 20


def _extend_chain(chain, data):
    return hashlib.blake2b(data, key=chain, digest_size=32).digest()


def join_records(records, head=HEAD):
    """The file that holds these (kind, bytes)."""
    chain, parts = _extend_chain(bytes(32), head), [head]
    for kind, data in records:
        record = struct.pack(">cI", kind, len(data)) + data
        chain = _extend_chain(chain, record)
        parts += [record, chain]
    return b"".join(parts)


def archive_of(login, volumes, uid=1234, gid=1234):
    """volumes is {name: tar}."""
    manifest = {"login": login, "account_id": 0, "uid": uid, "gid": gid, "volumes": list(volumes)}
    records = [(b"M", json.dumps(manifest).encode())]
    for tar in volumes.values():
        records += [(b"D", tar[at:at + CHUNK]) for at in range(0, len(tar), CHUNK)] + [(b"V", b"")]
    return join_records([*records, (b"E", b"")])


def entry(name, type=tarfile.REGTYPE, data=b"", **members):
    member = tarfile.TarInfo(name)
    member.type, member.size = type, len(data)
    member.mode = 0o755 if type == tarfile.DIRTYPE else 0o644
    for key, value in members.items():
        setattr(member, key, value)
    return member, data


def tar_of(*entries):
    """With the root first, and no padding after the end."""
    parts = []
    for member, data in (entry("./", tarfile.DIRTYPE), *entries):
        parts += [member.tobuf(tarfile.GNU_FORMAT), data, bytes(-len(data) % 512)]
    return b"".join([*parts, bytes(1024)])


def tars_in(file):
    """{volume: its tar, open}."""
    source, tars = io.BytesIO(file[len(HEAD):]), [b""]
    while head := source.read(5):
        kind, length = struct.unpack(">cI", head)
        data = source.read(length + 32)[:length]
        if kind == b"M":
            volumes = json.loads(data)["volumes"]
        elif kind == b"D":
            tars[-1] += data
        else:
            tars.append(b"")
    return {name: tarfile.open(fileobj=io.BytesIO(tar)) for name, tar in zip(volumes, tars)}


def names_in(file):
    return {name: tar.getnames() for name, tar in tars_in(file).items()}
