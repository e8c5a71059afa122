/* The key is the SHA-256 of the file's text, and a proof is an HMAC-SHA-256 of
 *
 *   u8 purpose | sized nonce | content
 */
#include "server/peers/secret.h"

#include <ctype.h>
#include <errno.h>
#include <fcntl.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/assert.h"
#include "base/buffer.h"
#include "server/runtime/system.h"

#define HOW_TO_MAKE_ONE "make one with `head -c 32 /dev/urandom | base64`"

static struct slice normalize(uint8_t *bytes, size_t size)
{
    struct slice byte_order_mark = slice_from_text("\xef\xbb\xbf");
    size_t start =
        slice_starts_with(slice_make(bytes, size), byte_order_mark) ? byte_order_mark.size : 0;
    size_t kept = 0;
    for (size_t i = start; i < size; i++) {
        if (bytes[i] != '\r' && (kept > 0 || !isspace(bytes[i]))) {
            bytes[kept++] = bytes[i];
        }
    }
    while (kept > 0 && isspace(bytes[kept - 1])) {
        kept--;
    }
    return slice_make(bytes, kept);
}

bool secret_load(const char *path, struct secret *secret, struct refusal *refusal)
{
    FILE *file = fopen(path, "rbe");
    if (file == NULL) {
        return refuse(refusal, EXIT_CODE_CONFIGURATION, "cannot open the secret file %s: %m", path);
    }
    uint8_t bytes[SECRET_MAX_BYTES + 1];
    size_t size = fread(bytes, 1, sizeof bytes, file);
    struct slice text = normalize(bytes, size);
    *secret = (struct secret){0};
    if (ferror(file)) {
        refuse(refusal, EXIT_CODE_CONFIGURATION, "cannot read the secret file %s: %m", path);
    } else if (size > SECRET_MAX_BYTES) {
        refuse(refusal, EXIT_CODE_CONFIGURATION,
               "the secret file %s is longer than %d bytes; " HOW_TO_MAKE_ONE, path,
               SECRET_MAX_BYTES);
    } else if (text.size < SECRET_MIN_BYTES) {
        refuse(refusal, EXIT_CODE_CONFIGURATION,
               "the secret in %s is too short: it needs %d bytes or more; " HOW_TO_MAKE_ONE, path,
               SECRET_MIN_BYTES);
    } else {
        SHA256(text.data, text.size, secret->key);
        secret->present = true;
    }
    OPENSSL_cleanse(bytes, sizeof bytes);
    (void)fclose(file);
    return secret->present;
}

bool secret_create_file(const char *path, struct refusal *refusal)
{
    if (access(path, F_OK) == 0) {
        return true;
    }
    uint8_t random[SECRET_PROOF_BYTES];
    unsigned char text[2 * sizeof random];
    system_fill_random(random, sizeof random);
    EVP_EncodeBlock(text, random, sizeof random);

    char *draft = alloc_format("%s.new", path);
    int fd = open(draft, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    bool written =
        fd >= 0 && dprintf(fd, "%s\n", text) > 0 && fsync(fd) == 0 && rename(draft, path) == 0;
    if (!written) {
        refuse(refusal, EXIT_CODE_STORAGE, "cannot write the secret file %s: %m", path);
    }
    if (fd >= 0) {
        close(fd);
    }
    free(draft);
    return written;
}

struct proof secret_prove(const struct secret *secret, struct claim claim)
{
    ASSERT(secret->present);
    struct buffer input = {0};
    buffer_append_u8(&input, (uint8_t)claim.purpose);
    buffer_append_sized(&input, claim.nonce);
    buffer_append(&input, claim.content);
    struct proof proof;
    const uint8_t *result = HMAC(EVP_sha256(), secret->key, sizeof secret->key, input.data,
                                 input.size, proof.bytes, NULL);
    ASSERT(result != NULL);
    buffer_free(&input);
    return proof;
}

bool secret_check_proof(const struct secret *secret, struct claim claim, struct slice proof)
{
    if (!secret->present || proof.size != SECRET_PROOF_BYTES) {
        return false;
    }
    struct proof expected = secret_prove(secret, claim);
    return CRYPTO_memcmp(expected.bytes, proof.data, SECRET_PROOF_BYTES) == 0;
}
