/* `keep`: the apt packages of an autosave go into the image. The sandbox wrote that folder, so only
 * names of packages are taken from it, and the user sees them first. */
#include "ops/ops.h"

#include <fnmatch.h>
#include <string.h>

#define INSTALL "try apt_install "
#define HOLD "try apt_hold "
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyz0123456789+.-"

enum {
    FILE_MAX = 16 << 20,
    PACKAGES_MAX = 500
};

static bool read_saved(const struct layout *layout, const char *folder, const char *name,
                       struct buf *text)
{
    OWNED_FD int inbox = layout_open(layout, layout->inbox, 0, ERR_IGNORED);
    OWNED char *path = str_fmt("%s/%s", folder, name);
    return inbox >= 0 && file_read_beneath(inbox, path, text, ERR_IGNORED);
}

/* To apt, a final "-" means "remove". One from a file or a further source has more on its line. */
static bool is_package(const char *name)
{
    return *name && !strchr("+.-", *name) && !name[strspn(name, NAME_LETTERS)] &&
           !str_ends(name, "-");
}

void op_keep_candidates(const struct sandbox *sandbox, const char *folder, struct strs *packages)
{
    OWNED_BUF struct buf script = BUF_CAPPED(FILE_MAX);
    OWNED_STRS struct strs lines = {0};
    OWNED_STRS struct strs kept = {0};
    strs_split(&kept, sandbox->layout.config->packages, " ");
    if (read_saved(&sandbox->layout, folder, "replay.sh", &script))
        strs_split(&lines, buf_str(&script), "\n");
    for (size_t i = 0; i < lines.count && packages->count < PACKAGES_MAX; i++) {
        const char *line = lines.items[i];
        const char *word = str_starts(line, INSTALL) ? line + strlen(INSTALL)
                           : str_starts(line, HOLD)  ? line + strlen(HOLD)
                                                     : "";
        OWNED char *name = expand_value(word, NULL, ERR_IGNORED);
        if (name && is_package(name) && !strs_has(&kept, name) && !strs_has(packages, name))
            strs_add(packages, name);
    }
}

/* The instance's, newest last. */
static void list_autosaves(const struct sandbox *sandbox, struct strs *folders)
{
    OWNED_FD int inbox = layout_open(&sandbox->layout, sandbox->layout.inbox, 0, ERR_IGNORED);
    OWNED_STRS struct strs names = {0};
    OWNED char *owner = str_fmt("\n`%s`, since ", sandbox->names.login);
    if (inbox >= 0)
        (void)dir_list(inbox, &names, ERR_IGNORED);
    for (size_t i = 0; i < names.count; i++) {
        OWNED_BUF struct buf summary = BUF_CAPPED(FILE_MAX);
        if (fnmatch("[0-9]*T*Z*", names.items[i], 0) == 0 &&
            read_saved(&sandbox->layout, names.items[i], "summary.md", &summary) &&
            strstr(buf_str(&summary), owner))
            strs_add(folders, names.items[i]);
    }
}

/* A running sandbox may have installed more since its last save. */
static bool save_if_up(struct err *err)
{
    OWNED_OP struct op saving = {0};
    return op_save(&saving, err) || err->code == CODE_NOT_RUNNING ||
           err->code == CODE_ENGINE_UNREACHABLE;
}

static char *nothing_to_keep(const struct sandbox *sandbox, const struct strs *folders)
{
    for (size_t i = folders->count; i--;) {
        OWNED_STRS struct strs packages = {0};
        op_keep_candidates(sandbox, folders->items[i], &packages);
        if (packages.count)
            return str_fmt(
                "that autosave has no apt package to keep; `sandbox keep %s` takes those "
                "of an earlier one",
                folders->items[i]);
    }
    return str_dup("no autosave has an apt package that the image lacks");
}

static bool confirm(const struct op *op, const char *names, struct err *err)
{
    if (op->ask)
        return op->ask("Add %s to the image?", names) || err_set(err, "nothing was changed");
    err_usage(err, "this would add %s to the image, and there is no terminal to ask on", names);
    return err_hint(err, "Add --yes.");
}

bool op_keep(struct op *op, const char *folder, bool yes, struct err *err)
{
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_STRS struct strs folders = {0};
    OWNED_STRS struct strs packages = {0};
    if (!sandbox_open(&sandbox, err) || !identity_name_sandbox(&sandbox, GITHUB_CHECK_NEVER, err) ||
        (!folder && !save_if_up(err)))
        return false;
    list_autosaves(&sandbox, &folders);
    OWNED char *absolute = folder ? env_absolute(folder, NULL) : NULL;
    OWNED char *real = folder ? path_resolve(absolute, NULL, ERR_IGNORED) : NULL;
    const char *name = folder          ? path_name(real ? real : folder)
                       : folders.count ? folders.items[folders.count - 1]
                                       : NULL;
    if (folder && !strs_has(&folders, name)) {
        err_usage(err, "%s has no autosave \"%.80s\" of %s", sandbox.layout.inbox, name,
                  sandbox.names.login);
        return err_code(err, CODE_NOT_FOUND);
    }
    if (name)
        op_keep_candidates(&sandbox, name, &packages);
    OWNED char *names = strs_join(&packages, " ");
    OWNED_OP struct op edit = {0};
    struct config_request request = {CONFIG_ADD, CONFIG_IN_FORCE, setting_rows[SET_PACKAGES].name,
                                     packages};
    if (packages.count &&
        !((yes || confirm(op, names, err)) && op_config_edit(&edit, &request, err)))
        return false;
    op->result = json_pack("{s:o,s:o}", "added", json_from_strs(&packages), "file",
                           json_text(packages.count ? json_text_at(edit.result, "file") : NULL));
    op->summary = packages.count
                      ? str_fmt("added %s to SANDBOX_PACKAGES in %s; the next start builds them in",
                                names, json_text_at(edit.result, "file"))
                      : nothing_to_keep(&sandbox, &folders);
    return true;
}
