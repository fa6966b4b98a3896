#include "entrypoint/control/setup.h"

#include "base/clock.h"
#include "base/encode.h"
#include "base/fs.h"
#include "base/path.h"
#include "entrypoint/egress/ca_trust.h"
#include "entrypoint/egress/handoff.h"
#include "entrypoint/identity/credentials.h"
#include "entrypoint/mounts/mounts.h"
#include "entrypoint/mounts/shim_info.h"
#include "entrypoint/process/shared_state.h"
#include "protocol/paths.h"

enum {
    HOST_TIMEOUT_MS = 30000
};

/* The host decides what a broken mount means, before it sends any credential. */
static bool report_mounts(struct conn *conn, const struct frame *setup, struct err *err)
{
    OWNED_BUF struct buf report = {0};
    mounts_check(setup, &report);
    conn_queue(conn, FRAME_DONE, &report);
    return conn_send(conn, clock_ms() + HOST_TIMEOUT_MS, err);
}

static bool take_credentials(struct conn *conn, const struct frame *setup, struct user user,
                             struct buf *report, struct err *err)
{
    struct frame frame;
    while (conn_receive(conn, &frame, clock_ms() + HOST_TIMEOUT_MS, err)) {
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
    OWNED char *parent = path_parent(PATH_GIT_IDENTITY);
    OWNED_FD int folder = dir_open(parent, err);
    return folder >= 0 && file_publish(folder, path_name(PATH_GIT_IDENTITY), &config, 0644, err);
}

static bool connect_gate(const struct frame *setup, struct err *err)
{
    return !handoff_is_expected() || (ca_trust_install(field_text(setup, "authority"), err) &&
                                      handoff_open(field_count(setup, "door"), err));
}

static bool save_state(const struct frame *setup, struct err *err)
{
    OWNED_STRS struct strs added = {0};
    OWNED_STRS struct strs env = {0};
    OWNED_STRS struct strs setup_id = {0};
    field_all(setup, "env", &added);
    field_all(setup, "stamp", &setup_id);
    state_get(STATE_ENV, &env);
    for (size_t i = 0; i < added.count; i++)
        strs_assign(&env, added.items[i]);
    return state_set(STATE_ENV, &env, err) && state_set(STATE_SETUP_ID, &setup_id, err);
}

bool setup_serve(struct conn *conn, const struct frame *request, struct user user, struct err *err)
{
    /* The link reuses the request's memory for the frames that follow. */
    OWNED char *copy = str_ndup(request->bytes, request->length);
    struct frame setup = {request->type, copy, request->length};
    OWNED_BUF struct buf report = {0};
    int64_t changes = mounts_change_count();
    bool installed =
        report_mounts(conn, &setup, err) && take_credentials(conn, &setup, user, &report, err);
    credentials_shred();
    if (!installed || !write_git_identity(&setup, err) || !connect_gate(&setup, err))
        return false;
    if (!shim_info_write(&setup, err) || !save_state(&setup, err))
        return false;
    state_set_checked_changes(changes);
    conn_queue(conn, FRAME_DONE, &report);
    return true;
}

bool setup_renew(struct conn *conn, const struct frame *request, struct user user, struct err *err)
{
    OWNED char *copy = str_ndup(request->bytes, request->length);
    struct frame renew = {request->type, copy, request->length};
    OWNED_BUF struct buf report = {0};
    conn_queue(conn, FRAME_DONE, NULL);
    bool installed = conn_send(conn, clock_ms() + HOST_TIMEOUT_MS, err) &&
                     take_credentials(conn, &renew, user, &report, err);
    credentials_shred();
    if (installed)
        conn_queue(conn, FRAME_DONE, &report);
    return installed;
}
