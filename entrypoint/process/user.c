/* The user's account and folders, changing to it, and strict mode's loss of privileges. */
#include "entrypoint/process/process.h"

#include "base/platform.h"
#include "entrypoint/mounts/mounts.h"
#include "protocol/paths.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static struct account_info account = {USER_NAME, PATH_HOME, "/bin/bash", {0}, false, false};

const struct account_info *user_account(void)
{
    return &account;
}

static bool is_strict(void)
{
    return str_eq(getenv(VAR_STRICT), "1");
}

struct user user_for_commands(struct user user, bool wants_root)
{
    return (wants_root || account.is_root) && !is_strict() ? (struct user){0, 0} : user;
}

void user_read_account(void)
{
    static struct strs fields; /* the account points into it */
    OWNED_BUF struct buf text = BUF_CAPPED(4096);
    (void)file_read(PATH_ACCOUNT, &text, ERR_IGNORED);
    strs_split(&fields, buf_str(&text), ":\n");
    if (fields.count < 3)
        return;
    account.is_of_image = true;
    account.shell = fields.items[2];
    account.is_root = str_eq(fields.items[0], "root") && !is_strict();
    if (str_eq(fields.items[0], "root") && is_strict())
        return;
    account.name = account.is_root ? USER_NAME : fields.items[0];
    account.home = fields.items[1];
    strs_split(&account.groups,
               fields.count > 3 && !account.is_root && !is_strict() ? fields.items[3] : "", " ");
}

struct user user_become_root(void)
{
    struct user user = {getuid(), getgid()};
    if (geteuid() == 0 &&
        (setresgid(0, 0, 0) < 0 || setresuid(0, 0, 0) < 0 || !platform_seal_memory()))
        abort();
    return user;
}

static bool join_groups(struct user user)
{
    OWNED_STRS struct strs ids = {0};
    state_get(STATE_GROUPS, &ids);
    strs_add_all(&ids, &account.groups);
    OWNED gid_t *groups = mem_resize(NULL, ids.count + 1, sizeof *groups);
    groups[ids.count] = user.gid;
    for (size_t i = 0; i < ids.count; i++)
        groups[i] = (gid_t)strtoul(ids.items[i], NULL, 10);
    return setgroups(ids.count + 1, groups) == 0;
}

bool user_become(struct user user)
{
    if (geteuid() == 0 && !join_groups(user))
        return false;
    return setresgid(user.gid, user.gid, user.gid) == 0 &&
           setresuid(user.uid, user.uid, user.uid) == 0 && platform_seal_memory();
}

/* Puts entry first in an account file, where look-ups by id find it before any that the image has,
 * and drops the line of the same name. Not a rename: Podman mounts these files. */
static bool put_first(const char *path, const char *entry, struct err *err)
{
    OWNED_BUF struct buf before = BUF_CAPPED(4 << 20);
    OWNED_BUF struct buf after = {0};
    if (!file_read(path, &before, err))
        return false;
    buf_addf(&after, "%s\n", entry);
    size_t name_and_colon = strcspn(entry, ":") + 1;
    for (const char *line = buf_str(&before); *line;) {
        size_t length = strcspn(line, "\n");
        if (strncmp(line, entry, name_and_colon) != 0)
            buf_addf(&after, "%.*s\n", (int)length, line);
        line += length + (line[length] == '\n');
    }
    OWNED_FD int file = open(path, O_WRONLY | O_CLOEXEC);
    return (file >= 0 && fd_write_all(file, after.data, after.len) &&
            ftruncate(file, (off_t)after.len) == 0) ||
           err_sys(err, "cannot write %s", path);
}

bool user_add_account(struct user user, const char *name, struct err *err)
{
    const char *own = str_eq(name, "root") ? USER_NAME : name;
    OWNED char *entry =
        str_fmt("%s:x:%u:%u::%s:%s", name, user.uid, user.gid, account.home, account.shell);
    OWNED char *password = str_fmt("%s:*:::::::", own);
    OWNED char *group = str_fmt("%s:x:%u:", own, user.gid);
    if (!put_first("/etc/passwd", entry, err))
        return false;
    if (user.uid != 0 && access("/etc/shadow", F_OK) == 0 &&
        !put_first("/etc/shadow", password, err))
        return false;
    return user.gid == 0 || put_first("/etc/group", group, err);
}

/* A group with no name makes `id` and `groups` complain. */
bool user_set_groups(struct user user, const struct strs *ids, struct err *err)
{
    OWNED_BUF struct buf known = BUF_CAPPED(4 << 20);
    /* Root needs none, and on a rootless engine or in a pod the ids are not the host's. */
    if (user.uid == 0 || geteuid() != 0)
        return true;
    if (ids->count && !file_read("/etc/group", &known, err))
        return false;
    for (size_t i = 0; i < ids->count; i++) {
        OWNED char *id = str_fmt(":%s:", ids->items[i]);
        OWNED char *entry = str_fmt("host%s:x%s", ids->items[i], id);
        if (!strstr(buf_str(&known), id) && !put_first("/etc/group", entry, err))
            return false;
    }
    return state_set(STATE_GROUPS, ids, err);
}

/* A static program has no getpwuid. */
static bool is_account(uid_t uid)
{
    FILE *accounts = fopen("/etc/passwd", "re");
    const struct passwd *entry = NULL;
    while (accounts && (entry = fgetpwent(accounts)) && entry->pw_uid != uid)
        continue;
    if (accounts)
        (void)fclose(accounts);
    return entry != NULL;
}

/* A new volume is root's. So is the image's home, when nothing is mounted there. A folder that the
 * image gives to one of its services, such as /var/lib/redis, stays that service's. */
static bool chown_folder(struct user user, const char *path, struct err *err)
{
    OWNED_FD int root = dir_open("/", err);
    OWNED_FD int folder = root < 0 ? -1 : dir_open_beneath(root, path, err);
    struct stat info;
    if (folder < 0 || fstat(folder, &info) < 0)
        return err_context(err, "preparing %s", path);
    if (info.st_uid != 0 && !path_below("/workspace", path) && is_account(info.st_uid))
        return true;
    return info.st_uid == user.uid || fchown(folder, user.uid, user.gid) == 0 ||
           err_sys(err, "cannot give %s to the user", path);
}

/* Whether path is one of the folders, or lies in one with no other mount between. */
static bool is_within(const struct strs *folders, const char *path)
{
    OWNED char *parent = path_parent(path);
    return strs_has(folders, path) ||
           (!str_eq(path, "/") && !mounts_is_mount_point(path) && is_within(folders, parent));
}

/* The engine makes the parents of a mount as root too, such as ~/.config in a home volume. */
static bool chown_with_parents(struct user user, const struct strs *folders, const char *path,
                               struct err *err)
{
    OWNED char *parent = path_parent(path);
    return chown_folder(user, path, err) &&
           (!is_within(folders, parent) || chown_with_parents(user, folders, parent, err));
}

static bool chown_folders(struct user user, struct err *err)
{
    static const char *const unless_mounted[] = {PATH_HOME, PATH_WORKSPACE};
    const char *listed = getenv(VAR_OWN_FOLDERS);
    OWNED_STRS struct strs folders = {0};
    strs_split(&folders, listed ? listed : "", "\n");
    for (size_t i = 0; i < COUNT(unless_mounted); i++)
        if (!mounts_is_mount_point(unless_mounted[i]))
            strs_add(&folders, unless_mounted[i]);
    for (size_t i = 0; i < folders.count; i++)
        if (!chown_with_parents(user, &folders, folders.items[i], err))
            return false;
    return unsetenv(VAR_OWN_FOLDERS) == 0;
}

/* USER_NAME stays beside an image's account, since SSH logs in by it. */
bool user_set_up(struct user user, struct err *err)
{
    user_read_account();
    bool is_ours = str_eq(account.name, USER_NAME);
    const char *name = is_ours && user.uid == 0 ? "root" : account.name;
    setenv("USER", account.is_root ? "root" : name, 1);
    setenv("LOGNAME", account.is_root ? "root" : name, 1);
    setenv("SHELL", account.shell, 1);
    setenv("HOME", account.home, 1);
    if (geteuid() != 0) /* in a pod, whose image has the account */
        return true;
    if (!is_ours && user.uid != 0 && !user_add_account(user, USER_NAME, err))
        return false;
    return user_add_account(user, name, err) && chown_folders(user, err);
}

static _Noreturn void call_in_child(struct user user, user_work *work, void *context, int reply)
{
    struct buf output = {0}, frame = {0};
    struct err err;
    if ((user_become(user) || err_sys(&err, "cannot become the user")) &&
        work(context, &output, &err))
        frame_add(&frame, FRAME_DONE, output.data, output.len);
    else
        frame_add_error(&frame, &err);
    _exit(!fd_write_all(reply, frame.data, frame.len));
}

bool user_call(struct user user, user_work *work, void *context, int timeout_ms, struct buf *output,
               struct err *err)
{
    int ends[2];
    if (!fd_pipe(ends))
        return err_sys(err, "cannot make a pipe");
    OWNED_CONN struct conn conn = conn_from_fd(ends[0], FRAME_DATA_MAX, false);
    pid_t child = fork();
    if (child == 0)
        call_in_child(user, work, context, ends[1]);
    fd_close(&ends[1]);
    if (child < 0)
        return err_sys(err, "cannot start a process");

    struct frame reply;
    bool answered = conn_receive(&conn, &reply, clock_ms() + timeout_ms, err);
    kill(child, SIGKILL);
    /* One that is stuck on a dead file system is left for PID 1 to reap. */
    waitpid(child, NULL, answered ? 0 : WNOHANG);
    if (!answered)
        return false;
    if (reply.type != FRAME_DONE)
        return frame_read_error(&reply, err);
    if (output)
        buf_add_bytes(output, reply.bytes, reply.length);
    return true;
}

/* The engine's own no-new-privileges would keep PID 1 from becoming root, so PID 1 sets it. */

/* This also holds for a plain `docker exec`, which inherits nothing from us. */
static bool disable_sudo(void)
{
    return (unlink("/etc/sudoers.d/sandbox") == 0 || errno == ENOENT) &&
           (chmod("/usr/bin/sudo", 0) == 0 || errno == ENOENT);
}

/* PID 1 keeps its own capabilities. An exec grants only those of the two sets that are emptied
 * here, even to uid 0. */
static bool withhold_capabilities(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {{0}};
    for (int bit = 0; prctl(PR_CAPBSET_READ, bit) >= 0; bit++)
        if (prctl(PR_CAPBSET_DROP, bit) < 0)
            return false;
    if (syscall(SYS_capget, &header, sets) < 0)
        return false;
    for (size_t i = 0; i < COUNT(sets); i++)
        sets[i].inheritable = 0;
    return syscall(SYS_capset, &header, sets) == 0;
}

bool confine_if_strict(struct err *err)
{
    if (!is_strict() ||
        (disable_sudo() && withhold_capabilities() && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0))
        return true;
    return err_sys(err, "refusing to start in strict mode: cannot take privileges away");
}
