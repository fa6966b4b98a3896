/* One SSH connection, served by OpenSSH's sshd on a run's streams, as the user. */
#include "entrypoint/run/run.h"

#include "protocol/paths.h"

#include <string.h>
#include <unistd.h>

#define PATH_SSH PATH_RUNTIME "/ssh" /* has a folder for each connection */

/* % is that folder. With SHLVL, the bash that runs ForceCommand reads no ~/.bashrc. */
#define CONFIG                                                                              \
    "HostKey %/host_key\nAuthorizedKeysFile %/authorized_keys\n"                            \
    "ForceCommand exec " PATH_SHIM " --ssh-session %/env\nSetEnv SHLVL=2\n"                 \
    "Subsystem sftp /usr/lib/openssh/sftp-server\nAuthenticationMethods publickey\n"        \
    "AllowAgentForwarding no\nX11Forwarding no\nAllowTcpForwarding local\n"                 \
    "AllowStreamLocalForwarding local\nPermitTunnel no\nPermitUserRC no\nMaxSessions 100\n" \
    "StrictModes no\nUsePAM no\nPrintMotd no\nPrintLastLog no\nPidFile none\nLogLevel FATAL\n"

static bool write_for_user(int folder, const char *name, const char *bytes, size_t length,
                           struct user user, struct err *err)
{
    OWNED_FD int file = file_create(folder, name, 0400, err);
    return file >= 0 &&
           ((fchown(file, user.uid, user.gid) == 0 && fd_write_all(file, bytes, length)) ||
            err_sys(err, "cannot write sshd's %s", name));
}

static char *own_folder(void)
{
    return str_fmt(PATH_SSH "/%d", (int)getpid());
}

static bool write_files(const struct run_request *request, const struct strs *env, struct user user,
                        struct err *err)
{
    OWNED char *path = own_folder();
    OWNED_FD int folder = dir_make(path, 0755, err);
    OWNED_BUF struct buf variables = {0};
    OWNED_STRS struct strs around = {0};
    field_add_all(&variables, "env", env);
    strs_split(&around, CONFIG, "%");
    OWNED char *config = strs_join(&around, path);
    const char *host = request->ssh_host_key, *client = request->ssh_client_key;
    return folder >= 0 && write_for_user(folder, "host_key", host, strlen(host), user, err) &&
           write_for_user(folder, "authorized_keys", client, strlen(client), user, err) &&
           write_for_user(folder, "env", variables.data, variables.len, user, err) &&
           write_for_user(folder, "config", config, strlen(config), user, err);
}

bool sshd_prepare(struct run_request *request, struct strs *env, struct user user, struct err *err)
{
    if (access(PATH_SSHD, X_OK) < 0) {
        err_set(err, "this sandbox's image has no " PATH_SSHD);
        return err_hint(err, user_account()->is_of_image
                                 ? "Install OpenSSH's server in it, as the sshd Feature does."
                                 : "Run `sandbox up --recreate`.");
    }
    sshd_clean_up(request); /* what a killed session of this pid left */
    if (!write_files(request, env, user, err))
        return false;
    OWNED char *path = own_folder();
    strs_free(&request->argv);
    strs_split(&request->argv, PATH_SSHD " -i -e -f", " ");
    strs_addf(&request->argv, "%s/config", path);
    strs_free(env);
    strs_add(env, user.uid ? "LD_PRELOAD=" : "LD_PRELOAD=" PATH_NOT_ROOT_LIBRARY);
    return user.uid || user_add_account((struct user){NOT_ROOT_UID, user.gid}, USER_NAME, err);
}

void sshd_clean_up(const struct run_request *request)
{
    OWNED_FD int parent = request->ssh_host_key ? dir_open(PATH_SSH, ERR_IGNORED) : -1;
    OWNED char *path = own_folder();
    if (parent >= 0)
        (void)dir_remove_tree(parent, path_name(path), ERR_IGNORED);
}
