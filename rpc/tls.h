/* TLS for servers and channels, without resumption. Any thread may call. */
#pragma once

#include "base/arena.h"

enum { RPC_TLS_HASH_BYTES = 32, RPC_TLS_ERROR_BYTES = 160, RPC_TLS_MAX_NAME_BYTES = 253 };

/* The PEM texts are borrowed for the call. */
struct rpc_tls_options {
    struct slice certificates; /* Ours, then its issuers. A client may have none. */
    struct slice key;
    /* The other end's certificate must be in date and lead to one of these. With none, any passes
     * the handshake, and check_peer must judge it. */
    struct slice authorities;
    bool checks_host_name;         /* A channel wants its host in the server's certificate. */
    const char *server_name;       /* Unless NULL, it wants this in its host's place. */
    bool needs_client_certificate; /* Otherwise a server asks for one if it has authorities. */
    /* A server always asks for a certificate, and one that its authorities do not vouch for passes
     * the handshake too, as a stranger's. */
    bool admits_strangers;
    bool allows_tls_1_2;
    /* What ALPN may name. It may also be absent, unless that is "h2" alone. */
    enum rpc_tls_protocols { RPC_TLS_HTTP_2, RPC_TLS_HTTP_1, RPC_TLS_HTTP_2_OR_1 } protocols;
};

struct rpc_tls_error {
    char message[RPC_TLS_ERROR_BYTES];
};

/* Returns NULL if the texts cannot be used. */
struct rpc_tls *rpc_tls_create(const struct rpc_tls_options *options, struct rpc_tls_error *error);

/* Once no server or channel will make another connection with it. */
void rpc_tls_destroy(struct rpc_tls *tls);

/* New connections use the credentials of `successor`, which is destroyed. Open ones go on. */
void rpc_tls_replace(struct rpc_tls *tls, struct rpc_tls *successor);

/* Counts the replacements. */
uint64_t rpc_tls_get_generation(struct rpc_tls *tls);

struct rpc_certificate {
    uint8_t key_hash[RPC_TLS_HASH_BYTES]; /* SHA-256 of its SubjectPublicKeyInfo. */
    const char **uris;                    /* Its subject's alternative names of that kind. */
    size_t uri_count;
    const char *common_name; /* Its subject's, in UTF-8. Empty unless there is exactly one. */
    uint64_t expiry_ms;      /* The Unix time of its notAfter. */
    struct slice der;        /* All of it. */
};

/* NULL if there is none. */
const struct rpc_certificate *rpc_tls_describe_own(struct rpc_tls *tls, struct arena *arena);

/* Whether one with the same authorities would accept our certificate, from a client and from a
 * server. Without authorities it would. */
bool rpc_tls_verify_own(struct rpc_tls *tls, struct rpc_tls_error *error);

/* What a handshake has shown. */
struct rpc_tls_peer {
    const struct rpc_certificate *certificate; /* NULL if a client showed none. */
    /* In its place, one that nobody vouches for: see `admits_strangers`. */
    const struct rpc_certificate *stranger;
    const char *distrust;    /* Why not. */
    const char *server_name; /* That the client asked for, unchecked. NULL for none. */
    /* The "tls-exporter" of RFC 9266: the same at both ends, and on no other connection. */
    uint8_t binding[RPC_TLS_HASH_BYTES];
    uint64_t generation; /* Of the credentials that this end showed. */
};

/* Runs on the connection's loop, after the handshake and before any HTTP/2 is sent or read. Returns
 * NULL to go on, or why not, which is copied. `peer` is borrowed. */
typedef const char *rpc_tls_check(void *context, const struct rpc_tls_peer *peer);
