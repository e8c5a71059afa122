/* A witness's Ed25519 keys, as the PEM files that `openssl genpkey` and `openssl pkey -pubout`
 * make. */
#pragma once

#include "base/ed25519.h"
#include "server/cli/command.h"

/* Neither file may exist. The public key is in cli->arena. */
bool witness_key_make(struct cli *cli, const char *private_path, const char *public_path,
                      struct slice *public_key);

bool witness_key_read_public(struct cli *cli, const char *path, struct slice *public_key);

/* Asks on the terminal if the key has a passphrase. Returns NULL, or a signer to destroy. */
struct ed25519_signer *witness_key_read_private(struct cli *cli, const char *path);
