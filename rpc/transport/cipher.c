/* OpenSSL's own memory BIOs would copy every byte once more in each direction, so ours reads from
 * the socket's buffer and writes to the one that the socket is given. */
#include "rpc/transport/cipher.h"

#include <openssl/err.h>
#include <pthread.h>

#include "base/alloc.h"
#include "base/assert.h"
#include "base/macros.h"
#include "rpc/transport/credentials.h"

struct cipher {
    SSL *ssl;
    uint64_t generation;
    bool needs_protocol;
    struct slice input;
    struct buffer output;
    char *failure;
};

static int read_input(BIO *bio, char *bytes, size_t max_size, size_t *size)
{
    struct cipher *cipher = BIO_get_data(bio);
    *size = MIN(max_size, cipher->input.size);
    slice_copy_to(slice_make(cipher->input.data, *size), bytes);
    cipher->input = slice_skip(cipher->input, *size);
    BIO_clear_retry_flags(bio);
    if (*size == 0) {
        BIO_set_retry_read(bio);
    }
    return *size > 0;
}

static int write_output(BIO *bio, const char *bytes, size_t size, size_t *written)
{
    struct cipher *cipher = BIO_get_data(bio);
    buffer_append(&cipher->output, slice_make(bytes, size));
    *written = size;
    return 1;
}

static long control(BIO *bio, int command, long number, void *pointer)
{
    (void)bio;
    (void)number;
    (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

static BIO_METHOD *bio_method;

static void create_bio_method(void)
{
    bio_method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "rpc buffers");
    ASSERT(bio_method != NULL);
    BIO_meth_set_read_ex(bio_method, read_input);
    BIO_meth_set_write_ex(bio_method, write_output);
    BIO_meth_set_ctrl(bio_method, control);
}

struct cipher *rpc_cipher_create(struct rpc_tls *tls, const char *host_name)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_bio_method);
    struct cipher *cipher = ALLOC(struct cipher);
    cipher->ssl =
        rpc_credentials_make_ssl(tls, host_name, &cipher->generation, &cipher->needs_protocol);
    BIO *bio = BIO_new(bio_method);
    ASSERT(bio != NULL);
    BIO_set_data(bio, cipher);
    SSL_set_bio(cipher->ssl, bio, bio);
    /* A client speaks first. */
    rpc_cipher_shake_hands(cipher);
    return cipher;
}

void rpc_cipher_destroy(struct cipher *cipher)
{
    SSL_free(cipher->ssl);
    buffer_free(&cipher->output);
    free(cipher->failure);
    free(cipher);
}

void rpc_cipher_feed(struct cipher *cipher, struct slice bytes)
{
    cipher->input = bytes;
}

/* The thread's queue of errors must have been emptied before the call that gave `result`. */
static bool check(struct cipher *cipher, int result)
{
    int error = SSL_get_error(cipher->ssl, result);
    if (error == SSL_ERROR_NONE || error == SSL_ERROR_WANT_READ || cipher->failure != NULL) {
        return error == SSL_ERROR_NONE;
    }
    long verdict = SSL_get_verify_result(cipher->ssl);
    const char *reason = ERR_reason_error_string(ERR_peek_last_error());
    if (error == SSL_ERROR_ZERO_RETURN) {
        cipher->failure = alloc_string("the peer closed the connection");
    } else if (ERR_GET_REASON(ERR_peek_last_error()) == SSL_R_CERTIFICATE_VERIFY_FAILED) {
        cipher->failure = alloc_format("TLS failed: the peer's certificate is not trusted: %s",
                                       X509_verify_cert_error_string(verdict));
    } else {
        cipher->failure = alloc_format("TLS failed: %s", reason != NULL ? reason : "unknown cause");
    }
    return false;
}

bool rpc_cipher_shake_hands(struct cipher *cipher)
{
    ERR_clear_error();
    if (cipher->failure != NULL || !check(cipher, SSL_do_handshake(cipher->ssl))) {
        return false;
    }
    const uint8_t *protocol = NULL;
    unsigned size = 0;
    SSL_get0_alpn_selected(cipher->ssl, &protocol, &size);
    if (size == 0 && cipher->needs_protocol) {
        cipher->failure = alloc_string("TLS failed: the peer does not name h2 in ALPN");
    }
    return cipher->failure == NULL;
}

bool rpc_cipher_decrypt(struct cipher *cipher, struct slice *plain)
{
    static _Thread_local uint8_t bytes[SSL3_RT_MAX_PLAIN_LENGTH];
    /* A whole record fits, so OpenSSL holds nothing back between reads. */
    if (cipher->input.size == 0) {
        return false;
    }
    *plain = slice_make(bytes, 0);
    ERR_clear_error();
    return check(cipher, SSL_read_ex(cipher->ssl, bytes, sizeof bytes, &plain->size));
}

const char *rpc_cipher_get_failure(const struct cipher *cipher)
{
    return cipher->failure;
}

struct buffer *rpc_cipher_encrypt(struct cipher *cipher, struct buffer *plain, bool is_last)
{
    if (plain->size > 0 && cipher->failure == NULL) {
        size_t record_count = plain->size / SSL3_RT_MAX_PLAIN_LENGTH + 1;
        buffer_reserve(&cipher->output,
                       plain->size + record_count * SSL3_RT_SEND_MAX_ENCRYPTED_OVERHEAD);
        size_t written = 0;
        ERR_clear_error();
        check(cipher, SSL_write_ex(cipher->ssl, plain->data, plain->size, &written));
    }
    buffer_clear(plain);
    if (is_last && cipher->failure == NULL && SSL_is_init_finished(cipher->ssl)) {
        SSL_shutdown(cipher->ssl);
    }
    return &cipher->output;
}

void rpc_cipher_release_memory(struct cipher *cipher)
{
    if (cipher->output.size == 0) {
        buffer_free(&cipher->output);
    }
}

const struct rpc_tls_peer *rpc_cipher_describe_peer(const struct cipher *cipher,
                                                    struct arena *arena)
{
    static const char label[] = "EXPORTER-Channel-Binding";
    struct rpc_tls_peer *peer = ARENA_NEW(arena, struct rpc_tls_peer);
    peer->certificate = rpc_credentials_describe(SSL_get0_peer_certificate(cipher->ssl), arena);
    long verdict = SSL_get_verify_result(cipher->ssl);
    if (verdict != X509_V_OK) {
        peer->stranger = peer->certificate;
        peer->certificate = NULL;
        peer->distrust = X509_verify_cert_error_string(verdict);
    }
    const char *server_name = SSL_get_servername(cipher->ssl, TLSEXT_NAMETYPE_host_name);
    peer->server_name = server_name != NULL ? arena_string(arena, server_name) : NULL;
    peer->generation = cipher->generation;
    ASSERT(SSL_export_keying_material(cipher->ssl, peer->binding, sizeof peer->binding, label,
                                      strlen(label), (const uint8_t *)"", 0, 1) == 1);
    return peer;
}
