#include "gate/company.h"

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

static bool load_proxy(struct company_proxy *proxy, const char *variable, const char *url,
                       struct err *err)
{
    if (!*url)
        return true;
    if (strncasecmp(url, SCHEME, strlen(SCHEME)) == 0)
        url += strlen(SCHEME);
    const char *at = strrchr(url, '@'), *host = at ? at + 1 : url;
    if (strstr(url, "://") || !authority_parse(host, strcspn(host, "/"), HTTP_PORT, &proxy->at)) {
        err_set(err, "the gate cannot use the proxy that %s names", variable);
        return err_cure(err, "Give it as http://[USER:PASSWORD@]HOST:PORT, or unset it.");
    }
    proxy->is_set = true;
    if (at)
        proxy->credentials = basic_credentials(url, (size_t)(at - url));
    return true;
}

bool company_load(struct company *company, const char *http, const char *https,
                  const char *no_proxy, struct err *err)
{
    company->no_proxy = str_dup(no_proxy);
    return load_proxy(&company->http, "http_proxy", http, err) &&
           load_proxy(&company->https, "https_proxy", https, err);
}

void company_free(struct company *company)
{
    secret_free(&company->http.credentials);
    secret_free(&company->https.credentials);
    free(company->no_proxy);
    *company = (struct company){0};
}

const struct company_proxy *company_proxy_for(const struct company *company,
                                              const struct authority *target, bool is_plain)
{
    const struct company_proxy *proxy = is_plain ? &company->http : &company->https;
    return proxy->is_set && !egress_bypasses_proxy(company->no_proxy, target) ? proxy : NULL;
}

void buf_add_proxy_credentials(struct buf *out, const struct company_proxy *proxy,
                               const struct authority *reached)
{
    if (!proxy->credentials || !authority_equal(&proxy->at, reached))
        return;
    buf_add(out, "Proxy-Authorization: Basic ");
    buf_add(out, secret_open(proxy->credentials));
    secret_close(proxy->credentials);
    buf_add(out, "\r\n");
}
