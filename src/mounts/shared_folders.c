/* An engine in a virtual machine or a snap sees only some of the host's folders. At another's path
 * it has nothing, or a folder of its own. */
#include "mounts/internal.h"

#include "instance/helper.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define STEP "shared-folders"
/* Prints the number of the first folder that lacks its entry. */
#define SCRIPT                                                                          \
    "n=0; for path; do [ -e \"$path\" ] || [ -L \"$path\" ] || { printf $n; break; }; " \
    "n=$((n + 1)); done; printf %s \"$0\""

/* A folder that `up` has yet to make is shared if the one that will hold it is. */
static void add_folder(const char *path, struct strs *folders)
{
    OWNED char *parent = path_parent(path);
    if (!file_exists(AT_FDCWD, path))
        add_folder(parent, folders);
    else if (layout_check_width(path, ERR_IGNORED) && !strs_has(folders, path))
        strs_add(folders, path);
}

/* A name in the folder that can travel in JSON, or "". */
static char *any_entry(const char *folder)
{
    OWNED_DIR_ITER struct dir_iter iter = {0};
    if (dir_iter_open(&iter, AT_FDCWD, folder))
        for (const struct dirent *entry; (entry = dir_iter_next(&iter));)
            if (!str_matches_any("*[!!-~]*", entry->d_name, 0))
                return str_fmt("/%s", entry->d_name);
    return str_dup("");
}

static void list_folders(const struct mount_plan *plan, struct strs *folders)
{
    for (size_t i = 0; i < plan->mounts.count; i++)
        if (plan->mounts.items[i].declared && plan->mounts.items[i].kind == MOUNT_BIND)
            add_folder(plan->mounts.items[i].source, folders);
    OWNED char *shared = state_shared_folder();
    add_folder(shared, folders);
}

bool mount_plan_check_shared(const struct sandbox *sandbox, const struct mount_plan *plan,
                             const char *image, struct err *err)
{
    OWNED_STRS struct strs folders = {0};
    list_folders(plan, &folders);
    OWNED char *name = str_fmt("%s-" STEP "-%ld", sandbox->names.login, (long)getpid());
    OWNED_CONTAINER_SPEC struct container_spec spec = helper_spec(sandbox, name, image, STEP);
    spec.entrypoint = "/bin/sh";
    spec.has_stdin = true;
    strs_free(&spec.command);
    strs_split(&spec.command, "-c\t" SCRIPT "\t" HELPER_DONE, "\t");
    for (size_t i = 0; i < folders.count; i++) {
        const char *target = arena_fmt(&spec.arena, "/folders/%zu", i);
        OWNED char *entry = any_entry(folders.items[i]);
        container_mounts_add(&spec.mounts,
                             (struct container_mount){MOUNT_BIND, folders.items[i], target, true});
        strs_addf(&spec.command, "%s%s", target, entry);
    }
    OWNED_HELPER struct helper_container helper = HELPER_NONE;
    OWNED_BUF struct buf printed = BUF_CAPPED(1024);
    if (!helper_run(&sandbox->engine, &spec, &helper, err) || !helper_wait(&helper, &printed, err))
        return false;
    if (str_eq(buf_str(&printed), HELPER_DONE))
        return true;
    size_t number = strtoul(buf_str(&printed), NULL, 10);
    err_set(err, "the engine has a folder of its own in place of %s",
            number < folders.count ? folders.items[number] : "one of this machine's");
    return err_hint(err, ENGINE_SHARE_HINT);
}
