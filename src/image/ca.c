#include "image/ca.h"

#include "base/fs.h"
#include "os/text.h"

#include <string.h>

#define BEGIN "-----BEGIN CERTIFICATE-----"
#define END "-----END CERTIFICATE-----"

enum {
    CA_FILE_MAX = 4 << 20
};

static bool read_certificates(const char *path, struct strs *certificates, struct err *err)
{
    OWNED_BUF struct buf raw = BUF_CAPPED(CA_FILE_MAX);
    OWNED_BUF struct buf text = {0};
    if (!file_read(path, &raw, err))
        return false;
    text_normalize(buf_str(&raw), raw.len, &text);
    for (const char *at = buf_str(&text); (at = strstr(at, BEGIN)); at++) {
        const char *end = strchr(at + strlen(BEGIN), '-');
        if (end && str_starts(end, END))
            strs_addf(certificates, "%.*s" END "\n", (int)(end - at), at);
    }
    return certificates->count || err_set(err, "%s holds no PEM certificate", path);
}

bool ca_certificates(const struct settings *settings, struct buf *pem, struct err *err)
{
    const char *path = setting(settings, SET_CA_FILE);
    OWNED_STRS struct strs certificates = {0};
    if (*path && !read_certificates(path, &certificates, err)) {
        err->kind = ERR_USAGE;
        err_hint(err, "Name a PEM file. For DER, convert with: openssl x509 -inform der -in FILE");
        return err_context(err, "%s", setting_rows[SET_CA_FILE].name);
    }
    for (size_t i = 0; i < certificates.count; i++)
        buf_add(pem, certificates.items[i]);
    return true;
}

bool ca_host_certificates(const struct settings *settings, struct buf *pem, struct err *err)
{
    OWNED_STRS struct strs certificates = {0};
    if (settings->host_ca_file && !read_certificates(settings->host_ca_file, &certificates, err))
        return false;
    for (size_t i = 0; i < certificates.count; i++)
        if (!strstr(buf_str(pem), certificates.items[i]))
            buf_add(pem, certificates.items[i]);
    return true;
}
