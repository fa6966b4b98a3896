/* libcurl, loaded on demand: what http.c and http_stream.c share. */
#pragma once

#include "os/dynload.h"
#include "os/http.h"

#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>

#undef curl_easy_setopt
#undef curl_easy_getinfo

#define LIBCURL_FUNCTIONS(X) \
    X(curl_easy_init)        \
    X(curl_easy_reset)       \
    X(curl_easy_setopt)      \
    X(curl_easy_getinfo)     \
    X(curl_easy_perform)     \
    X(curl_easy_send)        \
    X(curl_easy_recv)        \
    X(curl_easy_cleanup)     \
    X(curl_easy_strerror)    \
    X(curl_slist_append)     \
    X(curl_slist_free_all)
#define SET(curl, option, value) libcurl.curl_easy_setopt((curl), CURLOPT_##option, (value))

extern struct libcurl {
    LIBCURL_FUNCTIONS(DYNLOAD_MEMBER)
} libcurl;

CURL *libcurl_handle(struct err *err);

/* Sets where a request goes and how it gets there. problem has CURL_ERROR_SIZE bytes. */
void libcurl_set_target(CURL *curl, const struct http_request *request, char *problem);
bool libcurl_failure(CURLcode code, const char *problem, struct err *err); /* always false */
