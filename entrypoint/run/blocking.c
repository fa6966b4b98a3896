#include "entrypoint/run/blocking.h"

#include "entrypoint/process/process.h"
#include "policy/block/block.h"
#include "protocol/paths.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define USUAL_PATH "/usr/local/bin:/usr/bin:/bin"

bool blocking_make_folder(struct err *err)
{
    OWNED_FD int folder = dir_make(PATH_BLOCK, 0755, err);
    return folder >= 0 && (geteuid() != 0 || fchmod(folder, 01777) == 0 ||
                           err_sys(err, "cannot open " PATH_BLOCK " to all"));
}

char *blocking_find_program(const char *path, const char *name)
{
    OWNED_STRS struct strs folders = {0};
    strs_split(&folders, path ? path : USUAL_PATH, ":");
    for (size_t i = 0; i < folders.count; i++) {
        OWNED char *program = path_join(folders.items[i], name);
        OWNED char *real = access(program, X_OK) == 0 ? realpath(program, NULL) : NULL;
        if (real && !str_eq(real, PATH_SHIM) && !path_is_dir(real))
            return str_dup(program);
    }
    return NULL;
}

static bool is_image_shim(const char *path, const char *name)
{
    OWNED char *found = blocking_find_program(path, name);
    OWNED char *real = found ? realpath(found, NULL) : NULL;
    return str_eq(real, "/usr/bin/git") || str_eq(real, "/usr/bin/gh");
}

/* sudo would drop the shims from the path, so it gets one too. */
static void choose_shims(const struct strs *rules, const char *path, struct strs *programs)
{
    static const char *const in_image[] = {"git", "gh"};
    block_programs(rules, programs);
    for (size_t i = 0; i < COUNT(in_image); i++)
        if (strs_has(programs, in_image[i]) && is_image_shim(path, in_image[i]))
            strs_remove(programs, in_image[i]);
    if (programs->count && !strs_has(programs, "sudo") && access("/usr/bin/sudo", X_OK) == 0)
        strs_add(programs, "sudo");
}

static void prepend_folder(struct strs *env, const char *name, const char *folder)
{
    const char *before = strs_value(env, name);
    OWNED char *assignment =
        str_fmt("%s=%s%s%s", name, folder, before ? ":" : "", before ? before : "");
    strs_assign(env, assignment);
}

/* The folder stays after the run, because build tools remember where they found a program. */
static bool add_shims(int folder, const struct strs *rules, struct strs *env, struct err *err)
{
    OWNED_STRS struct strs programs = {0};
    choose_shims(rules, strs_value(env, "PATH"), &programs);
    if (!programs.count)
        return true;
    OWNED char *all = strs_join(&programs, " ");
    OWNED char *path = str_fmt(PATH_BLOCK "/bin-%u-%.8s", geteuid(), digest_text(all).hex);
    OWNED_FD int shims = dir_make_beneath(folder, path_name(path), 0755, err);
    if (shims < 0)
        return false;
    (void)fchmod(shims, 0755);
    for (size_t i = 0; i < programs.count; i++)
        if (symlinkat(PATH_SHIM, shims, programs.items[i]) < 0 && errno != EEXIST)
            return err_sys(err, "cannot make a shim for %s", programs.items[i]);
    if (!strs_value(env, "PATH"))
        strs_assign(env, "PATH=" USUAL_PATH);
    prepend_folder(env, "PATH", path);
    prepend_folder(env, VAR_BLOCK_PATH, path);
    return true;
}

/* Whatever the umask: sudo may run a shim as anyone. */
static bool write_own_file(const char *suffix, const char *text, mode_t mode, char **path,
                           struct err *err)
{
    OWNED char *own = ancestry_own_name();
    if (!own)
        return err_sys(err, "cannot read /proc");
    OWNED char *name = str_fmt("%s%s", own, suffix);
    OWNED_FD int folder = dir_open(PATH_BLOCK, err);
    OWNED_FD int file = folder < 0 ? -1 : file_create(folder, name, mode, err);
    if (file < 0)
        return false;
    *path = path_join(PATH_BLOCK, name);
    return (fchmod(file, mode) == 0 && fd_write_all(file, text, strlen(text))) ||
           err_sys(err, "cannot write %s", *path);
}

bool blocking_begin(struct blocking *blocking, const struct strs *rules, struct strs *env,
                    struct err *err)
{
    if (!rules->count)
        return true;
    for (size_t i = 0; i < rules->count; i++)
        if (!block_check_rule(rules->items[i], err))
            return false;
    OWNED char *text = strs_join(rules, "\n");
    OWNED_FD int folder = blocking_make_folder(err) ? dir_open(PATH_BLOCK, err) : -1;
    if (folder < 0 || !write_own_file(BLOCKING_RULES, text, 0644, &blocking->rules_path, err) ||
        !add_shims(folder, rules, env, err))
        return err_context(err, "cannot block commands, so nothing was started");
    return true;
}

bool blocking_keep_log(struct blocking *blocking, struct err *err)
{
    return write_own_file(BLOCKING_LOG, "", 0666, &blocking->log_path, err);
}

void blocking_read_log(const struct blocking *blocking, struct buf *log)
{
    OWNED_FD int folder = blocking->log_path ? dir_open(PATH_BLOCK, ERR_IGNORED) : -1;
    if (folder >= 0)
        (void)file_read_beneath(folder, path_name(blocking->log_path), log, ERR_IGNORED);
}

void blocking_end(struct blocking *blocking)
{
    char *paths[] = {blocking->rules_path, blocking->log_path};
    for (size_t i = 0; i < COUNT(paths); i++) {
        if (paths[i])
            unlink(paths[i]);
        free(paths[i]);
    }
    *blocking = (struct blocking){0};
}
