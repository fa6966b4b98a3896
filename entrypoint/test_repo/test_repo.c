/* `sandbox test-repo`: finds or clones a checkout, works out its kind, and runs its tests. */
#include "entrypoint/test_repo/test_repo.h"

#include "entrypoint/process/process.h"
#include "entrypoint/tools/tools.h"
#include "protocol/paths.h"

#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>

/* A name that the host passes over when it protects repositories: a cut-off clone must stay
 * removable. */
#define CLONE ".cache"

enum {
    REMOTES_MAX = 1 << 20,
    MARKER_FILE_MAX = 4 << 20,
};

static bool is_checkout(const char *path)
{
    OWNED char *git = path_join(path, ".git");
    return file_exists(AT_FDCWD, git);
}

static void remote_host_paths(const char *path, struct strs *host_paths)
{
    OWNED_BUF struct buf output = BUF_CAPPED(REMOTES_MAX);
    OWNED_STRS struct strs lines = {0};
    (void)tool_capture(WORDS("git", "-C", path, "config", "--get-regexp", "^remote\\..*\\.url$"),
                       &output);
    strs_split(&lines, buf_str(&output), "\n");
    for (size_t i = 0; i < lines.count; i++) {
        const char *space = strchr(lines.items[i], ' ');
        char *host_path = space ? repo_host_path(space + 1) : NULL;
        if (host_path)
            strs_keep(host_paths, host_path);
    }
}

/* Any remote counts, since a fork's checkout has the original as its upstream. */
static bool is_checkout_of(const char *path, const struct repo_name *repo)
{
    if (!is_checkout(path))
        return false;
    OWNED_STRS struct strs host_paths = {0};
    remote_host_paths(path, &host_paths);
    bool matches = !repo->host_path;
    for (size_t i = 0; i < host_paths.count; i++)
        matches = matches || strcasecmp(host_paths.items[i], repo->host_path) == 0;
    if (matches)
        log_note("using %s%s%s as it is", path, host_paths.count ? ", a checkout of " : "",
                 host_paths.count ? host_paths.items[0] : "");
    return matches;
}

static char *find_checkout(const struct repo_name *repo)
{
    static const char *const trees[] = {PATH_WORKSPACE, PATH_PROJECTS};
    for (size_t i = 0; i < COUNT(trees); i++) {
        OWNED char *path = path_join(trees[i], repo->name);
        if (is_checkout_of(path, repo))
            return str_dup(path);
    }
    return NULL;
}

static bool check_vacant(const char *path, const struct repo_name *repo, struct err *err)
{
    if (!file_exists(AT_FDCWD, path))
        return true;
    if (!is_checkout(path)) {
        err_set(err, "%s is in the way, and is not a git checkout", path);
        return err_hint(err, "Rename it, then try again.");
    }
    OWNED_STRS struct strs host_paths = {0};
    remote_host_paths(path, &host_paths);
    err_set(err, "%s is a checkout of %s, not of %s", path,
            host_paths.count ? host_paths.items[0] : "another repository", repo->host_path);
    return err_hint(err, "Rename it, or test it as it is with `sandbox test-repo %s`.", repo->name);
}

/* A clone is made in a folder of another name, and moved once it is whole. The folder is also the
 * lock that keeps two runs from cloning at once, so its holder may have removed it. */
static int lock_temporary(const char *path, struct err *err)
{
    for (;;) {
        OWNED_FD int root = dir_open("/", err);
        OWNED_FD int temporary = root < 0 ? -1 : dir_make_beneath(root, path, 0755, err);
        struct stat held, named;
        if (temporary < 0)
            return -1;
        if (flock(temporary, LOCK_EX) < 0 || fstat(temporary, &held) < 0) {
            err_sys(err, "cannot lock %s", path);
            return -1;
        }
        if (lstat(path, &named) == 0 && named.st_ino == held.st_ino)
            return fd_move(&temporary);
    }
}

static bool clone_to(const char *path, const char *url, int temporary, const char *temporary_path,
                     struct err *err)
{
    OWNED char *clone = path_join(temporary_path, CLONE);
    if (!dir_remove_tree(temporary, CLONE, err))
        return err_context(err, "removing an unfinished clone in %s", temporary_path);
    if (tool_run(WORDS("git", "clone", "--recurse-submodules", "--", url, clone)) != 0) {
        err_set(err, "cannot clone %s", url);
        return err_hint(err, "Check the name, and that the sandbox's account may read it.");
    }
    return rename(clone, path) == 0 || err_sys(err, "cannot move the clone to %s", path);
}

static bool clone_once(const char *path, const struct repo_name *repo, const char *url,
                       struct err *err)
{
    OWNED char *temporary_path = str_fmt(PATH_WORKSPACE "/.%s.cloning", repo->name);
    OWNED_FD int temporary = lock_temporary(temporary_path, err);
    if (temporary < 0)
        return false;
    bool ok = is_checkout_of(path, repo) || (check_vacant(path, repo, err) &&
                                             clone_to(path, url, temporary, temporary_path, err));
    (void)dir_remove_tree(temporary, CLONE, ERR_IGNORED);
    rmdir(temporary_path);
    return ok;
}

/* The path of the repository's checkout, which is cloned if there is none. Nothing that was there
 * before is changed. account owns a bare NAME, and may be empty. */
static char *checkout_ensure(const struct repo_name *repo, const char *account, struct err *err)
{
    char *found = find_checkout(repo);
    if (found)
        return found;
    if (!repo->url && !*account) {
        err_set(err, "there is no checkout named %s, and no account to clone it from", repo->name);
        err_hint(err, "Name it as OWNER/%s, or run `gh auth login` on the host.", repo->name);
        return NULL;
    }
    OWNED char *own_url = str_fmt("https://github.com/%s/%s", account, repo->name);
    OWNED char *path = path_join(PATH_WORKSPACE, repo->name);
    return clone_once(path, repo, repo->url ? repo->url : own_url, err) ? str_dup(path) : NULL;
}

/* The kinds of project: how each is recognised, installed and tested, in the current folder. */

/* A file that exists and, if text is given, holds it. Of a list, any one will do; its last is
 * empty. */
struct marker {
    const char *file, *text;
};

struct step {
    const char *const *argv;
    const struct marker *when; /* NULL for always */
    bool may_fail;
};

struct project {
    const struct marker *markers;
    bool markers_at_top; /* a workspace's members share the lockfile of the checkout */
    bool (*has_tests)(void);
    const char *hint;         /* for when the program that runs the tests is missing */
    int (*prepare)(void);     /* optional; gives a status */
    const struct step *steps; /* optional; the last is empty */
    const char *const *test;
};

#define MARKERS(...) ((const struct marker[]){__VA_ARGS__, {0}})
#define ADD_HINT(setting, item) \
    "Run `sandbox config add " setting " " item "`, then `sandbox up --recreate`."
#define APT_HINT(package) ADD_HINT("SANDBOX_PACKAGES", package)
#define TOOL_HINT(tool) ADD_HINT("SANDBOX_TOOLS", tool)
#define NPM_HINT(package) "Install it with `sandbox exec npm install -g " package "`."
#define PIP(...) WORDS("python3", "-m", "pip", "install", "--quiet", __VA_ARGS__)
#define REQUIREMENTS(name) .argv = PIP("-r", name), .when = MARKERS({.file = name})
#define GROUP(name) .argv = PIP("--group", name), .when = has_groups, .may_fail = true

static bool marker_is_in(const char *folder, const struct marker *marker)
{
    OWNED char *path = path_join(folder, marker->file);
    OWNED_BUF struct buf content = BUF_CAPPED(MARKER_FILE_MAX);
    if (!marker->text)
        return access(path, F_OK) == 0;
    return file_read(path, &content, ERR_IGNORED) && strstr(buf_str(&content), marker->text);
}

static bool markers_are_in(const char *folder, const struct marker *markers)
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

static bool has_cmake_tests(void)
{
    return sources_match("CMakeLists.txt",
                         "^\\s*(enable_testing|ENABLE_TESTING|include\\s*\\(\\s*CTest)") ||
           sources_match("*.cmake", "^\\s*(enable_testing|ENABLE_TESTING|include\\s*\\(\\s*CTest)");
}

static bool has_meson_tests(void)
{
    return sources_match("meson.build", "(^|[^_[:alnum:].])test\\s*\\(");
}

/* In the toolchains volume, where neither git nor the host's tools meet it. */
static char *own_folder(const char *kind)
{
    OWNED char *here = getcwd(NULL, 0);
    return str_fmt(PATH_TOOLCHAINS "/%s/%.16s", kind, digest_text(here ? here : "").hex);
}

/* These two build, and enter the folder in which the tests are run. */
static int build_with_cmake(void)
{
    OWNED char *build = own_folder("cmake");
    OWNED char *jobs = str_fmt("%ld", sysconf(_SC_NPROCESSORS_ONLN));
    setenv("CMAKE_BUILD_PARALLEL_LEVEL", jobs, 0);
    int status = tool_run(WORDS("cmake", "-S", ".", "-B", build));
    status = status ? status : tool_run(WORDS("cmake", "--build", build));
    return status || chdir(build) == 0 ? status : STATUS_FAILED;
}

static int build_with_meson(void)
{
    OWNED char *build = own_folder("meson");
    int status = tool_run(WORDS("meson", "setup", build));
    return status || chdir(build) == 0 ? status : STATUS_FAILED;
}

/* uv would replace a .venv that the host's Python made. */
static int choose_uv_venv(void)
{
    OWNED char *venv = own_folder("uv-venvs");
    setenv("UV_PROJECT_ENVIRONMENT", venv, 0);
    setenv("PYTHONDONTWRITEBYTECODE", "1", 0);
    return 0;
}

static int enter_venv(void)
{
    OWNED char *venv = own_folder("venvs");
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

/* --frozen leaves the lockfile as it is. */
static const struct step uv_steps[] = {
    {.argv = WORDS("uv", "sync", "--frozen")},
    {.argv = WORDS("uv", "sync", "--frozen", "--inexact", "--group", "test"),
     .when = MARKERS({"pyproject.toml", "\ntest = ["}),
     .may_fail = true},
    {.argv =
         WORDS("sh", "-c", "uv pip install --quiet --python \"$UV_PROJECT_ENVIRONMENT\" pytest")},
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
        .markers = MARKERS({"yarn.lock", "\n__metadata:"}, {.file = ".yarnrc.yml"},
                           {"package.json", "\"yarn@2"}, {"package.json", "\"yarn@3"},
                           {"package.json", "\"yarn@4"}),
        .markers_at_top = true,
        .has_tests = has_test_script,
        .hint = NPM_HINT("yarn"),
        .steps = ONE_STEP("yarn", "install", "--immutable"),
        .test = WORDS("yarn", "test"),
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
        .hint = TOOL_HINT("node"),
        /* Unlike `npm ci`, this keeps node_modules. It too leaves the lockfile as it is. */
        .steps = ONE_STEP("npm", "install", "--no-save", "--no-audit", "--no-fund"),
        .test = WORDS("npm", "test"),
    },
    {
        .markers = MARKERS({.file = "uv.lock"}),
        .has_tests = has_python_tests,
        .hint = TOOL_HINT("uv"),
        .prepare = choose_uv_venv,
        .steps = uv_steps,
        .test = WORDS("uv", "run", "--no-sync", "python", "-m", "pytest"),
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
        .hint = TOOL_HINT("rust"),
        .test = WORDS("cargo", "test", "--workspace"),
    },
    {
        .markers = MARKERS({.file = "go.mod"}),
        .has_tests = has_go_tests,
        .hint = TOOL_HINT("go"),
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
    {
        .markers = MARKERS({.file = "CMakeLists.txt"}),
        .has_tests = has_cmake_tests,
        .hint = APT_HINT("cmake"),
        .prepare = build_with_cmake,
        .test = WORDS("ctest", "--output-on-failure", "--no-tests=error"),
    },
    {
        .markers = MARKERS({.file = "meson.build"}),
        .has_tests = has_meson_tests,
        .hint = APT_HINT("meson"),
        .prepare = build_with_meson,
        .test = WORDS("meson", "test", "--print-errorlogs"),
    },
};

/* The first kind that fits and has tests, or NULL. */
static const struct project *project_find(const char *checkout)
{
    for (const struct project *row = projects; row < projects + COUNT(projects); row++)
        if ((markers_are_in(".", row->markers) ||
             (row->markers_at_top && markers_are_in(checkout, row->markers))) &&
            row->has_tests())
            return row;
    return NULL;
}

static int fail(const struct err *err, int status)
{
    log_error(err);
    return status;
}

/* The C library drops TMPDIR, LD_LIBRARY_PATH and the like from a set-uid program's environment.
 * That privilege is gone by now, and the tests should get what the user gave. */
static void restore_environment(void)
{
    static struct buf given;
    if (prctl(PR_SET_DUMPABLE, 1) < 0 || !file_read("/proc/self/environ", &given, ERR_IGNORED))
        return;
    for (size_t at = 0; at < given.len; at += strlen(given.data + at) + 1)
        putenv(given.data + at);
}

static void forbid_prompts(void)
{
    setenv("GIT_TERMINAL_PROMPT", "0", 1);
    setenv("GIT_ASKPASS", "", 1);
    setenv("COREPACK_ENABLE_DOWNLOAD_PROMPT", "0", 0);
    setenv("CI", "true", 0); /* test runners then run once, and do not watch */
}

static int install(const struct project *project)
{
    int status = project->prepare ? project->prepare() : 0;
    for (const struct step *step = project->steps; !status && step && step->argv; step++) {
        if (step->when && !markers_are_in(".", step->when))
            continue;
        status = tool_run(step->argv);
        if (status && step->may_fail) {
            log_note("going on without that");
            status = 0;
        }
    }
    return status;
}

static int test_in(const char *checkout, const char *below)
{
    struct err err;
    OWNED char *folder = path_join(checkout, str_eq(below, ".") ? "" : below);
    if (chdir(folder) < 0) {
        err_sys(&err, "cannot enter %s", folder);
        return fail(&err, STATUS_FAILED);
    }
    setenv("PWD", folder, 1);
    tools_offer_here();
    const struct project *project = project_find(checkout);
    if (!project) {
        err_set(&err,
                "no tests were found in %s for npm, pnpm, Yarn, uv, Python, cargo, go, "
                "make, CMake or Meson",
                folder);
        err_hint(&err, "Name their folder with -w, or their command with `sandbox run-headless`.");
        return fail(&err, STATUS_FAILED);
    }
    if (!tool_exists(project->test[0])) {
        err_set(&err, "%s needs %s, which is not in the sandbox", folder, project->test[0]);
        err_hint(&err, "%s", project->hint);
        return fail(&err, STATUS_NOT_FOUND);
    }
    int status = install(project);
    if (status)
        log_note("the installation failed, so the tests were not run");
    return status ? status : tool_exec(project->test);
}

/* A folder that need not be a checkout's top, or in one at all. */
static int test_path(const char *path, const char *below)
{
    OWNED char *folder = path_join(path, str_eq(below, ".") ? "" : below);
    OWNED char *top = str_dup(path);
    for (char *slash; !is_checkout(top) && (slash = strrchr(top, '/')) != top;)
        *slash = '\0';
    return test_in(is_checkout(top) ? top : path, folder);
}

int test_repo_main(char *const *argv)
{
    struct err err;
    struct repo_name repo;
    OWNED_ARENA struct arena arena = {0};
    if (!argv[0] || !argv[1]) {
        err_usage(&err, "usage: sandbox-entrypoint --test-repo REPOSITORY FOLDER [ACCOUNT]");
        return fail(&err, ERR_USAGE);
    }
    restore_environment();
    forbid_prompts();
    if (*argv[0] == '/')
        return test_path(argv[0], argv[1]);
    if (!repo_name_parse(argv[0], &arena, &repo, &err))
        return fail(&err, (int)err.kind);
    ancestry_detach(true); /* --block git is for the tests */
    OWNED char *checkout = checkout_ensure(&repo, argv[2] ? argv[2] : "", &err);
    ancestry_detach(false);
    return checkout ? test_in(checkout, argv[1]) : fail(&err, STATUS_FAILED);
}
