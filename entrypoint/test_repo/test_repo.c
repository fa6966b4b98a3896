#include "entrypoint/test_repo/test_repo.h"

#include "base/fs.h"
#include "base/log.h"
#include "base/path.h"
#include "entrypoint/process/ancestry.h"
#include "entrypoint/test_repo/checkout.h"
#include "entrypoint/test_repo/projects.h"
#include "entrypoint/test_repo/tool.h"
#include "protocol/run.h"

#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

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
    struct err ignored;
    if (prctl(PR_SET_DUMPABLE, 1) < 0 || !file_read("/proc/self/environ", &given, &ignored))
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
    const struct project *project = project_find(checkout);
    if (!project) {
        err_set(&err, "no tests were found in %s for npm, pnpm, yarn, Python, cargo, go or make",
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

int test_repo_main(char *const *argv)
{
    struct err err;
    struct repo_name repo;
    OWNED_POOL struct pool pool = {0};
    if (!argv[0] || !argv[1]) {
        err_usage(&err, "usage: sandbox-entrypoint --test-repo REPOSITORY FOLDER [ACCOUNT]");
        return fail(&err, ERR_USAGE);
    }
    if (!repo_name_parse(argv[0], &pool, &repo, &err))
        return fail(&err, (int)err.kind);
    restore_environment();
    forbid_prompts();
    ancestry_detach(true); /* --block git is for the tests */
    OWNED char *checkout = checkout_ensure(&repo, argv[2] ? argv[2] : "", &err);
    ancestry_detach(false);
    return checkout ? test_in(checkout, argv[1]) : fail(&err, STATUS_FAILED);
}
