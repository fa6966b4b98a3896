#include "entrypoint/test_repo/projects.h"

#include "base/digest.h"
#include "base/fs.h"
#include "base/json.h"
#include "base/path.h"
#include "entrypoint/test_repo/tool.h"
#include "protocol/paths.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define MARKERS(...) ((const struct marker[]){__VA_ARGS__, {0}})
#define APT_HINT(packages) "Add " packages " to SANDBOX_PACKAGES, and run `sandbox up --recreate`."
#define NPM_HINT(package) "Install it with `sandbox exec npm install -g " package "`."
#define PIP(...) WORDS("python3", "-m", "pip", "install", "--quiet", __VA_ARGS__)
#define REQUIREMENTS(name) .argv = PIP("-r", name), .when = MARKERS({.file = name})
#define GROUP(name) .argv = PIP("--group", name), .when = has_groups, .may_fail = true

enum {
    MARKER_FILE_MAX = 4 << 20
};

static bool marker_is_in(const char *folder, const struct marker *marker)
{
    struct err ignored;
    OWNED char *path = path_join(folder, marker->file);
    OWNED_BUF struct buf content = BUF_CAPPED(MARKER_FILE_MAX);
    if (!marker->text)
        return access(path, F_OK) == 0;
    return file_read(path, &content, &ignored) && strstr(buf_str(&content), marker->text);
}

bool markers_are_in(const char *folder, const struct marker *markers)
{
    while (markers->file && !marker_is_in(folder, markers))
        markers++;
    return markers->file != NULL;
}

/* cargo and go report success when there is nothing to run, so the sources are asked. */
static bool sources_match(const char *files, const char *pattern)
{
    OWNED_BUF struct buf nothing = {0};
    OWNED char *include = str_fmt("--include=%s", files);
    return tool_capture(WORDS("grep", "-rqsE", include, "--exclude-dir=.?*", "--exclude-dir=vendor",
                              "--exclude-dir=node_modules", "--exclude-dir=site-packages",
                              "--exclude-dir=target", "-e", pattern, "."),
                        &nothing) == 0;
}

/* A package.json that cannot be read is left for the package manager to explain. */
static bool has_test_script(void)
{
    OWNED_JSON json_t *package = json_load_file("package.json", 0, NULL);
    const char *script = json_text_at(package, "scripts.test");
    return package ? *script && !strstr(script, "no test specified")
                   : file_exists(AT_FDCWD, "package.json");
}

static bool has_python_tests(void)
{
    return sources_match("*.py", "^\\s*(async )?def test");
}

static bool has_rust_tests(void)
{
    return sources_match("*.rs", "#\\[[a-z_:]*test|//[/!] *```");
}

static bool has_go_tests(void)
{
    return sources_match("*_test.go", "^func (Test|Example|Fuzz)");
}

/* `make test` also succeeds where "test" is only a folder, or a program that it can compile. */
static bool has_target(const char *target)
{
    OWNED_BUF struct buf output = BUF_CAPPED(MARKER_FILE_MAX);
    OWNED char *rule = str_fmt("^([^#:=\t]* )?%s( [^:=]*)?:($|[^=])", target);
    return (sources_match("*[Mm]akefile*", rule) || sources_match("*.mk", rule)) &&
           (!tool_exists("make") ||
            tool_capture(WORDS("make", "--question", target), &output) == 1);
}

static bool has_test_target(void)
{
    return has_target("test");
}

static bool has_check_target(void)
{
    return has_target("check");
}

/* In the toolchains volume, where neither git nor the host's Python meets it. */
static int enter_venv(void)
{
    OWNED char *here = getcwd(NULL, 0);
    OWNED char *venv = str_fmt(PATH_TOOLCHAINS "/venvs/%.16s", digest_text(here ? here : "").hex);
    OWNED char *path = str_fmt("%s/bin:%s", venv, getenv("PATH"));
    int status = tool_run(WORDS("python3", "-m", "venv", venv));
    setenv("VIRTUAL_ENV", venv, 1);
    setenv("PATH", path, 1);
    setenv("PYTHONDONTWRITEBYTECODE", "1", 0);
    setenv("PIP_DISABLE_PIP_VERSION_CHECK", "1", 0);
    return status;
}

static const struct marker has_groups[] = {{"pyproject.toml", "[dependency-groups]"}, {0}};
static const struct marker is_package[] = {
    {.file = "setup.py"},
    {"pyproject.toml", "[build-system]"},
    {"pyproject.toml", "[project]"},
    {0},
};
static const struct step python_steps[] = {
    {REQUIREMENTS("requirements.txt")},
    {REQUIREMENTS("requirements-dev.txt")},
    {REQUIREMENTS("requirements-test.txt")},
    {REQUIREMENTS("dev-requirements.txt")},
    {REQUIREMENTS("test-requirements.txt")},
    /* pip only warns of an extra that a project lacks. */
    {.argv = PIP("-e", ".[test,tests,testing,dev]"), .when = is_package},
    {GROUP("dev")},
    {GROUP("test")},
    {.argv = PIP("pytest")},
    {0},
};

#define ONE_STEP(...) ((const struct step[]){{.argv = WORDS(__VA_ARGS__)}, {0}})

static const struct marker has_makefile[] = {
    {.file = "Makefile"},
    {.file = "makefile"},
    {.file = "GNUmakefile"},
    {0},
};

static const struct project projects[] = {
    {
        .markers = MARKERS({.file = "pnpm-lock.yaml"}, {"package.json", "\"pnpm@"}),
        .markers_at_top = true,
        .has_tests = has_test_script,
        .hint = NPM_HINT("pnpm"),
        .steps = ONE_STEP("pnpm", "install"),
        .test = WORDS("pnpm", "test"),
    },
    {
        .markers = MARKERS({.file = "yarn.lock"}, {"package.json", "\"yarn@"}),
        .markers_at_top = true,
        .has_tests = has_test_script,
        .hint = NPM_HINT("yarn"),
        .steps = ONE_STEP("yarn", "install", "--frozen-lockfile"),
        .test = WORDS("yarn", "test"),
    },
    {
        .markers = MARKERS({.file = "package.json"}),
        .has_tests = has_test_script,
        .hint = APT_HINT("npm"),
        /* Unlike `npm ci`, this keeps node_modules. It too leaves the lockfile as it is. */
        .steps = ONE_STEP("npm", "install", "--no-save", "--no-audit", "--no-fund"),
        .test = WORDS("npm", "test"),
    },
    {
        .markers =
            MARKERS({.file = "pyproject.toml"}, {.file = "setup.py"}, {.file = "setup.cfg"},
                    {.file = "requirements.txt"}, {.file = "pytest.ini"}, {.file = "tox.ini"}),
        .has_tests = has_python_tests,
        .hint = APT_HINT("python3-venv"),
        .prepare = enter_venv,
        .steps = python_steps,
        .test = WORDS("python3", "-m", "pytest"),
    },
    {
        .markers = MARKERS({.file = "Cargo.toml"}),
        .has_tests = has_rust_tests,
        .hint = APT_HINT("cargo"),
        .test = WORDS("cargo", "test", "--workspace"),
    },
    {
        .markers = MARKERS({.file = "go.mod"}),
        .has_tests = has_go_tests,
        .hint = APT_HINT("golang-go"),
        .test = WORDS("go", "test", "./..."),
    },
    {
        .markers = has_makefile,
        .has_tests = has_test_target,
        .hint = APT_HINT("make"),
        .test = WORDS("make", "test"),
    },
    {
        .markers = has_makefile,
        .has_tests = has_check_target,
        .hint = APT_HINT("make"),
        .test = WORDS("make", "check"),
    },
};

const struct project *project_find(const char *checkout)
{
    for (const struct project *row = projects; row < projects + COUNT(projects); row++)
        if ((markers_are_in(".", row->markers) ||
             (row->markers_at_top && markers_are_in(checkout, row->markers))) &&
            row->has_tests())
            return row;
    return NULL;
}
