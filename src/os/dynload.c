#include "os/os.h"

#include <dlfcn.h>
#include <string.h>

bool dynload_load(const char *file, const char *folder, const struct dynload_symbol *symbols,
                  size_t count, struct err *err)
{
    OWNED char *path = str_fmt("%s/%s", folder, file);
    /* Given a bare name, macOS also looks in the current folder, which a container may write. */
    const char *usual = PLATFORM_IS_PORTABLE ? NULL : file;
    void *library = dlopen(path, RTLD_LAZY | RTLD_LOCAL);
    if (!library && usual)
        library = dlopen(usual, RTLD_LAZY | RTLD_LOCAL);
    for (size_t i = 0; library && i < count; i++) {
        void *address = dlsym(library, symbols[i].name);
        memcpy(symbols[i].slot, &address, sizeof address);
        if (!address)
            library = NULL;
    }
    if (library)
        return true;
    err_set(err, "cannot load %s: %s", file, dlerror());
    return err_hint(err, "Install it with your package manager. In a checkout, run "
                         "bin/setup-from-scratch.sh, then `make clean all`.");
}
