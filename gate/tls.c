#include "gate/tls.h"

#include "base/strs.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <string.h>

static const unsigned char protocols[] = "\x08http/1.1";

static SSL_CTX *new_context(const SSL_METHOD *method)
{
    SSL_CTX *context = SSL_CTX_new(method);
    if (!context)
        return NULL;
    SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
    /* With no resumption, every connection has its names checked in full. */
    SSL_CTX_set_options(context,
                        SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION | SSL_OP_CLEANSE_PLAINTEXT);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                  SSL_MODE_RELEASE_BUFFERS);
    return context;
}

/* A client names no address in its hello. A wrong name is remembered by forgetting the target. */
static int check_name(SSL *tls, int *alert, void *unused)
{
    (void)unused;
    const struct authority *target = SSL_get_app_data(tls);
    const char *text = SSL_get_servername(tls, TLSEXT_NAMETYPE_host_name);
    struct authority name;
    if (target && (text ? authority_parse(text, strlen(text), target->port, &name) &&
                              authority_equal(&name, target)
                        : target->is_address))
        return SSL_TLSEXT_ERR_OK;
    SSL_set_app_data(tls, NULL);
    *alert = SSL_AD_UNRECOGNIZED_NAME;
    return SSL_TLSEXT_ERR_ALERT_FATAL;
}

bool tls_name_was_wrong(const SSL *toward_client)
{
    return !SSL_get_app_data(toward_client);
}

static int choose_protocol(SSL *tls, const unsigned char **chosen, unsigned char *length,
                           const unsigned char *offered, unsigned offered_length, void *unused)
{
    (void)tls, (void)unused;
    unsigned char *match = NULL;
    if (SSL_select_next_proto(&match, length, protocols, sizeof protocols - 1, offered,
                              offered_length) != OPENSSL_NPN_NEGOTIATED)
        return SSL_TLSEXT_ERR_NOACK;
    *chosen = match;
    return SSL_TLSEXT_ERR_OK;
}

SSL *tls_for_client(struct tls_contexts *contexts, struct ca *ca, struct authority *target)
{
    if (!contexts->inward) {
        contexts->inward = new_context(TLS_server_method());
        if (!contexts->inward)
            return NULL;
        SSL_CTX_set_tlsext_servername_callback(contexts->inward, check_name);
        SSL_CTX_set_alpn_select_cb(contexts->inward, choose_protocol, NULL);
    }
    SSL *tls = SSL_new(contexts->inward);
    if (!tls || !SSL_set_app_data(tls, target) || !ca_issue_certificate(ca, target, tls)) {
        SSL_free(tls);
        return NULL;
    }
    SSL_set_accept_state(tls);
    return tls;
}

void tls_trust(struct tls_contexts *contexts, const char *certificates)
{
    if (str_eq(contexts->certificates, certificates))
        return;
    SSL_CTX_free(contexts->outward);
    contexts->outward = NULL;
    free(contexts->certificates);
    contexts->certificates = str_dup(certificates);
}

static bool load_certificates(SSL_CTX *context, const char *pem)
{
    BIO *source = BIO_new_mem_buf(pem, -1);
    STACK_OF(X509_INFO) *all = source ? PEM_X509_INFO_read_bio(source, NULL, NULL, NULL) : NULL;
    bool ok = all != NULL;
    for (int i = 0; ok && i < sk_X509_INFO_num(all); i++) {
        X509 *certificate = sk_X509_INFO_value(all, i)->x509;
        ok = !certificate || X509_STORE_add_cert(SSL_CTX_get_cert_store(context), certificate);
    }
    sk_X509_INFO_pop_free(all, X509_INFO_free);
    BIO_free(source);
    return ok;
}

static SSL_CTX *new_outward(const char *certificates)
{
    SSL_CTX *context = new_context(TLS_client_method());
    if (!context || !load_certificates(context, certificates) ||
        SSL_CTX_set_alpn_protos(context, protocols, sizeof protocols - 1) != 0) {
        SSL_CTX_free(context);
        return NULL;
    }
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    /* As in curl: a company often hands out its intermediate certificate alone. */
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(context), X509_V_FLAG_PARTIAL_CHAIN);
    return context;
}

static bool expect_name(SSL *tls, struct authority target)
{
    X509_VERIFY_PARAM *checks = SSL_get0_param(tls);
    if (target.is_address)
        return X509_VERIFY_PARAM_set1_ip_asc(checks, target.host);
    X509_VERIFY_PARAM_set_hostflags(checks, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return X509_VERIFY_PARAM_set1_host(checks, target.host, 0) &&
           SSL_set_tlsext_host_name(tls, target.host);
}

SSL *tls_for_server(struct tls_contexts *contexts, const struct authority *target)
{
    if (!contexts->outward)
        contexts->outward = new_outward(contexts->certificates);
    SSL *tls = contexts->outward ? SSL_new(contexts->outward) : NULL;
    if (!tls || !expect_name(tls, *target)) {
        SSL_free(tls);
        return NULL;
    }
    SSL_set_connect_state(tls);
    return tls;
}

void tls_contexts_free(struct tls_contexts *contexts)
{
    SSL_CTX_free(contexts->inward);
    SSL_CTX_free(contexts->outward);
    free(contexts->certificates);
    *contexts = (struct tls_contexts){0};
}
