/* Turns a container_spec into the request that creates it. */
#include "backend/docker/internal.h"

#include "config/state.h"

#include <string.h>

/* Podman joins the members of a mount into one line, unquoted, and parses that again. A folder's
 * name, which a container may have chosen, could so add a source of its own. */
#define SPLITS_A_MOUNT ",\"\r\n"
#define SPLITS_A_BIND ":"

static bool refuse_path(const char *path, struct err *err)
{
    err_refuse(err, "to mount %s: Podman would misread the punctuation in that path", path);
    return err_hint(err, "Rename it so that it has no colon.");
}

static bool adapt_mounts(json_t *host, struct err *err)
{
    json_t *mounts = json_at(host, "Mounts");
    for (size_t i = json_array_size(mounts); i--;) {
        json_t *mount = json_array_get(mounts, i);
        const char *source = json_text_at(mount, "Source"), *target = json_text_at(mount, "Target");
        if (!strpbrk(source, SPLITS_A_MOUNT) && !strpbrk(target, SPLITS_A_MOUNT))
            continue;
        if (strpbrk(source, SPLITS_A_BIND) || strpbrk(target, SPLITS_A_BIND))
            return refuse_path(strpbrk(source, SPLITS_A_BIND) ? source : target, err);
        if (!json_is_array(json_at(host, "Binds")))
            json_object_set_new(host, "Binds", json_array());
        json_array_append_new(json_at(host, "Binds"),
                              json_sprintf("%s:%s:%s", source, target,
                                           json_is_true(json_at(mount, "ReadOnly")) ? "ro" : "rw"));
        json_array_remove(mounts, i);
    }
    return true;
}

/* Podman fills a tmpfs with what lies beneath it, which would undo the hiding of a folder. It
 * takes no ids either, but U gives the mount to the container's user, whom ours always name. */
static json_t *tmpfs_for_podman(const char *options)
{
    OWNED_STRS struct strs given = {0};
    OWNED_BUF struct buf text = {0};
    strs_split(&given, options, ",");
    buf_add(&text, "notmpcopyup");
    for (size_t i = 0; i < given.count; i++)
        if (!str_starts(given.items[i], "gid="))
            buf_addf(&text, ",%s", str_starts(given.items[i], "uid=") ? "U" : given.items[i]);
    return json_string(text.data);
}

/* To Docker a bare name unsets the image's variable. Podman would look for it among its own. */
static void adapt_env(json_t *request)
{
    if (!json_at(request, "Env"))
        return;
    json_t *set = json_array(), *unset = json_array(), *variable;
    size_t i;
    json_array_foreach (json_at(request, "Env"), i, variable)
        json_array_append(strchr(json_string_value(variable), '=') ? set : unset, variable);
    json_object_update_new(request, json_pack("{s:o,s:o}", "Env", set, "UnsetEnv", unset));
}

bool podman_adapt(json_t *request, struct err *err)
{
    json_t *host = json_at(request, "HostConfig"), *tmpfs = json_at(host, "Tmpfs"), *options;
    const char *target;
    json_object_foreach (tmpfs, target, options) {
        if (strpbrk(target, SPLITS_A_BIND))
            return refuse_path(target, err);
        json_object_set_new(tmpfs, target, tmpfs_for_podman(json_string_value(options)));
    }
    adapt_env(request);
    return adapt_mounts(host, err);
}

/* Linux's numbers, whatever the host's system is. */
enum {
    LINUX_ENOSYS = 38,
    LINUX_AF_ALG = 38,
    LINUX_AF_VSOCK = 40,
    NAMESPACE_FLAGS = 0x7e020000 /* every CLONE_NEW* */
};

/* Every call but those for mounts, namespaces, modules, keyrings, the clock, NUMA, BPF, perf,
 * io_uring and userfaultfd, and those that are obsolete. An engine skips names that it lacks. */
static const char allowed[] =
    "_llseek _newselect accept accept4 access adjtimex alarm arch_prctl arm_fadvise64_64 "
    "arm_sync_file_range bind breakpoint brk cacheflush cachestat capget capset chdir chmod chown "
    "chown32 chroot clock_adjtime clock_adjtime64 clock_getres clock_getres_time64 clock_gettime "
    "clock_gettime64 clock_nanosleep clock_nanosleep_time64 close close_range connect "
    "copy_file_range creat dup dup2 dup3 epoll_create epoll_create1 epoll_ctl epoll_pwait "
    "epoll_pwait2 epoll_wait eventfd eventfd2 execve execveat exit exit_group faccessat "
    "faccessat2 fadvise64 fadvise64_64 fallocate fanotify_mark fchdir fchmod fchmodat fchmodat2 "
    "fchown fchown32 fchownat fcntl fcntl64 fdatasync fgetxattr flistxattr flock fork "
    "fremovexattr fsetxattr fstat fstat64 fstatat64 fstatfs fstatfs64 fsync ftruncate ftruncate64 "
    "futex futex_requeue futex_time64 futex_wait futex_waitv futex_wake futimesat get_robust_list "
    "get_thread_area getcpu getcwd getdents getdents64 getegid getegid32 geteuid geteuid32 getgid "
    "getgid32 getgroups getgroups32 getitimer getpeername getpgid getpgrp getpid getppid "
    "getpriority getrandom getresgid getresgid32 getresuid getresuid32 getrlimit getrusage getsid "
    "getsockname getsockopt gettid gettimeofday getuid getuid32 getxattr getxattrat "
    "inotify_add_watch inotify_init inotify_init1 inotify_rm_watch io_cancel io_destroy "
    "io_getevents io_pgetevents io_pgetevents_time64 io_setup io_submit ioctl ioprio_get "
    "ioprio_set ipc kill landlock_add_rule landlock_create_ruleset landlock_restrict_self lchown "
    "lchown32 lgetxattr link linkat listen listmount listxattr listxattrat llistxattr "
    "lremovexattr lseek lsetxattr lstat lstat64 madvise map_shadow_stack membarrier memfd_create "
    "memfd_secret mincore mkdir mkdirat mknod mknodat mlock mlock2 mlockall mmap mmap2 modify_ldt "
    "mprotect mq_getsetattr mq_notify mq_open mq_timedreceive mq_timedreceive_time64 mq_timedsend "
    "mq_timedsend_time64 mq_unlink mremap mseal msgctl msgget msgrcv msgsnd msync munlock "
    "munlockall munmap name_to_handle_at nanosleep newfstatat open openat openat2 pause "
    "pidfd_open pidfd_send_signal pipe pipe2 pkey_alloc pkey_free pkey_mprotect poll ppoll "
    "ppoll_time64 prctl pread64 preadv preadv2 prlimit64 process_mrelease process_vm_readv "
    "process_vm_writev pselect6 pselect6_time64 ptrace pwrite64 pwritev pwritev2 read readahead "
    "readlink readlinkat readv recvfrom recvmmsg recvmmsg_time64 recvmsg remap_file_pages "
    "removexattr removexattrat rename renameat renameat2 restart_syscall riscv_flush_icache "
    "riscv_hwprobe rmdir rseq rt_sigaction rt_sigpending rt_sigprocmask rt_sigqueueinfo "
    "rt_sigreturn rt_sigsuspend rt_sigtimedwait rt_sigtimedwait_time64 rt_tgsigqueueinfo "
    "sched_get_priority_max sched_get_priority_min sched_getaffinity sched_getattr sched_getparam "
    "sched_getscheduler sched_rr_get_interval sched_rr_get_interval_time64 sched_setaffinity "
    "sched_setattr sched_setparam sched_setscheduler sched_yield seccomp select semctl semget "
    "semop semtimedop semtimedop_time64 sendfile sendfile64 sendmmsg sendmsg sendto "
    "set_robust_list set_thread_area set_tid_address set_tls setfsgid setfsgid32 setfsuid "
    "setfsuid32 setgid setgid32 setgroups setgroups32 setitimer setpgid setpriority setregid "
    "setregid32 setresgid setresgid32 setresuid setresuid32 setreuid setreuid32 setrlimit setsid "
    "setsockopt setuid setuid32 setxattr setxattrat shmat shmctl shmdt shmget shutdown "
    "sigaltstack signalfd signalfd4 sigprocmask sigreturn socketcall socketpair splice stat "
    "stat64 statfs statfs64 statmount statx swapcontext symlink symlinkat sync sync_file_range "
    "sync_file_range2 syncfs sysinfo tee tgkill time timer_create timer_delete timer_getoverrun "
    "timer_gettime timer_gettime64 timer_settime timer_settime64 timerfd_create timerfd_gettime "
    "timerfd_gettime64 timerfd_settime timerfd_settime64 times tkill truncate truncate64 "
    "ugetrlimit umask uname unlink unlinkat uretprobe utime utimensat utimensat_time64 utimes "
    "vfork vmsplice wait4 waitid waitpid write writev ";

static json_t *allow_if(const char *call, const char *comparison, json_int_t value)
{
    return json_pack("{s:[s],s:s,s:[{s:i,s:I,s:s}]}", "names", call, "action", "SCMP_ACT_ALLOW",
                     "args", "index", 0, "value", value, "op", comparison);
}

static json_t *make_rules(void)
{
    /* The usual one, 32-bit, an old uname, no randomised addresses as for a debugger; and a query.
     */
    static const json_int_t personalities[] = {0, 0x8, 0x20000, 0x20008, 0x40000, 0xffffffff};
    OWNED_STRS struct strs names = {0};
    strs_split(&names, allowed, " ");
    /* A filter cannot read clone3's flags. Told that there is none, the C library uses clone. */
    json_t *rules =
        json_pack("[{s:o,s:s},{s:[s],s:s,s:i},o,o,o,o]", "names", json_from_strs(&names), "action",
                  "SCMP_ACT_ALLOW", "names", "clone3", "action", "SCMP_ACT_ERRNO", "errnoRet",
                  LINUX_ENOSYS, allow_if("clone", "SCMP_CMP_MASKED_EQ", NAMESPACE_FLAGS),
                  allow_if("socket", "SCMP_CMP_LT", LINUX_AF_ALG),
                  allow_if("socket", "SCMP_CMP_EQ", LINUX_AF_ALG + 1),
                  allow_if("socket", "SCMP_CMP_GT", LINUX_AF_VSOCK));
    for (size_t i = 0; i < COUNT(personalities); i++)
        json_array_append_new(rules, allow_if("personality", "SCMP_CMP_EQ", personalities[i]));
    return rules;
}

/* Some engines' own profiles let a command make a user and a mount namespace, in which it could
 * remove a hidden file or replace a hooks folder. */
static bool add_seccomp_profile(const struct engine *engine, json_t *options, struct err *err)
{
    /* Podman takes only a file's path. An engine elsewhere has no mount of the host's to guard. */
    if (engine->is_podman && engine->remote.kind != REMOTE_NONE)
        return true;
    OWNED_JSON json_t *profile =
        json_pack("{s:s,s:[{s:s,s:[ss]},{s:s,s:[s]}],s:o}", "defaultAction", "SCMP_ACT_ERRNO",
                  "archMap", "architecture", "SCMP_ARCH_X86_64", "subArchitectures",
                  "SCMP_ARCH_X86", "SCMP_ARCH_X32", "architecture", "SCMP_ARCH_AARCH64",
                  "subArchitectures", "SCMP_ARCH_ARM", "syscalls", make_rules());
    OWNED_BUF struct buf text = {0};
    buf_add_json(&text, profile, JSON_COMPACT);
    OWNED char *shared = state_shared_folder();
    OWNED char *path = path_join(shared, "seccomp.json");
    OWNED_FD int folder = engine->is_podman ? dir_make(shared, 0700, err) : -1;
    if (engine->is_podman &&
        (folder < 0 || !file_publish(folder, path_name(path), &text, 0600, err)))
        return false;
    json_array_append_new(options,
                          json_sprintf("seccomp=%s", engine->is_podman ? path : text.data));
    return true;
}

static void add_mounts(const struct container_mounts *mounts, json_t *host)
{
    json_t *others = json_array(), *tmpfs = json_object();
    for (size_t i = 0; i < mounts->count; i++) {
        const struct container_mount *mount = &mounts->items[i];
        if (mount->kind == MOUNT_TMPFS)
            json_object_set_new(tmpfs, mount->target, json_string(mount->source));
        else
            json_array_append_new(
                others, json_pack("{s:s,s:o,s:o,s:b}", "Type", mount_kind_name(mount->kind),
                                  "Source", json_text(mount->source), "Target",
                                  json_text(mount->target), "ReadOnly", mount->read_only));
    }
    json_object_set_new(host, "Mounts", others);
    json_object_set_new(host, "Tmpfs", tmpfs);
}

static void label_binds(const struct container_mounts *mounts, json_t *labels)
{
    OWNED_JSON json_t *binds = json_object();
    OWNED_BUF struct buf text = {0};
    for (size_t i = 0; i < mounts->count; i++) {
        const struct container_mount *mount = &mounts->items[i];
        if (mount->kind == MOUNT_BIND)
            json_object_set_new(binds, mount->target, json_text(mount->source));
    }
    buf_add_json(&text, binds, JSON_COMPACT);
    if (json_object_size(binds))
        json_object_set_new(labels, LABEL_BINDS, json_string(text.data));
}

/* Docker refuses a limit above its number of CPUs, and a virtual machine often has few. */
static json_int_t cpu_limit(const struct container_spec *spec, const struct engine_traits *traits)
{
    const int64_t billion = 1000000000;
    bool has_fewer = traits->cpus > 0 && traits->cpus <= spec->nano_cpus / billion;
    return has_fewer ? traits->cpus * billion : spec->nano_cpus;
}

static json_t *make_host_config(const struct container_spec *spec,
                                const struct engine_traits *traits)
{
    /* The snap's AppArmor profile refuses the first exec under that option. There the gate sets it
     * by itself, and a helper, which is root already, has nothing to gain. */
    bool bars_privileges = spec->is_read_only && !traits->is_snap;
    /* Under userns-remap, no user inside could own the workspace's files. With SELinux,
     * relabelling the workspace would change it for every other program on the host. */
    json_t *host = json_pack(
        "{s:b,s:[s],s:o,s:o,s:b,s:s*,s:s*,s:[s*,s*]}", "Init", false, "CapDrop", "ALL", "CapAdd",
        json_from_strs(&spec->capabilities), "ExtraHosts", json_from_strs(&spec->hosts),
        "ReadonlyRootfs", spec->is_read_only, "NetworkMode", spec->has_network ? NULL : "none",
        "UsernsMode", traits->remaps_users ? "host" : NULL, "SecurityOpt",
        bars_privileges ? "no-new-privileges" : NULL, traits->selinux ? "label=disable" : NULL);
    json_object_update_new(host,
                           json_pack("{s:I,s:I,s:I,s:I}", "Memory", (json_int_t)spec->memory,
                                     "MemorySwap", (json_int_t)spec->memory, "NanoCpus",
                                     cpu_limit(spec, traits), "PidsLimit", (json_int_t)spec->pids));
    if (spec->shm)
        json_object_set_new(host, "ShmSize", json_integer(spec->shm));
    if (spec->runtime && *spec->runtime)
        json_object_set_new(host, "Runtime", json_string(spec->runtime));
    if (!spec->has_log)
        json_object_set_new(host, "LogConfig", json_pack("{s:s}", "Type", "none"));
    if (spec->network_of)
        json_object_set_new(host, "NetworkMode", json_sprintf("container:%s", spec->network_of));
    if (spec->processes_of)
        json_object_set_new(host, "PidMode", json_sprintf("container:%s", spec->processes_of));
    add_mounts(&spec->mounts, host);
    return host;
}

static json_t *make_request(const struct engine *engine, const struct container_spec *spec,
                            const struct engine_traits *traits)
{
    bool opens_stdin = spec->has_stdin || engine->remote.kind != REMOTE_NONE; /* to attach to */
    json_t *request =
        json_pack("{s:s,s:s*,s:s*,s:s*,s:o,s:o,s:b,s:b,s:b,s:o}", "Image", spec->image, "Hostname",
                  spec->hostname, "User", spec->user, "WorkingDir", spec->workdir, "Env",
                  json_from_strs(&spec->env), "Labels", engine_json_map(&spec->labels), "OpenStdin",
                  opens_stdin, "StdinOnce", spec->has_stdin, "AttachStdin", spec->has_stdin,
                  "HostConfig", make_host_config(spec, traits));
    label_binds(&spec->mounts, json_at(request, "Labels"));
    if (spec->entrypoint)
        json_object_set_new(request, "Entrypoint", json_pack("[s]", spec->entrypoint));
    if (spec->skips_health_check)
        json_object_set_new(request, "Healthcheck", json_pack("{s:[s]}", "Test", "NONE"));
    if (spec->command.count)
        json_object_set_new(request, "Cmd", json_from_strs(&spec->command));
    return request;
}

bool docker_create(const struct engine *engine, const struct container_spec *spec, struct err *err)
{
    struct engine_traits traits;
    if (!engine_traits(engine, &traits, err))
        return false;
    OWNED_JSON json_t *body = make_request(engine, spec, &traits);
    if (spec->filters_system_calls &&
        !add_seccomp_profile(engine, json_at(body, "HostConfig.SecurityOpt"), err))
        return false;
    if (engine->is_podman && !podman_adapt(body, err))
        return false;
    OWNED char *path = str_fmt("/containers/create?name=%s", spec->name);
    /* A 404 is transient: another command has replaced the image. */
    struct engine_call call = {
        .method = "POST", .path = path, .body = body, .copies_files = spec->copies_files};
    return engine_call(engine, &call, NULL, err) ||
           err_context(err, "creating the container %s", spec->name);
}
