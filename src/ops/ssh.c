/* Attaching over SSH. */
#include "ops/ops.h"

#include "protocol/paths.h"
#include "run/run.h"
#include "ssh/ssh.h"

bool op_ssh_config(struct op *op, const char *scratch_id, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_SSH_KEYS struct ssh_keys keys = {0};
    if (!op_open_sandbox(op, scratch_id, &sandbox, err) ||
        (!scratch_id && !identity_check_workspace(&sandbox, err)) ||
        !identity_name_sandbox(&sandbox, GITHUB_CHECK_IF_UNSEEN, err) ||
        !ssh_keys_load(&sandbox.layout, &keys, err))
        return false;
    OWNED char *folder =
        op_know_folders(&sandbox, err) ? op_top_folder(&sandbox, scratch_id != NULL) : NULL;
    if (!folder)
        return false;
    OWNED char *gh = github_token_find_gh(&sandbox.layout);
    OWNED char *block = ssh_host_block(&sandbox, gh, err);
    if (block)
        op->result = json_pack("{s:s,s:s,s:o}", "host", sandbox.names.container, "folder", folder,
                               "config", json_text(block));
    return block != NULL;
}

bool op_ssh_proxy(struct op *op, const char *scratch_id, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_SSH_KEYS struct ssh_keys keys = {0};
    OWNED_REQUEST struct run_request run = {
        .mode = RUN_EXEC, .has_stdin = true, .is_session = true};
    if (!op_prepare_run(op, &(struct command_request){.scratch_id = scratch_id}, false, &sandbox,
                        &run, err) ||
        !identity_name_sandbox(&sandbox, GITHUB_CHECK_IF_UNSEEN, err) ||
        !ssh_check_client(&sandbox, err) || !ssh_keys_load(&sandbox.layout, &keys, err))
        return false;
    /* PID 1 puts sshd in its place. One that is too old for that says this. */
    strs_split(&run.argv, "sh\n-c\necho 'sandbox: run `sandbox up --recreate` first' >&2; exit 125",
               "\n");
    run.ssh_host_key = buf_str(&keys.host_private);
    run.ssh_client_key = buf_str(&keys.client_public);
    return foreground_run(&(struct dispatch){.sandbox = &sandbox, .request = &run}, &op->status,
                          err);
}
