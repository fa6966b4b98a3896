#include "entrypoint/control/pnpm.h"

#include "base/fs.h"
#include "protocol/paths.h"

#include <string.h>

#define CONFIG "rc"

enum {
    CONFIG_MAX = 1 << 20
};

/* A file that is a link or cannot be read is the user's own arrangement, and stays. */
void pnpm_set_store(void)
{
    struct err ignored;
    OWNED_BUF struct buf before = BUF_CAPPED(CONFIG_MAX);
    OWNED_FD int home = dir_open(PATH_HOME, &ignored);
    OWNED_FD int folder = home < 0 ? -1 : dir_make_beneath(home, ".config/pnpm", 0755, &ignored);
    if (folder < 0)
        return;
    if (file_exists(folder, CONFIG) && !file_read_beneath(folder, CONFIG, &before, &ignored))
        return;
    if (strstr(buf_str(&before), "store-dir"))
        return;
    OWNED_BUF struct buf after = {0};
    buf_addf(&after, "store-dir=" PATH_TOOLCHAINS "/pnpm/store\n%s", buf_str(&before));
    (void)file_publish(folder, CONFIG, &after, 0600, &ignored);
}
