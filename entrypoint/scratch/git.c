#include "entrypoint/scratch/git.h"

#include "base/fd.h"
#include "base/strs.h"
#include "wire/places.h"
#include "wire/run.h"
#include "wire/scratch.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define GIT "/usr/bin/git"

bool git_enter(struct user user, struct err *err)
{
    if (!user_become(user))
        return err_sys(err, "cannot become the user");
    clearenv();
    setenv("PATH", "/usr/local/bin:/usr/bin:/bin", 1);
    setenv("HOME", PLACE_HOME, 1);
    setenv("GIT_LITERAL_PATHSPECS", "1", 1);
    setenv("GIT_NO_REPLACE_OBJECTS", "1", 1);
    setenv("GIT_NO_LAZY_FETCH", "1", 1);
    return chdir(PLACE_PROJECT) == 0 || err_sys(err, "cannot enter " PLACE_PROJECT);
}

static _Noreturn void become_git(const struct git *git)
{
    OWNED_STRS struct strs argv = {0};
    strs_split(&argv, GIT " -c core.hooksPath=/dev/null -c core.fsmonitor= -c core.safecrlf=false",
               " ");
    for (const char *const *word = git->words; *word; word++)
        strs_add(&argv, *word);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    int input = memfd_create("input", MFD_CLOEXEC);
    if ((!git->input || fd_write_all(input, git->input->data, git->input->len)) &&
        lseek(input, 0, SEEK_SET) == 0 && dup2(input, STDIN_FILENO) >= 0 &&
        dup2(git->output ? git->output : git->said, STDOUT_FILENO) >= 0 &&
        dup2(git->complained, STDERR_FILENO) >= 0)
        execv(GIT, argv.items);
    _exit(STATUS_NOT_FOUND);
}

void git_start(struct git *git)
{
    git->said = memfd_create("stdout", MFD_CLOEXEC);
    git->complained = memfd_create("stderr", MFD_CLOEXEC);
    git->pid = fork();
    if (git->pid == 0)
        become_git(git);
}

static bool read_back(int file, struct buf *out)
{
    return lseek(file, 0, SEEK_SET) == 0 && fd_read_all(file, out);
}

bool git_finish(struct git *git, struct buf *output, struct err *err)
{
    OWNED_FD int said = fd_move(&git->said);
    OWNED_FD int complained = fd_move(&git->complained);
    int status;
    if (git->pid < 0 || waitpid(git->pid, &status, 0) < 0 || (output && !read_back(said, output)))
        return err_sys(err, "cannot run git");
    if (status == 0)
        return true;
    OWNED_BUF struct buf text = {0};
    (void)read_back(complained, &text);
    const char *line = strstr(buf_str(&text), "error: ");
    if (!line)
        line = strstr(buf_str(&text), "fatal: ");
    if (!line)
        line = text.len ? text.data : "it failed without a word";
    return err_set(err, "git inside: %.*s", (int)strcspn(line, "\n"), line);
}

bool git_run(const char *const *words, const struct buf *input, struct buf *output, struct err *err)
{
    struct git git = {.words = words, .input = input};
    git_start(&git);
    return git_finish(&git, output, err);
}

char *git_line(const char *const *words, struct err *err)
{
    OWNED_BUF struct buf output = {0};
    if (!git_run(words, NULL, &output, err))
        return NULL;
    return str_ndup(buf_str(&output), strcspn(buf_str(&output), "\n"));
}
