/* On OpenSSL, which fails to sign only for want of memory. */
#include "base/ed25519.h"

#include <openssl/err.h>
#include <openssl/evp.h>

#include "base/alloc.h"
#include "base/assert.h"

struct ed25519_signer {
    EVP_PKEY *key;
    uint8_t public_key[ED25519_KEY_BYTES];
};

struct ed25519_signer *ed25519_signer_create(const uint8_t *private_key)
{
    struct ed25519_signer *signer = ALLOC(struct ed25519_signer);
    signer->key =
        EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, private_key, ED25519_KEY_BYTES);
    size_t size = sizeof signer->public_key;
    bool made = signer->key != NULL &&
                EVP_PKEY_get_raw_public_key(signer->key, signer->public_key, &size) == 1;
    ASSERT(made);
    return signer;
}

void ed25519_signer_destroy(struct ed25519_signer *signer)
{
    EVP_PKEY_free(signer->key);
    free(signer);
}

struct slice ed25519_get_public_key(const struct ed25519_signer *signer)
{
    return slice_make(signer->public_key, sizeof signer->public_key);
}

void ed25519_sign(const struct ed25519_signer *signer, struct slice message,
                  uint8_t signature[ED25519_SIGNATURE_BYTES])
{
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    size_t size = ED25519_SIGNATURE_BYTES;
    bool is_signed = EVP_DigestSignInit(context, NULL, NULL, NULL, signer->key) == 1 &&
                     EVP_DigestSign(context, signature, &size, message.data, message.size) == 1;
    ASSERT(is_signed);
    EVP_MD_CTX_free(context);
}

bool ed25519_verify(struct slice public_key, struct slice message, struct slice signature)
{
    if (public_key.size != ED25519_KEY_BYTES || signature.size != ED25519_SIGNATURE_BYTES) {
        return false;
    }
    EVP_PKEY *key =
        EVP_PKEY_new_raw_public_key(EVP_PKEY_ED25519, NULL, public_key.data, public_key.size);
    EVP_MD_CTX *context = EVP_MD_CTX_new();
    bool holds =
        key != NULL && EVP_DigestVerifyInit(context, NULL, NULL, NULL, key) == 1 &&
        EVP_DigestVerify(context, signature.data, signature.size, message.data, message.size) == 1;
    EVP_MD_CTX_free(context);
    EVP_PKEY_free(key);
    /* TLS on this thread would take a leftover error for its own. */
    ERR_clear_error();
    return holds;
}
