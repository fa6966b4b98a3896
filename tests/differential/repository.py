"""A repository on the host, as real git sees it."""
import os
import subprocess

from support.scratch import files_of

from .cases import HELPERS

# Prints the tree that `git add -A` would make. The objects go where the caller says.
SNAPSHOT = r"""
snapshot() (
    index=$(mktemp -u)
    cp -p "$(git rev-parse --git-path index)" "$index"
    export GIT_INDEX_FILE=$index
    git add -A 2>/dev/null && git write-tree
    rm -f "$index"
)
"""
IN_PROGRESS = ("MERGE_HEAD", "REVERT_HEAD", "CHERRY_PICK_HEAD", "rebase-merge", "rebase-apply")


def script(steps):
    return "".join(f"{{ {step}; }} >/dev/null 2>&1\n" for step in steps)


class Repository:
    def __init__(self, folder, env):
        self.folder, self.env = folder, env

    def run(self, *argv, check=True, input=b"", env=None):
        result = subprocess.run(argv, cwd=self.folder, env={**self.env, **(env or {})},
                                input=input, capture_output=True)
        if check and result.returncode:
            raise RuntimeError(f"{argv} in {self.folder}: {result.stderr.decode(errors='replace')}")
        return result

    def git(self, *arguments, **options):
        return os.fsdecode(self.run("git", *arguments, **options).stdout).rstrip("\n")

    def succeeds(self, *arguments, **options):
        return self.run("git", *arguments, check=False, **options).returncode == 0

    def sh(self, text):
        return self.run("bash", "-c", HELPERS + SNAPSHOT + text).stdout.decode().strip()

    def do(self, steps):
        if steps:
            self.sh(script(steps) + ":")

    def head(self):
        return self.git("rev-parse", "HEAD")

    def holds(self, commit):
        return self.succeeds("merge-base", "--is-ancestor", commit, "HEAD")

    def snapshot(self):
        return self.sh("snapshot")

    def entries(self, tree):
        """{path: "MODE ID"}"""
        rows = (row.split("\t", 1) for row in self.git("ls-tree", "-rz", tree).split("\0") if row)
        return {path: " ".join(about.split()[::2]) for about, path in rows}

    def index(self):
        """{path: "MODE ID"}, with a mark on what is unmerged."""
        rows = (row.split("\t", 1) for row in self.git("ls-files", "-sz").split("\0") if row)
        return {path: about.removesuffix(" 0") for about, path in rows}

    def changed(self, one, other):
        paths = self.git("diff-tree", "-r", "-z", "--name-only", one, other)
        return set(paths.split("\0")) - {""}

    def is_busy(self):
        """Whether an operation has stopped half-way. Only for a plain repository."""
        return (any((self.folder / ".git" / name).exists() for name in IN_PROGRESS)
                or bool(self.git("ls-files", "-u")))

    def merge(self, base, ours, theirs, folder_renames="conflict"):
        """The tree that git makes of three, and the paths that conflict."""
        output = self.sh(f"""
            base=$(git commit-tree -m base {base}^{{tree}})
            git -c merge.directoryRenames={folder_renames} \
                merge-tree --write-tree --name-only --no-messages -z \
                $(git commit-tree -m ours -p $base {ours}^{{tree}}) \
                $(git commit-tree -m theirs -p $base {theirs}^{{tree}}) && echo clean || :""")
        tree, *rest = output.split("\0")
        # A conflict about a renamed folder lists no path.
        if rest == ["clean"]:
            return tree, set()
        # A file that meets a folder is listed as PATH~COMMIT.
        return tree, {path.split("~")[0] for path in rest if path} or {"."}

    def check_out(self, present, tree):
        """Takes the files from one tree to another, as a merge does."""
        self.sh(f"""
            export GIT_INDEX_FILE=$PWD/.git/other-index
            git read-tree {present} && git add -u && git read-tree --reset -u {tree}""")

    def state(self):
        """All that a refusal must leave as it was."""
        refs = self.git("for-each-ref", "--format=%(refname) %(objectname) %(HEAD)").splitlines()
        return {"files": files_of(self.folder), "index": self.index(), "HEAD": self.head(),
                "refs": {row for row in refs if not row.startswith("refs/heads/sandbox/")}}
