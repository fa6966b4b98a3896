/* sshd's ForceCommand. sshd gives a session an environment of its own; this restores the run's. */
#include "entrypoint/shim/shim.h"

#include "protocol/protocol.h"

#include <stdlib.h>
#include <unistd.h>

int shim_ssh_session(const char *env_file)
{
    struct err err;
    static struct strs env; /* putenv keeps pointers into it */
    OWNED_BUF struct buf text = BUF_CAPPED(FRAME_REQUEST_MAX);
    if (!file_read(env_file, &text, &err)) {
        log_error(&err);
        return STATUS_FAILED;
    }
    field_all(&(struct frame){.bytes = buf_str(&text), .length = text.len}, "env", &env);
    for (size_t i = 0; i < env.count; i++)
        putenv(env.items[i]);
    const char *asked = getenv("SSH_ORIGINAL_COMMAND"), *shell = getenv("SHELL");
    OWNED char *command = asked ? str_dup(asked) : NULL;
    unsetenv("SSH_ORIGINAL_COMMAND");
    /* Editors, scp and rsync send Bourne commands, and expect to be in the home. */
    if (command) {
        unsetenv("PWD");
        execl("/bin/bash", "bash", "-c", command, (char *)NULL);
        execl("/bin/sh", "sh", "-c", command,
              (char *)NULL); /* a repository's image may lack bash */
        return shim_cannot_run("sh");
    }
    const char *folder = getenv("PWD");
    if (!folder || chdir(folder) < 0)
        unsetenv("PWD");
    unsetenv("SHLVL");
    shell = shell ? shell : "/bin/bash";
    execl(shell, path_name(shell), "-l", (char *)NULL);
    return shim_cannot_run(shell);
}
