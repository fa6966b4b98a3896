"""Counts how many of other projects' sample secrets `sandbox redact` removes.

usage: redact_rates.py SANDBOX [--misses] trufflehog=CLONE kingfisher=CLONE secretlint=CLONE ...

The method is in docs/dev/redaction.md. It needs the Python packages regex and yaml. --misses prints
those of the tuning samples alone, so that the others stay unseen.
"""
import argparse
import ast
import collections
import contextlib
import hashlib
import json
import os
import subprocess

import regex
import yaml

SHORTEST = 12
NOT_A_SECRET = regex.compile(
    r"(?i)\b(id|identifier|sid|hash|username|user name|domain|subdomain|host|hostname|account name|"
    r"endpoint|public key|publishable)\b")
NOT_COUNTED = regex.compile(r"-----[A-Z ]+-----|\w+://|(?<=@)[\w.:/?=&-]+|(?<=://)[\w.-]+(?=/)")
GO_STRING = r'`[^`]*`|"(?:[^"\\\n]|\\.)*"'
GO_TERM = regex.compile(rf"\s*(?:({GO_STRING})|(fmt\.Sprintf\(|\[\]string\{{|\[\]byte\()|(\w+))")

Sample = collections.namedtuple("Sample", "vendor text secret")


def files(clone, pattern):
    git = ["git", "-C", clone]
    for name in subprocess.check_output(git + ["ls-tree", "-rz", "--name-only", "HEAD"],
                                        text=True).split("\0"):
        if regex.search(pattern, name):
            with contextlib.suppress(UnicodeDecodeError):  # the filter is for text
                yield name, subprocess.check_output(git + ["show", f"HEAD:{name}"]).decode()


def go_term(source, at):
    term = GO_TERM.match(source, at)
    if not term:
        raise LookupError(at)
    literal, call, name = term.groups()
    if literal:
        return literal[1:-1] if literal[0] == "`" else ast.literal_eval(literal), term.end()
    if name:
        definition = regex.search(rf"\b{name}\s*:?=\s", source)
        if not definition:
            raise LookupError(name)
        return go_value(source, definition.end())[0], term.end()
    values, at = [], term.end()
    while not (end := regex.compile(r"[\s,]*[)}]").match(source, at)):
        value, at = go_value(source, at + (source[at] == ","))
        values.append(value)
    if call.startswith("[]string"):
        return values, end.end()
    return values[0] % tuple(values[1:]) if values[1:] else values[0], end.end()


def go_value(source, at):
    """The value of a Go expression made of strings, and where it ends."""
    value, at = go_term(source, at)
    while plus := regex.compile(r"\s*\+").match(source, at):
        more, at = go_term(source, plus.end())
        value += more
    return value, at


def trufflehog(clone):
    for name, source in files(clone, r"^pkg/detectors/.+/.+(?<!integration)_test\.go$"):
        case = regex.search(r"\binput:\s*(.*?)\bwant:\s*", source, regex.DOTALL)
        try:
            text, wanted = go_value(source, case.start(1))[0], go_value(source, case.end())[0]
            if wanted[0] in text:
                yield Sample(name.split("/")[2], text, wanted[0])
        except (AttributeError, LookupError, TypeError, ValueError, SyntaxError, RecursionError):
            continue  # not a table of plain strings


def kingfisher(clone):
    for name, source in files(clone, r"/rules/[^/]+\.yml$"):
        for rule in yaml.safe_load(source)["rules"]:
            kinds = " ".join(rule.get("categories", []))
            if NOT_A_SECRET.search(f"{rule['name']} {kinds}") or "hashed" in kinds:
                continue
            for text in map(str, rule.get("examples") or []):
                if match := regex.search(rule["pattern"], text):
                    secret = max(match.groups("") or [match[0]], key=len)
                    yield Sample(os.path.basename(name)[:-4], text, secret)


def secretlint(clone):
    found = dict(files(clone, r"secretlint-rule-(?!preset|pattern|example|no-|filter|internal)"
                              r"[^/]+/test/snapshots/[^/]+/(input\.|output\.json)"))
    for name, text in found.items():
        if "/input." in name:
            output = json.loads(found.get(os.path.dirname(name) + "/output.json", "{}"))
            for message in output.get("messages", []):
                if not message["messageId"].endswith("ID"):
                    yield Sample(None, text, text[slice(*message["range"])])


def is_tuning(sample):
    return sample.vendor and hashlib.sha256(sample.vendor.encode()).digest()[0] % 2 == 0


def is_removed(sandbox, sample):
    left = subprocess.run([sandbox, "redact"], input=sample.text, env={}, text=True, check=True,
                          stdout=subprocess.PIPE).stdout
    return not any(part[at:at + SHORTEST] in left for part in NOT_COUNTED.split(sample.secret)
                   for at in range(len(part) - SHORTEST + 1))


def is_long_enough(sample):
    return any(len(part) >= SHORTEST for part in NOT_COUNTED.split(sample.secret))


def main():
    readers = {reader.__name__: reader for reader in (trufflehog, kingfisher, secretlint)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sandbox")
    parser.add_argument("--misses", action="store_true")
    parser.add_argument("clones", nargs="+")
    options = parser.parse_args()
    samples = {name: list(filter(is_long_enough, readers[name](clone)))
               for name, clone in (word.split("=", 1) for word in options.clones)}
    seen = {each.secret for group in samples.values() for each in group if is_tuning(each)}
    for name, group in samples.items():
        held_out = [each for each in group if each.secret not in seen]
        for kind, part in (("held out", held_out), ("tuning", list(filter(is_tuning, group)))):
            misses = [each for each in part if not is_removed(options.sandbox, each)]
            if part:
                print(f"{name}, {kind}: {len(part) - len(misses)} of {len(part)}"
                      f" ({1 - len(misses) / len(part):.1%})")
            for each in misses if options.misses and kind == "tuning" else []:
                print(f"  {each.vendor}: {each.secret!r} in {each.text!r}")


if __name__ == "__main__":
    main()
