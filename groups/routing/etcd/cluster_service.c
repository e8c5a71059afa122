/* etcd's Cluster service. Every node serves every tenant, so each is a member, under its own id. */
#include <stdio.h>

#include "groups/routing/etcd/methods.h"

/* In place of the node's own host and port, unless NULL and zero. */
struct way {
    const char *scheme;
    const char *host;
    uint32_t port;
};

/* `address` is HOST:PORT. */
static char **make_urls(struct arena *arena, const char *address, struct way way)
{
    const char *colon = strrchr(address, ':');
    colon = colon != NULL ? colon : strchr(address, '\0');
    struct buffer url = {0};
    buffer_append_format(&url, "%s://", way.scheme);
    buffer_append(&url, way.host != NULL ? slice_from_text(way.host)
                                         : slice_make(address, (size_t)(colon - address)));
    if (way.port != 0) {
        buffer_append_format(&url, ":%u", way.port);
    } else {
        buffer_append(&url, slice_from_text(colon));
    }
    buffer_append_u8(&url, 0);
    char **urls = ARENA_NEW(arena, char *);
    urls[0] = arena_string(arena, (const char *)url.data);
    buffer_free(&url);
    return urls;
}

/* A client that follows the URL shows the selectors that it has shown here. */
static struct way find_way(const struct etcd_call *call, const struct directory_node *node)
{
    const struct etcd_origin *origin = &call->origin;
    struct way way = {.scheme = origin->has_tls ? "https" : "http"};
    struct selector server_name = {SELECTOR_SERVER_NAME, .name = origin->server_name};
    if (origin->port != 0) {
        way.port = origin->port + node->record->abilities->etcd_port_offset;
    } else if (origin->server_name != NULL &&
               directory_select_keyspace(route_get_directory(&call->routed), server_name) != NULL) {
        way.host = origin->server_name;
    }
    return way;
}

static void answer_members(struct etcd_call *call, const struct etcd_answer *answer)
{
    struct arena *arena = call->routed.arena;
    const struct directory *directory = route_get_directory(&call->routed);
    Etcdserverpb__MemberListResponse *response = ETCD_NEW(arena, member_list_response);
    response->members = ARENA_ARRAY(arena, Etcdserverpb__Member *, LIMIT_NODES);
    for (const struct directory_node *node = directory_next_node(directory, 0);
         node != NULL && response->n_members < LIMIT_NODES;
         node = directory_next_node(directory, node->id)) {
        Etcdserverpb__Member *member = ETCD_NEW(arena, member);
        member->id = node->id;
        member->name = (char *)node->name;
        member->peerurls = make_urls(arena, node->peer_address, (struct way){.scheme = "https"});
        member->n_peerurls = 1;
        struct way way = find_way(call, node);
        member->clienturls = make_urls(arena, node->client_address, way);
        member->n_clienturls = way.port <= UINT16_MAX;
        response->members[response->n_members++] = member;
    }
    /* As in etcd. The caller may have proven nothing. */
    answer->header->revision = 0;
    etcd_succeed(call, &response->base, answer->header);
}

static void list_members(struct etcd_call *call)
{
    const Etcdserverpb__MemberListRequest *request = etcd_get_request(call);
    if (!request->linearizable || route_require_current_catalog(&call->routed)) {
        etcd_ask(call, &(struct etcd_question){.serializable = !request->linearizable,
                                               .receive = answer_members});
    }
}

static void refuse_change(struct etcd_call *call, const char *advice)
{
    route_refuse(&call->routed, REASON_VERSION_UNSUPPORTED,
                 "the members are the nodes of a Flotilla cluster, which all its tenants share; %s",
                 advice);
}

static void add_member(struct etcd_call *call)
{
    refuse_change(call, "add one with `flotilla serve --join`");
}

static void remove_member(struct etcd_call *call)
{
    refuse_change(call, "remove one with `flotilla node remove`");
}

static void update_member(struct etcd_call *call)
{
    refuse_change(call, "restart one with another `flotilla serve --advertise` or --peer-listen");
}

static void promote_member(struct etcd_call *call)
{
    refuse_change(call, "give one a vote in this keyspace with `flotilla group promote`");
}

static const struct etcd_method methods[] = {
    {ETCD_METHOD("Cluster/MemberList", "cluster/member/list", member_list), ETCD_READS,
     .handle = list_members, .needs_no_proof = true},
    {ETCD_METHOD("Cluster/MemberAdd", "cluster/member/add", member_add), ETCD_READS,
     .handle = add_member},
    {ETCD_METHOD("Cluster/MemberRemove", "cluster/member/remove", member_remove), ETCD_READS,
     .handle = remove_member},
    {ETCD_METHOD("Cluster/MemberUpdate", "cluster/member/update", member_update), ETCD_READS,
     .handle = update_member},
    {ETCD_METHOD("Cluster/MemberPromote", "cluster/member/promote", member_promote), ETCD_READS,
     .handle = promote_member},
};

const struct etcd_service etcd_cluster_service = {methods, COUNT_OF(methods)};
