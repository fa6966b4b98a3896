#include "gate/tls.h"

#include <openssl/core_names.h>
#include <openssl/param_build.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <sodium.h>
#include <string.h>

#define CURVE "P-256"

enum {
    DAY_S = 24 * 60 * 60,
    LEAF_DAYS = 30,
    LEAVES = 64,
    POINT_BYTES = 65,
    SERIAL_BYTES = 16,
    COMMON_NAME_MAX = 64,
};

struct leaf {
    char host[AUTHORITY_HOST_MAX + 1];
    X509 *certificate;
    int64_t made_s;
};

struct ca {
    struct digest seed;
    EVP_PKEY *key, *leaf_key;
    X509 *certificate;
    char *pem;
    struct leaf leaves[LEAVES];
    size_t issued;
};

static EVP_PKEY *key_from(const BIGNUM *scalar, const unsigned char *point)
{
    OSSL_PARAM_BLD *build = OSSL_PARAM_BLD_new();
    OSSL_PARAM *parameters = NULL;
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new_from_name(NULL, "EC", NULL);
    EVP_PKEY *key = NULL;
    if (build && OSSL_PARAM_BLD_push_utf8_string(build, OSSL_PKEY_PARAM_GROUP_NAME, CURVE, 0) &&
        OSSL_PARAM_BLD_push_BN(build, OSSL_PKEY_PARAM_PRIV_KEY, scalar) &&
        OSSL_PARAM_BLD_push_octet_string(build, OSSL_PKEY_PARAM_PUB_KEY, point, POINT_BYTES))
        parameters = OSSL_PARAM_BLD_to_param(build);
    if (parameters && context && EVP_PKEY_fromdata_init(context) > 0)
        (void)EVP_PKEY_fromdata(context, &key, EVP_PKEY_KEYPAIR, parameters);
    EVP_PKEY_CTX_free(context);
    OSSL_PARAM_free(parameters);
    OSSL_PARAM_BLD_free(build);
    return key;
}

static EVP_PKEY *derive_key(const unsigned char *seed)
{
    /* Twice the curve's size, so that the remainder has no bias. */
    unsigned char wide[64], point[POINT_BYTES];
    crypto_kdf_derive_from_key(wide, sizeof wide, 1, "gate-key", seed);
    EC_GROUP *group = EC_GROUP_new_by_curve_name(NID_X9_62_prime256v1);
    EC_POINT *public = group ? EC_POINT_new(group) : NULL;
    BN_CTX *scratch = BN_CTX_secure_new();
    BIGNUM *scalar = BN_secure_new();
    bool derived = public && scratch && scalar && BN_bin2bn(wide, sizeof wide, scalar) &&
                   BN_nnmod(scalar, scalar, EC_GROUP_get0_order(group), scratch) &&
                   EC_POINT_mul(group, public, scalar, NULL, NULL, scratch) &&
                   EC_POINT_point2oct(group, public, POINT_CONVERSION_UNCOMPRESSED, point,
                                      sizeof point, scratch) == sizeof point;
    EVP_PKEY *key = derived ? key_from(scalar, point) : NULL;
    mem_wipe(wide, sizeof wide);
    BN_clear_free(scalar);
    BN_CTX_free(scratch);
    EC_POINT_free(public);
    EC_GROUP_free(group);
    return key;
}

static bool add_name_part(X509_NAME *name, const char *part, const char *text)
{
    return X509_NAME_add_entry_by_txt(name, part, MBSTRING_ASC, (const unsigned char *)text, -1, -1,
                                      0);
}

static bool describe(X509 *certificate, const char *common_name, EVP_PKEY *key,
                     unsigned char serial[SERIAL_BYTES])
{
    serial[0] = (serial[0] & 0x3f) | 0x40; /* positive, with no leading zero */
    X509_NAME *name = X509_NAME_new();
    bool described =
        certificate && name && X509_set_version(certificate, X509_VERSION_3) &&
        ASN1_STRING_set(X509_get_serialNumber(certificate), serial, SERIAL_BYTES) &&
        add_name_part(name, "O", "sandbox") &&
        (strlen(common_name) > COMMON_NAME_MAX || add_name_part(name, "CN", common_name)) &&
        X509_set_subject_name(certificate, name) && X509_set_pubkey(certificate, key);
    X509_NAME_free(name);
    return described;
}

static bool extend(X509 *certificate, X509 *parent, int id, const char *value)
{
    X509V3_CTX context = {0};
    X509V3_set_ctx(&context, parent, certificate, NULL, NULL, 0);
    X509_EXTENSION *extension = X509V3_EXT_nconf_nid(NULL, &context, id, value);
    bool added = extension && X509_add_ext(certificate, extension, -1);
    X509_EXTENSION_free(extension);
    return added;
}

/* Strict verifiers want both key identifiers. */
static bool sign(const struct ca *ca, X509 *certificate)
{
    X509 *parent = ca->certificate;
    return X509_set_issuer_name(certificate, X509_get_subject_name(parent)) &&
           extend(certificate, parent, NID_subject_key_identifier, "hash") &&
           (certificate == parent ||
            extend(certificate, parent, NID_authority_key_identifier, "keyid:always")) &&
           X509_sign(certificate, ca->key, EVP_sha256()) > 0;
}

static bool make_root(struct ca *ca, const unsigned char *seed)
{
    unsigned char serial[SERIAL_BYTES];
    crypto_kdf_derive_from_key(serial, sizeof serial, 1, "gatename", seed);
    OWNED char *name = str_fmt("sandbox gate %.16s", digest_bytes(serial, sizeof serial).hex);
    X509 *root = ca->certificate = X509_new();
    return describe(root, name, ca->key, serial) &&
           ASN1_TIME_set_string_X509(X509_getm_notBefore(root), "20200101000000Z") &&
           ASN1_TIME_set_string_X509(X509_getm_notAfter(root), "20991231235959Z") &&
           extend(root, root, NID_basic_constraints, "critical,CA:TRUE,pathlen:0") &&
           extend(root, root, NID_key_usage, "critical,keyCertSign,cRLSign") && sign(ca, root);
}

static char *to_pem(const X509 *certificate)
{
    BIO *memory = BIO_new(BIO_s_mem());
    char *bytes = NULL;
    long length =
        memory && PEM_write_bio_X509(memory, certificate) ? BIO_get_mem_data(memory, &bytes) : 0;
    char *pem = length > 0 ? str_ndup(bytes, (size_t)length) : NULL;
    BIO_free(memory);
    return pem;
}

struct ca *ca_new(const unsigned char seed[GATE_SEED_BYTES], struct err *err)
{
    struct ca *ca = mem_alloc(sizeof *ca);
    ca->seed = digest_bytes(seed, GATE_SEED_BYTES);
    ca->key = derive_key(seed);
    if (ca->key && make_root(ca, seed))
        ca->pem = to_pem(ca->certificate);
    if (ca->pem)
        return ca;
    ca_free(ca);
    err_set(err, "the image's OpenSSL cannot make a " CURVE " certificate authority");
    return NULL;
}

void ca_free(struct ca *ca)
{
    if (!ca)
        return;
    for (size_t i = 0; i < LEAVES; i++)
        X509_free(ca->leaves[i].certificate);
    X509_free(ca->certificate);
    EVP_PKEY_free(ca->key);
    EVP_PKEY_free(ca->leaf_key);
    free(ca->pem);
    free(ca);
}

bool ca_has_seed(const struct ca *ca, const unsigned char seed[GATE_SEED_BYTES])
{
    return ca && str_eq(ca->seed.hex, digest_bytes(seed, GATE_SEED_BYTES).hex);
}

const char *ca_pem(const struct ca *ca)
{
    return ca->pem;
}

static X509 *make_leaf(const struct ca *ca, const struct authority *host)
{
    unsigned char serial[SERIAL_BYTES];
    randombytes_buf(serial, sizeof serial);
    OWNED char *name = str_fmt("%s:%s", host->is_address ? "IP" : "DNS", host->host);
    X509 *leaf = X509_new(), *root = ca->certificate;
    if (describe(leaf, host->host, ca->leaf_key, serial) &&
        X509_time_adj_ex(X509_getm_notBefore(leaf), -1, 0, NULL) &&
        X509_time_adj_ex(X509_getm_notAfter(leaf), LEAF_DAYS, 0, NULL) &&
        extend(leaf, root, NID_basic_constraints, "critical,CA:FALSE") &&
        extend(leaf, root, NID_key_usage, "critical,digitalSignature") &&
        extend(leaf, root, NID_ext_key_usage, "serverAuth") &&
        extend(leaf, root, NID_subject_alt_name, name) && sign(ca, leaf))
        return leaf;
    X509_free(leaf);
    return NULL;
}

static X509 *leaf_for(struct ca *ca, const struct authority *host)
{
    int64_t now = clock_wall_s();
    for (const struct leaf *leaf = ca->leaves; leaf < ca->leaves + LEAVES; leaf++)
        if (leaf->certificate && str_eq(leaf->host, host->host) &&
            llabs(now - leaf->made_s) < DAY_S)
            return leaf->certificate;
    struct leaf *oldest = &ca->leaves[ca->issued++ % LEAVES];
    X509_free(oldest->certificate);
    *oldest = (struct leaf){.certificate = make_leaf(ca, host), .made_s = now};
    memcpy(oldest->host, host->host, sizeof oldest->host);
    return oldest->certificate;
}

/* Gives tls a key and a certificate for the host. */
static bool ca_issue_certificate(struct ca *ca, const struct authority *host, SSL *tls)
{
    if (!ca->leaf_key)
        ca->leaf_key = EVP_EC_gen(CURVE);
    X509 *leaf = ca->leaf_key ? leaf_for(ca, host) : NULL;
    return leaf && SSL_use_cert_and_key(tls, leaf, ca->leaf_key, NULL, 1) == 1;
}

/* TLS contexts. */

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
    if (!contexts->downstream) {
        contexts->downstream = new_context(TLS_server_method());
        if (!contexts->downstream)
            return NULL;
        SSL_CTX_set_tlsext_servername_callback(contexts->downstream, check_name);
        SSL_CTX_set_alpn_select_cb(contexts->downstream, choose_protocol, NULL);
    }
    SSL *tls = SSL_new(contexts->downstream);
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
    SSL_CTX_free(contexts->upstream);
    contexts->upstream = NULL;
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

static SSL_CTX *new_upstream(const char *certificates)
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
    if (!contexts->upstream)
        contexts->upstream = new_upstream(contexts->certificates);
    SSL *tls = contexts->upstream ? SSL_new(contexts->upstream) : NULL;
    if (!tls || !expect_name(tls, *target)) {
        SSL_free(tls);
        return NULL;
    }
    SSL_set_connect_state(tls);
    return tls;
}

void tls_contexts_free(struct tls_contexts *contexts)
{
    SSL_CTX_free(contexts->downstream);
    SSL_CTX_free(contexts->upstream);
    free(contexts->certificates);
    *contexts = (struct tls_contexts){0};
}
