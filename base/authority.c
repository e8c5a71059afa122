/* OpenSSL reads the text, and writes the certificate out again. */
#include "base/authority.h"

#include <limits.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "base/assert.h"
#include "base/macros.h"

/* Without this, OpenSSL would ask at the terminal. */
static char no_passphrase[] = "";

static const char *describe(X509 *certificate, struct arena *arena, struct authority *authority)
{
    if (X509_check_ca(certificate) == 0) {
        return "is not the certificate of an authority";
    }
    uint8_t *key = NULL;
    int key_size = X509_get0_pubkey(certificate) != NULL
                       ? i2d_X509_PUBKEY(X509_get_X509_PUBKEY(certificate), &key)
                       : 0;
    if (key_size <= 0) {
        return "has a damaged key";
    }
    SHA256(key, (size_t)key_size, authority->key_hash);
    OPENSSL_free(key);

    BIO *written = BIO_new(BIO_s_mem());
    ASSERT(written != NULL && PEM_write_bio_X509(written, certificate) == 1);
    char *pem = NULL;
    size_t size = (size_t)BIO_get_mem_data(written, &pem);
    authority->pem = ARENA_ARRAY(arena, char, size + 1);
    slice_copy_to(slice_make(pem, size), authority->pem);
    BIO_free(written);
    return NULL;
}

const char *authority_read(struct slice text, struct arena *arena, struct authority *authority)
{
    if (text.size == 0) {
        return "is empty";
    }
    BIO *source = BIO_new_mem_buf(text.data, (int)MIN(text.size, INT_MAX));
    ASSERT(source != NULL);
    X509 *first = PEM_read_bio_X509(source, NULL, NULL, no_passphrase);
    X509 *second = first != NULL ? PEM_read_bio_X509(source, NULL, NULL, no_passphrase) : NULL;
    const char *problem = "is no certificate in PEM form, or is damaged";
    if (second != NULL) {
        problem = "holds several certificates; give only the one that signs the clients'";
    } else if (first != NULL) {
        problem = describe(first, arena, authority);
    }
    X509_free(first);
    X509_free(second);
    BIO_free(source);
    ERR_clear_error();
    return problem;
}
