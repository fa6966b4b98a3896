#include "base/base.h"

#include <errno.h>
#include <sys/wait.h>
#include <unistd.h>

pid_t proc_fork_orphan(void)
{
    pid_t parent = fork();
    if (parent == 0) {
        pid_t child = fork();
        if (child != 0)
            _exit(child < 0);
    }
    if (parent <= 0)
        return parent;
    int status = 0;
    while (waitpid(parent, &status, 0) < 0 && errno == EINTR)
        continue;
    errno = EAGAIN;
    return status == 0 ? 1 : -1;
}
