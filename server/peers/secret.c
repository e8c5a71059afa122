/* A key is the SHA-256 of a secret's text. */
#include "server/peers/secret.h"

#include <ctype.h>
#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <stdio.h>
#include <unistd.h>

#include "base/assert.h"
#include "base/buffer.h"
#include "base/macros.h"
#include "rpc/tls.h"
#include "server/peers/key_file.h"
#include "server/runtime/system.h"

#define HOW_TO_MAKE_ONE "make one with `flotilla secret`"

static struct slice trim(struct slice text)
{
    while (text.size > 0 && isspace(text.data[0])) {
        text = slice_skip(text, 1);
    }
    while (text.size > 0 && isspace(text.data[text.size - 1])) {
        text.size--;
    }
    return text;
}

/* Trims each line, and ends it in LF. `bytes` has room for one more. */
static struct slice normalize(uint8_t *bytes, size_t size)
{
    struct slice byte_order_mark = slice_from_text("\xef\xbb\xbf");
    size_t start =
        slice_starts_with(slice_make(bytes, size), byte_order_mark) ? byte_order_mark.size : 0;
    size_t kept = 0;
    while (start < size) {
        size_t end = start;
        while (end < size && bytes[end] != '\r' && bytes[end] != '\n') {
            end++;
        }
        struct slice line = trim(slice_make(bytes + start, end - start));
        start = end + (end + 1 < size && bytes[end] == '\r' && bytes[end + 1] == '\n' ? 2 : 1);
        memmove(bytes + kept, line.data, line.size);
        kept += line.size;
        bytes[kept++] = '\n';
    }
    return trim(slice_make(bytes, kept));
}

/* As Windows PowerShell saves what is redirected. Random bytes may start with the mark alone. */
static bool is_utf16(const uint8_t *bytes, size_t size)
{
    return size >= 4 && ((bytes[0] == 0xff && bytes[1] == 0xfe && bytes[3] == 0) ||
                         (bytes[0] == 0xfe && bytes[1] == 0xff && bytes[2] == 0));
}

static struct slice take_paragraph(struct slice *text)
{
    const uint8_t *gap = memmem(text->data, text->size, "\n\n", 2);
    struct slice first = slice_make(text->data, gap ? (size_t)(gap - text->data) : text->size);
    *text = trim(slice_skip(*text, first.size));
    return trim(first);
}

static bool derive_keys(const char *path, struct slice text, struct secret *secret,
                        struct refusal *refusal)
{
    struct slice first = take_paragraph(&text);
    struct slice second = text.size > 0 ? take_paragraph(&text) : first;
    if (text.size > 0) {
        return refuse(refusal, EXIT_CODE_CONFIGURATION,
                      "%s holds more than two secrets: an empty line ends each", path);
    }
    if (MIN(first.size, second.size) < SECRET_MIN_BYTES) {
        return refuse(refusal, EXIT_CODE_CONFIGURATION,
                      "the secret in %s is too short: it needs %d bytes or more; " HOW_TO_MAKE_ONE,
                      path, SECRET_MIN_BYTES);
    }
    SHA256(first.data, first.size, secret->keys[0]);
    SHA256(second.data, second.size, secret->keys[1]);
    return true;
}

bool secret_load(const char *path, struct secret *secret, struct refusal *refusal)
{
    FILE *file = fopen(path, "rbe");
    if (file == NULL) {
        return refuse(refusal, EXIT_CODE_CONFIGURATION, "cannot open the secret file %s: %m", path);
    }
    uint8_t bytes[SECRET_MAX_BYTES + 1];
    size_t size = fread(bytes, 1, sizeof bytes, file);
    *secret = (struct secret){0};
    if (ferror(file)) {
        refuse(refusal, EXIT_CODE_CONFIGURATION, "cannot read the secret file %s: %m", path);
    } else if (size > SECRET_MAX_BYTES) {
        refuse(refusal, EXIT_CODE_CONFIGURATION,
               "the secret file %s is longer than %d bytes; " HOW_TO_MAKE_ONE, path,
               SECRET_MAX_BYTES);
    } else if (is_utf16(bytes, size)) {
        refuse(refusal, EXIT_CODE_CONFIGURATION, "the secret file %s is UTF-16; save it as UTF-8",
               path);
    } else {
        secret->present = derive_keys(path, normalize(bytes, size), secret, refusal);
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
    uint8_t random[SECRET_KEY_BYTES];
    unsigned char text[2 * sizeof random];
    system_fill_random(random, sizeof random);
    size_t size = (size_t)EVP_EncodeBlock(text, random, sizeof random);
    text[size] = '\n';
    return key_file_write(path, slice_make(text, size + 1), refusal);
}

struct slice secret_make_proof(const struct secret *secret, struct proof_scope scope,
                               struct secret_proof *proof)
{
    if (!secret->present) {
        return SLICE_EMPTY;
    }
    struct buffer input = {0};
    buffer_append_u8(&input, (uint8_t)scope.direction);
    buffer_append(&input, slice_make(scope.binding, RPC_TLS_HASH_BYTES));
    buffer_append(&input, slice_from_text(scope.path));
    for (size_t i = 0; i < SECRET_KEYS; i++) {
        ASSERT(HMAC(EVP_sha256(), secret->keys[i], SECRET_KEY_BYTES, input.data, input.size,
                    proof->codes[i], NULL) != NULL);
    }
    buffer_free(&input);
    return slice_make(proof->codes, sizeof proof->codes);
}

bool secret_verify_proof(const struct secret *secret, struct proof_scope scope, struct slice proof)
{
    struct secret_proof expected;
    if (proof.size != sizeof expected.codes ||
        secret_make_proof(secret, scope, &expected).size == 0) {
        return false;
    }
    bool holds = false;
    for (size_t ours = 0; ours < SECRET_KEYS; ours++) {
        for (size_t theirs = 0; theirs < SECRET_KEYS; theirs++) {
            holds |= CRYPTO_memcmp(expected.codes[ours], proof.data + theirs * SECRET_KEY_BYTES,
                                   SECRET_KEY_BYTES) == 0;
        }
    }
    return holds;
}
