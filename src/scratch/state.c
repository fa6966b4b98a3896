#include "scratch/state.h"

#include "base/fs.h"
#include "base/path.h"

#include <errno.h>
#include <sodium.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define KIND "scratch"

static char *all_folder(void)
{
    OWNED char *state = state_folder();
    return path_join(state, KIND);
}

static void locate(struct scratch *scratch, const char *id)
{
    OWNED char *all = all_folder();
    OWNED char *copy = str_dup(id);
    (void)snprintf(scratch->id, sizeof scratch->id, "%s", copy);
    free(scratch->folder);
    scratch->folder = path_join(all, copy);
}

bool scratch_id_is_valid(const char *id)
{
    return strlen(id) == SCRATCH_ID_LENGTH && strspn(id, "0123456789abcdef") == SCRATCH_ID_LENGTH;
}

/* By their folders, which come before the records and go after them. */
void scratch_ids(struct strs *ids)
{
    struct err none;
    OWNED char *all = all_folder();
    OWNED_FD int folder = dir_open(all, &none);
    OWNED_STRS struct strs names = {0};
    if (folder < 0 || !dir_list(folder, &names, &none))
        return;
    for (size_t i = 0; i < names.count; i++)
        if (scratch_id_is_valid(names.items[i]))
            strs_add(ids, names.items[i]);
}

bool scratch_new(struct scratch *scratch, struct err *err)
{
    OWNED char *all = all_folder();
    OWNED_FD int folder = dir_make(all, 0700, err);
    if (folder < 0)
        return false;
    for (int made = -1; made < 0;) {
        unsigned char bytes[SCRATCH_ID_LENGTH / 2];
        char id[sizeof scratch->id];
        randombytes_buf(bytes, sizeof bytes);
        locate(scratch, sodium_bin2hex(id, sizeof id, bytes, sizeof bytes));
        made = mkdirat(folder, id, 0700);
        if (made < 0 && errno != EEXIST)
            return err_sys(err, "cannot create %s", scratch->folder);
    }
    scratch->state = json_pack("{s:s}", "phase", PHASE_CREATING);
    scratch->hold = dir_open(scratch->folder, err);
    return scratch->hold >= 0 &&
           (flock(scratch->hold, LOCK_EX) == 0 || err_sys(err, "cannot lock %s", scratch->folder));
}

bool scratch_unknown(const char *id, struct err *err)
{
    err_usage(err, "there is no scratch sandbox \"%.80s\"", id);
    return err_hint(err, "`sandbox scratch list` shows those that there are.");
}

bool scratch_load(const char *id, struct scratch *scratch, struct err *err)
{
    if (!scratch_id_is_valid(id))
        return scratch_unknown(id, err);
    locate(scratch, id);
    json_release(&scratch->state);
    scratch->state = NULL;
    if (state_load(KIND, scratch->id, &scratch->state, err))
        return true;
    return err_hint(err,
                    "If an upgrade does not help, `sandbox scratch destroy --force %s` removes "
                    "it, with its work.",
                    scratch->id);
}

bool scratch_save(const struct scratch *scratch, struct err *err)
{
    return state_save_synced(KIND, scratch->id, scratch->state, err);
}

bool scratch_delete_state(const struct scratch *scratch, struct err *err)
{
    OWNED char *state = state_folder();
    OWNED char *lock = str_fmt("%s/locks/scratch-%s", state, scratch->id);
    OWNED char *all = all_folder();
    OWNED_FD int folder = dir_make(all, 0700, err);
    state_delete(KIND, scratch->id);
    unlink(lock);
    return folder >= 0 && dir_remove_tree(folder, scratch->id, err);
}

void scratch_free(struct scratch *scratch)
{
    free(scratch->folder);
    json_release(&scratch->state);
    fd_close(&scratch->hold);
    *scratch = SCRATCH_NONE;
}

bool scratch_is_held(const struct scratch *scratch)
{
    struct err gone;
    OWNED_FD int folder = dir_open(scratch->folder, &gone);
    return folder >= 0 && flock(folder, LOCK_SH | LOCK_NB) < 0;
}

const char *scratch_text(const struct scratch *scratch, const char *key)
{
    return json_text_at(scratch->state, key);
}

void scratch_set(struct scratch *scratch, const char *key, const char *value)
{
    json_object_set_new(scratch->state, key, json_text(value));
}
