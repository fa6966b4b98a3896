#include "gate/upstream_proxy.h"

#include "gate/vault.h"
#include "policy/egress.h"

#include <sodium.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define SCHEME "http://"

enum {
    HTTP_PORT = 80
};

static struct secret *basic_credentials(const char *user, size_t length)
{
    OWNED_BUF struct buf pair = {0};
    OWNED_BUF struct buf encoded = {0};
    for (size_t i = 0; i < length; i++) {
        unsigned char byte = 0;
        bool escaped = user[i] == '%' && length - i > 2 &&
                       sodium_hex2bin(&byte, 1, user + i + 1, 2, NULL, NULL, NULL) == 0;
        buf_add_bytes(&pair, escaped ? (const char *)&byte : user + i, 1);
        i += escaped ? 2 : 0;
    }
    if (!memchr(user, ':', length))
        buf_add_char(&pair, ':');
    buf_add_base64(&encoded, pair.data, pair.len);
    return secret_from(encoded.data, encoded.len);
}

static bool load_proxy(struct upstream_proxy *proxy, const char *variable, const char *url,
                       struct err *err)
{
    if (!*url)
        return true;
    if (strncasecmp(url, SCHEME, strlen(SCHEME)) == 0)
        url += strlen(SCHEME);
    const char *at = strrchr(url, '@'), *host = at ? at + 1 : url;
    if (strstr(url, "://") || !authority_parse(host, strcspn(host, "/"), HTTP_PORT, &proxy->at)) {
        err_set(err, "the gate cannot use the proxy that %s names", variable);
        return err_hint(err, "Give it as http://[USER:PASSWORD@]HOST:PORT, or unset it.");
    }
    proxy->is_set = true;
    if (at)
        proxy->credentials = basic_credentials(url, (size_t)(at - url));
    return true;
}

bool upstream_proxies_load(struct upstream_proxies *proxies, const char *http, const char *https,
                           const char *no_proxy, struct err *err)
{
    proxies->no_proxy = str_dup(no_proxy);
    return load_proxy(&proxies->http, "http_proxy", http, err) &&
           load_proxy(&proxies->https, "https_proxy", https, err);
}

void upstream_proxies_free(struct upstream_proxies *proxies)
{
    secret_free(&proxies->http.credentials);
    secret_free(&proxies->https.credentials);
    free(proxies->no_proxy);
    *proxies = (struct upstream_proxies){0};
}

const struct upstream_proxy *upstream_proxy_for(const struct upstream_proxies *proxies,
                                                const struct authority *target, bool is_plain)
{
    const struct upstream_proxy *proxy = is_plain ? &proxies->http : &proxies->https;
    return proxy->is_set && !egress_bypasses_proxy(proxies->no_proxy, target) ? proxy : NULL;
}

void buf_add_proxy_credentials(struct buf *out, const struct upstream_proxy *proxy,
                               const struct authority *reached)
{
    if (!proxy->credentials || !authority_equal(&proxy->at, reached))
        return;
    buf_add(out, "Proxy-Authorization: Basic ");
    buf_add(out, secret_open(proxy->credentials));
    secret_close(proxy->credentials);
    buf_add(out, "\r\n");
}
