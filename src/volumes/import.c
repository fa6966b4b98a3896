#include "volumes/volumes.h"

#include "base/log.h"
#include "container/helper.h"
#include "container/spec.h"
#include "identity/identity.h"
#include "volumes/import_txn.h"
#include "volumes/manifest.h"
#include "volumes/volume_set.h"

struct import {
    struct sandbox *sandbox;
    struct volume_archive *archive;
    struct manifest manifest;
    struct volume_set set;
    struct import_txn txn; /* with the volumes by their names here */
};

static void import_free(struct import *self)
{
    manifest_free(&self->manifest);
    volume_set_free(&self->set);
    strs_free(&self->txn.volumes);
    strs_free(&self->txn.new_volumes);
}

/* The identity wall: another account's logins must not come in by this door. */
static bool check_account(const struct import *self, const char *volume, json_t *existing,
                          struct err *err)
{
    const struct sandbox *sandbox = self->sandbox;
    CLEANUP(pin_free) struct pin pin = {0};
    OWNED_IDENTITY struct identity identity = {0};
    if (!self->archive->encrypted) {
        err_refuse(err, "to import %s: it holds credentials, and the file is not encrypted",
                   volume);
        return err_hint(err, "Export it with --credentials.");
    }
    if (!volume_set_load_pin(existing, &pin, err))
        return false;
    const struct account *account = pin.account.id ? &pin.account : &sandbox->pin.account;
    if (!account->id) {
        if (!identity_resolve(&sandbox->layout, &sandbox->pin, GITHUB_CHECK_IF_UNSEEN, &identity,
                              err))
            return false;
        account = &identity.token_info.account;
    }
    if (account->id && self->manifest.account_id
            ? account->id == self->manifest.account_id
            : str_eq(self->manifest.login, sandbox->names.login))
        return true;
    err_refuse(err, "to import the credentials of %s: they are not of the GitHub account %s",
               self->manifest.login, account->id ? account->login : sandbox->names.login);
    return err_hint(err, "Export without --credentials, or import in that account's workspace.");
}

static bool choose_volume_name(struct import *self, const char *theirs, struct err *err)
{
    OWNED char *name = manifest_rename(&self->manifest, theirs, self->sandbox->names.login);
    OWNED_JSON json_t *volume = NULL;
    if (!strs_has(&self->set.volumes, name) || strs_has(&self->txn.volumes, name)) {
        err_refuse(err, "to import %s: no setting here mounts a volume %s", theirs, name);
        return err_hint(err, "Copy its SANDBOX_MOUNT_ setting from where it was exported.");
    }
    if (!object_inspect(&self->sandbox->engine, VOLUME, name, &volume, err) ||
        (strs_has(&self->set.with_secrets, name) && !check_account(self, name, volume, err)))
        return false;
    strs_add(&self->txn.volumes, name);
    if (!volume)
        strs_add(&self->txn.new_volumes, name);
    return true;
}

static bool check_unused(const struct import *self, struct err *err)
{
    OWNED char *user = NULL;
    if (!volume_set_find_container(self->sandbox, &self->txn.volumes, &user, err))
        return false;
    if (!user)
        return true;
    err_set(err, "%s is running, and uses the volumes", user);
    return err_hint(err, str_eq(user, self->sandbox->names.container) ? "Run `sandbox down` first."
                                                                      : "Stop it first.");
}

/* With no token either, the name would be the OS user's, and a later `up` would choose another. */
static bool name_instance(struct sandbox *sandbox, struct err *err)
{
    OWNED_IDENTITY struct identity identity = {0};
    if (sandbox->names.login || sandbox->pin.account.id)
        return true;
    if (!identity_resolve(&sandbox->layout, &sandbox->pin, GITHUB_CHECK_IF_UNSEEN, &identity, err))
        return false;
    if (identity.token_info.account.id)
        return sandbox_name(sandbox, &identity.token_info.account, err);
    err_set(err, "there is no GitHub login here, so the volumes would have no owner");
    return err_hint(err, "Run `gh auth login` or `sandbox up` first, or set SANDBOX_LOGIN.");
}

static bool prepare(struct import *self, struct err *err)
{
    struct chunk text;
    bool ok = volume_archive_expect(self->archive, VOLUME_ARCHIVE_MANIFEST, &text, err) &&
              manifest_read(text.bytes, text.length, &self->manifest, err) &&
              name_instance(self->sandbox, err) && volume_set_open(self->sandbox, &self->set, err);
    for (size_t i = 0; ok && i < self->manifest.volumes.count; i++)
        ok = choose_volume_name(self, self->manifest.volumes.items[i], err);
    ok = ok && check_unused(self, err) && volume_set_ensure_image(self->sandbox, &self->set, err);
    self->txn.image = json_text_at(self->set.image, "Id");
    return ok;
}

static bool make_room(const struct import *self, bool replace, struct err *err)
{
    OWNED_JSON json_t *labels = container_spec_labels(self->sandbox);
    OWNED_STRS struct strs occupied = {0};
    for (size_t i = 0; i < self->txn.new_volumes.count; i++)
        if (!volume_ensure(&self->sandbox->engine, self->txn.new_volumes.items[i], labels, NULL,
                           err))
            return false;
    if (self->txn.new_volumes.count < self->txn.volumes.count &&
        !import_txn_clear_staging(self->sandbox, &self->txn, &occupied, err))
        return false;
    if (replace || !occupied.count)
        return true;
    OWNED char *names = strs_join(&occupied, ", ");
    err_set(err, "there are files in %s already", names);
    return err_hint(err, "Add --replace to give them up; `sandbox volumes export` can save them.");
}

static bool stage(const struct import *self, char *volume, json_t *moved, struct err *err)
{
    OWNED_HELPER struct helper_container helper = HELPER_NONE;
    struct helper_job job = {
        .verb = "stage", .image = self->txn.image, .volumes = &(struct strs){&volume, 1}};
    struct repack repack = {.in = volume_archive_volume_in(self->archive),
                            .out = helper_input(&helper),
                            .from = self->manifest.user,
                            .to = self->set.user,
                            .volume = volume};
    struct chunk end;
    if (!helper_start(self->sandbox, &job, &helper, err) || !repack_run(&repack, err) ||
        (!repack.in_ended &&
         !volume_archive_expect(self->archive, VOLUME_ARCHIVE_VOLUME_END, &end, err)) ||
        !repack.out.put(&helper, (struct chunk){0}, err) || !helper_wait(&helper, NULL, err))
        return err_context(err, "reading %s", volume);
    json_array_append_new(moved, volume_set_report(volume, &repack));
    return true;
}

static bool stage_all(struct import *self, bool replace, json_t *moved, struct err *err)
{
    struct chunk end;
    bool ok = import_txn_begin(self->sandbox, &self->txn, err) && make_room(self, replace, err);
    for (size_t i = 0; ok && i < self->txn.volumes.count; i++)
        ok = stage(self, self->txn.volumes.items[i], moved, err);
    return ok && volume_archive_expect(self->archive, VOLUME_ARCHIVE_END, &end, err) &&
           check_unused(self, err);
}

bool volumes_import(struct sandbox *sandbox, struct volume_archive *archive, bool replace,
                    json_t *moved, struct err *err)
{
    CLEANUP(import_free)
    struct import self = {.sandbox = sandbox, .archive = archive, .set = VOLUME_SET_NONE};
    if (!prepare(&self, err))
        return err_context(err, "nothing was imported");
    if (stage_all(&self, replace, moved, err))
        return import_txn_commit(sandbox, &self.txn, err) && import_txn_finish(sandbox, err);
    struct err untidy;
    if (!import_txn_finish(sandbox, &untidy))
        log_error(&untidy);
    return err_context(err, "nothing was imported");
}
