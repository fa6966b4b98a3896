"""`sandbox redact`: its two rates on a generated set, and how it behaves in a pipe."""
import base64
import os
import random
import re
import resource
import select
import subprocess
import sys
from collections import Counter
from urllib.parse import quote

import pytest

from support.fake_secrets import expand, secret_cases
from support.innocent_lines import innocent_lines
from support.places import BINARY

SEED = 1
COUNT = 20000
BETWEEN = "\n~~ next ~~\n"


@pytest.fixture
def redact(bare_world):
    def run(text, **options):
        result = bare_world.run("redact", input=text.encode(errors="surrogateescape"), text=False,
                                **options)
        assert result.stderr == b""
        return result.stdout.decode(errors="surrogateescape")

    return run


def fake(template):
    return expand(random.Random(SEED), template)[0]


def test_secrets_are_removed_and_their_lines_stay(redact):
    cases = list(secret_cases(random.Random(SEED), COUNT))
    text = BETWEEN.join(case.text for case in cases)
    output = redact(text)
    missed = Counter(case.kind for case, result in zip(cases, output.split(BETWEEN), strict=True)
                     if case.survives_in(result))
    print(f"removed {COUNT - missed.total()} of {COUNT}")
    assert missed.total() <= COUNT * 0.005, missed
    # A rare kind that is missed outright would hardly move the rate.
    made = Counter(case.kind for case in cases)
    assert not [kind for kind in missed if missed[kind] > made[kind] * 0.1]
    assert output.count("\n") == text.count("\n")
    assert redact(output) == output


def test_the_set_survives_a_filter_that_does_nothing():
    assert all(case.survives_in(case.text) for case in secret_cases(random.Random(SEED), 2000))


def test_innocent_lines_are_left_alone(redact):
    lines = list(innocent_lines(random.Random(SEED), COUNT))
    results = redact("\n".join(lines)).split("\n")
    changed = [result for line, result in zip(lines, results, strict=True) if result != line]
    print(f"changed {len(changed)} of {COUNT}")
    assert len(changed) <= COUNT * 0.002, changed[:20]


def test_binary_input_passes_byte_for_byte(redact):
    noise = random.Random(SEED).randbytes(1 << 20).decode(errors="surrogateescape")
    assert redact(f"{noise}\0{fake('ghp_<a36>')}\0{noise}") == f"{noise}\0[REDACTED]\0{noise}"


def test_it_knows_the_callers_own_secrets(redact):
    secret = fake("<a12> & <a12>")
    env = {"GH_TOKEN": secret, "BUILD_ID": "0123456789abcdef", "USE_TOKEN": "disabled",
           "GOOGLE_APPLICATION_CREDENTIALS": "/etc/app/credentials.json"}
    forms = [secret, quote(secret), base64.b64encode(secret.encode()).decode()]
    assert redact(" ".join(forms), env=env) == "[REDACTED] [REDACTED] [REDACTED]"
    assert redact(" ".join(forms)) == " ".join(forms)
    plain = "0123456789abcdef disabled /etc/app/credentials.json"
    assert redact(plain, env=env) == plain


def test_it_needs_no_engine_and_no_settings(bare_world, redact):
    bare_world.write(bare_world.settings_file, "not a setting\n")
    env = {"DOCKER_HOST": f"unix://{bare_world.root}/absent", "HOME": None}
    assert redact(fake("a npm_<a36>\n"), env=env) == "a [REDACTED]\n"


def test_a_line_comes_out_while_the_input_is_still_open(bare_world):
    process = bare_world.spawn("redact", stdin=subprocess.PIPE)
    process.stdin.write(fake("first ghp_<a36>\nsecond ghp_<a10>"))
    process.stdin.flush()
    assert select.select([process.stdout], [], [], 30)[0]
    assert os.read(process.stdout.fileno(), 100) == b"first [REDACTED]\n"
    assert process.communicate(fake("<a26>"))[0] == "second [REDACTED]"


@pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS")
def test_a_line_of_a_gibibyte_passes_in_little_memory(bare_world):
    """Always the ordinary build: ASan needs far more address space."""
    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (64 << 20, 64 << 20))

    script = '{ head -c 1073741824 /dev/zero; echo "$1"; } | "$0" redact | tail -c 12'
    result = bare_world.host("bash", "-o", "pipefail", "-c", script, BINARY,
                             fake("ghp_<a36>"), preexec_fn=limit)
    assert result.stdout == "\0[REDACTED]\n"


@pytest.mark.parametrize("unit", ["token=$", 'token="', "a://a:", "eyJ-", "sk-the-", "curl -u ",
                                  "cookie:a=", "key", "\x1b[0m", "-----BEGIN ",
                                  'tokens:["a",', 'token:{"', "BUNDLE_A__", 'kind:"', "a_key-",
                                  "token=a://", "MIIEvQIBADANBg ", "<name>TOKEN</name><",
                                  "q7Zx9KpW", "token is q7Zx9KpW3mVb8LcR2nYt6HdJ5sFg1AeU "])
def test_hostile_repeats_get_through(redact, unit):
    output = redact(unit * ((2 << 20) // len(unit)) + fake("\n\nghp_<a36>"))
    assert output.endswith("\n\n[REDACTED]")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_a_write_error_is_a_failure(bare_world):
    with open("/dev/full", "w") as full:
        result = bare_world.run("redact", input="text\n", stdout=full, status=1)
    assert re.search("write.*No space left", result.stderr)


def test_a_read_error_is_a_failure(bare_world):
    folder = os.open(bare_world.root, os.O_RDONLY)
    result = bare_world.run("redact", stdin=folder, status=1)
    os.close(folder)
    assert re.search("read.*directory", result.stderr)


def test_an_argument_is_wrong_usage(bare_world):
    assert bare_world.run("redact", "build.log", status=2).stdout == ""


def test_a_reader_that_leaves_gets_no_complaint(bare_world):
    reader, writer = os.pipe()
    os.close(reader)
    result = bare_world.run("redact", input="text\n", stdout=writer, status=1)
    os.close(writer)
    assert result.stderr == ""
