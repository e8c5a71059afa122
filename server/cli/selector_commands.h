/* The flags that name selectors, and how selectors are shown. */
#pragma once

#include "flotilla/v1/tenant.pb-c.h"
#include "server/cli/command.h"
#include "server/cli/table.h"

/* A command's options hold this as `selectors`. */
struct selector_options {
    const char *server_names;
    const char *issuer;
    const char *common_names;
    const char *users;
    uint64_t port;
};

/* clang-format off */
#define SELECTOR_FLAGS(type)                                                                \
    {"server-names", FLAG_TEXT, offsetof(type, selectors.server_names), "HOST,...",         \
     .help = "etcd clients that ask for one of these names in the TLS handshake"},          \
    {"issuer", FLAG_TEXT, offsetof(type, selectors.issuer), "FILE",                         \
     .help = "Those with a certificate that this authority signed, for --common-names"},    \
    {"common-names", FLAG_TEXT, offsetof(type, selectors.common_names), "NAME,...",         \
     .help = "The names in those certificates; * is any"},                                  \
    {"cluster-users", FLAG_TEXT, offsetof(type, selectors.users), "NAME,...",                       \
     .help = "Those that log in as one of these users of the cluster"},                     \
    {"port", FLAG_NUMBER, offsetof(type, selectors.port), "N",                              \
     "Those that connect to this port, on which every node listens", .min = 1, .max = UINT16_MAX}
/* clang-format on */

/* Stores NULL if none of the flags was given. */
bool selector_options_read(struct cli *cli, const struct selector_options *options,
                           Flotilla__V1__EtcdSelectors **selectors);

/* Both take NULL. The first adds one cell, and the second prints a table of its own. */
void selectors_add_summary(struct table *table, const Flotilla__V1__EtcdSelectors *selectors);
void selectors_print(const Flotilla__V1__EtcdSelectors *selectors);
