/* OpenSSL reads the PEM, once the text is as it was before an editor or a mail had it. */
#include "server/cli/witness_key.h"

#include <openssl/pem.h>
#include <unistd.h>

#include "base/assert.h"
#include "base/buffer.h"
#include "server/cli/input.h"
#include "server/cli/new_file.h"
#include "server/cli/script.h"

enum { MAX_FILE_BYTES = 64 * 1024 };

static struct slice get_public_key(const EVP_PKEY *key, struct arena *arena)
{
    size_t size = ED25519_KEY_BYTES;
    uint8_t *bytes = arena_bytes(arena, size);
    bool is_read = EVP_PKEY_get_raw_public_key(key, bytes, &size) == 1;
    ASSERT(is_read);
    return slice_make(bytes, size);
}

static bool write_pem(struct cli *cli, const EVP_PKEY *key, bool is_private, const char *path)
{
    BIO *pem = BIO_new(BIO_s_secmem());
    int encoded = is_private ? PEM_write_bio_PrivateKey(pem, key, NULL, NULL, 0, NULL, NULL)
                             : PEM_write_bio_PUBKEY(pem, key);
    ASSERT(encoded == 1);
    char *text = NULL;
    size_t size = (size_t)BIO_get_mem_data(pem, &text);
    bool ok = new_file_write(cli, path, is_private ? 0600 : 0644, slice_make(text, size));
    BIO_free(pem);
    return ok;
}

bool witness_key_make(struct cli *cli, const char *private_path, const char *public_path,
                      struct slice *public_key)
{
    EVP_PKEY *key = EVP_PKEY_Q_keygen(NULL, NULL, "ED25519");
    ASSERT(key != NULL);
    *public_key = get_public_key(key, &cli->arena);
    bool ok = write_pem(cli, key, true, private_path);
    if (ok && !write_pem(cli, key, false, public_path)) {
        unlink(private_path);
        ok = false;
    }
    EVP_PKEY_free(key);
    return ok;
}

/* As UTF-8 with plain line ends, and without indents and empty lines. NULL after a failure. */
static const char *read_text(struct cli *cli, const char *path)
{
    struct slice bytes;
    if (!input_read_file(cli, path, MAX_FILE_BYTES, &bytes)) {
        return NULL;
    }
    struct script script;
    struct script_line line;
    struct status status = {0};
    struct buffer text = {0};
    bool is_open = script_open(&script, bytes, &cli->arena, &status);
    while (is_open && script_take_line(&script, &line, &status)) {
        for (size_t i = 0; i < line.word_count; i++) {
            buffer_append(&text, line.words[i]);
            buffer_append_u8(&text, i + 1 < line.word_count ? ' ' : '\n');
        }
    }
    buffer_append_u8(&text, '\0');
    const char *copy = arena_string(&cli->arena, (const char *)text.data);
    buffer_free(&text);
    if (!status_is_ok(&status)) {
        failure_set(&cli->failure, "INVALID_ARGUMENT", "%s is no PEM file: %s", path,
                    status.message);
        return NULL;
    }
    return copy;
}

static EVP_PKEY *read_key(struct cli *cli, const char *path, bool is_private)
{
    const char *text = read_text(cli, path);
    if (text == NULL) {
        return NULL;
    }
    if (strstr(text, is_private ? "PRIVATE KEY-----" : "PUBLIC KEY-----") == NULL) {
        failure_set(&cli->failure, "INVALID_ARGUMENT", "%s holds no %s", path,
                    is_private ? "private key in PEM; name the file that `witness keygen` was given"
                               : "public key in PEM; name the .pub file of `witness keygen`");
        return NULL;
    }
    BIO *pem = BIO_new_mem_buf(text, -1);
    EVP_PKEY *key = is_private ? PEM_read_bio_PrivateKey(pem, NULL, NULL, NULL)
                               : PEM_read_bio_PUBKEY(pem, NULL, NULL, NULL);
    BIO_free(pem);
    if (key == NULL) {
        failure_set(&cli->failure, "INVALID_ARGUMENT", "the key in %s is damaged%s", path,
                    strstr(text, "ENCRYPTED") != NULL ? ", or the passphrase is wrong"
                                                      : ", or in a form that is not OpenSSL's");
    } else if (!EVP_PKEY_is_a(key, "ED25519")) {
        failure_set(&cli->failure, "INVALID_ARGUMENT", "the key in %s is for %s, not Ed25519", path,
                    EVP_PKEY_get0_type_name(key));
        EVP_PKEY_free(key);
        return NULL;
    }
    return key;
}

bool witness_key_read_public(struct cli *cli, const char *path, struct slice *public_key)
{
    EVP_PKEY *key = read_key(cli, path, false);
    if (key == NULL) {
        return false;
    }
    *public_key = get_public_key(key, &cli->arena);
    EVP_PKEY_free(key);
    return true;
}

struct ed25519_signer *witness_key_read_private(struct cli *cli, const char *path)
{
    EVP_PKEY *key = read_key(cli, path, true);
    if (key == NULL) {
        return NULL;
    }
    uint8_t bytes[ED25519_KEY_BYTES];
    size_t size = sizeof bytes;
    bool is_read = EVP_PKEY_get_raw_private_key(key, bytes, &size) == 1;
    ASSERT(is_read);
    EVP_PKEY_free(key);
    struct ed25519_signer *signer = ed25519_signer_create(bytes);
    OPENSSL_cleanse(bytes, sizeof bytes);
    return signer;
}
