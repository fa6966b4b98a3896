#include "os/libcurl.h"

#define SYMBOL(name) {#name, &libcurl.name},

struct libcurl libcurl;

enum {
    CONNECT_TIMEOUT_S = 10,
    KEEPALIVE_S = 15
};

CURL *libcurl_handle(struct err *err)
{
    static const struct dynload_symbol symbols[] = {LIBCURL_FUNCTIONS(SYMBOL)};
    static bool loaded;
    loaded = loaded || dynload_load(PLATFORM_LIBRARY("libcurl", "4"), CURL_LIBDIR, symbols,
                                    COUNT(symbols), err);
    if (!loaded)
        return NULL;
    CURL *curl = libcurl.curl_easy_init();
    if (!curl)
        err_set(err, "libcurl did not start");
    return curl;
}

static int on_new_socket(void *context, curl_socket_t socket, curlsocktype purpose)
{
    (void)socket, (void)purpose;
    const struct http_request *request = context;
    return request->before_connect(request->connect_context) ? CURL_SOCKOPT_OK : CURL_SOCKOPT_ERROR;
}

static void use_tls(CURL *curl, const struct http_tls *tls)
{
    /* HTTP/2 cannot be taken over. */
    SET(curl, HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    SET(curl, SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
    if (tls->authority) {
        SET(curl, CAINFO, tls->authority);
        SET(curl, CAPATH, (const char *)NULL);
    }
    SET(curl, SSLCERT, tls->certificate);
    SET(curl, SSLKEY, tls->key);
    SET(curl, KEYPASSWD, ""); /* or OpenSSL would prompt for one */
    if (tls->unverified) {
        SET(curl, SSL_VERIFYPEER, 0L);
        SET(curl, SSL_VERIFYHOST, 0L);
    }
}

void libcurl_set_target(CURL *curl, const struct http_request *request, char *problem)
{
    *problem = '\0';
    SET(curl, ERRORBUFFER, problem);
    SET(curl, URL, request->url);
    SET(curl, NOSIGNAL, 1L);
    SET(curl, CONNECTTIMEOUT, (long)CONNECT_TIMEOUT_S);
    SET(curl, USERAGENT, "sandbox/" SANDBOX_VERSION);
    if (request->no_proxy || request->unix_socket)
        SET(curl, PROXY, "");
    if (request->before_connect) {
        SET(curl, SOCKOPTFUNCTION, on_new_socket);
        SET(curl, SOCKOPTDATA, request);
    }
    if (request->unix_socket) {
        SET(curl, UNIX_SOCKET_PATH, request->unix_socket);
    } else {
        SET(curl, TCP_KEEPALIVE, 1L);
        SET(curl, TCP_KEEPIDLE, (long)KEEPALIVE_S);
        SET(curl, TCP_KEEPINTVL, (long)KEEPALIVE_S);
    }
    if (request->tls)
        use_tls(curl, request->tls);
}

bool libcurl_failure(CURLcode code, const char *problem, struct err *err)
{
    bool is_plain = code == CURLE_COULDNT_CONNECT || !*problem;
    return err_set(err, "%s", is_plain ? libcurl.curl_easy_strerror(code) : problem);
}
