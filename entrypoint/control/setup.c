#include "entrypoint/control/setup.h"

#include "base/clock.h"
#include "base/encode.h"
#include "base/fs.h"
#include "base/path.h"
#include "entrypoint/egress/door.h"
#include "entrypoint/egress/trust.h"
#include "entrypoint/identity/credentials.h"
#include "entrypoint/mounts/mount_notes.h"
#include "entrypoint/mounts/mounts.h"
#include "entrypoint/process/state.h"
#include "protocol/places.h"

enum {
    HOST_TIMEOUT_MS = 30000
};

/* The host decides what a broken mount means, before it sends any credential. */
static bool report_mounts(struct link *link, const struct frame *setup, struct err *err)
{
    OWNED_BUF struct buf report = {0};
    mounts_check(setup, &report);
    link_queue(link, FRAME_DONE, &report);
    return link_send(link, clock_ms() + HOST_TIMEOUT_MS, err);
}

static bool take_credentials(struct link *link, const struct frame *setup, struct user user,
                             struct buf *report, struct err *err)
{
    struct frame frame;
    while (link_receive(link, &frame, clock_ms() + HOST_TIMEOUT_MS, err)) {
        if (frame.type == FRAME_COMMIT)
            return credentials_install(user, setup, report, err);
        if (frame.type != FRAME_CREDENTIAL)
            return err_set(err, "the host sent a frame out of turn");
        if (!credential_receive(user, &frame, err))
            break;
    }
    return false;
}

/* git prefers author.* and committer.* to user.*, so a repository could win with those. */
static bool write_git_identity(const struct frame *setup, struct err *err)
{
    static const char *const sections[] = {"user", "author", "committer"};
    OWNED_BUF struct buf config = {0};
    for (size_t i = 0; i < COUNT(sections); i++) {
        buf_addf(&config, "[%s]\n\tname = ", sections[i]);
        buf_add_git_value(&config, field_text(setup, "git_name"));
        buf_add(&config, "\n\temail = ");
        buf_add_git_value(&config, field_text(setup, "git_email"));
        buf_add_char(&config, '\n');
    }
    OWNED char *parent = path_parent(PLACE_GIT_IDENTITY);
    OWNED_FD int folder = dir_open(parent, err);
    return folder >= 0 && file_publish(folder, path_name(PLACE_GIT_IDENTITY), &config, 0644, err);
}

static bool meet_gate(const struct frame *setup, struct err *err)
{
    return !door_is_expected() || (trust_gate(field_text(setup, "authority"), err) &&
                                   door_open(field_count(setup, "door"), err));
}

static bool remember(const struct frame *setup, struct err *err)
{
    OWNED_STRS struct strs added = {0};
    OWNED_STRS struct strs env = {0};
    OWNED_STRS struct strs stamp = {0};
    field_all(setup, "env", &added);
    field_all(setup, "stamp", &stamp);
    state_get(STATE_ENV, &env);
    for (size_t i = 0; i < added.count; i++)
        strs_assign(&env, added.items[i]);
    return state_set(STATE_ENV, &env, err) && state_set(STATE_STAMP, &stamp, err);
}

bool setup_serve(struct link *link, const struct frame *request, struct user user, struct err *err)
{
    /* The link reuses the request's memory for the frames that follow. */
    OWNED char *copy = str_ndup(request->bytes, request->length);
    struct frame setup = {request->type, copy, request->length};
    OWNED_BUF struct buf report = {0};
    int64_t changes = mounts_change_count();
    bool installed =
        report_mounts(link, &setup, err) && take_credentials(link, &setup, user, &report, err);
    credentials_shred();
    if (!installed || !write_git_identity(&setup, err) || !meet_gate(&setup, err))
        return false;
    if (!mount_notes_write(&setup, err) || !remember(&setup, err))
        return false;
    state_set_checked_changes(changes);
    link_queue(link, FRAME_DONE, &report);
    return true;
}

bool setup_renew(struct link *link, const struct frame *request, struct user user, struct err *err)
{
    OWNED char *copy = str_ndup(request->bytes, request->length);
    struct frame renew = {request->type, copy, request->length};
    OWNED_BUF struct buf report = {0};
    link_queue(link, FRAME_DONE, NULL);
    bool installed = link_send(link, clock_ms() + HOST_TIMEOUT_MS, err) &&
                     take_credentials(link, &renew, user, &report, err);
    credentials_shred();
    if (installed)
        link_queue(link, FRAME_DONE, &report);
    return installed;
}
