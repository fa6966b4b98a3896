#include "gate/issuer.h"

#include "base/clock.h"
#include "base/digest.h"
#include "base/strs.h"

#include <openssl/core_names.h>
#include <openssl/param_build.h>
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

struct issuer {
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
static bool sign(const struct issuer *issuer, X509 *certificate)
{
    X509 *parent = issuer->certificate;
    return X509_set_issuer_name(certificate, X509_get_subject_name(parent)) &&
           extend(certificate, parent, NID_subject_key_identifier, "hash") &&
           (certificate == parent ||
            extend(certificate, parent, NID_authority_key_identifier, "keyid:always")) &&
           X509_sign(certificate, issuer->key, EVP_sha256()) > 0;
}

static bool make_root(struct issuer *issuer, const unsigned char *seed)
{
    unsigned char serial[SERIAL_BYTES];
    crypto_kdf_derive_from_key(serial, sizeof serial, 1, "gatename", seed);
    OWNED char *name = str_fmt("sandbox gate %.16s", digest_bytes(serial, sizeof serial).hex);
    X509 *root = issuer->certificate = X509_new();
    return describe(root, name, issuer->key, serial) &&
           ASN1_TIME_set_string_X509(X509_getm_notBefore(root), "20200101000000Z") &&
           ASN1_TIME_set_string_X509(X509_getm_notAfter(root), "20991231235959Z") &&
           extend(root, root, NID_basic_constraints, "critical,CA:TRUE,pathlen:0") &&
           extend(root, root, NID_key_usage, "critical,keyCertSign,cRLSign") && sign(issuer, root);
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

struct issuer *issuer_new(const unsigned char seed[GATE_SEED_BYTES], struct err *err)
{
    struct issuer *issuer = mem_alloc(sizeof *issuer);
    issuer->seed = digest_bytes(seed, GATE_SEED_BYTES);
    issuer->key = derive_key(seed);
    if (issuer->key && make_root(issuer, seed))
        issuer->pem = to_pem(issuer->certificate);
    if (issuer->pem)
        return issuer;
    issuer_free(issuer);
    err_set(err, "the image's OpenSSL cannot make a " CURVE " certificate authority");
    return NULL;
}

void issuer_free(struct issuer *issuer)
{
    if (!issuer)
        return;
    for (size_t i = 0; i < LEAVES; i++)
        X509_free(issuer->leaves[i].certificate);
    X509_free(issuer->certificate);
    EVP_PKEY_free(issuer->key);
    EVP_PKEY_free(issuer->leaf_key);
    free(issuer->pem);
    free(issuer);
}

bool issuer_has_seed(const struct issuer *issuer, const unsigned char seed[GATE_SEED_BYTES])
{
    return issuer && str_eq(issuer->seed.hex, digest_bytes(seed, GATE_SEED_BYTES).hex);
}

const char *issuer_pem(const struct issuer *issuer)
{
    return issuer->pem;
}

static X509 *make_leaf(const struct issuer *issuer, const struct authority *host)
{
    unsigned char serial[SERIAL_BYTES];
    randombytes_buf(serial, sizeof serial);
    OWNED char *name = str_fmt("%s:%s", host->is_address ? "IP" : "DNS", host->host);
    X509 *leaf = X509_new(), *root = issuer->certificate;
    if (describe(leaf, host->host, issuer->leaf_key, serial) &&
        X509_time_adj_ex(X509_getm_notBefore(leaf), -1, 0, NULL) &&
        X509_time_adj_ex(X509_getm_notAfter(leaf), LEAF_DAYS, 0, NULL) &&
        extend(leaf, root, NID_basic_constraints, "critical,CA:FALSE") &&
        extend(leaf, root, NID_key_usage, "critical,digitalSignature") &&
        extend(leaf, root, NID_ext_key_usage, "serverAuth") &&
        extend(leaf, root, NID_subject_alt_name, name) && sign(issuer, leaf))
        return leaf;
    X509_free(leaf);
    return NULL;
}

static X509 *leaf_for(struct issuer *issuer, const struct authority *host)
{
    int64_t now = clock_wall_s();
    for (const struct leaf *leaf = issuer->leaves; leaf < issuer->leaves + LEAVES; leaf++)
        if (leaf->certificate && str_eq(leaf->host, host->host) &&
            llabs(now - leaf->made_s) < DAY_S)
            return leaf->certificate;
    struct leaf *oldest = &issuer->leaves[issuer->issued++ % LEAVES];
    X509_free(oldest->certificate);
    *oldest = (struct leaf){.certificate = make_leaf(issuer, host), .made_s = now};
    memcpy(oldest->host, host->host, sizeof oldest->host);
    return oldest->certificate;
}

bool issuer_equip(struct issuer *issuer, const struct authority *host, SSL *tls)
{
    if (!issuer->leaf_key)
        issuer->leaf_key = EVP_EC_gen(CURVE);
    X509 *leaf = issuer->leaf_key ? leaf_for(issuer, host) : NULL;
    return leaf && SSL_use_cert_and_key(tls, leaf, issuer->leaf_key, NULL, 1) == 1;
}
