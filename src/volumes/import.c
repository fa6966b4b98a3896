/* `volumes import`. An import is all or nothing: it unpacks beside each volume's files, and only
 * then swaps them in. Its phase is kept on the engine, as marker containers that never run, so that
 * any later command can undo or finish it. */
#include "volumes/internal.h"

#include "identity/identity.h"
#include "instance/helper.h"
#include "volumes/volumes.h"

#include <stdio.h>

#define LABEL_IMPORT LABEL_TRANSFER ".import"
#define LABEL_VOLUMES LABEL_TRANSFER ".volumes"
#define LABEL_NEW_VOLUMES LABEL_TRANSFER ".new"
#define BEGUN "import-begun"
#define COMMITTED "import-committed"

enum {
    OUTPUT_MAX = 128 << 10,
    STARTING_S = 60
};

struct import_txn {
    const char *image;
    struct strs volumes, new_volumes;
    char id[16]; /* filled in */
};

static bool create_marker(const struct sandbox *sandbox, const char *step,
                          const struct import_txn *txn, struct err *err)
{
    OWNED char *name = str_fmt("%s-%s", sandbox->names.login, step);
    OWNED char *all = strs_join(&txn->volumes, " ");
    OWNED char *fresh = strs_join(&txn->new_volumes, " ");
    OWNED_CONTAINER_SPEC struct container_spec spec = helper_spec(sandbox, name, txn->image, step);
    strs_addf(&spec.labels, LABEL_IMPORT "=%s", txn->id);
    strs_addf(&spec.labels, LABEL_VOLUMES "=%s", all);
    strs_addf(&spec.labels, LABEL_NEW_VOLUMES "=%s", str_eq(step, BEGUN) ? fresh : "");
    return container_create(&sandbox->engine, &spec, err);
}

/* After this, finishing or recovering undoes the import and removes the new volumes. */
static bool import_txn_begin(const struct sandbox *sandbox, struct import_txn *txn, struct err *err)
{
    (void)snprintf(txn->id, sizeof txn->id, "%llx", (unsigned long long)clock_wall_us());
    for (struct backoff backoff = {0}; !create_marker(sandbox, BEGUN, txn, err);)
        if (!backoff_retry(&backoff, err) || !volumes_recover_import(sandbox, err))
            return false;
    return true;
}

/* After this, finishing or recovering swaps the staged files in. */
static bool import_txn_commit(const struct sandbox *sandbox, const struct import_txn *txn,
                              struct err *err)
{
    return create_marker(sandbox, COMMITTED, txn, err);
}

static bool run_helper(const struct sandbox *sandbox, const struct helper_job *job,
                       struct strs *lines, struct err *err)
{
    OWNED_HELPER struct helper_container helper = HELPER_NONE;
    OWNED_BUF struct buf output = BUF_CAPPED(OUTPUT_MAX);
    if (job->volumes->count &&
        (!helper_start(sandbox, job, &helper, err) || !helper_wait(&helper, &output, err)))
        return false;
    strs_split(lines, buf_str(&output), "\n");
    strs_remove(lines, ".done");
    return true;
}

/* Clears what an import staged in the volumes, and adds those that hold files. */
static bool import_txn_clear_staging(const struct sandbox *sandbox, const struct import_txn *txn,
                                     struct strs *occupied, struct err *err)
{
    struct helper_job job = {.verb = "discard", .image = txn->image, .volumes = &txn->volumes};
    return run_helper(sandbox, &job, occupied, err);
}

static bool list_containers(const struct sandbox *sandbox, struct container_list *list,
                            struct err *err)
{
    OWNED char *label = str_fmt(LABEL_TRANSFER "=%s", sandbox->names.login);
    return container_list(&sandbox->engine, (struct container_filter){.label = label}, list, err);
}

static bool remove_container(const struct sandbox *sandbox, const struct container_info *container,
                             struct err *err)
{
    return !container->state || container_remove(&sandbox->engine, container->id, err);
}

/* An export holds no lock, since it may be piped into an import of the same login. */
static bool is_exporting(const struct container_info *container)
{
    bool is_starting =
        container->state == CONTAINER_CREATED && clock_wall_s() - container->created_s < STARTING_S;
    const char *step = label_of(&container->labels, LABEL_TRANSFER_STEP);
    return (str_eq(step, "pack") || str_eq(step, "writers")) &&
           (is_starting || container->state == CONTAINER_RUNNING);
}

/* Mounting a volume that is gone would make it again, without our labels. */
static bool list_existing_volumes(const struct sandbox *sandbox,
                                  const struct container_info *marker, struct strs *volumes,
                                  struct err *err)
{
    OWNED_STRS struct strs names = {0};
    strs_split(&names, label_of(&marker->labels, LABEL_VOLUMES), " ");
    for (size_t i = 0; i < names.count; i++) {
        OWNED_OBJECT struct object_info volume = {0};
        if (volume_name_is_valid(names.items[i]) &&
            !object_inspect(&sandbox->engine, VOLUME, names.items[i], &volume, err))
            return false;
        if (*volume.id)
            strs_add(volumes, names.items[i]);
    }
    return true;
}

static bool apply_marker(const struct sandbox *sandbox, const struct container_info *marker,
                         const char *verb, struct err *err)
{
    OWNED_STRS struct strs volumes = {0};
    OWNED_STRS struct strs occupied = {0};
    OWNED_STRS struct strs fresh = {0};
    struct helper_job job = {.verb = verb, .image = marker->image_id, .volumes = &volumes};
    if (!list_existing_volumes(sandbox, marker, &volumes, err) ||
        !run_helper(sandbox, &job, &occupied, err))
        return false;
    strs_split(&fresh, label_of(&marker->labels, LABEL_NEW_VOLUMES), " ");
    for (size_t i = 0; i < volumes.count; i++)
        if (strs_has(&fresh, volumes.items[i]) && !strs_has(&occupied, volumes.items[i]) &&
            !object_remove(&sandbox->engine, VOLUME, volumes.items[i], err))
            return false;
    return true;
}

/* There may be no "committed" marker. */
static bool commit_or_undo(const struct sandbox *sandbox, const struct container_info *begun,
                           const struct container_info *committed, bool prints_note,
                           struct err *err)
{
    if (prints_note)
        log_note("%s an import of volumes that was interrupted",
                 committed->state ? "finishing" : "undoing");
    bool applied = committed->state ? apply_marker(sandbox, committed, "commit", err)
                                    : apply_marker(sandbox, begun, "discard", err);
    /* The "begun" marker goes first: left alone, it would mean "undo". */
    if (applied && remove_container(sandbox, begun, err) &&
        remove_container(sandbox, committed, err))
        return true;
    err_hint(err, "Nothing is lost; the next `sandbox up` tries again.");
    return err_context(err, "%s the import", committed->state ? "finishing" : "undoing");
}

static bool finish_import(const struct sandbox *sandbox, bool prints_note, struct err *err)
{
    OWNED_CONTAINERS struct container_list list = {0};
    const struct container_info none = {0}, *begun = &none, *committed = &none;
    if (!list_containers(sandbox, &list, err))
        return false;
    for (size_t i = 0; i < list.count; i++) {
        const struct container_info *container = &list.items[i];
        const char *step = label_of(&container->labels, LABEL_TRANSFER_STEP);
        if (str_eq(step, BEGUN))
            begun = container;
        else if (str_eq(step, COMMITTED))
            committed = container;
        else if (!is_exporting(container) && !remove_container(sandbox, container, err))
            return false;
    }
    /* The engine may act on a killed import's last request after that import was undone. */
    if (!str_eq(label_of(&begun->labels, LABEL_IMPORT),
                label_of(&committed->labels, LABEL_IMPORT))) {
        if (!remove_container(sandbox, committed, err))
            return false;
        committed = &none;
    }
    return !begun->state || commit_or_undo(sandbox, begun, committed, prints_note, err);
}

static bool import_txn_finish(const struct sandbox *sandbox, struct err *err)
{
    return finish_import(sandbox, false, err);
}

bool volumes_recover_import(const struct sandbox *sandbox, struct err *err)
{
    return finish_import(sandbox, true, err);
}

bool volumes_abort_import(const struct sandbox *sandbox, struct err *err)
{
    OWNED_CONTAINERS struct container_list list = {0};
    bool ok = list_containers(sandbox, &list, err);
    for (size_t i = 0; ok && i < list.count; i++)
        ok = remove_container(sandbox, &list.items[i], err);
    return ok;
}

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

/* The identity wall: an import must not bring in another account's logins. */
static bool check_account(const struct import *self, const char *volume,
                          const struct object_info *existing, struct err *err)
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
    OWNED_OBJECT struct object_info volume = {0};
    if (!strs_has(&self->set.volumes, name) || strs_has(&self->txn.volumes, name)) {
        err_refuse(err, "to import %s: no setting here mounts a volume %s", theirs, name);
        return err_hint(
            err,
            "Run `sandbox config set SANDBOX_MOUNT_NAME VALUE`, as it was where it was exported.");
    }
    if (!object_inspect(&self->sandbox->engine, VOLUME, name, &volume, err) ||
        (strs_has(&self->set.with_secrets, name) && !check_account(self, name, &volume, err)))
        return false;
    strs_add(&self->txn.volumes, name);
    if (!*volume.id)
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
    err_code(err, CODE_BUSY);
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
    return err_hint(err, "Run `gh auth login` or `sandbox up` first, or `sandbox config "
                         "--workspace set SANDBOX_LOGIN NAME`.");
}

static bool prepare(struct import *self, struct err *err)
{
    struct chunk text;
    if (!volume_archive_expect(self->archive, VOLUME_ARCHIVE_MANIFEST, &text, err) ||
        !manifest_read(text.bytes, text.length, &self->manifest, err))
        return false;
    if (!name_instance(self->sandbox, err) || !volume_set_open(self->sandbox, &self->set, err))
        return false;
    for (size_t i = 0; i < self->manifest.volumes.count; i++)
        if (!choose_volume_name(self, self->manifest.volumes.items[i], err))
            return false;
    if (!check_unused(self, err) || !volume_set_ensure_image(self->sandbox, &self->set, err))
        return false;
    self->txn.image = self->set.image.id;
    return true;
}

static bool prepare_volumes(const struct import *self, bool replace, struct err *err)
{
    OWNED_STRS struct strs labels = {0};
    OWNED_STRS struct strs occupied = {0};
    sandbox_labels(self->sandbox, &labels);
    for (size_t i = 0; i < self->txn.new_volumes.count; i++)
        if (!volume_ensure(&self->sandbox->engine, self->txn.new_volumes.items[i], &labels, NULL,
                           err))
            return false;
    if (self->txn.new_volumes.count < self->txn.volumes.count &&
        !import_txn_clear_staging(self->sandbox, &self->txn, &occupied, err))
        return false;
    if (replace || !occupied.count)
        return true;
    OWNED char *names = strs_join(&occupied, ", ");
    err_set(err, "there are files in %s already", names);
    return err_hint(err,
                    "Add --replace to overwrite them; `sandbox volumes export` can save them.");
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
    if (!helper_start(self->sandbox, &job, &helper, err) || !repack_run(&repack, err))
        return false;
    if (!repack.in_ended &&
        !volume_archive_expect(self->archive, VOLUME_ARCHIVE_VOLUME_END, &end, err))
        return false;
    if (!repack.out.put(&helper, (struct chunk){0}, err) || !helper_wait(&helper, NULL, err))
        return false;
    json_array_append_new(moved, volume_set_report(volume, &repack));
    return true;
}

static bool stage_all(struct import *self, bool replace, json_t *moved, struct err *err)
{
    struct chunk end;
    if (!import_txn_begin(self->sandbox, &self->txn, err) || !prepare_volumes(self, replace, err))
        return false;
    for (size_t i = 0; i < self->txn.volumes.count; i++)
        if (!stage(self, self->txn.volumes.items[i], moved, err))
            return err_context(err, "reading %s", self->txn.volumes.items[i]);
    return volume_archive_expect(self->archive, VOLUME_ARCHIVE_END, &end, err) &&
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
    struct err undo_err;
    if (!import_txn_finish(sandbox, &undo_err))
        log_error(&undo_err);
    return err_context(err, "nothing was imported");
}
