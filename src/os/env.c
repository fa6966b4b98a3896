#include "os/os.h"

#include <pwd.h>
#include <stdlib.h>
#include <unistd.h>

const char *env_text(const char *name)
{
    const char *value = getenv(name);
    return value ? value : "";
}

const char *env_home(void)
{
    if (*env_text("HOME") == '/')
        return env_text("HOME");
    const struct passwd *entry = getpwuid(getuid());
    return entry ? entry->pw_dir : "/";
}

const char *env_user(void)
{
    const struct passwd *entry = getpwuid(getuid());
    return entry ? entry->pw_name : env_text("USER");
}

char *env_absolute(const char *path, const char *folder)
{
    if (str_eq(path, "~") || str_starts(path, "~/"))
        return str_fmt("%s%s", env_home(), path + 1);
    OWNED char *current = folder || *path == '/' ? NULL : getcwd(NULL, 0);
    return path_join(folder ? folder : current ? current : "/", path);
}

char *env_folder(const char *variable, const char *below_home)
{
    const char *named = env_text(variable);
    /* As XDG prescribes. Otherwise each current folder would have pins of its own. */
    bool ignored = !*named || (str_starts(variable, "XDG_") && *named != '/' && *named != '~');
    return ignored ? path_join(env_home(), below_home) : env_absolute(named, NULL);
}

void env_for_daemon(struct strs *env)
{
    static const char globs[] = "HOME=* PATH=* USER=* LOGNAME=* TMPDIR=* XDG_* DOCKER_* "
                                "SSH_AUTH_SOCK=* SANDBOX_CONFIG=* *SAN_OPTIONS=*";
    for (char **variable = environ; *variable; variable++)
        if (str_matches_any(globs, *variable, 0) && !str_starts(*variable, "DOCKER_AUTH"))
            strs_add(env, *variable);
}
