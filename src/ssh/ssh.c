#include "ssh/ssh.h"

#include "protocol/paths.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define KEYS "ssh-keys" /* in the state folder */
#define KEY_ALIAS "sandbox"

enum {
    KEY_MAX = 16 << 10,
    PROGRAM_TIMEOUT_MS = 10000
};

static char *key_path(const char *name)
{
    OWNED char *state = state_folder();
    return str_fmt("%s/" KEYS "%s", state, name);
}

static bool make_key(const char *program, const char *name, struct err *err)
{
    OWNED char *path = key_path(name);
    OWNED_SECRET struct secret *nothing = NULL;
    struct proc proc = {ARGV(program, "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", path),
                        (char *[]){NULL}, PROGRAM_TIMEOUT_MS};
    return proc_read_secret(&proc, &nothing, err) &&
           (access(path, R_OK) == 0 || err_set(err, "%s made no key at %s", program, path));
}

/* In a folder that gets its name once it is whole. */
static bool make_keys(const struct layout *layout, struct err *err)
{
    OWNED char *program = layout_find_program(layout, "ssh-keygen");
    OWNED char *state = state_folder();
    OWNED char *public_path = key_path(".new/host.pub");
    OWNED_BUF struct buf known = BUF_CAPPED(KEY_MAX);
    if (!program) {
        err_set(err, "there is no ssh-keygen on the path");
        return err_hint(err, "Install OpenSSH's client.");
    }
    OWNED_FD int top = dir_make(state, 0700, err);
    OWNED_FD int folder = top >= 0 && dir_remove_tree(top, KEYS ".new", err)
                              ? dir_make_beneath(top, KEYS ".new", 0700, err)
                              : -1;
    if (folder < 0 || !make_key(program, ".new/host", err) ||
        !make_key(program, ".new/client", err))
        return false;
    buf_add(&known, KEY_ALIAS " ");
    if (!file_read(public_path, &known, err) ||
        !file_publish_synced(folder, "known_hosts", &known, 0600, err))
        return false;
    return renameat(top, KEYS ".new", top, KEYS) == 0 ||
           err_sys(err, "cannot make %s/" KEYS, state);
}

bool ssh_keys_load(const struct layout *layout, struct ssh_keys *keys, struct err *err)
{
    OWNED char *folder = key_path("");
    OWNED char *host = key_path("/host");
    OWNED char *client = key_path("/client.pub");
    OWNED_FD int lock = state_lock(KEYS, err);
    *keys = (struct ssh_keys){BUF_CAPPED(KEY_MAX), BUF_CAPPED(KEY_MAX)};
    if (lock < 0 || (!path_is_dir(folder) && !make_keys(layout, err)))
        return false;
    if (file_read(host, &keys->host_private, err) && file_read(client, &keys->client_public, err))
        return true;
    return err_hint(err, "Remove %s; the next connection makes new keys.", folder);
}

void ssh_keys_free(struct ssh_keys *keys)
{
    buf_free(&keys->host_private);
    buf_free(&keys->client_public);
}

/* ssh expands % in each of the values that have paths. */
static bool add_option(struct buf *block, const char *name, const char *value, bool is_path,
                       struct err *err)
{
    if (strpbrk(value, "\r\n") || (is_path && strstr(value, "${")))
        return err_usage(
            err, "ssh's configuration cannot hold a line break or ${, which %s would have", name);
    buf_addf(block, "  %s %s", name, is_path ? "\"" : "");
    for (; *value; value++)
        buf_addf(block, "%s%c",
                 *value == '%'                       ? "%"
                 : is_path && strchr("\"\\", *value) ? "\\"
                                                     : "",
                 *value);
    buf_add(block, is_path ? "\"\n" : "\n");
    return true;
}

static char *proxy_command(const struct sandbox *sandbox, const char *gh)
{
    static const char *const engine_variables[] = {"DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG",
                                                   "DOCKER_CERT_PATH", "DOCKER_TLS_VERIFY"};
    OWNED_STRS struct strs more = {0};
    OWNED_STRS struct strs words = {0};
    OWNED char *gh_folder = gh ? path_parent(gh) : NULL;
    struct buf line = {0};
    for (size_t i = 0; i < COUNT(engine_variables); i++)
        if (*env_text(engine_variables[i]))
            strs_addf(&more, "%s=%s", engine_variables[i], env_text(engine_variables[i]));
    if (gh_folder && !str_eq(gh_folder, "/usr/bin"))
        strs_addf(&more, "PATH=%s:/usr/local/bin:/usr/bin:/bin", gh_folder);
    layout_own_command(&sandbox->layout, &more, &words);
    strs_add(&words, "ssh-proxy");
    if (sandbox->names.scratch)
        strs_addf(&words, "--in=%s", sandbox->names.scratch);
    if (sandbox->devcontainer_file)
        strs_addf(&words, "--devcontainer=%s", sandbox->devcontainer_file);
    buf_add_shell_words(&line, words.items);
    return buf_take(&line);
}

char *ssh_host_block(const struct sandbox *sandbox, const char *gh, struct err *err)
{
    OWNED char *command = proxy_command(sandbox, gh);
    OWNED char *client = key_path("/client");
    OWNED char *known = key_path("/known_hosts");
    OWNED_BUF struct buf block = {0};
    buf_addf(&block, "Host %s\n  User " USER_NAME "\n", sandbox->names.container);
    if (!add_option(&block, "ProxyCommand", command, false, err) ||
        !add_option(&block, "IdentityFile", client, true, err) ||
        !add_option(&block, "UserKnownHostsFile", known, true, err))
        return NULL;
    buf_add(&block,
            "  HostKeyAlias " KEY_ALIAS "\n  StrictHostKeyChecking yes\n  UpdateHostKeys no\n"
            "  IdentitiesOnly yes\n  PreferredAuthentications publickey\n"
            "  IdentityAgent none\n  ForwardAgent no\n  ForwardX11 no\n"
            "  PermitRemoteOpen none\n  Tunnel no\n  SendEnv -*\n");
    return buf_take(&block);
}

/* Of the lines that `ssh -G` printed. With IdentityAgent none, "yes" has no agent to forward. */
static const char *find_forwarding_option(const char *lines)
{
    bool has_no_agent =
        strstr(lines, "\nforwardagent no\n") ||
        (strstr(lines, "\nforwardagent yes\n") && strstr(lines, "\nidentityagent none\n"));
    if (strstr(lines, "\nremoteforward "))
        return "RemoteForward";
    if (strstr(lines, "\nforwardx11 yes\n") && *env_text("DISPLAY"))
        return "ForwardX11";
    return has_no_agent ? NULL : "ForwardAgent";
}

bool ssh_check_client(const struct sandbox *sandbox, struct err *err)
{
    const char *host = sandbox->names.container;
    OWNED char *file = path_join(env_home(), ".ssh/config");
    OWNED char *program =
        access(file, R_OK) == 0 ? layout_find_program(&sandbox->layout, "ssh") : NULL;
    OWNED_SECRET struct secret *printed = NULL;
    struct proc proc = {ARGV(program, "-G", "-F", file, host), environ, PROGRAM_TIMEOUT_MS};
    if (program && !proc_read_secret(&proc, &printed, err))
        return false;
    if (!printed)
        return true;
    OWNED char *lines = str_fmt("\n%s\n", secret_open(printed));
    secret_close(printed);
    const char *option = find_forwarding_option(lines);
    if (!option)
        return true;
    err_refuse(err, "to connect: %s gives %s a %s", file, host, option);
    return err_hint(err, "Add !%s to the Host line that has it.", host);
}
