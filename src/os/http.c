#include "os/http.h"

#include "os/cancel.h"
#include "os/libcurl.h"

#include <ctype.h>
#include <string.h>
#include <unistd.h>

enum {
    BODY_MAX = 32 << 20,
    HEADERS_MAX = 200
};

struct transfer {
    CURL *curl;
    const struct http_request *request;
    struct http_reply *reply;
    off_t sent; /* of body_file */
    char problem[CURL_ERROR_SIZE];
};

/* The handle whose connection is kept. A forked child leaves its parent's alone. */
static struct {
    CURL *curl;
    pid_t owner;
} kept;

static CURL *take_handle(const struct http_request *request, struct err *err)
{
    CURL *curl = request->keep_connection && kept.owner == getpid() ? kept.curl : NULL;
    if (!curl)
        return libcurl_handle(err);
    kept.curl = NULL;
    return curl;
}

static void release_handle(const struct http_request *request, CURL *curl)
{
    if (!request->keep_connection || (kept.curl && kept.owner == getpid())) {
        libcurl.curl_easy_cleanup(curl);
        return;
    }
    libcurl.curl_easy_reset(curl);
    kept.curl = curl;
    kept.owner = getpid();
}

static size_t on_header(char *bytes, size_t size, size_t count, void *context)
{
    struct http_reply *reply = ((struct transfer *)context)->reply;
    OWNED char *line = str_ndup(bytes, size * count);
    line[strcspn(line, "\r\n")] = '\0';
    char *value = strchr(line, ':');
    if (value && reply->headers.count < HEADERS_MAX) {
        *value++ = '\0';
        for (char *at = line; *at; at++)
            *at = (char)tolower((unsigned char)*at);
        strs_addf(&reply->headers, "%s=%s", line, value + strspn(value, " \t"));
    }
    return size * count;
}

static size_t on_body(char *bytes, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    const struct http_request *request = transfer->request;
    struct http_reply *reply = transfer->reply;
    size_t length = size * count;
    libcurl.curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &reply->status);
    if (request->stream && reply->status == 200)
        return request->stream(request->context, bytes, length) ? length : 0;
    buf_add_bytes(&reply->body, bytes, length);
    return reply->body.overflowed ? 0 : length;
}

static size_t on_upload(char *bytes, size_t size, size_t count, void *context)
{
    struct transfer *transfer = context;
    ssize_t got = pread(*transfer->request->body_file, bytes, size * count, transfer->sent);
    if (got < 0)
        return CURL_READFUNC_ABORT;
    transfer->sent += got;
    return (size_t)got;
}

static int on_progress(void *context, curl_off_t a, curl_off_t b, curl_off_t c, curl_off_t d)
{
    (void)context, (void)a, (void)b, (void)c, (void)d;
    return cancel_signal() != 0;
}

static struct curl_slist *make_headers(const struct http_request *request)
{
    struct curl_slist *list = libcurl.curl_slist_append(NULL, "Expect:");
    for (size_t i = 0; request->headers && request->headers[i]; i++)
        list = libcurl.curl_slist_append(list, request->headers[i]);
    if (request->bearer) {
        OWNED_BUF struct buf line = {0};
        buf_add(&line, "Authorization: Bearer ");
        buf_add(&line, secret_open(request->bearer));
        secret_close(request->bearer);
        list = libcurl.curl_slist_append(list, line.data);
    }
    return list;
}

static void free_headers(struct curl_slist *list)
{
    for (const struct curl_slist *header = list; header; header = header->next)
        mem_wipe(header->data, strlen(header->data));
    libcurl.curl_slist_free_all(list);
}

static void configure(struct transfer *transfer)
{
    CURL *curl = transfer->curl;
    const struct http_request *request = transfer->request;
    libcurl_set_target(curl, request, transfer->problem);
    SET(curl, CUSTOMREQUEST, request->method);
    SET(curl, HEADERFUNCTION, on_header);
    SET(curl, HEADERDATA, transfer);
    SET(curl, WRITEFUNCTION, on_body);
    SET(curl, WRITEDATA, transfer);
    SET(curl, XFERINFOFUNCTION, on_progress);
    SET(curl, NOPROGRESS, 0L);
    SET(curl, TIMEOUT, (long)request->timeout_s);
    SET(curl, LOW_SPEED_LIMIT, request->silence_s ? 1L : 0L);
    SET(curl, LOW_SPEED_TIME, (long)request->silence_s);
    if (request->body) {
        SET(curl, POSTFIELDSIZE, (long)request->body->len);
        SET(curl, POSTFIELDS, buf_str(request->body));
    }
    if (request->body_file) {
        transfer->sent = 0;
        SET(curl, UPLOAD, 1L);
        SET(curl, INFILESIZE_LARGE, (curl_off_t)lseek(*request->body_file, 0, SEEK_END));
        SET(curl, READFUNCTION, on_upload);
        SET(curl, READDATA, transfer);
    }
}

static enum http_fault fault_of(CURLcode code, const char *problem)
{
    if (code == CURLE_PEER_FAILED_VERIFICATION)
        return HTTP_FAULT_PEER_UNVERIFIED;
    if (code == CURLE_SSL_CERTPROBLEM || code == CURLE_SSL_CACERT_BADFILE)
        return HTTP_FAULT_TLS_FILES;
    bool is_cut_off = code == CURLE_SEND_ERROR || code == CURLE_RECV_ERROR ||
                      code == CURLE_GOT_NOTHING || strstr(problem, "alert");
    return is_cut_off ? HTTP_FAULT_CUT_OFF : HTTP_FAULT_OTHER;
}

static CURLcode attempt(struct transfer *transfer, const char *ca_file, struct err *err)
{
    const struct http_request *request = transfer->request;
    http_reply_free(transfer->reply);
    transfer->reply->body.cap = BODY_MAX;
    transfer->curl = take_handle(request, err);
    if (!transfer->curl)
        return CURLE_FAILED_INIT;
    configure(transfer);
    if (ca_file)
        SET(transfer->curl, CAINFO, ca_file);
    struct curl_slist *headers = make_headers(request);
    SET(transfer->curl, HTTPHEADER, headers);
    CURLcode code = libcurl.curl_easy_perform(transfer->curl);
    libcurl.curl_easy_getinfo(transfer->curl, CURLINFO_RESPONSE_CODE, &transfer->reply->status);
    release_handle(request, transfer->curl);
    free_headers(headers);
    transfer->reply->fault = fault_of(code, transfer->problem);
    if (code != CURLE_OK)
        libcurl_failure(code, transfer->problem, err);
    return code;
}

bool http_send(const struct http_request *request, struct http_reply *reply, struct err *err)
{
    struct transfer transfer = {.request = request, .reply = reply};
    CURLcode code = attempt(&transfer, request->extra_ca_file, err);
    /* libcurl takes one file in place of the system's, so trusting both is two attempts. */
    if (code == CURLE_PEER_FAILED_VERIFICATION && request->extra_ca_file)
        code = attempt(&transfer, NULL, err);
    return code == CURLE_OK;
}

void http_reply_free(struct http_reply *reply)
{
    strs_free(&reply->headers);
    buf_free(&reply->body);
    reply->status = 0;
}
