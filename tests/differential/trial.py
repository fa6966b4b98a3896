"""Runs a case twice: through the binary, and in two plain clones with git alone.

The work is the difference between the files that went in and those that the agent left. A merge
applies it to the user's HEAD and to the user's files, each by git's three-way merge.
"""
import json
import re
import shlex
import shutil
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from support.scratch import files_of

from .cases import FORMS, HELPERS, HISTORY, LEFT_TO_GIT
from .repository import SNAPSHOT, Repository, script

# Fixed, so that the same steps make the same commits in each clone.
GIT_ENV = {f"GIT_{who}_{what}": value for who in ("AUTHOR", "COMMITTER") for what, value in
           {"NAME": "User", "EMAIL": "user@example.com", "DATE": "1700000000 +0000"}.items()}
# Inside, looking must leave no object behind.
LOOK = SNAPSHOT + r"""
look() (
    objects=$(git rev-parse --path-format=absolute --git-path objects)
    export GIT_ALTERNATE_OBJECT_DIRECTORIES=$objects GIT_OBJECT_DIRECTORY=$(mktemp -d)
    git ls-tree -r "$(snapshot)"
    echo
)
"""


class Fault(Exception):
    """The first argument is the cause, which is the same for faults of a kind."""


class Verdict(NamedTuple):
    kind: str  # "equal" or "refused"
    reason: str = ""
    ordinary: bool = False


class Expected(NamedTuple):
    head: str  # a tree
    files: str  # a tree
    present: str  # the tree of the user's files
    conflicts: set
    lent: set  # the paths of the work that had gone in with uncommitted changes
    excuse: str  # why a refusal is in order; empty in an ordinary case


def require(condition, cause, detail=""):
    if not condition:
        raise Fault(cause, detail)


def differing(one, other):
    return sorted(key for key in {*one, *other} if one.get(key) != other.get(key))


def overlap(paths, others):
    """The paths that are among the others, or a folder of one, or below one."""
    return {path for path in paths for other in others
            if f"{path}/".startswith(f"{other}/") or other.startswith(f"{path}/")}


def is_made_of(file, *versions):
    """Whether it is one of them, or has the content of one and the mode of another."""
    plain = [version for version in versions if isinstance(version, tuple)]
    return file in versions or file in [(one[0], other[1]) for one in plain for other in plain]


class Trial:
    def __init__(self, world, case, git_folder):
        self.world, self.case, self.form = world, case, FORMS[case.form]
        self.top = (world.workspace if case.in_workspace else world.home) / "case"
        self.env = {**GIT_ENV, "HOME": str(world.home), "PATH": f"{git_folder}:/usr/bin:/bin",
                    "LANG": "C.UTF-8", "GIT_CONFIG_NOSYSTEM": "1", "GIT_TEMPLATE_DIR": "",
                    "ORIGIN": str(self.top / "origin")}
        self.id = None
        self.steps = []

    def run(self):
        with ExitStack() as cleanup:
            cleanup.callback(shutil.rmtree, self.top)
            cleanup.callback(self.remove_sandbox)
            self.make_repositories()
            return self.by_patch() if self.case.by_patch else self.by_merge()

    def remove_sandbox(self):
        if self.id:
            self.world.run("scratch", "destroy", "--force", self.id)

    def clone(self, name, line):
        folder = self.top / name
        folder.mkdir()
        Repository(folder, self.env).sh(line)
        repository = Repository(folder / "app", self.env)
        repository.sh('info=$(git rev-parse --git-path info); mkdir -p "$info"\n'
                      'echo "*.excluded" >>"$info/exclude"')
        return repository

    def make_repositories(self):
        case = self.case
        origin = Repository(self.top / "origin", self.env)
        origin.folder.mkdir(parents=True)
        self.world.write(self.world.home / ".config/git/ignore", "*.private\n")
        self.world.write(self.world.home / ".gitconfig", "[maintenance]\nauto = false\n")
        for setting in case.config:
            origin.git("config", "--global", *setting.split("="))
        hashes = "sha256" if case.form == "SHA-256" else "sha1"
        origin.sh("\n".join(["set -e", f"git init -qb main --object-format={hashes}",
                             "git config uploadpack.allowFilter true", *case.rules, HISTORY]))
        self.real = self.clone("real", self.form.line)
        self.user = self.clone("user", FORMS["loose objects"].line)
        self.real.do(case.before)
        self.user.do(case.before)
        self.start = self.user.head()
        self.went_in = self.base = self.user.snapshot()

        self.agent = Repository(self.top / "agent", self.env)
        shutil.copytree(self.user.folder, self.agent.folder, symlinks=True)
        self.agent.sh("git reset -q && git clean -qfdX")
        (self.user.folder / ".git/objects/info/alternates").write_text(
            f"{self.agent.folder}/.git/objects\n")

    def sandbox(self, *arguments):
        return self.world.run(*arguments, cwd=self.real.folder, status=None, errors="replace")

    def agent_script(self, steps):
        """Takes the steps with git alone, and returns the script that takes them inside."""
        lines = [step.line for step in steps]
        self.steps += steps
        self.agent.do(lines)
        self.left = self.agent.snapshot()
        return f"{HELPERS}{LOOK}look\n{script(lines)}look"

    def check_inside(self, output):
        before, _, self.seen_inside = output.partition("\n\n")
        self.check_listing(before, self.base, "the files inside are not those that git lists")
        # Conflict markers name commits, which differ inside.
        if not self.agent.is_busy():
            self.check_listing(self.seen_inside, self.left, "the steps gave other files inside")

    def check_listing(self, listing, tree, cause):
        rows = set(listing.strip().splitlines())
        expected = set(self.agent.git("ls-tree", "-r", tree).splitlines())
        require(rows == expected, cause, "\n".join([*(f"- {row}" for row in expected - rows),
                                                    *(f"+ {row}" for row in rows - expected)]))

    def check_still_inside(self):
        result = self.sandbox("exec", "--in", self.id, "bash", "-c", LOOK + "look")
        require(result.stdout == self.seen_inside, "the work is no longer in the sandbox",
                result.stderr)

    def check_untouched(self, before):
        after = self.real.state()
        require(after == before, "the user's repository changed", str(differing(before, after)))

    def agent_excuse(self):
        if self.agent.is_busy():
            return "an operation is in progress inside"
        return "" if self.agent.holds(self.start) else "HEAD inside has dropped the start"

    def check_fate(self, kept, said):
        """After a success, the sandbox is kept if work is left in it, and not for nothing."""
        if any(step.sets_aside for step in self.steps) and not self.agent.is_busy():
            require(kept, "a sandbox with work left in it was destroyed")
        elif not any(step.leaves_objects for step in self.steps):
            require(not kept, "a sandbox with nothing left in it was kept", said)

    def has_undone_commits(self):
        """Whether HEAD inside changes a file that is as it went in."""
        agent = self.agent
        committed = agent.changed(self.start, "HEAD") & agent.changed(self.base, "HEAD")
        return bool(committed - agent.changed(self.base, self.left))

    def refused_at_start(self, said):
        require(not self.form.supported and "SHA-" in said, "no sandbox was made", said)
        return Verdict("refused", f"no sandbox for the form: {self.case.form}")

    def by_patch(self):
        before = self.real.state()
        text = self.agent_script(self.case.agent)
        result = self.sandbox("run-headless", "--scratch", "--json", "bash", "-c", text)
        rows = self.world.json("scratch", "list", "--json")
        self.id = rows[0]["id"] if rows else None
        self.check_untouched(before)
        folder = Path(json.loads(result.stdout)["folder"])
        output = folder / "stdout.log"
        if result.returncode and not (output.exists() and output.read_text()):
            return self.refused_at_start(result.stderr)
        self.check_inside(output.read_text())
        excuse = self.agent_excuse()
        if result.returncode:
            require(excuse or self.steps[-1].sets_aside, "an ordinary run failed", result.stderr)
            require(self.id, "a failed run's sandbox was destroyed", result.stderr)
            self.check_still_inside()
            return Verdict("refused", excuse or "work was set aside")
        require(not self.agent.is_busy(), "a run succeeded in the middle of an operation")
        if self.has_undone_commits():
            require(self.id, "a sandbox with changes only in its commits was destroyed")
        else:
            self.check_fate(self.id, result.stderr)
        problem = self.try_patch((folder / "changes.patch").read_bytes(), "ours")
        if problem:
            own = self.user.run("git", "diff", "--binary", self.base, self.left).stdout
            require(self.try_patch(own, "git's"), "the patch does not give the work", problem)
            require(self.id, "no patch gives the work, and the sandbox was destroyed", problem)
            return Verdict("refused", "git's own patch fails too")
        return Verdict("equal", ordinary=not excuse)

    def try_patch(self, patch, name):
        """Applies it to a copy of the files that went in. Returns what is wrong, if anything."""
        copy = Repository(self.top / name, self.env)
        shutil.copytree(self.user.folder, copy.folder, symlinks=True)
        applied = copy.run("git", "apply", "--allow-empty", input=patch, check=False)
        if applied.returncode:
            return applied.stderr.decode(errors="replace")
        copy.git("read-tree", self.left)
        wrong = copy.changed(self.left, copy.snapshot())
        return f"these differ: {sorted(wrong)}" if wrong else ""

    def by_merge(self):
        before = self.real.state()
        created = self.sandbox("scratch", "create")
        self.id = created.stdout.strip()
        self.check_untouched(before)
        if created.returncode:
            return self.refused_at_start(created.stderr)
        verdict, expected = self.round(self.case.agent, self.case.user)
        if verdict.ordinary and self.case.agent_again:
            self.user.sh(f"git update-ref HEAD $(git commit-tree -m Merge -p HEAD {expected.head})"
                         " && git reset -q")
            self.base = self.left
            verdict, expected = self.round(self.case.agent_again, self.case.user_again)
        if verdict.kind == "equal":
            destroyed = self.sandbox("scratch", "destroy", self.id)
            self.id = self.id if destroyed.returncode else None
            if not expected.lent:
                self.check_fate(self.id, destroyed.stderr)
        return verdict

    def round(self, agent_steps, user_steps):
        self.check_inside(self.sandbox("exec", "--in", self.id, "bash", "-c",
                                       self.agent_script(agent_steps)).stdout)
        self.real.do(user_steps + self.case.flags)
        self.user.do(user_steps)
        before = self.real.state()
        held_start = self.real.holds(self.start)
        expected = self.expect()
        result = self.sandbox("scratch", "merge", "--json", self.id)
        if result.returncode == 0:
            require(not self.agent.is_busy(), "merged in the middle of an operation inside")
            self.check_merged(expected, before, json.loads(result.stdout).get("undone_inside", []))
            verdict = Verdict("equal", ordinary=not expected.excuse)
        else:
            require(result.returncode in (1, 77), f"status {result.returncode}", result.stderr)
            self.check_untouched(before)
            require(expected.excuse, "an ordinary merge was refused", result.stderr)
            self.check_still_inside()
            self.check_way_on(expected, result.stderr)
            verdict = Verdict("refused", expected.excuse)
        require(held_start or not self.real.holds(self.start), "a dropped commit came back")
        return verdict, expected

    def expect(self):
        user = self.user
        present = user.snapshot()
        head, conflicts = user.merge(self.base, "HEAD", self.left)
        # A file whose deletion went in uncommitted is not new in HEAD, and moves with no folder.
        deleted = user.entries(self.start).keys() - user.entries(self.went_in).keys()
        if conflicts and all(any(Path(path).name == Path(gone).name and path != gone
                                 for gone in deleted) for path in conflicts):
            head, conflicts = user.merge(self.base, "HEAD", self.left, folder_renames="false")
        files, more = user.merge(self.base, present, self.left)
        work = user.changed(self.base, self.left)
        written = work | user.changed("HEAD", head)
        uncommitted = user.changed(self.start, self.went_in)
        lent = overlap(written, uncommitted) | overlap(uncommitted, written)
        committed = user.entries("HEAD")
        dirty = {*user.changed("HEAD", present), *differing(committed, user.index()),
                 *(files_of(user.folder).keys() - committed.keys())}
        excuses = {
            self.agent_excuse(): True,
            "an operation is in progress on the host": user.is_busy(),
            "the work rests on uncommitted changes": lent,
            "git finds a conflict": conflicts,
            "an uncommitted file is in the way": more or overlap(written, dirty),
            "the host's HEAD has dropped the start": not user.holds(self.start),
            "a file needs git's conversion or merge driver":
                any(path.endswith(LEFT_TO_GIT) for path in written),
            "a file or folder was removed on one side and changed on the other":
                self.may_meet_rename(work),
            f"the repository's form: {self.case.form}": self.form.unusual,
        }
        excuse = next((text for text, applies in excuses.items() if text and applies), "")
        if more and not conflicts and not lent and (plain := self.files_by_checkout(present, head)):
            files, more = plain, set()
        return Expected(head, files, present, conflicts | more, lent, excuse)

    def files_by_checkout(self, present, head):
        """`git merge` looks for no renames among uncommitted files: it only writes what moves in
        HEAD. That result, or "" if the user's files have a third version of a path."""
        old, new, files = (self.user.entries(tree) for tree in ("HEAD", head, present))
        for path in differing(old, new):
            if files.get(path) not in (old.get(path), new.get(path)):
                return ""
            files[path] = new.get(path)
        index = {"GIT_INDEX_FILE": f"{self.user.folder}/.git/checkout-index"}
        rows = "".join(f"{about}\t{path}\0" for path, about in files.items() if about)
        self.user.git("read-tree", "--empty", env=index)
        self.user.git("update-index", "-z", "--index-info", input=rows.encode(), env=index)
        tree = self.user.git("write-tree", env=index)
        # A file and a folder of one name leave only one of them.
        return tree if len(self.user.entries(tree)) == rows.count("\0") else ""

    def may_meet_rename(self, work):
        """Whether the result hangs on which files git takes to be renamed."""
        own = self.user.changed(self.start, "HEAD")
        for tree, changed, others in (("HEAD", own, work), (self.left, work, own)):
            entries = self.user.entries(tree)
            gone = changed - entries.keys()
            folders = {str(Path(path).parent) for path in gone} - {"."}
            if gone & others or overlap(folders - overlap(folders, entries), others):
                return True
        return False

    def check_merged(self, expected, before, undone):
        """An uncommitted change that the agent took back may stay, if the merge names its file."""
        def wrong(paths):
            return sorted(set(paths) - overlap(paths, undone))

        real, user = self.real, self.user
        require(not wrong(expected.conflicts - expected.lent), "merged where git finds a conflict",
                str(expected.conflicts))
        require(real.holds(before["HEAD"]), "the user's commits left HEAD")
        after = real.state()
        old, new, left = user.entries("HEAD"), real.entries("HEAD"), user.entries(self.left)
        paths = [path for path in wrong(differing(new, user.entries(expected.head)))
                 if path.split("~")[0] not in expected.lent or new.get(path) != left.get(path)]
        require(not paths, "HEAD is not what git gives", str(paths))
        moved = differing(old, new)
        require(not (moved and user.is_busy()), "merged in the middle of an operation on the host")

        index = {**before["index"], **{path: new.get(path) for path in moved}}
        require(not differing(index, after["index"]), "the index is not what git gives",
                str(differing(index, after["index"])))
        refs = {row for row in before["refs"] ^ after["refs"] if not row.endswith("*")}
        require(not refs, "another ref moved", str(refs))

        user.check_out(expected.present, expected.files)
        files = {path: content for path, content in files_of(user.folder).items()
                 if not (self.form.sparse and path.startswith("far/"))}
        paths = wrong(differing(files, after["files"]))
        require(not paths, "the files are not what git gives", str(paths))
        kept = [path for path in overlap(after["files"].keys() | files.keys(), undone)
                if not is_made_of(after["files"].get(path), files.get(path),
                                  before["files"].get(path))]
        require(not kept, "a file is neither merged nor as it was", str(kept))
        require(real.succeeds("fsck", "--connectivity-only"), "git fsck fails")

    def check_way_on(self, expected, said):
        """If git merges the work cleanly, so must the command that the refusal prints."""
        commands = re.findall(r"`(git (?:merge|pull|cherry-pick) [^`]*)`", said)
        if expected.excuse.startswith(("the repository's form", "a file needs")):
            require(commands, "a refusal names no git command", said)
        if not commands or expected.conflicts or expected.lent or self.agent.is_busy():
            return
        result = self.real.run(*shlex.split(commands[-1]), env={"GIT_EDITOR": "true"}, check=False)
        if result.returncode:
            # git also refuses to merge over staged changes.
            is_staged = self.user.index() != self.user.entries("HEAD")
            require(is_staged or not expected.excuse.startswith("the repository's form"),
                    "the printed command fails", f"{commands[-1]}: {result.stderr.decode()}")
            return
        paths = differing(self.real.entries("HEAD"), self.user.entries(expected.head))
        require(not paths, "the printed command does not give the work", f"{commands[-1]} {paths}")
