/* Reads the slot from a certificate, and makes the one that a node signs itself. */
#include "server/peers/certificate.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "base/alloc.h"
#include "base/assert.h"
#include "server/runtime/system.h"

const char *certificate_read(const struct rpc_certificate *certificate, struct peer_facts *facts)
{
    if (certificate == NULL) {
        return "there is no certificate";
    }
    struct slice prefix = slice_from_text(CERTIFICATE_URI_PREFIX);
    const char *slot = NULL;
    for (size_t i = 0; i < certificate->uri_count; i++) {
        if (!slice_starts_with(slice_from_text(certificate->uris[i]), prefix)) {
            continue;
        }
        if (slot != NULL) {
            return "the certificate names more than one node";
        }
        slot = certificate->uris[i] + prefix.size;
    }
    if (slot == NULL) {
        return "the certificate has no URI " CERTIFICATE_URI_PREFIX "NAME";
    }
    size_t size = strspn(slot, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-");
    if (size == 0 || size > LIMIT_NAME_BYTES || slot[size] != '\0') {
        return "the certificate's URI does not end in a node's name";
    }
    *facts = (struct peer_facts){0};
    memcpy(facts->slot, slot, size);
    memcpy(facts->pin.bytes, certificate->key_hash, PIN_BYTES);
    return NULL;
}

static X509 *sign(EVP_PKEY *key, const char *slot)
{
    X509 *certificate = X509_new();
    ASSERT(certificate != NULL);
    X509_NAME *name = X509_get_subject_name(certificate);
    char *uri = alloc_format("URI:" CERTIFICATE_URI_PREFIX "%s", slot);
    X509_EXTENSION *extension = X509V3_EXT_conf_nid(NULL, NULL, NID_subject_alt_name, uri);
    ASSERT(extension != NULL && X509_add_ext(certificate, extension, -1) == 1);
    ASSERT(X509_set_version(certificate, X509_VERSION_3) == 1);
    ASSERT(ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), system_draw_u64() | 1) == 1);
    ASSERT(X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, (const uint8_t *)"Flotilla node",
                                      -1, -1, 0) == 1);
    ASSERT(X509_set_issuer_name(certificate, name) == 1);
    ASSERT(X509_gmtime_adj(X509_getm_notBefore(certificate), 0) != NULL);
    /* RFC 5280's date for "never": only the pin counts. */
    ASSERT(ASN1_TIME_set_string(X509_getm_notAfter(certificate), "99991231235959Z") == 1);
    ASSERT(X509_set_pubkey(certificate, key) == 1 && X509_sign(certificate, key, EVP_sha256()) > 0);
    X509_EXTENSION_free(extension);
    free(uri);
    return certificate;
}

void certificate_make(const char *slot, struct buffer *text)
{
    EVP_PKEY *key = EVP_EC_gen("P-256");
    BIO *bio = BIO_new(BIO_s_mem());
    ASSERT(key != NULL && bio != NULL);
    X509 *certificate = sign(key, slot);
    ASSERT(PEM_write_bio_PrivateKey(bio, key, NULL, NULL, 0, NULL, NULL) == 1 &&
           PEM_write_bio_X509(bio, certificate) == 1);
    char *bytes = NULL;
    long size = BIO_get_mem_data(bio, &bytes);
    buffer_append(text, slice_make(bytes, (size_t)size));
    X509_free(certificate);
    BIO_free(bio);
    EVP_PKEY_free(key);
}
