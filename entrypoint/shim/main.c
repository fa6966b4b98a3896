/* One program under many names: the image's git, gh, rm and mv, a run's shims, and the wrapper. It
 * is apart from the entrypoint because a set-uid program loses variables such as TMPDIR. */
#include "base/path.h"
#include "entrypoint/shim/shim.h"
#include "protocol/paths.h"
#include "protocol/run.h"

#include <limits.h>
#include <sys/auxv.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    if (argc < 1)
        return STATUS_FAILED;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr) */
    const char *called = (const char *)getauxval(AT_EXECFN);
    called = called ? called : argv[0];
    /* The image's are hard links, so this tells them apart whatever symbolic link led here. */
    char linked[PATH_MAX] = "";
    const char *own = readlink("/proc/self/exe", linked, sizeof linked - 1) > 0 ? linked : called;
    const char *name = path_name(own);
    if (str_eq(name, "git") || str_eq(name, "gh")) {
        OWNED char *real = str_fmt(PATH_DIVERTED "/%s", name);
        return shim_run(name, real, argv);
    }
    if (str_eq(name, "rm") || str_eq(name, "mv")) {
        OWNED char *real = path_join("/bin", name);
        shim_preload_rmdir();
        execv(real, argv);
        return shim_cannot_run(name);
    }
    if (!str_eq(path_name(called), path_name(PATH_SHIM)))
        return shim_run(path_name(called), NULL, argv);
    return argc > 3 && str_eq(argv[1], "--path") ? shim_resume(argv + 1) : wrapper_run(argv + 1);
}
