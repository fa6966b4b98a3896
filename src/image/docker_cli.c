/* The user's `docker`, for what needs a registry's login. It knows every place where one is kept,
 * and so none passes through this program. */
#include "image/image.h"

enum {
    TRANSFER_TIMEOUT_MS = 60 * 60000
};

bool docker_cli_transfer(const struct sandbox *sandbox, const char *docker, const char *verb,
                         const char *name, struct err *err)
{
    OWNED char *host = str_fmt("DOCKER_HOST=unix://%s", sandbox->engine.socket);
    OWNED_STRS struct strs env = {0};
    OWNED_BUF struct buf unused = {0};
    for (char **variable = environ; *variable; variable++)
        strs_add(&env, *variable);
    if (!*sandbox->endpoint.address)
        strs_assign(&env, host);
    log_note("%sing %s", verb, name);
    return proc_run(
        &(struct proc){ARGV(docker, verb, "--quiet", name), env.items, TRANSFER_TIMEOUT_MS},
        &unused, err);
}

void docker_cli_pull_base(const struct sandbox *sandbox, const char *name)
{
    struct err err;
    bool exists = true;
    (void)image_exists(&sandbox->engine, name, &exists, ERR_IGNORED);
    OWNED char *docker = exists ? NULL : layout_find_program(&sandbox->layout, "docker");
    if (docker && !docker_cli_transfer(sandbox, docker, "pull", name, &err))
        log_warning("%s; trying without your logins", err.text);
}
