"""A sanitizer's report fails a run, even if nothing else shows the fault."""
import os
import re
import sys

from support.places import CHECKOUT

FAULTY = r"""
#include <limits.h>
#include <stdlib.h>
int main(int count, char **arguments)
{
    volatile int number = INT_MAX;
    char *volatile freed = malloc(1);
    free(freed);
    if (arguments[1][0] == 'f')
        return *freed;
    return arguments[1][0] == 'o' ? number + count : 0;
}
"""
CONFTEST = "from functional.conftest import bare_world, engine, pytest_addoption, pytest_configure"
TESTS = """
import pytest

@pytest.mark.parametrize("fault", ["freed", "overflow", "none"])
def test_unseen(bare_world, fault):
    assert bare_world.binary.name == "sandbox-asan"
    bare_world.host("sh", "-c", "{program} $0 >/dev/null 2>&1 & wait", fault)
"""


def test_a_report_fails_its_test(bare_world, tmp_path):
    program = tmp_path / "faulty"
    bare_world.host("cc", "-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all",
                    "-xc", "-", "-o", program, input=FAULTY)
    (tmp_path / "conftest.py").write_text(CONFTEST)
    (tmp_path / "test_inner.py").write_text(TESTS.format(program=program))
    result = bare_world.host(sys.executable, "-m", "pytest", "-p", "support.sanitizers", "-rE",
                             cwd=tmp_path, env={**os.environ, "PYTHONPATH": CHECKOUT / "tests"},
                             status=1)
    assert "heap-use-after-free" in result.stdout
    assert re.findall(r"^ERROR \S+\[(\w+)\]", result.stdout, re.M) == ["freed", "overflow"]
