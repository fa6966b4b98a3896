/* A library for sshd alone, where the sandbox's user is root, as on a rootless engine. As root sshd
 * needs chroot and other capabilities that the container lacks; as anyone else it needs none. Its
 * sessions start with a new environment, and so without this. */
#include "protocol/paths.h"

#include <unistd.h>

uid_t getuid(void)
{
    return NOT_ROOT_UID;
}

uid_t geteuid(void)
{
    return NOT_ROOT_UID;
}

/* Of a session's terminal, which is root's and so the user's already. */
int chown(const char *file, uid_t owner, gid_t group)
{
    (void)file, (void)owner, (void)group;
    return 0;
}
