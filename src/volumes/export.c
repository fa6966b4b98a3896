#include "volumes/transfer.h"

#include "base/fd.h"
#include "base/log.h"
#include "container/porter.h"
#include "volumes/house.h"
#include "volumes/manifest.h"
#include "volumes/pause.h"

#include <stdio.h>

static bool choose(const struct sandbox *sandbox, const struct house *house, bool with_secrets,
                   struct strs *chosen, struct err *err)
{
    OWNED_STRS struct strs left = {0};
    for (size_t i = 0; i < house->volumes.count; i++) {
        const char *name = house->volumes.items[i];
        OWNED_JSON json_t *volume = NULL;
        if (!object_inspect(&sandbox->engine, VOLUME, name, &volume, err)) {
            if (err->kind != ERR_REFUSED)
                return false;
            log_note("leaving out %s, which sandbox did not make", name);
        }
        if (volume)
            strs_add(with_secrets || !strs_has(&house->with_secrets, name) ? chosen : &left, name);
    }
    OWNED char *names = strs_join(&left, ", ");
    if (left.count)
        log_note("leaving out %s; --credentials includes them, encrypted", names);
    if (chosen->count)
        return true;
    err_set(err, "%s has no volume to export on this engine", sandbox->names.login);
    return err_cure(err, "`sandbox list` shows the instances, and SANDBOX_LOGIN chooses one.");
}

static bool find_account(const struct sandbox *sandbox, struct manifest *manifest, struct err *err)
{
    for (size_t i = 0; i < manifest->volumes.count && !manifest->account_id; i++) {
        OWNED_JSON json_t *volume = NULL;
        CLEANUP(pin_free) struct pin pin = {0};
        if (!object_inspect(&sandbox->engine, VOLUME, manifest->volumes.items[i], &volume, err) ||
            !house_load_pin(volume, &pin, err))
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
    if (!*err->cure && house_find_user(sandbox, &(struct strs){&volume, 1}, &user, &ignored) &&
        user)
        err_cure(err, "If %s wrote to it meanwhile, stop that and try again.", user);
    return err_context(err, "exporting %s", volume);
}

static bool pack(const struct sandbox *sandbox, const struct house *house, char *volume,
                 struct parcel *parcel, json_t *moved, struct err *err)
{
    OWNED_PORTER struct porter porter = PORTER_NONE;
    struct errand errand = {.verb = "pack",
                            .image = json_text_at(house->image, "Id"),
                            .volumes = &(struct strs){&volume, 1},
                            .option = parcel->encrypted ? NULL : "without-tokens"};
    struct repack repack = {
        .in = porter_output(&porter), .out = parcel_volume_out(parcel), .volume = volume};
    if (!porter_send(sandbox, &errand, &porter, err) || !repack_run(&repack, err) ||
        !porter_await(&porter, NULL, err) ||
        !parcel_put(parcel, PARCEL_VOLUME_END, (struct piece){0}, err))
        return explain_failure(sandbox, volume, err);
    json_array_append_new(moved, house_report(volume, &repack));
    return true;
}

bool volumes_export(struct sandbox *sandbox, struct secret *passphrase, struct outflow out,
                    json_t *moved, struct err *err)
{
    OWNED_HOUSE struct house house = HOUSE_NONE;
    OWNED_MANIFEST struct manifest manifest = {0};
    OWNED_PARCEL struct parcel parcel = {0};
    OWNED_BUF struct buf text = {0};
    if (!house_enter(sandbox, &house, err) ||
        !choose(sandbox, &house, passphrase != NULL, &manifest.volumes, err) ||
        !find_account(sandbox, &manifest, err) || !house_provide_image(sandbox, &house, err))
        return false;
    fd_close(&house.lock); /* the reader may be an import of this login, on another engine */
    OWNED_PAUSE struct pause pause = PAUSE_NONE;
    if (!pause_begin(sandbox, json_text_at(house.image, "Id"), &manifest.volumes, &pause, err))
        return false;
    (void)snprintf(manifest.login, sizeof manifest.login, "%s", sandbox->names.login);
    manifest.user = house.user;
    manifest_write(&manifest, &text);
    bool ok = parcel_begin(&parcel, out, passphrase, err) &&
              parcel_put(&parcel, PARCEL_MANIFEST, (struct piece){text.data, text.len}, err);
    for (size_t i = 0; ok && i < manifest.volumes.count; i++)
        ok = pack(sandbox, &house, manifest.volumes.items[i], &parcel, moved, err);
    return ok && parcel_put(&parcel, PARCEL_END, (struct piece){0}, err);
}
