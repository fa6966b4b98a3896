#include "entrypoint/snapshot/snapshot.h"

#include "entrypoint/process/process.h"
#include "protocol/paths.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* PID 1 and the shims stay the image's, so a snapshot cannot replace them. */
#define RSYNC                                                                                     \
    "/usr/bin/rsync --archive --hard-links --no-specials --no-devices --numeric-ids --delete "    \
    "--force --modify-window=-1 --exclude=/proc --exclude=/sys --exclude=/dev --exclude=/run/** " \
    "--exclude=/etc/hosts --exclude=/etc/hostname --exclude=/etc/resolv.conf "                    \
    "--exclude=" PATH_ENTRYPOINT " --exclude=" PATH_SHIM " /proc/1/root/ /"

enum {
    SOME_FILES_VANISHED = 24,
    POLL_MS = 5,
    POLLS_A_HEARTBEAT = 2000
};

static bool say(const char *text, struct err *err)
{
    return fd_write_all(STDOUT_FILENO, text, strlen(text)) || err_sys(err, "cannot write");
}

static bool await_host(struct err *err)
{
    return read(STDIN_FILENO, &(char){0}, 1) == 1 || err_set(err, "the host went away");
}

static bool copy_files(struct err *err)
{
    OWNED_STRS struct strs argv = {0};
    OWNED_BUF struct buf errors = BUF_CAPPED(64 << 10);
    OWNED_FD int output = memfd_create("rsync", MFD_CLOEXEC);
    strs_split(&argv, RSYNC, " ");
    if (access(argv.items[0], X_OK) < 0)
        return err_set(err, "the repository's image lacks rsync, which a snapshot needs");
    pid_t pid = output < 0 ? -1 : fork();
    if (pid == 0) {
        if (fd_to_null(STDIN_FILENO) && fd_to_null(STDOUT_FILENO) &&
            dup2(output, STDERR_FILENO) >= 0)
            execv(argv.items[0], argv.items);
        _exit(1);
    }
    if (pid < 0)
        return err_sys(err, "cannot run rsync");
    int status = -1;
    for (int polls = 1; waitpid(pid, &status, WNOHANG) == 0; polls++) {
        if (polls % POLLS_A_HEARTBEAT == 0 && !say(" ", err))
            return false;
        clock_sleep_ms(POLL_MS);
    }
    if (status == 0 || (WIFEXITED(status) && WEXITSTATUS(status) == SOME_FILES_VANISHED))
        return true;
    if (lseek(output, 0, SEEK_SET) == 0)
        (void)fd_read_all(output, &errors);
    return err_set(err, "copying the files failed: %.*s", (int)strcspn(buf_str(&errors), "\n"),
                   buf_str(&errors));
}

/* Two steps, since the sandbox is paused only for the first. */
bool snapshot_serve(struct err *err)
{
    OWNED_STRS struct strs left_out = {0};
    int64_t began_s = clock_wall_s() - 1;
    user_read_account();
    if (chdir("/") < 0)
        return err_sys(err, "cannot enter /");
    if (!await_host(err) || !copy_files(err) || !say(HELPER_DONE, err))
        return false;
    if (!await_host(err) || !snapshot_remove_secrets(began_s, &left_out, err))
        return false;
    OWNED_JSON json_t *report = json_from_strs(&left_out);
    OWNED_BUF struct buf text = {0};
    buf_add_json(&text, report, JSON_COMPACT);
    return say(text.data, err) && say(HELPER_DONE, err);
}
