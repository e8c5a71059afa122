/* Goes by the headers that browsers set and pages cannot. */
#include "server/http/origin.h"

#include <arpa/inet.h>
#include <strings.h>

static bool is_from_own_page(const struct rpc_http_request *request)
{
    const char *site = rpc_http_find_header(request, "Sec-Fetch-Site");
    if (site != NULL) {
        return strcmp(site, "same-origin") == 0 || strcmp(site, "none") == 0;
    }
    /* Over plain HTTP, browsers send that header only to their own machine. */
    const char *origin = rpc_http_find_header(request, "Origin");
    const char *host = rpc_http_find_header(request, "Host");
    const char *scheme_end = origin != NULL ? strstr(origin, "://") : NULL;
    return origin == NULL || (scheme_end != NULL && host != NULL &&
                              strcasecmp(scheme_end + strlen("://"), host) == 0);
}

bool origin_check_page(const struct rpc_http_request *request, struct status *status)
{
    return is_from_own_page(request) ||
           status_fail(status, REASON_PERMISSION_DENIED,
                       "a page from another origin cannot call this port");
}

static bool is_name(struct slice host, const char *name)
{
    return name != NULL && strlen(name) == host.size &&
           strncasecmp((const char *)host.data, name, host.size) == 0;
}

static bool is_numeric(struct slice host)
{
    char text[INET_ADDRSTRLEN] = "";
    struct in_addr address;
    if (host.size < sizeof text) {
        slice_copy_to(host, text);
    }
    return slice_starts_with(host, slice_from_text("[")) || inet_pton(AF_INET, text, &address) == 1;
}

bool origin_check_host(const struct rpc_http_request *request, const struct settings *settings,
                       struct status *status)
{
    const char *header = rpc_http_find_header(request, "Host");
    /* Programs reach a node beyond loopback under any name, and they send no Origin. */
    if (header == NULL || (!address_is_loopback(&settings->http_address) &&
                           rpc_http_find_header(request, "Origin") == NULL)) {
        return true;
    }
    struct slice host = slice_make(header, strcspn(header, ":"));
    return is_numeric(host) || is_name(host, "localhost") ||
           is_name(host, settings->http_address.host) || is_name(host, settings->advertise) ||
           status_fail(status, REASON_PERMISSION_DENIED,
                       "without authentication, call this port by its address, as localhost, or by "
                       "the name in --advertise");
}
