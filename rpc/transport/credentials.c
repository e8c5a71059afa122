/* Turns PEM texts into an OpenSSL context, which serves both ends of connections. */
#include "rpc/transport/credentials.h"

#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <pthread.h>

#include "base/alloc.h"
#include "base/assert.h"
#include "base/macros.h"

enum { MAX_CHAIN_BYTES = 32 * KIB };

/* As ALPN lists them, each after its length. */
static const char *const protocol_lists[] = {[RPC_TLS_HTTP_2] = "\x02h2",
                                             [RPC_TLS_HTTP_1] = "\x08http/1.1",
                                             [RPC_TLS_HTTP_2_OR_1] = "\x02h2\x08http/1.1"};

struct credentials {
    SSL_CTX *context;
    bool has_authorities;
    bool admits_strangers;
    bool checks_host_name;
    bool needs_client_certificate;
    enum rpc_tls_protocols protocols;
    char server_name[RPC_TLS_MAX_NAME_BYTES + 1];
};

struct rpc_tls {
    pthread_mutex_t lock;
    struct credentials current;
    uint64_t generation;
};

static bool fail(struct rpc_tls_error *error, const char *what, const char *detail)
{
    snprintf(error->message, sizeof error->message, "%s%s%s", what, detail != NULL ? ": " : "",
             detail != NULL ? detail : "");
    ERR_clear_error();
    return false;
}

static const char *get_last_error(void)
{
    return ERR_reason_error_string(ERR_peek_last_error());
}

static BIO *open_text(struct slice text)
{
    BIO *bio = BIO_new_mem_buf(text.size > 0 ? (const void *)text.data : "", (int)text.size);
    ASSERT(bio != NULL);
    return bio;
}

/* Without this, OpenSSL would ask at the terminal. */
static char no_passphrase[] = "";

/* NULL if there are none, or one is damaged. */
static STACK_OF(X509) * read_certificates(struct slice text)
{
    STACK_OF(X509) *certificates = sk_X509_new_null();
    BIO *bio = open_text(text);
    X509 *certificate = NULL;
    ERR_clear_error();
    while ((certificate = PEM_read_bio_X509(bio, NULL, NULL, no_passphrase)) != NULL) {
        ASSERT(sk_X509_push(certificates, certificate) > 0);
    }
    BIO_free(bio);
    if (sk_X509_num(certificates) <= 0 ||
        ERR_GET_REASON(ERR_peek_last_error()) != PEM_R_NO_START_LINE) {
        sk_X509_pop_free(certificates, X509_free);
        certificates = NULL;
    }
    ERR_clear_error();
    return certificates;
}

/* A key's file holds its public half too, which is all that is compared with the certificate. */
static bool is_whole_key(EVP_PKEY *key)
{
    EVP_PKEY_CTX *context = EVP_PKEY_CTX_new(key, NULL);
    bool is_whole = context != NULL && EVP_PKEY_pairwise_check(context) != 0;
    EVP_PKEY_CTX_free(context);
    return is_whole;
}

static bool use_own(SSL_CTX *context, const struct rpc_tls_options *options,
                    struct rpc_tls_error *error)
{
    STACK_OF(X509) *chain = read_certificates(options->certificates);
    if (chain == NULL) {
        return fail(error, "the certificate is not in PEM form, or is damaged", NULL);
    }
    X509 *certificate = sk_X509_shift(chain);
    BIO *bio = open_text(options->key);
    EVP_PKEY *key = PEM_read_bio_PrivateKey(bio, NULL, NULL, no_passphrase);
    bool used = false;
    if (key == NULL) {
        fail(error, "the key is not in PEM form, is damaged, or has a passphrase", NULL);
    } else if (!is_whole_key(key)) {
        fail(error, "the key is damaged", NULL);
    } else if (X509_check_private_key(certificate, key) != 1) {
        fail(error, "the certificate is for another key", NULL);
    } else {
        used = SSL_CTX_use_cert_and_key(context, certificate, key, chain, 1) == 1 ||
               fail(error, "the certificate cannot be used", get_last_error());
    }
    EVP_PKEY_free(key);
    BIO_free(bio);
    X509_free(certificate);
    sk_X509_pop_free(chain, X509_free);
    return used;
}

static bool use_authorities(SSL_CTX *context, struct slice text, struct rpc_tls_error *error)
{
    STACK_OF(X509) *authorities = read_certificates(text);
    if (authorities == NULL) {
        return fail(error, "the authorities are not in PEM form, or are damaged", NULL);
    }
    X509_STORE *store = SSL_CTX_get_cert_store(context);
    /* An intermediate may be trusted without its root. */
    X509_STORE_set_flags(store, X509_V_FLAG_PARTIAL_CHAIN);
    for (int i = 0; i < sk_X509_num(authorities); i++) {
        ASSERT(X509_STORE_add_cert(store, sk_X509_value(authorities, i)) == 1);
    }
    sk_X509_pop_free(authorities, X509_free);
    return true;
}

/* The handshake still proves that the other end holds the certificate's key. */
static int accept_any_chain(X509_STORE_CTX *verification, void *argument)
{
    (void)verification;
    (void)argument;
    return 1;
}

/* The verdict stays with the connection. */
static int note_verdict(X509_STORE_CTX *verification, void *argument)
{
    (void)argument;
    ERR_set_mark();
    if (X509_verify_cert(verification) != 1 &&
        X509_STORE_CTX_get_error(verification) == X509_V_OK) {
        X509_STORE_CTX_set_error(verification, X509_V_ERR_UNSPECIFIED);
    }
    ERR_pop_to_mark();
    return 1;
}

static int select_protocol(SSL *ssl, const uint8_t **chosen, uint8_t *chosen_size,
                           const uint8_t *offered, unsigned offered_size, void *argument)
{
    (void)ssl;
    struct slice ours = slice_from_text(argument);
    return SSL_select_next_proto((uint8_t **)chosen, chosen_size, ours.data, (unsigned)ours.size,
                                 offered, offered_size) == OPENSSL_NPN_NEGOTIATED
               ? SSL_TLSEXT_ERR_OK
               : SSL_TLSEXT_ERR_ALERT_FATAL;
}

static SSL_CTX *create_context(const struct rpc_tls_options *options)
{
    SSL_CTX *context = SSL_CTX_new(TLS_method());
    ASSERT(context != NULL);
    SSL_CTX_set_min_proto_version(context,
                                  options->allows_tls_1_2 ? TLS1_2_VERSION : TLS1_3_VERSION);
    /* What HTTP/2 allows of TLS 1.2. */
    ASSERT(SSL_CTX_set_cipher_list(context, "ECDHE+AESGCM:ECDHE+CHACHA20") == 1);
    SSL_CTX_set_options(context, SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION);
    SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_num_tickets(context, 0);
    SSL_CTX_set_mode(context, SSL_MODE_NO_AUTO_CHAIN | SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_max_cert_list(context, MAX_CHAIN_BYTES);
    struct slice protocols = slice_from_text(protocol_lists[options->protocols]);
    SSL_CTX_set_alpn_select_cb(context, select_protocol, (void *)protocols.data);
    ASSERT(SSL_CTX_set_alpn_protos(context, protocols.data, (unsigned)protocols.size) == 0);
    if (options->admits_strangers) {
        SSL_CTX_set_cert_verify_callback(context, note_verdict, NULL);
    } else if (options->authorities.size == 0) {
        SSL_CTX_set_cert_verify_callback(context, accept_any_chain, NULL);
    }
    return context;
}

struct rpc_tls *rpc_tls_create(const struct rpc_tls_options *options, struct rpc_tls_error *error)
{
    ASSERT(options->authorities.size > 0 || !options->checks_host_name);
    SSL_CTX *context = create_context(options);
    bool has_own = options->certificates.size > 0 || options->key.size > 0;
    bool has_authorities = options->authorities.size > 0;
    if ((has_own && !use_own(context, options, error)) ||
        (has_authorities && !use_authorities(context, options->authorities, error))) {
        SSL_CTX_free(context);
        return NULL;
    }
    struct rpc_tls *tls = ALLOC(struct rpc_tls);
    pthread_mutex_init(&tls->lock, NULL);
    tls->current = (struct credentials){context,
                                        has_authorities,
                                        options->admits_strangers,
                                        options->checks_host_name,
                                        options->needs_client_certificate,
                                        options->protocols,
                                        ""};
    if (options->server_name != NULL) {
        strncpy(tls->current.server_name, options->server_name, RPC_TLS_MAX_NAME_BYTES);
    }
    return tls;
}

void rpc_tls_destroy(struct rpc_tls *tls)
{
    SSL_CTX_free(tls->current.context);
    pthread_mutex_destroy(&tls->lock);
    free(tls);
}

void rpc_tls_replace(struct rpc_tls *tls, struct rpc_tls *successor)
{
    pthread_mutex_lock(&tls->lock);
    struct credentials former = tls->current;
    tls->current = successor->current;
    tls->generation++;
    pthread_mutex_unlock(&tls->lock);
    successor->current = former;
    rpc_tls_destroy(successor);
}

uint64_t rpc_tls_get_generation(struct rpc_tls *tls)
{
    pthread_mutex_lock(&tls->lock);
    uint64_t generation = tls->generation;
    pthread_mutex_unlock(&tls->lock);
    return generation;
}

const struct rpc_certificate *rpc_tls_describe_own(struct rpc_tls *tls, struct arena *arena)
{
    pthread_mutex_lock(&tls->lock);
    const struct rpc_certificate *own =
        rpc_credentials_describe(SSL_CTX_get0_certificate(tls->current.context), arena);
    pthread_mutex_unlock(&tls->lock);
    return own;
}

static bool verify_for(SSL_CTX *context, int purpose, struct rpc_tls_error *error)
{
    STACK_OF(X509) *chain = NULL;
    SSL_CTX_get0_chain_certs(context, &chain);
    X509_STORE_CTX *verification = X509_STORE_CTX_new();
    ASSERT(verification != NULL &&
           X509_STORE_CTX_init(verification, SSL_CTX_get_cert_store(context),
                               SSL_CTX_get0_certificate(context), chain) == 1);
    X509_STORE_CTX_set_purpose(verification, purpose);
    bool verified = X509_verify_cert(verification) == 1 ||
                    fail(error, "the authorities do not vouch for the certificate",
                         X509_verify_cert_error_string(X509_STORE_CTX_get_error(verification)));
    X509_STORE_CTX_free(verification);
    return verified;
}

bool rpc_tls_verify_own(struct rpc_tls *tls, struct rpc_tls_error *error)
{
    pthread_mutex_lock(&tls->lock);
    bool verified = !tls->current.has_authorities ||
                    (verify_for(tls->current.context, X509_PURPOSE_SSL_CLIENT, error) &&
                     verify_for(tls->current.context, X509_PURPOSE_SSL_SERVER, error));
    pthread_mutex_unlock(&tls->lock);
    return verified;
}

static void expect_host(SSL *ssl, const char *host_name)
{
    if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host_name) != 1) {
        ASSERT(SSL_set1_host(ssl, host_name) == 1 && SSL_set_tlsext_host_name(ssl, host_name) == 1);
    }
}

SSL *rpc_credentials_make_ssl(struct rpc_tls *tls, const char *host_name, uint64_t *generation,
                              bool *needs_protocol)
{
    pthread_mutex_lock(&tls->lock);
    struct credentials current = tls->current;
    *generation = tls->generation;
    *needs_protocol = current.protocols == RPC_TLS_HTTP_2;
    SSL *ssl = SSL_new(current.context);
    pthread_mutex_unlock(&tls->lock);
    ASSERT(ssl != NULL);

    if (host_name != NULL) {
        SSL_set_connect_state(ssl);
        SSL_set_verify(ssl, SSL_VERIFY_PEER, NULL);
        if (current.checks_host_name) {
            expect_host(ssl, current.server_name[0] != '\0' ? current.server_name : host_name);
        }
    } else {
        SSL_set_accept_state(ssl);
        if (current.needs_client_certificate) {
            SSL_set_verify(ssl, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
        } else if (current.has_authorities || current.admits_strangers) {
            SSL_set_verify(ssl, SSL_VERIFY_PEER, NULL);
        }
    }
    return ssl;
}

static void list_uris(const X509 *certificate, struct rpc_certificate *facts, struct arena *arena)
{
    GENERAL_NAMES *names = X509_get_ext_d2i(certificate, NID_subject_alt_name, NULL, NULL);
    int count = names != NULL ? sk_GENERAL_NAME_num(names) : 0;
    facts->uris = ARENA_ARRAY(arena, const char *, (size_t)count);
    for (int i = 0; i < count; i++) {
        int type = 0;
        const ASN1_STRING *name = GENERAL_NAME_get0_value(sk_GENERAL_NAME_value(names, i), &type);
        if (type != GEN_URI) {
            continue;
        }
        size_t size = (size_t)ASN1_STRING_length(name);
        char *uri = arena_zeroed(arena, size + 1, 1);
        slice_copy_to(slice_make(ASN1_STRING_get0_data(name), size), uri);
        /* One with a NUL inside would pass for its first part. */
        if (strlen(uri) == size) {
            facts->uris[facts->uri_count++] = uri;
        }
    }
    GENERAL_NAMES_free(names);
}

static const char *get_common_name(const X509 *certificate, struct arena *arena)
{
    const X509_NAME *subject = X509_get_subject_name(certificate);
    int index = X509_NAME_get_index_by_NID(subject, NID_commonName, -1);
    if (index < 0 || X509_NAME_get_index_by_NID(subject, NID_commonName, index) >= 0) {
        return "";
    }
    uint8_t *text = NULL;
    int size =
        ASN1_STRING_to_UTF8(&text, X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, index)));
    bool is_whole = size > 0 && strlen((const char *)text) == (size_t)size;
    const char *name = is_whole ? arena_string(arena, (const char *)text) : "";
    OPENSSL_free(text);
    return name;
}

static uint64_t get_expiry_ms(const X509 *certificate)
{
    struct tm parts;
    time_t seconds = ASN1_TIME_to_tm(X509_get0_notAfter(certificate), &parts) ? timegm(&parts) : 0;
    return (uint64_t)MAX(seconds, 0) * 1000;
}

const struct rpc_certificate *rpc_credentials_describe(const X509 *certificate, struct arena *arena)
{
    uint8_t *key = NULL;
    int size = certificate != NULL ? i2d_X509_PUBKEY(X509_get_X509_PUBKEY(certificate), &key) : 0;
    if (size <= 0) {
        return NULL;
    }
    struct rpc_certificate *facts = ARENA_NEW(arena, struct rpc_certificate);
    SHA256(key, (size_t)size, facts->key_hash);
    OPENSSL_free(key);
    list_uris(certificate, facts, arena);
    facts->common_name = get_common_name(certificate, arena);
    facts->expiry_ms = get_expiry_ms(certificate);
    uint8_t *der = NULL;
    size = i2d_X509(certificate, &der);
    facts->der = arena_copy(arena, slice_make(der, (size_t)MAX(size, 0)));
    OPENSSL_free(der);
    return facts;
}
