#include "entrypoint/egress/ca_trust.h"

#include "base/fs.h"
#include "base/path.h"
#include "protocol/paths.h"

#include <string.h>

/* From here update-ca-certificates puts it back. Running that ourselves would take a second. */
#define KEPT "/usr/local/share/ca-certificates/sandbox-gate.crt"

enum {
    BUNDLE_MAX = 16 << 20
};

static bool publish(const char *path, const struct buf *content, struct err *err)
{
    OWNED char *parent = path_parent(path);
    OWNED_FD int folder = dir_make(parent, 0755, err);
    return folder >= 0 && file_publish(folder, path_name(path), content, 0644, err);
}

bool ca_trust_install(const char *certificate, struct err *err)
{
    struct err absent;
    OWNED_BUF struct buf before = BUF_CAPPED(BUNDLE_MAX);
    OWNED_BUF struct buf earlier = BUF_CAPPED(BUNDLE_MAX);
    OWNED_BUF struct buf after = {0};
    OWNED_BUF struct buf own = {0};
    (void)file_read(PATH_CA_BUNDLE, &before, &absent);
    (void)file_read(KEPT, &earlier, &absent);
    const char *bundle = buf_str(&before);
    if (strstr(bundle, certificate))
        return true;
    const char *old = earlier.len ? strstr(bundle, earlier.data) : NULL;
    buf_add(&own, certificate);
    buf_add(&after, certificate);
    buf_add_bytes(&after, bundle, old ? (size_t)(old - bundle) : before.len);
    buf_add(&after, old ? old + earlier.len : "");
    return (publish(PATH_CA_BUNDLE, &after, err) && publish(KEPT, &own, err)) ||
           err_context(err, "trusting the gate's certificate authority");
}
