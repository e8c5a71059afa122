/* What this node shows to its peers: its key and certificate, and the cluster's secret.
 * All threads share one identity. Functions that touch files say that they block. */
#pragma once

#include "rpc/tls.h"
#include "server/peers/pin.h"
#include "server/peers/secret.h"

/* The names of all files that an identity keeps in the data directory start with this. */
#define IDENTITY_FILE_PREFIX "peer-key"

/* The texts outlive the identity. A file that is not given is NULL. */
struct identity_options {
    const char *name;
    const char *directory; /* It exists, and is locked. */
    const char *secret_file;
    /* An operator's PKI: the first two come together, and the third needs them. */
    const char *certificate_file;
    const char *key_file;
    const char *ca_file;
    /* Others may know the key in the directory, so it stays in use until they know its successor.
     * True once the stamp holds an agreement or an admission. */
    bool key_is_known;
};

/* Blocks. Checks every file, and then syncs the key in the directory, making one if need be. */
struct identity *identity_open(const struct identity_options *options, struct refusal *refusal);

/* Once every loop that uses it has ended. */
void identity_close(struct identity *identity);

/* Blocks. Reads the files again. A bad file changes nothing. */
bool identity_reload(struct identity *identity, struct refusal *refusal);

/* Of the key in use. */
struct pin identity_get_pin(struct identity *identity);

struct secret identity_get_secret(struct identity *identity);

/* For servers and channels. It always holds the credentials in use. */
struct rpc_tls *identity_get_tls(struct identity *identity);

/* False unless a new key waits to be pinned. */
bool identity_find_next_pin(struct identity *identity, struct pin *pin);

/* Blocks. Starts to use the waiting key, unless it no longer has this pin. */
bool identity_use_next_key(struct identity *identity, const struct pin *pin,
                           struct refusal *refusal);
