/* A pod's network wall, which needs no privilege and no help from the cluster. A seccomp filter
 * sends each socket(AF_INET) to a thread of PID 1. That makes a TCP socket, binds it to the
 * loopback device, and hands it over. Undoing that takes CAP_NET_RAW.
 *
 * Nothing else stays bound: a datagram can name a device of its own, and so can the bind() of a
 * link-local IPv6 address. */
#include "entrypoint/pod/pod.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#if defined(__x86_64__)
#define OWN_ARCHITECTURE AUDIT_ARCH_X86_64
#elif defined(__aarch64__)
#define OWN_ARCHITECTURE AUDIT_ARCH_AARCH64
#else
#define OWN_ARCHITECTURE 0 /* so that no pod starts */
#endif
#define LOOPBACK "lo"
#define FOREIGN_CALLS 0x40000000U /* x32's */
#define TYPE_MASK 0xfU
#define WAIT_KILLABLE 0x20U /* SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV, which older headers lack */

#define LOAD(member) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, member))
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)
#define FAIL(number) RETURN(SECCOMP_RET_ERRNO | (number))
/* Each does the next `count` statements only if the test holds. */
#define IF_IS(value, count) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, count)
#define IF_IS_NOT(value, count) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, count, 0)
#define IF_HAS(bits, count) BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, bits, 0, count)

/* The kernel too reads only the low half of these arguments, which comes first on both. */
/* clang-format off */
static struct sock_filter filter[] = {
    LOAD(arch),
    IF_IS_NOT(OWN_ARCHITECTURE, 1), FAIL(ENOSYS),
    LOAD(nr),
    IF_HAS(FOREIGN_CALLS, 1), FAIL(ENOSYS),
    IF_IS(SYS_io_uring_setup, 1), FAIL(ENOSYS), /* it makes sockets with no system call */
    IF_IS(SYS_seccomp, 4),
        LOAD(args[1]),
        IF_HAS(SECCOMP_FILTER_FLAG_NEW_LISTENER, 1), FAIL(EPERM),
        RETURN(SECCOMP_RET_ALLOW),
    IF_IS(SYS_socketpair, 4),
        LOAD(args[0]),
        IF_IS(AF_UNIX, 1), RETURN(SECCOMP_RET_ALLOW),
        FAIL(EAFNOSUPPORT),
    IF_IS_NOT(SYS_socket, 1), RETURN(SECCOMP_RET_ALLOW),
    LOAD(args[0]),
    IF_IS(AF_UNIX, 1), RETURN(SECCOMP_RET_ALLOW),
    IF_IS(AF_NETLINK, 1), RETURN(SECCOMP_RET_ALLOW),
    IF_IS(AF_INET, 1), RETURN(SECCOMP_RET_USER_NOTIF),
    FAIL(EAFNOSUPPORT),
};
/* clang-format on */

/* Whoever has the listener can let a call through, so no child keeps it. Nor may a child get a
 * copy of a socket that is on its way. */
static int listener = -1;
static pthread_mutex_t serving = PTHREAD_MUTEX_INITIALIZER;

static void before_fork(void)
{
    pthread_mutex_lock(&serving);
}

static void after_fork(void)
{
    pthread_mutex_unlock(&serving);
}

static void in_child(void)
{
    fd_close(&listener);
    after_fork();
}

/* Returns an errno, or 0 once the caller has its socket. */
static int hand_socket(const struct seccomp_notif *call)
{
    unsigned type = (unsigned)call->data.args[1], protocol = (unsigned)call->data.args[2];
    if ((type & TYPE_MASK) != SOCK_STREAM || (protocol && protocol != IPPROTO_TCP))
        return EPROTONOSUPPORT;
    OWNED_FD int fd = socket(AF_INET, (int)type | SOCK_CLOEXEC, IPPROTO_TCP);
    /* A connection to elsewhere gets no answer, and with one retry it fails in three seconds. */
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_BINDTODEVICE, LOOPBACK, sizeof LOOPBACK) < 0 ||
        setsockopt(fd, IPPROTO_TCP, TCP_SYNCNT, &(int){1}, sizeof(int)) < 0)
        return errno;
    struct seccomp_notif_addfd gift = {.id = call->id,
                                       .flags = SECCOMP_ADDFD_FLAG_SEND,
                                       .srcfd = (unsigned)fd,
                                       .newfd_flags = type & SOCK_CLOEXEC ? O_CLOEXEC : 0};
    return ioctl(listener, SECCOMP_IOCTL_NOTIF_ADDFD, &gift) < 0 ? errno : 0;
}

static void *serve(void *unused)
{
    before_fork(); /* until there is a listener */
    after_fork();
    while (listener >= 0) {
        struct seccomp_notif call = {0};
        if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0)
            continue; /* its caller was interrupted */
        before_fork();
        struct seccomp_notif_resp refusal = {.id = call.id, .error = -hand_socket(&call)};
        after_fork();
        if (refusal.error)
            (void)ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &refusal);
    }
    return unused;
}

static bool has_capability(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {{0}};
    return syscall(SYS_capget, &header, sets) < 0 || sets[0].permitted || sets[1].permitted;
}

static bool can_make(int family, int type)
{
    OWNED_FD int fd = socket(family, type | SOCK_CLOEXEC, 0);
    return fd >= 0;
}

/* A mesh with no sidecar listens on the pod's loopback from outside, as another user. */
static bool has_foreign_listener(const char *table)
{
    enum {
        STATE = 3,
        USER = 7
    };
    OWNED_BUF struct buf text = {0};
    OWNED_STRS struct strs lines = {0};
    OWNED char *own = str_fmt("%u", geteuid());
    (void)file_read(table, &text, ERR_IGNORED);
    strs_split(&lines, buf_str(&text), "\n");
    for (size_t i = 0; i < lines.count; i++) {
        OWNED_STRS struct strs words = {0};
        strs_split(&words, lines.items[i], " ");
        if (words.count > USER && str_eq(words.items[STATE], "0A") &&
            !str_eq(words.items[USER], own))
            return true;
    }
    return false;
}

const char *socket_filter_probe(void)
{
    char device[32] = "";
    OWNED_FD int tcp = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (has_capability() || geteuid() == 0)
        return "root or a capability";
    if (can_make(AF_INET, SOCK_DGRAM) || can_make(AF_INET6, SOCK_STREAM) ||
        can_make(AF_PACKET, SOCK_RAW))
        return "a socket other than TCP over IPv4";
    if (has_foreign_listener("/proc/net/tcp") || has_foreign_listener("/proc/net/tcp6"))
        return "a listener that is not the pod's own, such as a service mesh's";
    (void)setsockopt(tcp, SOL_SOCKET, SO_BINDTODEVICE, "", 0);
    (void)getsockopt(tcp, SOL_SOCKET, SO_BINDTODEVICE, device, &(socklen_t){sizeof device - 1});
    return str_eq(device, LOOPBACK) ? NULL : "no TCP socket that stays bound to loopback";
}

/* From Linux 5.19 on, a signal no longer interrupts a socket() that is being served. */
static int load_filter(void)
{
    struct sock_fprog program = {COUNT(filter), filter};
    unsigned flags = SECCOMP_FILTER_FLAG_NEW_LISTENER;
    long fd = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags | WAIT_KILLABLE, &program);
    return (int)(fd >= 0 ? fd : syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags, &program));
}

/* A filter is a thread's own, so the one that was started before it stays free. */
bool socket_filter_install(struct err *err)
{
    pthread_t thread;
    before_fork();
    errno = pthread_create(&thread, NULL, serve, NULL);
    if (!errno && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0)
        listener = load_filter();
    if (listener < 0)
        err_sys(err, "refusing to start without the network wall: its seccomp filter");
    after_fork();
    const char *leak = listener < 0 ? NULL : socket_filter_probe();
    if (leak)
        err_refuse(err, "to start without the network wall: its probe got %s", leak);
    if (listener >= 0 && !leak && pthread_atfork(before_fork, after_fork, in_child) == 0)
        return true;
    return err_hint(err,
                    "It needs Linux 5.14 or later, and a runtime with seccomp's notifications.");
}
