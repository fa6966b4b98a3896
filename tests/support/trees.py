"""Runs inside a sandbox: `grow SEED FOLDER` makes a random tree, and `list FOLDER` tells all."""
import hashlib
import json
import os
import random
import stat
import sys

NAMES = [b"plain", b"with space", b"-rf", b"new\nline", "ünï☃".encode(), b"e\xcc\x81", b"\xff\xfe",
         b"*", b"back\\slash", b".hidden", b"long" * 50, b".sandbox-import", b"a=b"]


def grow(seed, root):
    dice = random.Random(seed)
    user = int(os.environ["SUDO_UID"]), int(os.environ["SUDO_GID"])
    folders, others = [root], []
    for number in range(200):
        parent = dice.choice(folders)
        path = os.path.join(parent, dice.choice(NAMES))
        if os.path.lexists(path) or parent == root:
            path += b"%d" % number
        kind = dice.choice(["folder", "folder", "file", "file", "file", "link", "twin", "fifo"])
        linkable = [other for other in others if not stat.S_ISFIFO(os.lstat(other).st_mode)]
        if kind == "folder":
            os.mkdir(path)
        elif kind == "link":
            os.symlink(dice.choice([b"/etc/passwd", b"../../..", *NAMES]), path)
        elif kind == "twin" and linkable:
            os.link(dice.choice(linkable), path, follow_symlinks=False)
        elif kind == "fifo":
            os.mkfifo(path)
        else:
            with open(path, "wb") as file:
                file.write(dice.randbytes(dice.choice([0, 1, 511, 512, 513, 9000] * 4 + [1 << 20])))
        (folders if kind == "folder" else others).append(path)
    for path in others + folders:
        owner = user if path == root else dice.choice([user, user, (0, 0), (33, 44)])
        os.lchown(path, *owner)
        if not os.path.islink(path):
            os.chmod(path, dice.randrange(0o10000))
        os.utime(path, ns=(0, dice.randrange(2 * 10**18)), follow_symlinks=False)


def describe(root):
    paths = [root] + sorted(os.path.join(folder, name) for folder, *names in os.walk(root)
                            for name in sum(names, []))
    first_names = {}
    for path in paths:
        info = os.lstat(path)
        content = os.readlink(path).hex() if stat.S_ISLNK(info.st_mode) else None
        if stat.S_ISREG(info.st_mode):
            with open(path, "rb") as file:
                content = hashlib.sha256(file.read()).hexdigest()
        yield repr(path), {
            "mode": oct(info.st_mode), "time": info.st_mtime_ns, "content": content,
            "same as": first_names.setdefault(info.st_ino, repr(path)),
            "uid": "user" if info.st_uid == int(os.environ["SUDO_UID"]) else info.st_uid,
            "gid": "user" if info.st_gid == int(os.environ["SUDO_GID"]) else info.st_gid}


if __name__ == "__main__":
    if sys.argv[1] == "grow":
        grow(int(sys.argv[2]), os.fsencode(sys.argv[3]))
    else:
        print(json.dumps(dict(describe(os.fsencode(sys.argv[2])))))
