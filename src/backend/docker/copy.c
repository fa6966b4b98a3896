#include "backend/docker/copy.h"

#include "base/encode.h"
#include "base/fd.h"

#include <errno.h>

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
