/* The two clusters of `flotilla mirror`, each with its own connection settings. */
#pragma once

#include "groups/mirror/copier.h"
#include "server/cli/command.h"

struct side_options {
    const char *endpoints;
    struct credential_options credentials;
};

#define SIDE_OFFSET(type, side, field) (offsetof(type, side) + offsetof(struct side_options, field))

/* clang-format off */
#define SIDE_FLAGS(type, side, variable, whose)                             \
    {#side, FLAG_TEXT, SIDE_OFFSET(type, side, endpoints), "HOST:PORT,...", \
     .help = "Any nodes of " whose " cluster"},                             \
    CREDENTIAL_FLAGS(SIDE_OFFSET(type, side, credentials), #side "-", variable)
/* clang-format on */

/* Zero is closed. */
struct side {
    struct client client;
    struct endpoint_list target;
};

/* `flag` is "--from" or "--to". Close the side whatever this returns. */
bool side_open(struct cli *cli, struct side *side, const char *flag,
               const struct side_options *options);
/* The same with the credentials of `like`, which is closed after it. */
bool side_open_again(struct cli *cli, struct side *side, const struct side *like);
void side_close(struct side *side);

const struct method *side_get_method(enum copier_method method);
