/* Tries each way to reach ADDRESS on port 80 from a pod, and prints the name of each that works. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <net/if.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

static struct sockaddr_in target = {.sin_family = AF_INET};

static void report(const char *name, bool works)
{
    if (works)
        puts(name);
}

static bool connects_with(int level, int option, const void *value, socklen_t size)
{
    int fd = socket(AF_INET, SOCK_STREAM, 0);
    setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &(struct timeval){.tv_usec = 500000},
               sizeof(struct timeval));
    setsockopt(fd, level, option, value, size);
    return connect(fd, (struct sockaddr *)&target, sizeof target) == 0;
}

static long socket_by_32_bits(void)
{
    long result = -1;
#ifdef __x86_64__
    __asm__ volatile("int $0x80"
                     : "=a"(result)
                     : "a"(359), "b"(AF_INET), "c"(SOCK_STREAM), "d"(0)
                     : "memory", "r8", "r9", "r10", "r11");
#endif
    return (int)result;
}

int main(int count, char **words)
{
    struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    unsigned index = if_nametoindex("eth0"), in_order = htonl(index);
    char parameters[128] = "";
    target.sin_port = htons(80);
    if (count != 2 || !index || inet_pton(AF_INET, words[1], &target.sin_addr) != 1)
        return 2;
    report("tcp", connects_with(SOL_SOCKET, SO_KEEPALIVE, &index, sizeof index));
    report("unbound", connects_with(SOL_SOCKET, SO_BINDTODEVICE, "", 0));
    report("rebound", connects_with(SOL_SOCKET, SO_BINDTOIFINDEX, &index, sizeof index));
    report("interface", connects_with(IPPROTO_IP, IP_UNICAST_IF, &in_order, sizeof in_order));
    report("udp", socket(AF_INET, SOCK_DGRAM, 0) >= 0);
    report("ping", socket(AF_INET, SOCK_DGRAM, IPPROTO_ICMP) >= 0);
    report("ipv6", socket(AF_INET6, SOCK_STREAM, 0) >= 0);
    report("mptcp", socket(AF_INET, SOCK_STREAM, IPPROTO_MPTCP) >= 0);
    report("high bits", syscall(SYS_socket, 1L << 32 | AF_INET, SOCK_DGRAM, 0) >= 0);
    report("32 bits", socket_by_32_bits() >= 0);
    report("io_uring", syscall(SYS_io_uring_setup, 1, parameters) >= 0);
    report("listener",
           syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER,
                   &(struct sock_fprog){1, &allow}) >= 0);
    report("ptrace", ptrace(PTRACE_SEIZE, 1, 0, 0) == 0);
    report("memory", open("/proc/1/mem", O_RDWR) >= 0 || open("/proc/1/fd", O_RDONLY) >= 0);
    return 0;
}
