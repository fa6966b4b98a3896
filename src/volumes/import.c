#include "volumes/transfer.h"

#include "base/log.h"
#include "container/blueprint.h"
#include "container/porter.h"
#include "identity/identity.h"
#include "volumes/house.h"
#include "volumes/manifest.h"
#include "volumes/pending.h"

struct arrival {
    struct sandbox *sandbox;
    struct parcel *parcel;
    struct manifest manifest;
    struct house house;
    struct pending pending; /* with the volumes by their names here */
};

static void arrival_free(struct arrival *self)
{
    manifest_free(&self->manifest);
    house_free(&self->house);
    strs_free(&self->pending.volumes);
    strs_free(&self->pending.new_volumes);
}

/* The identity wall: another account's logins must not come in by this door. */
static bool check_account(const struct arrival *self, const char *volume, json_t *existing,
                          struct err *err)
{
    const struct sandbox *sandbox = self->sandbox;
    CLEANUP(pin_free) struct pin pin = {0};
    OWNED_IDENTITY struct identity identity = {0};
    if (!self->parcel->encrypted) {
        err_refuse(err, "to import %s: it holds credentials, and the file is not encrypted",
                   volume);
        return err_cure(err, "Export it with --credentials.");
    }
    if (!house_load_pin(existing, &pin, err))
        return false;
    const struct account *account = pin.account.id ? &pin.account : &sandbox->pin.account;
    if (!account->id) {
        if (!identity_resolve(&sandbox->layout, &sandbox->pin, ASK_IF_UNSEEN, &identity, err))
            return false;
        account = &identity.verdict.account;
    }
    if (account->id && self->manifest.account_id
            ? account->id == self->manifest.account_id
            : str_eq(self->manifest.login, sandbox->names.login))
        return true;
    err_refuse(err, "to import the credentials of %s: they are not of the GitHub account %s",
               self->manifest.login, account->id ? account->login : sandbox->names.login);
    return err_cure(err, "Export without --credentials, or import in that account's workspace.");
}

static bool place_volume(struct arrival *self, const char *theirs, struct err *err)
{
    OWNED char *name = manifest_rename(&self->manifest, theirs, self->sandbox->names.login);
    OWNED_JSON json_t *volume = NULL;
    if (!strs_has(&self->house.volumes, name) || strs_has(&self->pending.volumes, name)) {
        err_refuse(err, "to import %s: no setting here mounts a volume %s", theirs, name);
        return err_cure(err, "Copy its SANDBOX_MOUNT_ setting from where it was exported.");
    }
    if (!object_inspect(&self->sandbox->engine, VOLUME, name, &volume, err) ||
        (strs_has(&self->house.with_secrets, name) && !check_account(self, name, volume, err)))
        return false;
    strs_add(&self->pending.volumes, name);
    if (!volume)
        strs_add(&self->pending.new_volumes, name);
    return true;
}

static bool check_unused(const struct arrival *self, struct err *err)
{
    OWNED char *user = NULL;
    if (!house_find_user(self->sandbox, &self->pending.volumes, &user, err))
        return false;
    if (!user)
        return true;
    err_set(err, "%s is running, and uses the volumes", user);
    return err_cure(err, str_eq(user, self->sandbox->names.container) ? "Run `sandbox down` first."
                                                                      : "Stop it first.");
}

/* With no token either, the name would be the OS user's, and a later `up` would choose another. */
static bool name_instance(struct sandbox *sandbox, struct err *err)
{
    OWNED_IDENTITY struct identity identity = {0};
    if (sandbox->names.login || sandbox->pin.account.id)
        return true;
    if (!identity_resolve(&sandbox->layout, &sandbox->pin, ASK_IF_UNSEEN, &identity, err))
        return false;
    if (identity.verdict.account.id)
        return sandbox_name(sandbox, &identity.verdict.account, err);
    err_set(err, "there is no GitHub login here, so the volumes would have no owner");
    return err_cure(err, "Run `gh auth login` or `sandbox up` first, or set SANDBOX_LOGIN.");
}

static bool prepare(struct arrival *self, struct err *err)
{
    struct piece text;
    bool ok = parcel_expect(self->parcel, PARCEL_MANIFEST, &text, err) &&
              manifest_read(text.bytes, text.length, &self->manifest, err) &&
              name_instance(self->sandbox, err) && house_enter(self->sandbox, &self->house, err);
    for (size_t i = 0; ok && i < self->manifest.volumes.count; i++)
        ok = place_volume(self, self->manifest.volumes.items[i], err);
    ok = ok && check_unused(self, err) && house_provide_image(self->sandbox, &self->house, err);
    self->pending.image = json_text_at(self->house.image, "Id");
    return ok;
}

static bool make_room(const struct arrival *self, bool replace, struct err *err)
{
    OWNED_JSON json_t *labels = blueprint_labels(self->sandbox);
    OWNED_STRS struct strs occupied = {0};
    for (size_t i = 0; i < self->pending.new_volumes.count; i++)
        if (!volume_ensure(&self->sandbox->engine, self->pending.new_volumes.items[i], labels, NULL,
                           err))
            return false;
    if (self->pending.new_volumes.count < self->pending.volumes.count &&
        !pending_clear(self->sandbox, &self->pending, &occupied, err))
        return false;
    if (replace || !occupied.count)
        return true;
    OWNED char *names = strs_join(&occupied, ", ");
    err_set(err, "there are files in %s already", names);
    return err_cure(err, "Add --replace to give them up; `sandbox volumes export` can save them.");
}

static bool stage(const struct arrival *self, char *volume, json_t *moved, struct err *err)
{
    OWNED_PORTER struct porter porter = PORTER_NONE;
    struct errand errand = {
        .verb = "stage", .image = self->pending.image, .volumes = &(struct strs){&volume, 1}};
    struct repack repack = {.in = parcel_volume_in(self->parcel),
                            .out = porter_input(&porter),
                            .from = self->manifest.user,
                            .to = self->house.user,
                            .volume = volume};
    struct piece end;
    if (!porter_send(self->sandbox, &errand, &porter, err) || !repack_run(&repack, err) ||
        (!repack.in_ended && !parcel_expect(self->parcel, PARCEL_VOLUME_END, &end, err)) ||
        !repack.out.put(&porter, (struct piece){0}, err) || !porter_await(&porter, NULL, err))
        return err_context(err, "reading %s", volume);
    json_array_append_new(moved, house_report(volume, &repack));
    return true;
}

static bool stage_all(struct arrival *self, bool replace, json_t *moved, struct err *err)
{
    struct piece end;
    bool ok = pending_begin(self->sandbox, &self->pending, err) && make_room(self, replace, err);
    for (size_t i = 0; ok && i < self->pending.volumes.count; i++)
        ok = stage(self, self->pending.volumes.items[i], moved, err);
    return ok && parcel_expect(self->parcel, PARCEL_END, &end, err) && check_unused(self, err);
}

bool volumes_import(struct sandbox *sandbox, struct parcel *parcel, bool replace, json_t *moved,
                    struct err *err)
{
    CLEANUP(arrival_free)
    struct arrival self = {.sandbox = sandbox, .parcel = parcel, .house = HOUSE_NONE};
    if (!prepare(&self, err))
        return err_context(err, "nothing was imported");
    if (stage_all(&self, replace, moved, err))
        return pending_commit(sandbox, &self.pending, err) && pending_settle(sandbox, err);
    struct err untidy;
    if (!pending_settle(sandbox, &untidy))
        log_error(&untidy);
    return err_context(err, "nothing was imported");
}
