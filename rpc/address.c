/* Splits HOST:PORT. */
#include "rpc/address.h"

#include <stdlib.h>
#include <string.h>

#define HOST_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_"

static bool parse_port(const char *text, uint16_t *port)
{
    size_t digits = strspn(text, "0123456789");
    unsigned long value = strtoul(text, NULL, 10);
    *port = (uint16_t)value;
    return digits > 0 && text[digits] == '\0' && value <= UINT16_MAX;
}

bool rpc_address_parse(const char *text, struct rpc_address *address)
{
    bool bracketed = text[0] == '[';
    const char *host = bracketed ? text + 1 : text;
    size_t size = strspn(host, bracketed ? HOST_CHARACTERS ":%" : HOST_CHARACTERS);
    const char *separator = bracketed ? "]:" : ":";
    if (size == 0 || size > RPC_MAX_HOST_BYTES ||
        strncmp(host + size, separator, strlen(separator)) != 0) {
        return false;
    }
    memcpy(address->host, host, size);
    address->host[size] = '\0';
    return parse_port(host + size + strlen(separator), &address->port);
}
