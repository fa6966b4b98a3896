#include "volumes/manifest.h"

#include "base/json.h"

#include <stdio.h>
#include <string.h>

enum {
    VOLUMES_MAX = 256
};

void manifest_free(struct manifest *manifest)
{
    strs_free(&manifest->volumes);
}

void manifest_write(const struct manifest *manifest, struct buf *out)
{
    OWNED_JSON json_t *object =
        json_pack("{s:s,s:I,s:I,s:I,s:o}", "login", manifest->login, "account_id",
                  (json_int_t)manifest->account_id, "uid", (json_int_t)manifest->user.uid, "gid",
                  (json_int_t)manifest->user.gid, "volumes", json_from_strs(&manifest->volumes));
    buf_add_json(out, object, JSON_COMPACT);
}

static bool take_volumes(json_t *names, struct strs *volumes)
{
    size_t i;
    json_t *name;
    json_array_foreach (names, i, name) {
        const char *text = json_string_value(name);
        if (i == VOLUMES_MAX || !text || !volume_name_is_valid(text) || strs_has(volumes, text))
            return false;
        strs_add(volumes, text);
    }
    return volumes->count != 0;
}

bool manifest_read(const char *bytes, size_t length, struct manifest *manifest, struct err *err)
{
    OWNED_JSON json_t *object = json_loadb(bytes, length, JSON_REJECT_DUPLICATES, NULL);
    const char *login;
    json_int_t account_id, uid, gid;
    json_t *names;
    if (json_unpack(object, "{s:s,s:I,s:I,s:I,s:o}", "login", &login, "account_id", &account_id,
                    "uid", &uid, "gid", &gid, "volumes", &names) < 0 ||
        !login_is_valid(login) || !take_volumes(names, &manifest->volumes))
        return err_set(err, "the file's list of volumes is not valid");
    (void)snprintf(manifest->login, sizeof manifest->login, "%s", login);
    manifest->account_id = account_id;
    manifest->user = (struct owner){uid, gid};
    return true;
}

char *manifest_rename(const struct manifest *manifest, const char *volume, const char *login)
{
    size_t length = strlen(manifest->login);
    bool is_named_after_it = str_starts(volume, manifest->login) && volume[length] == '-';
    return is_named_after_it ? str_fmt("%s%s", login, volume + length) : str_dup(volume);
}
