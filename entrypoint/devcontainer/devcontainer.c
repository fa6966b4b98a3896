/* Answers DEVCONTAINER. */
#include "entrypoint/devcontainer/devcontainer.h"

#include "protocol/paths.h"

#include <string.h>
#include <unistd.h>

#define MARK "sandbox-environment-follows"

enum {
    PROBE_TIMEOUT_MS = 10000
};

static bool probe(void *context, struct buf *output, struct err *err)
{
    const struct frame *request = context;
    static struct strs env; /* it becomes environ */
    OWNED_BUF struct buf printed = BUF_CAPPED(FRAME_DATA_MAX);
    state_base_env(&env);
    strs_addf(&env, VAR_PATH "=%s", strs_value(&env, "PATH") ? strs_value(&env, "PATH") : "");
    environ = env.items;
    if (setsid() < 0 || !fd_to_null(STDIN_FILENO) || chdir(user_account()->home) < 0)
        return err_sys(err, "cannot start it");
    (void)tool_capture(WORDS(user_account()->shell, field_text(request, "probe"),
                             "printf " MARK "; cat /proc/self/environ"),
                       &printed);
    const char *start = memmem(buf_str(&printed), printed.len, MARK, strlen(MARK));
    if (!start)
        return err_set(err, "it ran no command");
    for (start += strlen(MARK); start + strlen(start) < printed.data + printed.len;
         start += strlen(start) + 1)
        field_add(output, "env", start);
    return true;
}

/* Only what the shell's files changed, so that the set-up's own variables can still change. */
static void add_probed(const struct frame *request, struct user user, struct strs *env,
                       struct buf *report)
{
    OWNED_BUF struct buf output = {0};
    OWNED_STRS struct strs base = {0};
    OWNED_STRS struct strs found = {0};
    struct frame fields = *request;
    struct err err;
    bool is_gated = getenv(VAR_NETWORK) != NULL;
    if (!user_call(user_for_commands(user, false), probe, &fields, PROBE_TIMEOUT_MS, &output,
                   &err)) {
        OWNED char *note =
            str_fmt("commands lack what %s sets at its start: %s", user_account()->shell, err.text);
        field_add(report, "note", note);
    }
    state_base_env(&base);
    field_all(&(struct frame){FRAME_DONE, buf_str(&output), output.len}, "env", &found);
    for (size_t i = 0; i < found.count; i++) {
        char *one[] = {found.items[i], NULL};
        if (strchr(*one, '=') && !strs_has(&base, *one) && !env_is_reserved(*one) &&
            !(is_gated && network_is_proxy_variable(*one)) &&
            !str_matches_any("PWD=* OLDPWD=* SHLVL=* _=* PS1=* PROMPT_COMMAND=*", *one, 0) &&
            env_guard_check(field_text(request, "refuse"), one, ERR_IGNORED))
            strs_add(env, *one);
    }
}

static void report_missing(const char *user, struct buf *report)
{
    static const struct {
        const char *path, *what;
    } needs[] = {
        {PATH_DIVERTED "/git", "git (for commits and scratch sandboxes)"},
        {PATH_DIVERTED "/gh", "gh (git pushes without it)"},
        {"/usr/bin/sudo", "sudo"},
        {PATH_SSHD, "sshd (for ssh-config)"},
        {"/usr/bin/rsync", "rsync (for snapshots)"},
        {"/usr/bin/tmux", "tmux (for scratch attach)"},
        {"/bin/bash", "bash (for autosave's history)"},
    };
    OWNED char *account = str_fmt("the account %s (" USER_NAME " takes its place)", user);
    if (str_eq(user_account()->name, USER_NAME) &&
        !str_matches_any("root root:* [0-9]* " USER_NAME, user, 0))
        field_add(report, "lacks", account);
    for (size_t i = 0; i < COUNT(needs); i++)
        if (access(needs[i].path, X_OK) < 0 &&
            !(user_account()->is_root && str_eq(needs[i].what, "sudo")))
            field_add(report, "lacks", needs[i].what);
}

bool devcontainer_serve(struct conn *conn, const struct frame *request, struct user user,
                        struct err *err)
{
    OWNED_BUF struct buf report = {0};
    OWNED_STRS struct strs env = {0};
    OWNED_STRS struct strs repository = {0};
    field_all(request, "before", &env);
    field_all(request, "repository", &repository);
    if (!state_set(STATE_REPOSITORY, &repository, err) ||
        !links_make(request, user, &report, err) || !state_set(STATE_DEVCONTAINER_ENV, &env, err))
        return false;
    if (*field_text(request, "probe"))
        add_probed(request, user, &env, &report);
    field_all(request, "after", &env);
    report_missing(field_text(request, "user"), &report);
    if (!state_set(STATE_DEVCONTAINER_ENV, &env, err))
        return false;
    conn_queue(conn, FRAME_DONE, &report);
    return true;
}
