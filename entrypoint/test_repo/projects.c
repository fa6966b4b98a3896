#include "entrypoint/test_repo/projects.h"

#include "base/digest.h"
#include "base/fs.h"
#include "base/json.h"
#include "base/path.h"
#include "entrypoint/test_repo/tool.h"
#include "protocol/places.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SIGNS(...) ((const struct sign[]){__VA_ARGS__, {0}})
#define APT_CURE(packages) "Add " packages " to SANDBOX_PACKAGES, and run `sandbox up --recreate`."
#define NPM_CURE(package) "Install it with `sandbox exec npm install -g " package "`."
#define PIP(...) WORDS("python3", "-m", "pip", "install", "--quiet", __VA_ARGS__)
#define REQUIREMENTS(name) .argv = PIP("-r", name), .when = SIGNS({.file = name})
#define GROUP(name) .argv = PIP("--group", name), .when = has_groups, .may_fail = true

enum {
    SIGN_FILE_MAX = 4 << 20
};

static bool sign_is_in(const char *folder, const struct sign *sign)
{
    struct err ignored;
    OWNED char *path = path_join(folder, sign->file);
    OWNED_BUF struct buf content = BUF_CAPPED(SIGN_FILE_MAX);
    if (!sign->text)
        return access(path, F_OK) == 0;
    return file_read(path, &content, &ignored) && strstr(buf_str(&content), sign->text);
}

bool signs_are_in(const char *folder, const struct sign *signs)
{
    while (signs->file && !sign_is_in(folder, signs))
        signs++;
    return signs->file != NULL;
}

/* cargo and go report success when there is nothing to run, so the sources are asked. */
static bool sources_match(const char *files, const char *pattern)
{
    OWNED_BUF struct buf nothing = {0};
    OWNED char *include = str_fmt("--include=%s", files);
    return tool_ask(WORDS("grep", "-rqsE", include, "--exclude-dir=.?*", "--exclude-dir=vendor",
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
    OWNED_BUF struct buf output = BUF_CAPPED(SIGN_FILE_MAX);
    OWNED char *rule = str_fmt("^([^#:=\t]* )?%s( [^:=]*)?:($|[^=])", target);
    return (sources_match("*[Mm]akefile*", rule) || sources_match("*.mk", rule)) &&
           (!tool_exists("make") || tool_ask(WORDS("make", "--question", target), &output) == 1);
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
    OWNED char *venv = str_fmt(PLACE_TOOLCHAINS "/venvs/%.16s", digest_text(here ? here : "").hex);
    OWNED char *path = str_fmt("%s/bin:%s", venv, getenv("PATH"));
    int status = tool_run(WORDS("python3", "-m", "venv", venv));
    setenv("VIRTUAL_ENV", venv, 1);
    setenv("PATH", path, 1);
    setenv("PYTHONDONTWRITEBYTECODE", "1", 0);
    setenv("PIP_DISABLE_PIP_VERSION_CHECK", "1", 0);
    return status;
}

static const struct sign has_groups[] = {{"pyproject.toml", "[dependency-groups]"}, {0}};
static const struct sign is_package[] = {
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

static const struct sign has_makefile[] = {
    {.file = "Makefile"},
    {.file = "makefile"},
    {.file = "GNUmakefile"},
    {0},
};

static const struct project projects[] = {
    {
        .signs = SIGNS({.file = "pnpm-lock.yaml"}, {"package.json", "\"pnpm@"}),
        .signs_at_top = true,
        .has_tests = has_test_script,
        .cure = NPM_CURE("pnpm"),
        .steps = ONE_STEP("pnpm", "install"),
        .test = WORDS("pnpm", "test"),
    },
    {
        .signs = SIGNS({.file = "yarn.lock"}, {"package.json", "\"yarn@"}),
        .signs_at_top = true,
        .has_tests = has_test_script,
        .cure = NPM_CURE("yarn"),
        .steps = ONE_STEP("yarn", "install", "--frozen-lockfile"),
        .test = WORDS("yarn", "test"),
    },
    {
        .signs = SIGNS({.file = "package.json"}),
        .has_tests = has_test_script,
        .cure = APT_CURE("npm"),
        /* Unlike `npm ci`, this keeps node_modules. It too leaves the lockfile as it is. */
        .steps = ONE_STEP("npm", "install", "--no-save", "--no-audit", "--no-fund"),
        .test = WORDS("npm", "test"),
    },
    {
        .signs = SIGNS({.file = "pyproject.toml"}, {.file = "setup.py"}, {.file = "setup.cfg"},
                       {.file = "requirements.txt"}, {.file = "pytest.ini"}, {.file = "tox.ini"}),
        .has_tests = has_python_tests,
        .cure = APT_CURE("python3-venv"),
        .prepare = enter_venv,
        .steps = python_steps,
        .test = WORDS("python3", "-m", "pytest"),
    },
    {
        .signs = SIGNS({.file = "Cargo.toml"}),
        .has_tests = has_rust_tests,
        .cure = APT_CURE("cargo"),
        .test = WORDS("cargo", "test", "--workspace"),
    },
    {
        .signs = SIGNS({.file = "go.mod"}),
        .has_tests = has_go_tests,
        .cure = APT_CURE("golang-go"),
        .test = WORDS("go", "test", "./..."),
    },
    {
        .signs = has_makefile,
        .has_tests = has_test_target,
        .cure = APT_CURE("make"),
        .test = WORDS("make", "test"),
    },
    {
        .signs = has_makefile,
        .has_tests = has_check_target,
        .cure = APT_CURE("make"),
        .test = WORDS("make", "check"),
    },
};

const struct project *project_find(const char *checkout)
{
    for (const struct project *row = projects; row < projects + COUNT(projects); row++)
        if ((signs_are_in(".", row->signs) ||
             (row->signs_at_top && signs_are_in(checkout, row->signs))) &&
            row->has_tests())
            return row;
    return NULL;
}
