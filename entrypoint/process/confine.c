/* The engine's own no-new-privileges would keep PID 1 from becoming root, so PID 1 sets it. */
#include "entrypoint/process/confine.h"

#include "base/strs.h"
#include "protocol/paths.h"

#include <errno.h>
#include <linux/capability.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* This also holds for a plain `docker exec`, which inherits nothing from us. */
static bool disable_sudo(void)
{
    return (unlink("/etc/sudoers.d/sandbox") == 0 || errno == ENOENT) &&
           (chmod("/usr/bin/sudo", 0) == 0 || errno == ENOENT);
}

/* We keep ours. An exec grants only those of the two sets that are emptied here, even to uid 0. */
static bool withhold_capabilities(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {{0}};
    for (int bit = 0; prctl(PR_CAPBSET_READ, bit) >= 0; bit++)
        if (prctl(PR_CAPBSET_DROP, bit) < 0)
            return false;
    if (syscall(SYS_capget, &header, sets) < 0)
        return false;
    for (size_t i = 0; i < COUNT(sets); i++)
        sets[i].inheritable = 0;
    return syscall(SYS_capset, &header, sets) == 0;
}

bool confine_if_strict(struct err *err)
{
    if (!str_eq(getenv(VAR_STRICT), "1") ||
        (disable_sudo() && withhold_capabilities() && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0))
        return true;
    return err_sys(err, "refusing to start in strict mode: cannot take privileges away");
}
