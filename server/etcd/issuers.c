/* Parsing thousands of authorities would hold the loop up for a second. So they stay bytes, which
 * are searched for the key id or the name that a certificate gives, and only a hit is parsed. */
#include "server/etcd/issuers.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "base/assert.h"
#include "base/containers.h"

/* As for TLS: no SHA-1, and no RSA key below 2,048 bits. */
enum { SECURITY_LEVEL = 2 };

struct issuer {
    struct slice der;
    uint8_t key_hash[SHA256_BYTES];
    UT_hash_handle hh;
};

static void add_issuer(struct etcd_issuers *issuers, const StoredCertificate *selector)
{
    BIO *text = BIO_new_mem_buf(selector->issuer, -1);
    ASSERT(text != NULL);
    char *label = NULL;
    char *headers = NULL;
    uint8_t *der = NULL;
    long size = 0;
    if (PEM_read_bio(text, &label, &headers, &der, &size) == 1) {
        struct issuer *issuer = NULL;
        HASH_FIND(hh, issuers->all, der, (unsigned)size, issuer);
        if (issuer == NULL) {
            issuer = ARENA_NEW(&issuers->arena, struct issuer);
            issuer->der = arena_copy(&issuers->arena, slice_make(der, (size_t)size));
            memcpy(issuer->key_hash, selector->issuer_hash.data, SHA256_BYTES);
            HASH_ADD_KEYPTR(hh, issuers->all, issuer->der.data, (unsigned)size, issuer);
        }
    }
    OPENSSL_free(label);
    OPENSSL_free(headers);
    OPENSSL_free(der);
    BIO_free(text);
}

static void follow_directory(struct etcd_issuers *issuers, const struct directory *directory)
{
    if (issuers->selector_digest == directory_get_selector_digest(directory)) {
        return;
    }
    etcd_issuers_free(issuers);
    issuers->selector_digest = directory_get_selector_digest(directory);
    for (const struct directory_keyspace *keyspace = directory_next_keyspace(directory, "");
         keyspace != NULL; keyspace = directory_next_keyspace(directory, keyspace->name)) {
        const StoredSelectors *selectors = keyspace->selectors;
        for (size_t i = 0; selectors != NULL && i < selectors->n_certificates; i++) {
            add_issuer(issuers, selectors->certificates[i]);
        }
    }
}

static X509 *parse(struct slice der)
{
    return d2i_X509(NULL, &der.data, (long)der.size);
}

/* NULL if the certificate may be used by a client now. */
static const char *find_problem(X509 *certificate, X509 *authority)
{
    STACK_OF(X509) *trusted = sk_X509_new_null();
    X509_STORE_CTX *verification = X509_STORE_CTX_new();
    ASSERT(trusted != NULL && sk_X509_push(trusted, authority) > 0 && verification != NULL &&
           X509_STORE_CTX_init(verification, NULL, certificate, NULL) == 1);
    X509_STORE_CTX_set0_trusted_stack(verification, trusted);
    /* An intermediate is trusted without its root. */
    X509_STORE_CTX_set_flags(verification, X509_V_FLAG_PARTIAL_CHAIN);
    X509_STORE_CTX_set_purpose(verification, X509_PURPOSE_SSL_CLIENT);
    X509_VERIFY_PARAM_set_auth_level(X509_STORE_CTX_get0_param(verification), SECURITY_LEVEL);
    const char *problem =
        X509_verify_cert(verification) == 1
            ? NULL
            : X509_verify_cert_error_string(X509_STORE_CTX_get_error(verification));
    X509_STORE_CTX_free(verification);
    sk_X509_free(trusted);
    return problem;
}

static bool is_settled(const struct etcd_issuer *found)
{
    return found->is_known && found->problem == NULL;
}

/* It goes on after a problem, since another keyspace may have the same authority renewed. */
static void try_those_with(const struct etcd_issuers *issuers, struct slice clue, X509 *certificate,
                           struct etcd_issuer *found)
{
    size_t tried_count = 0;
    for (const struct issuer *issuer = issuers->all;
         issuer != NULL && !is_settled(found) && tried_count < ETCD_ISSUERS_MAX_TRIED;
         issuer = issuer->hh.next) {
        if (memmem(issuer->der.data, issuer->der.size, clue.data, clue.size) == NULL) {
            continue;
        }
        tried_count++;
        X509 *authority = parse(issuer->der);
        if (authority != NULL && X509_verify(certificate, X509_get0_pubkey(authority)) == 1) {
            found->is_known = true;
            found->problem = find_problem(certificate, authority);
            memcpy(found->key_hash, issuer->key_hash, SHA256_BYTES);
        }
        X509_free(authority);
    }
}

struct etcd_issuer etcd_issuers_find(struct etcd_issuers *issuers,
                                     const struct directory *directory, struct slice certificate)
{
    follow_directory(issuers, directory);
    struct etcd_issuer found = {0};
    X509 *parsed = issuers->all != NULL ? parse(certificate) : NULL;
    const ASN1_OCTET_STRING *key_id = parsed != NULL ? X509_get0_authority_key_id(parsed) : NULL;
    if (key_id != NULL && ASN1_STRING_length(key_id) > 0) {
        try_those_with(
            issuers, slice_make(ASN1_STRING_get0_data(key_id), (size_t)ASN1_STRING_length(key_id)),
            parsed, &found);
    }
    struct slice name;
    if (parsed != NULL &&
        X509_NAME_get0_der(X509_get_issuer_name(parsed), &name.data, &name.size) == 1) {
        try_those_with(issuers, name, parsed, &found);
    }
    X509_free(parsed);
    ERR_clear_error();
    return found;
}

void etcd_issuers_free(struct etcd_issuers *issuers)
{
    HASH_CLEAR(hh, issuers->all);
    arena_free(&issuers->arena);
    *issuers = (struct etcd_issuers){0};
}
