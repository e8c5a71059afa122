/* rpc's addresses and listeners, with the messages of a command line. */
#include "server/config/address.h"

#include <arpa/inet.h>
#include <stdio.h>

#include "base/alloc.h"

enum { MAX_ADDRESS_BYTES = RPC_MAX_HOST_BYTES + sizeof "[]:65535" };

bool address_parse(const char *text, struct rpc_address *address, struct refusal *refusal)
{
    bool lacks_host = text[0] == ':' && strrchr(text, ':') == text;
    char *complete = alloc_format("%s%s", lacks_host ? "0.0.0.0" : "", text);
    bool valid = rpc_address_parse(complete, address) && address->port != 0;
    free(complete);
    return valid || refuse(refusal, EXIT_CODE_CONFIGURATION,
                           "'%.300s' is not HOST:PORT with a port from 1 to 65535, such as "
                           "127.0.0.1:7400 or [::1]:7400",
                           text);
}

bool address_parse_host(const char *text, struct rpc_address *address, struct refusal *refusal)
{
    bool is_bare_ipv6 = text[0] != '[' && strchr(text, ':') != strrchr(text, ':');
    char *with_port = is_bare_ipv6 ? alloc_format("[%s]:1", text) : alloc_format("%s:1", text);
    struct rpc_address parsed;
    bool valid = rpc_address_parse(with_port, &parsed) && !address_is_wildcard(&parsed);
    free(with_port);
    if (!valid) {
        return refuse(refusal, EXIT_CODE_CONFIGURATION,
                      "'%.300s' is not a host name or address that others can reach; give no port",
                      text);
    }
    memcpy(address->host, parsed.host, sizeof address->host);
    return true;
}

const char *address_format(const struct rpc_address *address, struct arena *arena)
{
    bool is_ipv6 = strchr(address->host, ':') != NULL;
    char *text = arena_bytes(arena, MAX_ADDRESS_BYTES);
    (void)snprintf(text, MAX_ADDRESS_BYTES, is_ipv6 ? "[%s]:%u" : "%s:%u", address->host,
                   address->port);
    return text;
}

bool address_is_wildcard(const struct rpc_address *address)
{
    return strcmp(address->host, "0.0.0.0") == 0 || strcmp(address->host, "::") == 0;
}

bool address_is_loopback(const struct rpc_address *address)
{
    struct in_addr four;
    struct in6_addr six;
    if (inet_pton(AF_INET, address->host, &four) == 1) {
        return ntohl(four.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    }
    return inet_pton(AF_INET6, address->host, &six) == 1 ? IN6_IS_ADDR_LOOPBACK(&six)
                                                         : strcmp(address->host, "localhost") == 0;
}

bool address_overlaps(const struct rpc_address *a, const struct rpc_address *b)
{
    return a->port == b->port &&
           (strcmp(a->host, b->host) == 0 || address_is_wildcard(a) || address_is_wildcard(b));
}

struct rpc_listener *address_listen(uv_loop_t *loop, const struct rpc_address *address,
                                    const char *flag, rpc_accept_callback *on_accept, void *context,
                                    struct refusal *refusal)
{
    struct arena arena = {0};
    const char *text = address_format(address, &arena);
    struct rpc_listener *listener = NULL;
    int error = rpc_listener_open(loop, text, on_accept, context, &listener);
    if (error == UV_EADDRINUSE) {
        refuse(refusal, EXIT_CODE_TEMPORARY,
               "%s is in use by another process; stop that, or change %s", text, flag);
    } else if (error != 0) {
        refuse(refusal, error == UV_EAI_AGAIN ? EXIT_CODE_TEMPORARY : EXIT_CODE_CONFIGURATION,
               "cannot listen on %s: %s; change %s", text, uv_strerror(error), flag);
    }
    arena_free(&arena);
    return error == 0 ? listener : NULL;
}
