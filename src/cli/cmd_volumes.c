#include "cli/command.h"

#include "base/log.h"
#include "cli/output.h"
#include "cli/passphrase.h"
#include "cli/stream_file.h"
#include "volumes/volumes.h"

#include <stdlib.h>
#include <sys/stat.h>

static const struct option credentials = {"credentials", 0, NULL,
                                          "Include the logins of gh and the agents, and encrypt"};
static const struct option replace = {"replace", 0, NULL,
                                      "Give up the files that the volumes hold"};

static bool fills_stdout(const struct args *args)
{
    const char *path = args->operands.items[0];
    return str_eq(args->command->name, "volumes export") &&
           (str_eq(path, "-") || str_eq(path, "/dev/stdout"));
}

static void report(const struct args *args, const struct sandbox *sandbox, const char *verb,
                   bool encrypted, json_t *moved)
{
    OWNED_JSON json_t *result = json_pack("{s:s,s:b,s:O}", "login", sandbox->names.login,
                                          "encrypted", encrypted, "volumes", moved);
    if (args_has(args, &option_json)) {
        print_json(result);
        return;
    }
    size_t i;
    json_t *volume;
    json_array_foreach (moved, i, volume) {
        OWNED char *line =
            str_fmt("%s %s: %lld entr%s, %.1f MB", verb, json_text_at(volume, "name"),
                    (long long)json_count_at(volume, "entries"),
                    json_count_at(volume, "entries") == 1 ? "y" : "ies",
                    (double)json_count_at(volume, "bytes") / 1e6);
        if (fills_stdout(args))
            log_note("%s", line);
        else
            print_line("%s", line);
    }
}

/* A container could have put a FIFO there, to stall us or to read the export. */
static bool check_destination(const struct sandbox *sandbox, const char *path, struct err *err)
{
    struct stat info;
    if (str_eq(path, "-") || stat(path, &info) < 0 || !S_ISFIFO(info.st_mode))
        return true;
    OWNED char *real = realpath(path, NULL);
    if (!real || !layout_is_exposed(&sandbox->layout, real))
        return true;
    err_refuse(err, "to use %s: it is a FIFO, in a place where a sandbox can write", path);
    return err_hint(err, "Remove it, or give - and use a pipe.");
}

static bool run_export(const struct args *args, int *status, struct err *err)
{
    (void)status;
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_SECRET struct secret *passphrase = NULL;
    OWNED_STREAM_FILE struct stream_file file = STREAM_FILE_NONE;
    OWNED_JSON json_t *moved = json_array();
    struct byte_sink out;
    if (fills_stdout(args) && args_has(args, &option_json))
        return err_usage(err, "--json and the volumes cannot both go to stdout");
    if (passphrase_is_named(args) && !args_has(args, &credentials))
        return err_usage(err, "a passphrase goes with --credentials");
    if (!sandbox_open(&sandbox, err) || !check_destination(&sandbox, args->operands.items[0], err))
        return false;
    if (args_has(args, &credentials)) {
        passphrase = passphrase_get(args, true, err);
        if (!passphrase)
            return false;
    }
    if (!stream_file_create(&file, args->operands.items[0], &out, err) ||
        !volumes_export(&sandbox, passphrase, out, moved, err) || !stream_file_finish(&file, err))
        return false;
    report(args, &sandbox, "exported", passphrase != NULL, moved);
    return true;
}

static bool run_import(const struct args *args, int *status, struct err *err)
{
    (void)status;
    OWNED_SANDBOX struct sandbox sandbox = {0};
    OWNED_SECRET struct secret *passphrase = NULL;
    OWNED_STREAM_FILE struct stream_file file = STREAM_FILE_NONE;
    OWNED_VOLUME_ARCHIVE struct volume_archive archive = {0};
    OWNED_JSON json_t *moved = json_array();
    struct byte_source in;
    /* Before anything is opened, so that a descriptor's number can only be the caller's. */
    if (passphrase_is_named(args)) {
        passphrase = passphrase_get(args, false, err);
        if (!passphrase)
            return false;
    }
    if (!sandbox_open(&sandbox, err) ||
        !check_destination(&sandbox, args->operands.items[0], err) ||
        !stream_file_open(&file, args->operands.items[0], &in, err) ||
        !volume_archive_open(&archive, in, err))
        return false;
    /* Whoever names a passphrase counts on it to prove who made the file. */
    if (passphrase && !archive.encrypted)
        return err_usage(err, "%s is not encrypted, so it takes no passphrase", file.path);
    if (archive.encrypted && !passphrase)
        passphrase = passphrase_get(args, false, err);
    if ((archive.encrypted && (!passphrase || !volume_archive_unlock(&archive, passphrase, err))) ||
        !volumes_import(&sandbox, &archive, args_has(args, &replace), moved, err))
        return false;
    report(args, &sandbox, "imported", archive.encrypted, moved);
    return true;
}

static bool run_bare(const struct args *args, int *status, struct err *err)
{
    (void)args, (void)status;
    err_usage(err, "volumes needs export or import");
    return err_hint(err, "`sandbox help volumes` shows how to use it.");
}

const struct command cmd_volumes = {
    .name = "volumes",
    .summary = "Carry this login's volumes to another engine or machine",
    .run = run_bare,
};

const struct command cmd_volumes_export = {
    .name = "volumes export",
    .operands = "FILE",
    .summary = "Write the volumes to a file, or with - to stdout",
    .details = "Owners, modes, links and times are kept. The volumes with credentials go only\n"
               "with --credentials, which encrypts the whole file with a passphrase.\n",
    .options = OPTIONS(&credentials, PASSPHRASE_FLAGS, &option_json),
    .least = 1,
    .most = 1,
    .run = run_export,
};

const struct command cmd_volumes_import = {
    .name = "volumes import",
    .operands = "FILE",
    .summary = "Fill the volumes from a file, or with - from stdin",
    .details = "The sandbox must be down. Nothing changes until the whole file has been checked.\n"
               "What belonged to the exporting user becomes yours.\n",
    .options = OPTIONS(&replace, PASSPHRASE_FLAGS, &option_json),
    .least = 1,
    .most = 1,
    .run = run_import,
};
