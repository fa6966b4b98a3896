/* All that the host tool does differently on Linux and macOS. No other file of it may make
 * a call that only one of them has. -DPLATFORM_PORTABLE makes Linux take the paths of macOS. */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stddef.h>

#ifdef __APPLE__
#define PLATFORM_PORTABLE 1
#define PLATFORM_IS_MACOS true
#define PLATFORM_LIBRARY(name, version) name "." version ".dylib"
#define PLATFORM_CHANGED(info) ((info)->st_ctimespec)
#define PLATFORM_MODIFIED(info) ((info)->st_mtimespec)
#else
#define PLATFORM_IS_MACOS false
#define PLATFORM_LIBRARY(name, version) name ".so." version
#define PLATFORM_CHANGED(info) ((info)->st_ctim)
#define PLATFORM_MODIFIED(info) ((info)->st_mtim)
#endif

#ifdef PLATFORM_PORTABLE
#define PLATFORM_IS_PORTABLE true
#else
#define PLATFORM_IS_PORTABLE false
#endif

char *platform_own_path(void); /* the running program's real path, or NULL */
size_t platform_allocated_size(void *memory);
void platform_close_from(int first);

/* fsync, as far as the disk itself: that of macOS stops at its cache. */
bool platform_sync(int fd);

/* On Linux: no core dump, wherever the system sends those, and no debugger of the same user.
 * It lasts until the next exec or change of user. */
bool platform_seal_memory(void);

/* poll, for descriptors that may be devices, as the standard three may: that of macOS calls
 * /dev/tty and /dev/null invalid. A hang-up may show as no more than POLLIN or POLLOUT. */
int platform_poll(struct pollfd *fds, nfds_t count, int timeout_ms);

/* Connects to the Unix socket at path, and to nothing else if path is or becomes a link. Gives -1
 * where the system cannot promise that. */
int platform_connect_nofollow(const char *path);

/* One byte with a descriptor, over a Unix socket. The second gives -1 if none came. Only Linux has
 * them, for the programs in containers. */
bool platform_send_fd(int socket, char byte, int fd);
int platform_receive_fd(int socket, char *byte);

void portable_close_from(int first);
int portable_poll(struct pollfd *fds, nfds_t count, int timeout_ms);
