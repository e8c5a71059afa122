/* A certificate's issuer is looked for when the gate asks, and not during the handshake: a
 * connection may be older than its selector, or than this node's catalog. */
#include "server/etcd/origin.h"

#include "base/logging.h"
#include "server/etcd/ports.h"

/* Of one connection. */
struct notes {
    struct etcd_connection connection;
    struct etcd_issuer issuer;
    uint64_t searched_digest; /* Of the selectors among which it was looked for. */
};

/* In the call's arena. */
struct shown_certificate {
    struct etcd_certificate base;
    struct slice der;
    struct notes *notes;
    struct etcd_issuers *issuers;
};

static struct etcd_issuer find_issuer(struct etcd_certificate *certificate,
                                      const struct directory *directory)
{
    const struct shown_certificate *shown =
        CONTAINER_OF(certificate, struct shown_certificate, base);
    struct notes *notes = shown->notes;
    uint64_t digest = directory_get_selector_digest(directory);
    /* Who has signed it never changes. A problem may pass with time. */
    if (notes->issuer.is_known ? notes->issuer.problem != NULL : notes->searched_digest != digest) {
        notes->issuer = etcd_issuers_find(shown->issuers, directory, shown->der);
        notes->searched_digest = digest;
    }
    return notes->issuer;
}

static struct etcd_certificate *read_certificate(struct gateway *gateway,
                                                 const struct rpc_tls_peer *peer,
                                                 struct notes *notes, struct arena *arena)
{
    const struct rpc_certificate *facts =
        peer->certificate != NULL ? peer->certificate : peer->stranger;
    if (facts == NULL) {
        return NULL;
    }
    struct shown_certificate *shown = ARENA_NEW(arena, struct shown_certificate);
    *shown = (struct shown_certificate){
        .base = {.common_name = facts->common_name,
                 .login = authenticator_read_login(&(struct presentation){.tls_peer = peer}, arena),
                 .find_issuer = find_issuer},
        .der = facts->der,
        .notes = notes,
        .issuers = &gateway->etcd_issuers};
    return &shown->base;
}

struct etcd_origin etcd_read_origin(struct gateway *gateway, struct rpc_call *call)
{
    struct notes *notes = rpc_call_get_connection_notes(call, sizeof *notes);
    struct etcd_origin origin = {
        .port = etcd_ports_identify(gateway->settings, rpc_call_get_local_port(call)),
        .connection = &notes->connection,
        .remote_host = rpc_call_get_remote_host(call)};
    if (!rpc_call_find_metadata(call, "token", 0, &origin.token)) {
        (void)rpc_call_find_metadata(call, "authorization", 0, &origin.token);
    }
    struct slice value;
    origin.requires_leader = rpc_call_find_metadata(call, "hasleader", 0, &value) &&
                             slice_equal(value, slice_from_text("true"));
    const struct rpc_tls_peer *peer = rpc_call_get_tls_peer(call);
    if (peer != NULL) {
        origin.has_tls = true;
        origin.server_name = peer->server_name;
        origin.certificate = read_certificate(gateway, peer, notes, rpc_call_get_arena(call));
    }
    return origin;
}

const char *etcd_check_client(void *context, const struct rpc_tls_peer *peer)
{
    struct gateway *gateway = context;
    if (peer->stranger == NULL || gateway->settings->tls_client_ca_file == NULL) {
        return NULL;
    }
    struct etcd_issuer issuer = {0};
    const struct router *router = driver_get_router(gateway->driver);
    if (router != NULL) {
        issuer = etcd_issuers_find(&gateway->etcd_issuers, router_get_directory(router),
                                   peer->stranger->der);
    }
    if (issuer.is_known) {
        return NULL;
    }
    LOG_FEW_WARN("refused a client's certificate, which is of no keyspace's issuer and is not "
                 "trusted by --tls-client-ca-file: %s",
                 peer->distrust);
    return "the client's certificate is not trusted";
}
