/* Network addresses as people write them: HOST:PORT, with an IPv6 host in brackets. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { RPC_MAX_HOST_BYTES = 255 };

struct rpc_address {
    char host[RPC_MAX_HOST_BYTES + 1]; /* Without brackets. */
    uint16_t port;
};

/* Checks the form only; no name is resolved. */
bool rpc_address_parse(const char *text, struct rpc_address *address);
