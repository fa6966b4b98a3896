#include "entrypoint/scratch/git.h"

#include "protocol/paths.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define GIT "/usr/bin/git"
/* Nothing that the clone's configuration says may keep git from looking at a file. */
#define SETTINGS                                                                     \
    " -c core.hooksPath=/dev/null -c core.fsmonitor= -c core.safecrlf=false"         \
    " -c core.untrackedCache=false -c core.ignoreStat=false -c core.trustCtime=true" \
    " -c core.checkStat=default -c core.sparseCheckout=false -c index.sparse=false"  \
    " -c core.splitIndex=false -c log.showSignature=false -c diff.ignoreSubmodules=dirty"

bool git_enter(struct user user, struct err *err)
{
    if (!user_become(user))
        return err_sys(err, "cannot become the user");
    clearenv();
    setenv("PATH", "/usr/local/bin:/usr/bin:/bin", 1);
    setenv("HOME", PATH_HOME, 1);
    /* Without the host's settings, which would change what git prints. */
    setenv("GIT_CONFIG_SYSTEM", PATH_SETTINGS "/own.gitconfig", 1);
    setenv("GIT_LITERAL_PATHSPECS", "1", 1);
    setenv("GIT_NO_REPLACE_OBJECTS", "1", 1);
    setenv("GIT_NO_LAZY_FETCH", "1", 1);
    return chdir(PATH_PROJECT) == 0 || err_sys(err, "cannot enter " PATH_PROJECT);
}

static _Noreturn void exec_git(const struct git *git)
{
    OWNED_STRS struct strs argv = {0};
    strs_split(&argv, GIT SETTINGS, " ");
    for (const char *const *variable = git->env; variable && *variable; variable++)
        putenv((char *)*variable);
    for (const char *const *word = git->words; *word; word++)
        strs_add(&argv, *word);
    if (git->memory_max) {
        setrlimit(RLIMIT_DATA, &(struct rlimit){git->memory_max, git->memory_max});
        setrlimit(RLIMIT_FSIZE, &(struct rlimit){git->memory_max, git->memory_max});
    }
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    int input = memfd_create("input", MFD_CLOEXEC);
    if ((!git->input || fd_write_all(input, git->input->data, git->input->len)) &&
        lseek(input, 0, SEEK_SET) == 0 && dup2(input, STDIN_FILENO) >= 0 &&
        dup2(git->output ? git->output : git->stdout_fd, STDOUT_FILENO) >= 0 &&
        dup2(git->stderr_fd, STDERR_FILENO) >= 0)
        execv(GIT, argv.items);
    _exit(STATUS_NOT_FOUND);
}

void git_start(struct git *git)
{
    git->stdout_fd = memfd_create("stdout", MFD_CLOEXEC);
    git->stderr_fd = memfd_create("stderr", MFD_CLOEXEC);
    git->pid = fork();
    if (git->pid == 0)
        exec_git(git);
}

static bool read_back(int file, struct buf *out)
{
    return lseek(file, 0, SEEK_SET) == 0 && fd_read_all(file, out);
}

bool git_finish(struct git *git, struct buf *output, struct err *err)
{
    OWNED_FD int stdout_fd = fd_move(&git->stdout_fd);
    OWNED_FD int stderr_fd = fd_move(&git->stderr_fd);
    if (git->pid < 0 || waitpid(git->pid, &git->status, 0) < 0)
        return err_sys(err, "cannot run git");
    if ((output && !read_back(stdout_fd, output)) ||
        (git->warnings && !read_back(stderr_fd, git->warnings)))
        return err_sys(err, "cannot read git's output");
    if (git->status == 0)
        return true;
    OWNED_BUF struct buf text = {0};
    (void)read_back(stderr_fd, &text);
    const char *line = strstr(buf_str(&text), "error: ");
    if (!line)
        line = strstr(buf_str(&text), "fatal: ");
    if (!line)
        line = text.len ? text.data : "it failed with no error output";
    return err_set(err, "git inside: %.*s", (int)strcspn(line, "\n"), line);
}

bool git_call(struct git *git, struct buf *output, struct err *err)
{
    git_start(git);
    return git_finish(git, output, err);
}

bool git_run(const char *const *words, const struct buf *input, struct buf *output, struct err *err)
{
    return git_call(&(struct git){.words = words, .input = input}, output, err);
}

static char *first_line(struct git *git, struct err *err)
{
    OWNED_BUF struct buf output = {0};
    if (!git_call(git, &output, err))
        return NULL;
    return str_ndup(buf_str(&output), strcspn(buf_str(&output), "\n"));
}

char *git_line(const char *const *words, struct err *err)
{
    return first_line(&(struct git){.words = words}, err);
}

char *git_line_in(const char *folder, const char *const *words, struct err *err)
{
    OWNED_STRS struct strs all = {0};
    strs_add(&all, "-C");
    strs_add(&all, folder);
    for (; *words; words++)
        strs_add(&all, *words);
    struct git git = {.words = (const char *const *)all.items,
                      .env = WORDS("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE",
                                   "GIT_OBJECT_DIRECTORY", "GIT_ALTERNATE_OBJECT_DIRECTORIES",
                                   "GIT_OPTIONAL_LOCKS=0")};
    return first_line(&git, err);
}

bool git_lines(const char *const *words, const struct buf *input, struct strs *lines,
               struct err *err)
{
    OWNED_BUF struct buf output = {0};
    if (!git_run(words, input, &output, err))
        return false;
    strs_split(lines, buf_str(&output), "\n");
    return true;
}

const char *list_next(const struct buf *list, const char *item)
{
    const char *next = item ? item + strlen(item) + 1 : buf_str(list);
    return next < buf_str(list) + list->len ? next : NULL;
}

void list_add(struct buf *list, const char *item)
{
    buf_add_bytes(list, item, strlen(item) + 1);
}

bool raw_next(const struct buf *raw, struct raw_change *change)
{
    const char *line = list_next(raw, change->path);
    for (; line && *line != ':'; line = list_next(raw, line))
        change->commit = line;
    if (!line || sscanf(line, ":%6s %6s %40s %40s %c", change->old_mode, change->mode,
                        change->old_id, change->id, &change->status) != 5)
        return false;
    change->path = list_next(raw, line);
    return change->path != NULL;
}

void index_info_add(struct buf *entries, const char *mode, const char *id, const char *path)
{
    buf_addf(entries, "%s %s\t", mode, id);
    list_add(entries, path);
}

bool index_info_apply(const struct buf *entries, struct err *err)
{
    return !entries->len ||
           git_run(WORDS("update-index", "-z", "--index-info"), entries, NULL, err);
}

bool index_update(const char *options, const struct buf *paths, struct err *err)
{
    OWNED char *line = str_fmt("update-index %s -z --stdin", options);
    OWNED_STRS struct strs words = {0};
    strs_split(&words, line, " ");
    return !paths->len || git_run((const char *const *)words.items, paths, NULL, err);
}
