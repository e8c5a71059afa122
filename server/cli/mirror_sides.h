/* The two clusters of `flotilla mirror`, each with its own connection settings. */
#pragma once

#include "groups/mirror/copier.h"
#include "server/cli/command.h"

struct side_options {
    const char *endpoints;
    const char *authorities_file; /* With it, connections use TLS. */
    const char *certificate_file;
    const char *key_file;
};

#define SIDE_OFFSET(type, side, field) (offsetof(type, side) + offsetof(struct side_options, field))

/* clang-format off */
#define SIDE_FLAGS(type, side, whose)                                                 \
    {#side, FLAG_TEXT, SIDE_OFFSET(type, side, endpoints), "HOST:PORT,...",           \
     .help = "Any nodes of " whose " cluster"},                                       \
    {#side "-tls-ca", FLAG_TEXT, SIDE_OFFSET(type, side, authorities_file), "FILE",   \
     .help = "Reach them by TLS, and trust these authorities"},                       \
    {#side "-tls-cert", FLAG_TEXT, SIDE_OFFSET(type, side, certificate_file), "FILE", \
     .help = "The certificate to show them"},                                         \
    {#side "-tls-key", FLAG_TEXT, SIDE_OFFSET(type, side, key_file), "FILE",          \
     .help = "Its key"}
/* clang-format on */

/* Zero is closed. */
struct side {
    struct client client;
    struct rpc_tls *tls;
};

/* `flag` is "--from" or "--to". Close the side whatever this returns. */
bool side_open(struct cli *cli, struct side *side, const char *flag,
               const struct side_options *options);
void side_close(struct side *side);

const struct method *side_get_method(enum copier_method method);
