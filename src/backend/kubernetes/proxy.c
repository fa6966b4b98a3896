/* `kubectl proxy` on a private socket, shared by all commands. A process of ours ends it when it is
 * idle. The socket has the user's rights, so it takes only the paths that we need. */
#include "backend/kubernetes/internal.h"

#include "config/state.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#define KIND "clusters"
#define NAMESPACE_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789-"

enum {
    PROXY_IDLE_MINUTES = 5,
    KUBECTL_TIMEOUT_MS = 30000,
    START_POLL_MS = 5,
    CHECK_MS = 500,
    CONFIG_MAX = 16 << 20,
    LOG_END = 2000
};

void kubectl_find_files(struct strs *files)
{
    OWNED_STRS struct strs named = {0};
    strs_split(&named, *env_text("KUBECONFIG") ? env_text("KUBECONFIG") : "~/.kube/config", ":");
    for (size_t i = 0; i < named.count; i++)
        strs_keep(files, env_absolute(named.items[i], NULL));
}

/* A login plugin may need any variable, but none of the tokens that are ours to guard. */
static void make_env(const struct kubectl *kubectl, struct strs *env)
{
    OWNED char *files = strs_join(&kubectl->files, ":");
    for (char **variable = environ; *variable; variable++)
        if (!str_matches_any(
                "KUBECONFIG=* GH_* GITHUB_* ANTHROPIC_* CLAUDE_* OPENAI_* CODEX_* GEMINI_*",
                *variable, 0))
            strs_add(env, *variable);
    strs_addf(env, "KUBECONFIG=%s", files);
}

/* Changes with the name, and whenever kubeconfig does. */
static struct state_key key_of(const struct kubectl *kubectl, const char *name)
{
    OWNED_BUF struct buf all = {0};
    OWNED char *state = state_folder();
    buf_addf(&all, "%s %s\n", state, name);
    for (size_t i = 0; i < kubectl->files.count; i++) {
        struct stat info = {0};
        (void)stat(kubectl->files.items[i], &info);
        buf_addf(&all, "%s %lld %ld\n", kubectl->files.items[i],
                 (long long)PLATFORM_CHANGED(&info).tv_sec, PLATFORM_CHANGED(&info).tv_nsec);
    }
    return state_key(all.data);
}

/* A context's name may have slashes of its own, as those of EKS do. */
static char *find_context(json_t *contexts, const char *name, struct err *err)
{
    const char *slash = strrchr(name, '/');
    OWNED char *before = slash ? str_ndup(name, (size_t)(slash - name)) : NULL;
    OWNED char *found = NULL;
    size_t i;
    json_t *context;
    json_array_foreach (contexts, i, context) {
        const char *own = json_text_at(context, "context.namespace");
        if (str_eq(json_text_at(context, "name"), name))
            return str_fmt("%s/%s", name, *own ? own : "default");
        if (!found && str_eq(json_text_at(context, "name"), before))
            found = str_dup(name);
    }
    if (found)
        return str_dup(found);
    err_usage(err, "SANDBOX_CLUSTER: kubeconfig has no context for \"%s\"", name);
    err_hint(err, "`kubectl config get-contexts` lists them; then run `sandbox config set "
                  "SANDBOX_CLUSTER CONTEXT/NAMESPACE`.");
    return NULL;
}

static bool check_namespace(const char *resolved, struct err *err)
{
    const char *namespace = strrchr(resolved, '/') + 1;
    if (*namespace && strlen(namespace) < sizeof(struct engine){0}.namespace &&
        !namespace[strspn(namespace, NAMESPACE_CHARACTERS)])
        return true;
    err_usage(err, "SANDBOX_CLUSTER: \"%s\" is not a namespace's name", namespace);
    return err_hint(err, "Give up to 63 small letters, digits and hyphens.");
}

char *cluster_resolve(const struct kubectl *kubectl, const char *name, struct err *err)
{
    OWNED_JSON json_t *known = NULL;
    OWNED_STRS struct strs env = {0};
    OWNED_BUF struct buf text = BUF_CAPPED(CONFIG_MAX);
    struct state_key key = key_of(kubectl, name);
    if (state_load(KIND, state_key(name).text, &known, ERR_IGNORED) &&
        str_eq(json_text_at(known, "key"), key.text))
        return str_dup(json_text_at(known, "name"));
    make_env(kubectl, &env);
    struct proc view = {ARGV(kubectl->program, "config", "view", "--output=json"), env.items,
                        KUBECTL_TIMEOUT_MS};
    if (!proc_run(&view, &text, err)) {
        err_hint(err, "Repair your kubeconfig.");
        return NULL;
    }
    OWNED_JSON json_t *config = json_from_buf(&text);
    OWNED char *resolved = find_context(json_at(config, "contexts"), name, err);
    if (!resolved || !check_namespace(resolved, err))
        return NULL;
    OWNED_JSON json_t *record =
        json_pack("{s:s,s:o}", "key", key.text, "name", json_text(resolved));
    (void)state_save(KIND, state_key(name).text, record, ERR_IGNORED);
    return str_dup(resolved);
}

/* Beside the socket. It has kubectl's messages, and its time and lock tell of its use. */
static char *log_path(const char *socket)
{
    return str_fmt("%s.log", socket);
}

void proxy_note_use(const struct engine *engine)
{
    OWNED char *path = log_path(engine->socket);
    (void)utimensat(AT_FDCWD, path, NULL, 0);
}

int proxy_hold(const struct engine *engine)
{
    OWNED char *path = log_path(engine->socket);
    OWNED_FD int log = open(path, O_RDONLY | O_CLOEXEC);
    return log >= 0 && flock(log, LOCK_SH) == 0 ? fd_move(&log) : -1;
}

char *proxy_last_error(const struct engine *engine)
{
    OWNED_FD int log = proxy_hold(engine);
    OWNED_BUF struct buf text = {0};
    OWNED_STRS struct strs lines = {0};
    off_t size = lseek(log, 0, SEEK_END);
    (void)fd_read_at(log, size > LOG_END ? size - LOG_END : 0, LOG_END, &text);
    strs_split(&lines, buf_str(&text), "\n");
    const char *last = lines.count ? lines.items[lines.count - 1] : "";
    return str_dup(strstr(last, "] ") ? strstr(last, "] ") + 2 : last); /* past klog's prefix */
}

static bool listens(const struct engine *engine)
{
    OWNED_FD int fd = platform_connect_nofollow(engine->socket);
    return fd >= 0;
}

static _Noreturn void become_keeper(const struct strs *argv, const struct strs *env, int log,
                                    int alive)
{
    bool ok = setsid() >= 0 && chdir("/") == 0 && dup2(log, STDERR_FILENO) >= 0 &&
              dup2(alive, STDIN_FILENO) >= 0 && fd_to_null(STDOUT_FILENO);
    platform_close_from(STDERR_FILENO + 1);
    if (ok)
        execve(argv->items[0], argv->items, env->items);
    _exit(1);
}

static bool start(const struct kubectl *kubectl, const char *name, const struct engine *engine,
                  struct err *err)
{
    OWNED_STRS struct strs argv = {0};
    OWNED_STRS struct strs env = {0};
    OWNED char *program = platform_own_path();
    OWNED char *path = log_path(engine->socket);
    int ends[2];
    unlink(engine->socket);
    unlink(path); /* which ends the keeper of a proxy that no longer listens */
    OWNED_FD int log = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    if (log < 0 || !program || !fd_pipe(ends))
        return err_sys(err, "cannot start kubectl");
    OWNED_FD int ended = ends[0];
    make_env(kubectl, &env);
    strs_add(&argv, program);
    strs_add(&argv, CLUSTER_PROXY_OPTION);
    strs_add(&argv, engine->socket);
    strs_add(&argv, kubectl->program);
    strs_split(&argv, "proxy --reject-paths=^$ --keepalive=15s", " ");
    strs_addf(&argv, "--context=%.*s", (int)(strrchr(name, '/') - name), name);
    strs_addf(&argv, "--unix-socket=%s", engine->socket);
    strs_addf(&argv,
              "--accept-paths=^/api/v1/namespaces/%s/(pods|events)(/|$),^/version$,"
              "^/apis/authorization.k8s.io/v1/selfsubjectaccessreviews$",
              engine->namespace);
    if (proc_fork_orphan() == 0)
        become_keeper(&argv, &env, log, ends[1]);
    fd_close(&ends[1]);
    for (int64_t deadline = clock_ms() + KUBECTL_TIMEOUT_MS; clock_left_ms(deadline);) {
        if (listens(engine))
            return true;
        if (poll(&(struct pollfd){.fd = ended, .events = POLLIN}, 1, START_POLL_MS) > 0)
            break;
    }
    OWNED char *said = proxy_last_error(engine);
    err_set(err, "`kubectl proxy` did not start: %s", said);
    err_code(err, CODE_ENGINE_UNREACHABLE);
    return err_hint(err, "Check that `kubectl get pods` works with that context.");
}

struct engine cluster_engine(const char *socket, const char *namespace)
{
    struct engine engine = {.backend = &kubernetes_backend};
    (void)snprintf(engine.socket, sizeof engine.socket, "%s", socket);
    (void)snprintf(engine.namespace, sizeof engine.namespace, "%s", namespace);
    return engine;
}

bool cluster_connect(const struct kubectl *kubectl, const char *name, struct engine *engine,
                     struct err *err)
{
    OWNED char *folder = state_socket_folder("proxies", err);
    if (!folder)
        return false;
    OWNED char *socket = str_fmt("%s/%.16s", folder, key_of(kubectl, name).text);
    *engine = cluster_engine(socket, strrchr(name, '/') + 1);
    proxy_note_use(engine);
    if (listens(engine))
        return true;
    OWNED_FD int lock = state_lock_within("proxy", LOCK_WITHOUT_BUILD_MS, err);
    return lock >= 0 && (listens(engine) || start(kubectl, name, engine, err));
}

static bool is_wanted(int log, bool *is_ours)
{
    struct stat info;
    *is_ours = fstat(log, &info) == 0 && info.st_nlink;
    return *is_ours && (clock_wall_s() - info.st_mtime < (int64_t)PROXY_IDLE_MINUTES * 60 ||
                        flock(log, LOCK_EX | LOCK_NB) < 0);
}

/* The operands: the socket, then kubectl's command line. stderr is the log. */
bool cluster_proxy_main(char *const *argv, struct err *err)
{
    if (!argv[0] || !argv[1])
        return err_usage(err, "that option is for this program's own use");
    OWNED char *path = log_path(argv[0]);
    bool is_ours = true;
    pid_t kubectl = fork();
    if (kubectl == 0) {
        if (fd_to_null(STDIN_FILENO))
            execv(argv[1], argv + 1);
        _exit(1);
    }
    if (kubectl < 0)
        return err_sys(err, "cannot start kubectl");
    while (is_wanted(STDERR_FILENO, &is_ours)) {
        if (waitpid(kubectl, NULL, WNOHANG) == kubectl)
            return true;
        clock_sleep_ms(CHECK_MS);
    }
    if (is_ours) {
        unlink(path);
        unlink(argv[0]);
    }
    kill(kubectl, SIGKILL); /* at a gentler end it would remove a successor's socket */
    return true;
}
