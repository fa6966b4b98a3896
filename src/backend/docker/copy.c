#include "backend/docker/copy.h"

#include "backend/docker/tar.h"
#include "base/encode.h"
#include "base/fd.h"

#include <errno.h>

enum {
    TAR_OVERHEAD_MAX = 64 << 10
};

struct download {
    int file;
    int cause; /* of a failed write */
};

static bool send_request(const struct engine *engine, const char *container, const char *path,
                         struct http_request *request, struct http_reply *reply, struct err *err)
{
    OWNED_BUF struct buf url = {0};
    buf_addf(&url, "/containers/%s/archive?copyUIDGID=false&path=", container);
    buf_add_urlencoded(&url, path);
    request->silence_s = ENGINE_CALL_TIMEOUT_S;
    return engine_send(engine, url.data, request, reply, err);
}

static bool write_piece(void *context, const char *bytes, size_t length)
{
    struct download *download = context;
    if (!fd_write_all(download->file, bytes, length))
        download->cause = errno;
    return !download->cause;
}

bool container_copy_from(const struct engine *engine, const char *container, const char *path,
                         int file, bool *found, struct err *err)
{
    struct download download = {.file = file};
    struct http_request request = {.method = "GET", .stream = write_piece, .context = &download};
    OWNED_REPLY struct http_reply reply = {0};
    if (!send_request(engine, container, path, &request, &reply, err)) {
        errno = download.cause;
        if (download.cause)
            err_sys(err, "cannot write a file");
        return err_context(err, "copying %s out of %s", path, container);
    }
    *found = reply.status == 200;
    if (*found || reply.status == 404)
        return true;
    engine_failure(&reply, err);
    return err_context(err, "copying %s out of %s", path, container);
}

static bool keep_piece(void *context, const char *bytes, size_t length)
{
    struct buf *tar = context;
    buf_add_bytes(tar, bytes, length);
    return !tar->overflowed;
}

bool container_read_file(const struct engine *engine, const char *container, const char *path,
                         struct buf *content, struct err *err)
{
    OWNED_BUF struct buf tar = BUF_CAPPED(content->cap + TAR_OVERHEAD_MAX);
    struct http_request request = {.method = "GET", .stream = keep_piece, .context = &tar};
    OWNED_REPLY struct http_reply reply = {0};
    bool ok = send_request(engine, container, path, &request, &reply, err);
    if (ok && reply.status != 404)
        ok = reply.status == 200 ? tar_first_file(&tar, content, err) : engine_failure(&reply, err);
    if (tar.overflowed || content->overflowed)
        ok = err_set(err, "it is larger than %zu KiB", content->cap >> 10);
    return ok || err_context(err, "reading %s", path);
}

bool container_copy_to(const struct engine *engine, const char *container, const char *folder,
                       int file, struct err *err)
{
    struct http_request request = {
        .method = "PUT",
        .headers = (const char *const[]){"Content-Type: application/x-tar", NULL},
        .body_file = &file,
    };
    OWNED_REPLY struct http_reply reply = {0};
    if (send_request(engine, container, folder, &request, &reply, err) &&
        (reply.status == 200 || engine_failure(&reply, err)))
        return true;
    return err_context(err, "copying files to %s in %s", folder, container);
}
