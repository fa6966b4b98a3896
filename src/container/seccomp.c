#include "container/seccomp.h"

#include "base/fs.h"
#include "base/path.h"
#include "config/state.h"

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

bool seccomp_add_profile(const struct engine *engine, json_t *host_config, struct err *err)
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
    if (!json_at(host_config, "SecurityOpt"))
        json_object_set_new(host_config, "SecurityOpt", json_array());
    json_array_append_new(json_at(host_config, "SecurityOpt"),
                          json_sprintf("seccomp=%s", engine->is_podman ? path : text.data));
    return true;
}
