/* Descriptors. Those made here close on exec, and every call retries on EINTR. */
#pragma once

#include "base/buf.h"

#define OWNED_FD CLEANUP(fd_close)

void fd_close(int *fd); /* keeps errno, and leaves -1 behind */
int fd_move(int *fd);

/* These leave the cause of a failure in errno. */
bool fd_pipe(int ends[2]);
bool fd_set_nonblocking(int fd);
bool fd_write_all(int fd, const void *bytes, size_t length); /* waits, even if fd does not */
bool fd_send_all(int fd, const void *bytes, size_t length);  /* not for ever, if fd does not */
bool fd_read_all(int fd, struct buf *out);                   /* EFBIG past the buffer's cap */
bool fd_to_null(int fd);                                     /* points fd at /dev/null */

/* Whether errno only means "try again". */
bool fd_would_block(void);
