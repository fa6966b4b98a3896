/* The CAs that the user has added. Only certificates are taken from a file: such files often hold a
 * key too, and these go into the image. */
#pragma once

#include "config/settings.h"

#include "base/buf.h"

/* Adds those of SANDBOX_CA_FILE, if that is set. */
bool ca_certificates(const struct settings *settings, struct buf *pem, struct err *err);
/* Adds those of the host's SSL_CERT_FILE that pem lacks. */
bool ca_host_certificates(const struct settings *settings, struct buf *pem, struct err *err);
