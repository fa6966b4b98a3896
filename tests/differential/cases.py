"""Draws a case from a seed: a repository, and what the agent and the user do in it.

Every step is a line of shell. One may fail, as when its file is gone; it then fails alike in the
repository that git alone works on.
"""
from dataclasses import dataclass, fields, replace
from random import Random
from shlex import quote
from typing import NamedTuple

# `lines NAME` prints a text that merges line by line; `edit FILE N WORD` changes a line of it.
HELPERS = r"""
export GIT_EDITOR=true
lines() { for n in {1..24}; do echo "$n: $1 line"; done; }
edit() { [ -f "$1" ] && [ ! -L "$1" ] && sed -i "s/^$2:/$2: $3/" "$1"; }
crlf() { lines "$1" | sed 's/$/\r/'; }
utf16() { printf '\377\376'; lines "$1" | iconv -t UTF-16LE; }
binary() { printf '\0\1\377%s\r\n' "$1" {1..40}; }
commit() { git add -A && git commit -qm "$1"; }
"""

TEXTS = ["README", "Makefile", "src/a.c", "src/b.c", "src/c.c", "src/d.c", "src/deep/e.c",
         "src/deep/f.c", "docs/guide.md", "docs/with space.md", "docs/é.md", 'docs/a"b\\c.md']

# `far` lies outside a sparse checkout. The last commit holds a file that the user may take back.
HISTORY = "\n".join([
    "mkdir -p src/deep docs far",
    *(f"lines {quote(name)} >{quote(name)}" for name in [*TEXTS, "far/away"]),
    "binary logo >docs/logo.png; lines run >run.sh; chmod +x run.sh; ln -s README link",
    ": >src/empty; printf 'no newline' >src/unended",
    "commit First; git tag -a v1 -m v1; git branch older",
    "edit src/a.c 3 second; commit Second",
    "git switch -qc topic; edit src/b.c 22 topic; commit Topic; git switch -q main",
    "edit src/c.c 3 third; lines key >deploy.key; commit Third",
    "git switch -qc next; edit src/d.c 12 colleague; edit far/away 1 colleague; commit Next",
    "git switch -q main",
])


class Step(NamedTuple):
    line: str
    # An amended commit or a staged version is left behind, so the sandbox may be kept for it.
    leaves_objects: bool = False
    # It puts work where neither a merge nor a patch reaches, so the sandbox must be kept.
    sets_aside: bool = False


class Form(NamedTuple):
    """How the user's repository `app` is made from $ORIGIN."""
    line: str
    # A merge may leave these to git, as long as the command that it prints does the job.
    unusual: bool = False
    has_history: bool = True
    sparse: bool = False
    supported: bool = True
    git: tuple = (2, 38)


def cloned(options="", then=":", **traits):
    return Form(f'git clone -q {options} "file://$ORIGIN" app && cd app && {then}', **traits)


FORMS = {
    "plain": cloned(),
    "loose objects": Form('git clone -q "$ORIGIN" app'),
    "packed": cloned(then="git gc -q && git multi-pack-index write"),
    "no remote": cloned(then="git config --remove-section remote.origin"),
    "worktree": Form('git clone -q "$ORIGIN" first && cd first && git switch -q --detach && '
                     "git worktree add -q ../app main"),
    "bare with worktree": Form('git clone -q "$ORIGIN" first && git clone -q --bare first bare && '
                               "git -C bare fetch -q ../first 'refs/remotes/*:refs/remotes/*' && "
                               "git -C bare worktree add -q ../app main"),
    "relative worktree": Form('git clone -q "$ORIGIN" first && cd first && git switch -q --detach '
                              "&& git worktree add -q --relative-paths ../app main", git=(2, 48)),
    "separate git folder": cloned("--separate-git-dir=store"),
    "shared": Form('git clone -q --shared "$ORIGIN" app'),
    "reference": cloned('--reference "$ORIGIN"'),
    "shallow": cloned("--depth=2 --no-single-branch", has_history=False),
    "blobless": cloned("--filter=blob:none", has_history=False),
    "treeless": cloned("--filter=tree:0", has_history=False),
    "sparse": cloned("--sparse", "git sparse-checkout set src docs", sparse=True, unusual=True),
    "sparse, no cone": cloned(then="git sparse-checkout set --no-cone '/*' '!/far'", sparse=True,
                              unusual=True),
    "sparse index": cloned("--sparse", "git sparse-checkout set --sparse-index src docs",
                           sparse=True, unusual=True),
    "sparse and blobless": cloned("--sparse --filter=blob:none", "git sparse-checkout set src docs",
                                  sparse=True, unusual=True, has_history=False),
    "split index": cloned("-c core.splitIndex=true", unusual=True),
    "index version 4": cloned("-c index.version=4"),
    "untracked cache": cloned("-c core.untrackedCache=true", "git status -s"),
    "many files": cloned("-c feature.manyFiles=true", "git status -s", unusual=True, git=(2, 40)),
    "reftable": cloned("--ref-format=reftable", unusual=True, git=(2, 45)),
    "SHA-256": cloned(unusual=True, supported=False),
}

# Each adds rules and a file that they match to the first commit, and offers steps on that file.
RULES = {
    "echo '* text=auto' >>.gitattributes": ["crlf {word} >src/{word}.txt"],
    "echo '*.bat text eol=crlf' >>.gitattributes; crlf bat >make.bat":
        ["edit make.bat {n} {word}", "crlf {word} >{word}.bat", "lines {word} >{word}.bat"],
    "echo '*.raw -text' >>.gitattributes; crlf raw >data.raw": ["edit data.raw {n} {word}"],
    "echo '*.lock binary' >>.gitattributes; lines lock >deps.lock": ["edit deps.lock {n} {word}"],
    "echo '*.ps1 text working-tree-encoding=UTF-16LE-BOM' >>.gitattributes; utf16 ps >tool.ps1":
        ["utf16 {word} >tool.ps1", "utf16 {word} >{word}.ps1"],
    "echo '*.id ident' >>.gitattributes; { echo '$Id$'; lines id; } >version.id":
        ["edit version.id {n} {word}"],
    "echo 'NEWS merge=union' >>.gitattributes; lines news >NEWS": ["echo {word} >>NEWS"],
    "printf '*.log\\nbuild/\\n' >>.gitignore":
        ["lines {word} >{word}.log", "mkdir -p src/build; lines {word} >src/build/out"],
    "echo '*.json' >>.gitignore; mkdir -p src; echo '!package.json' >>src/.gitignore":
        ["lines {word} >src/package.json", "lines {word} >src/{word}.json"],
    "echo '*.gen' >>.gitignore; lines gen >kept.gen; git add -f kept.gen":
        ["edit kept.gen {n} {word}"],
    # A submodule that was never fetched.
    "mkdir -p src/module; git update-index --add --cacheinfo "
    "160000,$(git hash-object --stdin </dev/null),src/module": ["lines {word} >src/module.{word}"],
}
# The files that libgit2 may not write or merge as git does.
LEFT_TO_GIT = (".ps1", ".id", "NEWS", ".gitattributes")

EDITS = [
    *["edit {text} {n} {word}"] * 12,
    *["lines {word} >src/{word}.c"] * 3,
    "mkdir -p src/{word}/sub; lines {word} >src/{word}/sub/file",
    "rm {text}", "mv {text} src/{word}.moved", "rm -r src/deep", "mv src/deep src/{word}",
    "chmod +x {text}", "chmod -x run.sh", "chmod +x docs/logo.png",
    "binary {word} >docs/logo.png", "binary {word} >docs/{word}.bin",
    "ln -sfn Makefile link", "rm link; lines {word} >link", "ln -s ../README src/{word}.link",
    "ln -sf nowhere {text}", "rm src/empty && mkdir src/empty && echo {word} >src/empty/file",
    "rm -r src/deep; lines {word} >src/deep", ": >src/{word}.empty", "printf {word} >>src/unended",
    "lines {word} >src/same-name", "lines {word} >{word}.private", "lines {word} >{word}.excluded",
]

AGENT = [
    *[Step("commit {word}")] * 8,
    *[Step("git commit -qam {word}")] * 3,
    Step("git mv {text} src/{word}.renamed"),
    Step("git rm -q {text}"),
    Step("git switch -qc {word}"),
    Step("git switch -q --detach"),
    Step("git tag {word}"),
    Step("git gc -q"),
    Step("git commit -q --allow-empty -m {word}"),
    Step("git add -A", True),
    Step("lines {word} >src/{word}.c; git add -N src/{word}.c", True),
    Step("lines {word} >{word}.log; git add -f {word}.log", True),
    Step("git checkout -q -- {text}", True),
    Step("echo '*.{word} text eol=crlf' >>.gitattributes; crlf {word} >src/new.{word}"),
    Step("echo '*.{word}' >>.gitignore; lines {word} >src/new.{word}"),
    Step("commit {word}; edit {text} {n} {word}; git commit -qa --amend -m again", True),
    Step("edit {text} {n} {word}; commit {word} && git reset -q HEAD~", True),
    Step("edit {text} {n} {word}; commit {word} && git revert --no-edit HEAD", True),
    Step("edit {text} {n} {word}; git stash -q && git stash pop -q", True),
    Step("commit {word}; git switch -qc {word}; edit {text} {n} {word}; commit side; "
         "git checkout -q -; git merge -q --no-ff --no-edit {word}; git branch -qd {word}", True),
    Step("commit {word}; git switch -qc {word}; edit {text} {n} {word}; commit side; "
         "git checkout -q -; git merge -q --squash {word}; commit squashed", True),
]
CONFLICT = "edit README 1 {word}; commit one; edit README 1 other; commit two; "
# One of these may end the agent's work.
AGENT_ENDINGS = [
    Step("lines {word} >{word}.c; git stash -qu", sets_aside=True),
    Step("commit {word}; git switch -qc {word}; lines {word} >{word}.c; commit side; "
         "git checkout -q -", sets_aside=True),
    Step("commit {word}; back=$(git symbolic-ref -q --short HEAD || git rev-parse HEAD); "
         "git switch -q --detach; lines {word} >{word}.c; commit side; git checkout -q $back",
         sets_aside=True),
    Step(CONFLICT + "git revert --no-edit HEAD~", True),
    Step(CONFLICT + "git cherry-pick HEAD~", True),
    Step(CONFLICT + "edit Makefile 1 {word}; git rebase --autostash --onto HEAD~2 HEAD~", True),
    Step(CONFLICT + "git switch -qc {word} HEAD~2; edit README 1 side; commit side; git merge -",
         True),
    Step("commit {word}; edit README 1 {word}; git stash -q; edit README 1 other; commit two; "
         "git stash pop", True),
]
AGENT_WITH_HISTORY = [
    Step("git revert --no-edit HEAD", True),
    Step("git reset -q --hard HEAD~", True),
    Step("git reset -q --soft HEAD~", True),
    Step("git commit -qa --amend -m {word}", True),
    Step("git checkout -q v1 -- src/a.c", True),
    Step("commit {word}; git merge -q --no-edit main || git merge --abort", True),
    Step("commit {word}; git rebase -q main || git rebase --abort", True),
]

STARTS = ["git switch -qc feature", "git switch -q --detach",
          "git switch -qc feature origin/topic --no-track"]
USER = [
    *["commit {word}"] * 6,
    *["edit {text} {n} {word}; commit {word}"] * 6,
    "git add -A", "git stash -q", "git stash -qu", "git checkout -q -- .", "git gc -q",
    "lines {word} >src/{word}.c; git add -N src/{word}.c",
    "git switch -qc {word}", "git tag {word}", "git merge -q --no-edit origin/next",
    "git mv {text} src/{word}.renamed; commit {word}",
    "git rm -q deploy.key; git commit -q --amend -m {word}",
    "git switch -qc {word} origin/older --no-track", "git reset -q --hard HEAD~",
    CONFLICT + "git revert --no-edit HEAD~",
]
# They hide the user's edits from `git status`, which must not let a merge overwrite them.
FLAGS = [f"git diff -z --name-only --diff-filter=M | git update-index -z --{flag} --stdin"
         for flag in ("assume-unchanged", "skip-worktree")]


@dataclass(frozen=True)
class Case:
    seed: int
    by_patch: bool
    form: str
    in_workspace: bool
    rules: tuple
    config: tuple  # of the user's git
    before: tuple
    agent: tuple
    user: tuple  # while the agent works
    agent_again: tuple  # after a first merge
    user_again: tuple
    flags: tuple

    def smaller(self):
        """Every case that lacks one thing of this one."""
        if self.form != "plain":
            yield replace(self, form="plain")
        for name in (field.name for field in fields(self) if field.type is tuple):
            steps = getattr(self, name)
            for at in range(len(steps)):
                yield replace(self, **{name: steps[:at] + steps[at + 1:]})

    def __str__(self):
        where = "in the workspace" if self.in_workspace else "outside the workspace"
        rows = [f"seed {self.seed}: {'patch' if self.by_patch else 'merge'}, {self.form}, {where}"]
        for name in (field.name for field in fields(self) if field.type is tuple):
            rows += [f"  {name:12}{getattr(step, 'line', step)}" for step in getattr(self, name)]
        return "\n".join(rows)


def draw(seed):
    random = Random(seed)

    def chance(share):
        return random.random() < share

    def fill(line):
        return line.format(text=quote(random.choice(texts)), n=random.randint(1, 24),
                           word=f"w{random.randrange(16**5):05x}")

    def edit():
        own = [line for rule in rules for line in RULES[rule]]
        return fill(random.choice(own if own and chance(0.25) else EDITS))

    def one_of(steps):
        step = random.choice(steps)
        return step._replace(line=fill(step.line))

    def agent_steps():
        return [one_of(AGENT) if chance(0.4) else Step(edit()) for _ in range(random.randint(1, 7))]

    def user_steps(commands):
        return tuple(fill(random.choice(commands)) if chance(0.55) else edit()
                     for _ in range(random.choice([0, 0, 1, 1, 2, 3])))

    # With few files, both sides often change the same one.
    texts = random.sample(TEXTS, random.choice([2, 4, len(TEXTS)]))
    form = "plain" if chance(0.2) else random.choice(list(FORMS))
    rules = tuple(rule for rule in RULES if chance(0.3))
    config = tuple(line for line in ("core.autocrlf=true", "core.autocrlf=input") if chance(0.06))
    before = [random.choice(STARTS)] if chance(0.3) else []
    before += [edit() for _ in range(random.choice([0, 0, 0, 1, 2, 3]))]
    agent = agent_steps()
    if FORMS[form].has_history and chance(0.15):
        agent.insert(random.randint(0, len(agent)), one_of(AGENT_WITH_HISTORY))
    if chance(0.1):
        # Whether what was staged arrives staged is left open.
        before.append("git add -A")
        agent.insert(0, Step("git reset -q"))
    has_ending = chance(0.12)
    agent += [one_of(AGENT_ENDINGS)] if has_ending else []
    by_patch = chance(0.3)
    again = not by_patch and not has_ending and chance(0.3)
    flags = (random.choice(FLAGS),) if not by_patch and not again and chance(0.15) else ()
    return Case(seed, by_patch, form, chance(0.5), rules, config, tuple(before), tuple(agent),
                () if by_patch else user_steps(USER), tuple(agent_steps() if again else ()),
                user_steps(["commit {word}"]) if again else (), flags)
