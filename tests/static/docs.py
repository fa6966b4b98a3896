"""Checks the manual's links, the pages that the source names, and the commands in the examples.

Usage: docs.py PROGRAM, where PROGRAM is a built `sandbox`, whose help says what exists.
"""
import functools
import re
import shlex
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
USERS_PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]
PAGES = [*USERS_PAGES, CHECKOUT / "CHANGELOG.md", *sorted(CHECKOUT.glob("docs/dev/*.md"))]
SOURCES = [CHECKOUT / "Makefile", CHECKOUT / "Dockerfile", CHECKOUT / "mounts.env", *(
    path for top in (".ci", ".github", "bin", "entrypoint", "gate", "image", "lib", "packaging",
                     "src", "tests")
    for path in sorted((CHECKOUT / top).rglob("*"))
    if path.is_file() and not {"corpus", "__pycache__"} & set(path.relative_to(CHECKOUT).parts))]
MADE_UP = CHECKOUT / "tests/differential/cases.py"  # its paths are those of test repositories
BLOCK = re.compile(r"(?ms)^```(\w*)\n(.*?)^```")


def prose(page):
    return BLOCK.sub("", page.read_text())


@functools.cache
def anchors(page):
    """As GitHub makes them, where a repeated heading gets a number."""
    names = [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
             for heading in re.findall(r"(?m)^#+ (.*)", prose(page))]
    return {f"{name}-{names[:at].count(name)}" if name in names[:at] else name
            for at, name in enumerate(names)}


def exists(file, anchor):
    return file.exists() and (not anchor or (file.suffix == ".md" and anchor in anchors(file)))


def broken_links():
    for page in PAGES:
        for link in re.findall(r"\]\(((?!\w+:)[^)\s]+)\)", prose(page)):
            path, _, anchor = link.partition("#")
            if not exists(page.parent / path if path else page, anchor):
                yield f"{page}: the link to {link} leads nowhere"
    for source in SOURCES:
        for named, path, anchor in re.findall(r"(?<![\w/])((docs/[\w/-]+\.md)(?:#([\w-]+))?)",
                                              source.read_text(errors="replace")):
            if source != MADE_UP and not exists(CHECKOUT / path, anchor):
                yield f"{source}: there is no {named}"


@functools.cache
def help_of(program, *command):
    return subprocess.run([program, "help", *command], capture_output=True, text=True).stdout


def calls(page):
    """The words after each `sandbox` in the page's shell examples."""
    for language, text in BLOCK.findall(page.read_text()):
        for line in text.replace("\\\n", " ").splitlines():
            if language == "sh" or (language == "console" and line.startswith("$ ")):
                for call in re.findall(r"(?:^|[$|&] |\(|-- |=\S* )sandbox ((?:\"[^\"]*\"|'[^']*'|"
                                       r"[^|&;()<>#'\"])+)", line):
                    yield shlex.split(call)


def unknown_word(program, words):
    command, rest = words[:1], words[1:]
    if words[0] in ("--help", "--version"):
        return None
    text = help_of(program, *command)
    if not text.startswith(f"Usage: sandbox {words[0]}"):
        return words[0]
    subcommands = re.findall(rf"(?m)^  {words[0]} ([a-z-]+)", text)
    while rest and rest[0] != "--":
        word = rest.pop(0)
        if word.startswith("-") and word != "-":
            name = re.escape(word.partition("=")[0])
            option = re.search(rf"(?m)^ +(?:-\w, )?{name}(?:, --[\w-]+)?(?: ([A-Z[])| |\[)", text)
            if not option:
                return word
            if option[1] and "=" not in word:
                rest = rest[1:]
        elif subcommands:
            if word not in subcommands:
                return word
            text, subcommands = help_of(program, *command, word), []
        elif "CMD" in text.partition("\n")[0]:  # the rest is the user's own command
            break
    return None


def unknown_commands(program):
    for page in USERS_PAGES:
        for words in calls(page):
            if word := unknown_word(program, words):
                yield f"{page}: the help does not know {word} in `sandbox {shlex.join(words)}`"


if __name__ == "__main__":
    sys.exit("\n".join([*broken_links(), *unknown_commands(sys.argv[1])]) or None)
