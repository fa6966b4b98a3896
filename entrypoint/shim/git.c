#include "entrypoint/shim/shim.h"

#include "entrypoint/tools/tools.h"
#include "protocol/paths.h"
#include "protocol/protocol.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <mntent.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define VAR_MARKED "SANDBOX_GIT_MARKED" /* the working tree whose files an outer git has marked */
/* In a sparse checkout, git would clear the bit of each file that is present. */
#define KEEP_SKIP_WORKTREE "sparse.expectFilesOutsideOfPatterns=true"

enum {
    OUTPUT_MAX = 64 << 20,
    INDEX_LOCK_TRIES = 40,
    INDEX_LOCK_WAIT_MS = 50,
    LOCK_CHANGING = 0, /* bytes of the list of marked files */
    LOCK_IN_USE = 1
};

struct git {
    const char *real;
    char *const *argv;
    size_t command_at; /* git's own options come before it */
};

static bool is_one_of(const char *word, const char *words)
{
    return str_matches_any(words, word, 0);
}

static size_t find_command(char *const *argv)
{
    size_t at = 1;
    while (argv[at] && *argv[at] == '-') {
        bool has_value =
            is_one_of(argv[at], "-C -c --git-dir --work-tree --namespace --attr-source");
        at += has_value && argv[at + 1] ? 2 : 1;
    }
    return at;
}

static int wait_for(pid_t child)
{
    int status = W_EXITCODE(STATUS_FAILED, 0);
    while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    return status;
}

/* Runs a command of our own in the caller's repository. paths and out may be NULL. */
static bool run_git(const struct git *git, const char *command, const struct strs *paths,
                    struct buf *out)
{
    OWNED_STRS struct strs argv = {0};
    OWNED_BUF struct buf unused = BUF_CAPPED(OUTPUT_MAX);
    int ends[2];
    strs_add(&argv, "git");
    for (size_t i = 1; i < git->command_at; i++)
        strs_add(&argv, git->argv[i]);
    strs_split(&argv, "-c " KEEP_SKIP_WORKTREE, " ");
    strs_split(&argv, command, " ");
    for (size_t i = 0; paths && i < paths->count; i++)
        strs_add(&argv, paths->items[i]);
    if (!fd_pipe(ends))
        return false;
    pid_t child = fork();
    if (child == 0) {
        if (dup2(ends[1], STDOUT_FILENO) >= 0 && fd_to_null(STDIN_FILENO) &&
            fd_to_null(STDERR_FILENO))
            execv(git->real, argv.items);
        _exit(1);
    }
    fd_close(&ends[1]);
    bool was_read = fd_read_all(ends[0], out ? out : &unused);
    fd_close(&ends[0]);
    return wait_for(child) == 0 && was_read;
}

static char *run_git_line(const struct git *git, const char *command)
{
    OWNED_BUF struct buf out = BUF_CAPPED(PATH_MAX);
    return run_git(git, command, NULL, &out) && out.len ? str_ndup(out.data, out.len - 1) : NULL;
}

static volatile pid_t running;

static void forward(int number)
{
    if (running > 0)
        kill(running, number);
}

/* The caller's command. Returns its wait status. Each of options is a further -c. */
static int run_command(const struct git *git, const struct strs *options)
{
    OWNED_STRS struct strs argv = {0};
    strs_add(&argv, git->argv[0]);
    for (size_t i = 1; git->argv[i]; i++) {
        for (size_t each = 0; i == git->command_at && each < options->count; each++) {
            strs_add(&argv, "-c");
            strs_add(&argv, options->items[each]);
        }
        strs_add(&argv, git->argv[i]);
    }
    pid_t child = fork();
    if (child == 0) {
        (void)prctl(PR_SET_PDEATHSIG, SIGKILL); /* the one signal that cannot be forwarded */
        shim_preload_rmdir();
        execv(git->real, argv.items);
        _exit(shim_cannot_run("git"));
    }
    running = child;
    static const int signals[] = {SIGINT, SIGQUIT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < COUNT(signals); i++)
        (void)signal(signals[i], forward);
    int status = wait_for(child);
    running = 0;
    return status;
}

/* Rewrites a file that holds one path, after prefix, to hold the host's. That works in here too. */
static void use_host_path(const struct frame *host_paths, const char *file, const char *prefix)
{
    OWNED_STRS struct strs sources = {0};
    OWNED_STRS struct strs targets = {0};
    OWNED_BUF struct buf text = BUF_CAPPED(PATH_MAX);
    OWNED char *parent = path_parent(file);
    OWNED_FD int folder = dir_open(parent, ERR_IGNORED);
    if (folder < 0 || !file_read(file, &text, ERR_IGNORED) || !str_starts(buf_str(&text), prefix))
        return;
    field_all(host_paths, "source", &sources);
    field_all(host_paths, "target", &targets);
    size_t deepest = targets.count;
    const char *path = buf_str(&text) + strlen(prefix);
    for (size_t i = 0; i < targets.count; i++)
        if (path_below(targets.items[i], path) &&
            (deepest == targets.count || path_below(targets.items[deepest], targets.items[i])))
            deepest = i;
    if (deepest >= sources.count)
        return;
    OWNED_BUF struct buf changed = {0};
    buf_addf(&changed, "%s%s/%s", prefix, sources.items[deepest],
             path_below(targets.items[deepest], path));
    (void)file_publish(folder, path_name(file), &changed, 0666, ERR_IGNORED);
}

static void record_host_paths(const struct git *git)
{
    OWNED_BUF struct buf text = BUF_CAPPED(OUTPUT_MAX);
    OWNED char *records =
        run_git_line(git, "rev-parse --path-format=absolute --git-path worktrees");
    OWNED_FD int folder = records ? dir_open(records, ERR_IGNORED) : -1;
    OWNED_STRS struct strs names = {0};
    if (folder < 0 || !dir_list(folder, &names, ERR_IGNORED) ||
        !file_read(PATH_HOST_PATHS, &text, ERR_IGNORED))
        return;
    struct frame host_paths = {.bytes = buf_str(&text), .length = text.len};
    for (size_t i = 0; i < names.count; i++) {
        OWNED char *pointer = str_fmt("%s/%s/gitdir", records, names.items[i]);
        OWNED_BUF struct buf dot_git = BUF_CAPPED(PATH_MAX);
        if (!file_read(pointer, &dot_git, ERR_IGNORED) || !str_starts(buf_str(&dot_git), "/"))
            continue;
        buf_truncate(&dot_git, strcspn(dot_git.data, "\n"));
        use_host_path(&host_paths, dot_git.data, "gitdir: ");
        use_host_path(&host_paths, pointer, "");
    }
}

/* From the mount table, which follows a folder that is renamed. */
static void find_hidden(const char *top, struct strs *paths)
{
    FILE *table = setmntent("/proc/self/mounts", "re");
    for (const struct mntent *mount; table && (mount = getmntent(table));) {
        struct stat info;
        const char *below = path_below(top, mount->mnt_dir);
        if (below && *below && hasmntopt(mount, "ro") && stat(mount->mnt_dir, &info) == 0 &&
            (S_ISDIR(info.st_mode) ? str_eq(mount->mnt_fsname, "tmpfs") : info.st_size == 0))
            strs_add(paths, mount->mnt_dir);
    }
    if (table)
        endmntent(table);
}

/* The user's own global excludes, and the hidden files, which must not be added or stashed. */
static int make_excludes(const struct git *git, const char *top, const struct strs *hidden)
{
    OWNED_BUF struct buf text = BUF_CAPPED(OUTPUT_MAX);
    const char *xdg = getenv("XDG_CONFIG_HOME"), *home = getenv("HOME");
    OWNED char *usual = xdg && *xdg ? path_join(xdg, "git/ignore")
                                    : path_join(home ? home : "", ".config/git/ignore");
    OWNED char *named = run_git_line(git, "config --type=path core.excludesFile");
    (void)file_read(named ? named : usual, &text, ERR_IGNORED);
    for (size_t i = 0; i < hidden->count; i++) {
        buf_add(&text, "\n/");
        for (const char *c = path_below(top, hidden->items[i]); *c; c++)
            buf_addf(&text, "%s%c", strchr("\\*?[ ", *c) ? "\\" : "", *c == '\n' ? '?' : *c);
    }
    OWNED_FD int file = memfd_create("excludes", MFD_CLOEXEC);
    return file >= 0 && fd_write_all(file, text.data, text.len) ? fd_move(&file) : -1;
}

static bool lock(int file, int command, short type, off_t byte)
{
    struct flock range = {.l_type = type, .l_start = byte, .l_len = 1};
    int result;
    while ((result = fcntl(file, command, &range)) < 0 && errno == EINTR)
        continue;
    return result == 0;
}

static bool update_index(const struct git *git, const char *command, const struct strs *paths)
{
    for (int tries = 1; paths->count && !run_git(git, command, paths, NULL); tries++) {
        if (tries == INDEX_LOCK_TRIES)
            return false;
        clock_sleep_ms(INDEX_LOCK_WAIT_MS);
    }
    return true;
}

/* The tracked files at or below those paths that have the skip-worktree bit, or that lack it. */
static void list_tracked(const struct git *git, const char *top, const struct strs *paths,
                         bool skipped, struct strs *files)
{
    OWNED_BUF struct buf out = BUF_CAPPED(OUTPUT_MAX);
    if (paths->count)
        (void)run_git(git, "--literal-pathspecs ls-files -t -z --full-name --", paths, &out);
    for (size_t at = 0; at + 2 < out.len; at += strlen(out.data + at) + 1)
        if (out.data[at] == (skipped ? 'S' : 'H'))
            strs_keep(files, path_join(top, out.data + at + 2));
}

/* The host shares the index, and has to see its own edits, so the bits are set only while git runs
 * in here. A list beside the index names the files; whoever is last clears them, also after a
 * crash. Returns the list's descriptor, or -1 with errno. */
static int mark(const struct git *git, const char *top, const char *list, const struct strs *hidden)
{
    struct stat info = {0};
    OWNED_FD int file = -1;
    while (!info.st_nlink) {
        fd_close(&file);
        file = open(list, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
        if (file < 0 || !lock(file, F_SETLKW, F_WRLCK, LOCK_CHANGING) || fstat(file, &info) < 0)
            return -1;
    }
    OWNED_STRS struct strs files = {0};
    OWNED_BUF struct buf names = {0};
    list_tracked(git, top, hidden, false, &files);
    for (size_t i = 0; i < files.count; i++)
        field_add(&names, "path", path_below(top, files.items[i]));
    if (!lock(file, F_SETLKW, F_RDLCK, LOCK_IN_USE) || !fd_write_all(file, names.data, names.len))
        return -1;
    if (!update_index(git, "update-index --skip-worktree --", &files)) {
        errno = EBUSY;
        return -1;
    }
    (void)lock(file, F_SETLK, F_UNLCK, LOCK_CHANGING);
    return fd_move(&file);
}

/* `git mv` takes the bit along to a file's new name. */
static void list_renamed(const struct git *git, const char *top, const struct strs *before,
                         int file)
{
    OWNED_STRS struct strs hidden = {0};
    OWNED_STRS struct strs files = {0};
    OWNED_BUF struct buf names = {0};
    find_hidden(top, &hidden);
    for (size_t i = 0; i < before->count; i++)
        strs_remove(&hidden, before->items[i]);
    list_tracked(git, top, &hidden, true, &files);
    for (size_t i = 0; i < files.count; i++)
        field_add(&names, "path", path_below(top, files.items[i]));
    (void)fd_write_all(file, names.data, names.len);
}

/* -f, or a "!" rule in .gitignore, gets a hidden file past our excludes. Whatever was tracked
 * before has the bit. */
static void unstage_hidden(const struct git *git, const char *top, const struct strs *hidden)
{
    OWNED_STRS struct strs added = {0};
    list_tracked(git, top, hidden, false, &added);
    if (!update_index(git, "update-index --force-remove --", &added))
        return;
    for (size_t i = 0; i < added.count; i++)
        log_note("%s is hidden in the sandbox, so it was not added",
                 path_below(top, added.items[i]));
}

static void explain_failure(const struct git *git, const char *top, const struct strs *hidden)
{
    OWNED_STRS struct strs files = {0};
    list_tracked(git, top, hidden, true, &files);
    if (files.count)
        log_note(
            "%s is hidden in the sandbox; if git has to change it, run this command on the host",
            path_below(top, files.items[0]));
}

static void unmark(const struct git *git, const char *top, const char *list, int file)
{
    OWNED_BUF struct buf text = BUF_CAPPED(OUTPUT_MAX);
    OWNED_STRS struct strs names = {0};
    OWNED_STRS struct strs paths = {0};
    OWNED_STRS struct strs files = {0};
    (void)lock(file, F_SETLK, F_UNLCK, LOCK_IN_USE);
    if (!lock(file, F_SETLKW, F_WRLCK, LOCK_CHANGING) ||
        !lock(file, F_SETLK, F_WRLCK, LOCK_IN_USE) || lseek(file, 0, SEEK_SET) < 0 ||
        !fd_read_all(file, &text))
        return;
    field_all(&(struct frame){.bytes = buf_str(&text), .length = text.len}, "path", &names);
    for (size_t i = 0; i < names.count; i++)
        strs_keep(&paths, path_join(top, names.items[i]));
    list_tracked(git, top, &paths, true, &files);
    if (update_index(git, "update-index --no-skip-worktree --", &files))
        unlink(list);
}

/* A hidden file reads as empty, which git would commit. */
static int run_beside_hidden(const struct git *git, const char *top, const struct strs *hidden)
{
    OWNED char *index = run_git_line(git, "rev-parse --path-format=absolute --git-path index");
    OWNED char *list = str_fmt("%s.sandbox-hidden", index ? index : "");
    OWNED_FD int marked = index ? mark(git, top, list, hidden) : -1;
    if (index && marked < 0 && errno != EROFS && errno != EACCES) {
        struct err err;
        err_sys(&err, "git would take hidden files as emptied, since %s cannot be changed", index);
        err_hint(&err, "If no other git is running, remove %s.lock.", index);
        log_error(&err);
        return W_EXITCODE(STATUS_SIGNAL, 0); /* as git's own fatal errors */
    }
    OWNED_FD int excludes = make_excludes(git, top, hidden);
    OWNED_STRS struct strs options = {0};
    strs_add(&options, KEEP_SKIP_WORKTREE);
    if (excludes >= 0)
        strs_addf(&options, "core.excludesFile=/proc/%d/fd/%d", getpid(), excludes);
    OWNED char *marked_by = str_fmt("%ld %s", (long)getpid(), top);
    setenv(VAR_MARKED, marked_by, 1);
    int status = run_command(git, &options);
    if (marked < 0)
        return status;
    const char *command = git->argv[git->command_at];
    if (is_one_of(command, "add stage"))
        unstage_hidden(git, top, hidden);
    if (status && is_one_of(command, "checkout cherry-pick merge pull rebase reset revert switch"))
        explain_failure(git, top, hidden);
    list_renamed(git, top, hidden, marked);
    unmark(git, top, list, marked);
    return status;
}

/* A program that a hook or an editor left running outlives the git that marked the files. */
static bool is_marked_by_outer_git(const char *top)
{
    const char *marked_by = getenv(VAR_MARKED);
    char *rest = NULL;
    long pid = marked_by ? strtol(marked_by, &rest, 10) : 0;
    return pid > 0 && *rest == ' ' && str_eq(rest + 1, top) &&
           (kill((pid_t)pid, 0) == 0 || errno == EPERM);
}

static bool may_read_working_tree(const char *command)
{
    return command &&
           !is_one_of(command, "branch cat-file clone config credential fetch for-each-ref help "
                               "init log ls-remote ls-tree push reflog remote rev-list rev-parse "
                               "show show-ref symbolic-ref tag var version worktree");
}

int shim_git(const char *real, char *const *argv)
{
    bool is_dashed = str_starts(path_name(argv[0]), "git-");
    struct git git = {real, argv, is_dashed ? 0 : find_command(argv)};
    const char *command = is_dashed ? NULL : argv[git.command_at];
    if (str_eq(command, "worktree")) {
        int status = run_command(&git, &(struct strs){0});
        record_host_paths(&git);
        return shim_exit_like(status);
    }
    if (str_eq(command, "clone") && !getenv("GIT_EXEC_PATH")) {
        int status = run_command(&git, &(struct strs){0});
        tools_offer_below(".");
        return shim_exit_like(status);
    }
    OWNED_STRS struct strs hidden = {0};
    OWNED char *top = access(PATH_HIDES_FILES, F_OK) == 0 && may_read_working_tree(command)
                          ? run_git_line(&git, "rev-parse --show-toplevel")
                          : NULL;
    if (top && !is_marked_by_outer_git(top))
        find_hidden(top, &hidden);
    if (hidden.count)
        return shim_exit_like(run_beside_hidden(&git, top, &hidden));
    shim_preload_rmdir();
    execv(real, argv);
    return shim_cannot_run("git");
}
