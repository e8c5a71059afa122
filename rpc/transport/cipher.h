/* TLS on one connection, between buffers: it does no I/O. */
#pragma once

#include "base/buffer.h"
#include "rpc/tls.h"

/* A client gives the host that it dialled, and a server NULL. */
struct cipher *rpc_cipher_create(struct rpc_tls *tls, const char *host_name);
void rpc_cipher_destroy(struct cipher *cipher);

/* Lends bytes from the socket to the next two functions, until the next feed. */
void rpc_cipher_feed(struct cipher *cipher, struct slice bytes);

/* True once the handshake is done. */
bool rpc_cipher_shake_hands(struct cipher *cipher);

/* False once all that was fed is used up. `plain` lasts until this thread next decrypts. */
bool rpc_cipher_decrypt(struct cipher *cipher, struct slice *plain);

/* Why nothing more can be read, or NULL. It lasts as long as the cipher. */
const char *rpc_cipher_get_failure(const struct cipher *cipher);

/* Empties `plain`, and returns all that is due for the socket, which the caller must take. */
struct buffer *rpc_cipher_encrypt(struct cipher *cipher, struct buffer *plain, bool is_last);

/* Gives back the buffers that hold nothing now. */
void rpc_cipher_release_memory(struct cipher *cipher);

/* Once the handshake is done. */
const struct rpc_tls_peer *rpc_cipher_describe_peer(const struct cipher *cipher,
                                                    struct arena *arena);
