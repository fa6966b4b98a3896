#include "volumes/volumes.h"

#include "base/fd.h"
#include "base/log.h"
#include "container/helper.h"
#include "volumes/manifest.h"
#include "volumes/pause.h"
#include "volumes/volume_set.h"

#include <stdio.h>

static bool choose(const struct sandbox *sandbox, const struct volume_set *set, bool with_secrets,
                   struct strs *chosen, struct err *err)
{
    OWNED_STRS struct strs left = {0};
    for (size_t i = 0; i < set->volumes.count; i++) {
        const char *name = set->volumes.items[i];
        OWNED_JSON json_t *volume = NULL;
        if (!object_inspect(&sandbox->engine, VOLUME, name, &volume, err)) {
            if (err->kind != ERR_REFUSED)
                return false;
            log_note("leaving out %s, which sandbox did not make", name);
        }
        if (volume)
            strs_add(with_secrets || !strs_has(&set->with_secrets, name) ? chosen : &left, name);
    }
    OWNED char *names = strs_join(&left, ", ");
    if (left.count)
        log_note("leaving out %s; --credentials includes them, encrypted", names);
    if (chosen->count)
        return true;
    err_set(err, "%s has no volume to export on this engine", sandbox->names.login);
    return err_hint(err, "`sandbox list` shows the instances, and SANDBOX_LOGIN chooses one.");
}

static bool find_account(const struct sandbox *sandbox, struct manifest *manifest, struct err *err)
{
    for (size_t i = 0; i < manifest->volumes.count && !manifest->account_id; i++) {
        OWNED_JSON json_t *volume = NULL;
        CLEANUP(pin_free) struct pin pin = {0};
        if (!object_inspect(&sandbox->engine, VOLUME, manifest->volumes.items[i], &volume, err) ||
            !volume_set_load_pin(volume, &pin, err))
            return false;
        manifest->account_id = pin.account.id;
    }
    if (!manifest->account_id)
        manifest->account_id = sandbox->pin.account.id;
    return true;
}

static bool explain_failure(const struct sandbox *sandbox, char *volume, struct err *err)
{
    struct err ignored;
    OWNED char *user = NULL;
    if (!*err->hint &&
        volume_set_find_container(sandbox, &(struct strs){&volume, 1}, &user, &ignored) && user)
        err_hint(err, "If %s wrote to it meanwhile, stop that and try again.", user);
    return err_context(err, "exporting %s", volume);
}

static bool pack(const struct sandbox *sandbox, const struct volume_set *set, char *volume,
                 struct volume_archive *archive, json_t *moved, struct err *err)
{
    OWNED_HELPER struct helper_container helper = HELPER_NONE;
    struct helper_job job = {.verb = "pack",
                             .image = json_text_at(set->image, "Id"),
                             .volumes = &(struct strs){&volume, 1},
                             .option = archive->encrypted ? NULL : "without-tokens"};
    struct repack repack = {
        .in = helper_output(&helper), .out = volume_archive_volume_out(archive), .volume = volume};
    if (!helper_start(sandbox, &job, &helper, err) || !repack_run(&repack, err) ||
        !helper_wait(&helper, NULL, err) ||
        !volume_archive_put(archive, VOLUME_ARCHIVE_VOLUME_END, (struct chunk){0}, err))
        return explain_failure(sandbox, volume, err);
    json_array_append_new(moved, volume_set_report(volume, &repack));
    return true;
}

bool volumes_export(struct sandbox *sandbox, struct secret *passphrase, struct byte_sink out,
                    json_t *moved, struct err *err)
{
    OWNED_VOLUME_SET struct volume_set set = VOLUME_SET_NONE;
    OWNED_MANIFEST struct manifest manifest = {0};
    OWNED_VOLUME_ARCHIVE struct volume_archive archive = {0};
    OWNED_BUF struct buf text = {0};
    if (!volume_set_open(sandbox, &set, err) ||
        !choose(sandbox, &set, passphrase != NULL, &manifest.volumes, err) ||
        !find_account(sandbox, &manifest, err) || !volume_set_ensure_image(sandbox, &set, err))
        return false;
    fd_close(&set.lock); /* the reader may be an import of this login, on another engine */
    OWNED_PAUSE struct pause pause = PAUSE_NONE;
    if (!pause_begin(sandbox, json_text_at(set.image, "Id"), &manifest.volumes, &pause, err))
        return false;
    (void)snprintf(manifest.login, sizeof manifest.login, "%s", sandbox->names.login);
    manifest.user = set.user;
    manifest_write(&manifest, &text);
    bool ok = volume_archive_begin(&archive, out, passphrase, err) &&
              volume_archive_put(&archive, VOLUME_ARCHIVE_MANIFEST,
                                 (struct chunk){text.data, text.len}, err);
    for (size_t i = 0; ok && i < manifest.volumes.count; i++)
        ok = pack(sandbox, &set, manifest.volumes.items[i], &archive, moved, err);
    return ok && volume_archive_put(&archive, VOLUME_ARCHIVE_END, (struct chunk){0}, err);
}
