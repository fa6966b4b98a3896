#!/bin/sh
# portable-calls.sh FOLDER...: fails on each use of what only Linux or only macOS has, outside the
# platform files.
headers='linux/|asm/|mach|malloc|endian|pty\.h|sys/(auxv|epoll|eventfd|fanotify|inotify|mount|prctl'
headers=$headers'|sendfile|signalfd|statfs|syscall|sysinfo|sysmacros|timerfd|vfs|xattr|event)\.h'
calls='accept4|pipe2|dup3|ppoll|close_range|closefrom|renameat2|openat2|statx|syscall|prctl|splice'
calls=$calls'|copy_file_range|fallocate|posix_fallocate|posix_fadvise|fdatasync|syncfs|memfd_create'
calls=$calls'|getrandom|setres[ug]id|getres[ug]id|unshare|setns|sigtimedwait|sigwaitinfo|execvpe'
calls=$calls'|fexecve|clearenv|secure_getenv|memrchr|mempcpy|rawmemchr|strchrnul|strn?dupa|qsort_r'
calls=$calls'|strverscmp|reallocarray|explicit_bzero|get_current_dir_name|canonicalize_file_name'
calls=$calls'|clock_nanosleep|timer_create|malloc_usable_size|hto[bl]e(16|32|64)|[bl]e(16|32|64)toh'
# macOS has these, but a fork after one can crash: see lookup_peer.
calls=$calls'|getaddrinfo|getnameinfo|gethostbyname'
names='__linux__|__APPLE__|__GLIBC__|O_PATH|O_TMPFILE|O_NOATIME|O_DIRECT|SOCK_CLOEXEC|SOCK_NONBLOCK'
names=$names'|MSG_CMSG_CLOEXEC|MSG_MORE|SO_PEERCRED|POLLRDHUP|AT_EMPTY_PATH|F_[GS]ETPIPE_SZ'
names=$names'|F_OFD_[A-Z]+|CLOCK_BOOTTIME|HOST_NAME_MAX|FNM_EXTMATCH|TEMP_FAILURE_RETRY|SIGRTMIN'
names=$names'|SIGPWR|st_[acm]tim|st_[acm]timespec|program_invocation_[a-z_]+'

found=$(grep -rnE --include='*.[ch]' \
    -e "#include <($headers)" -e "(^|[^[:alnum:]_.>])($calls)\(" \
    -e "(^|[^[:alnum:]_])($names)([^[:alnum:]_]|$)" -e '"/proc/(self|%)' "$@")
[ $? -lt 2 ] && ! printf '%s' "$found" | grep -vE '^lib/base/platform'
