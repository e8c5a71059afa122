/* A probe is about the caller's tenant. It passes the gate as a method that needs no proof, reads
 * from the tenant's shard, and then looks at its alarms. */
#include "server/etcd/probes.h"

#include "groups/routing/etcd/alarms.h"
#include "groups/routing/etcd/gate.h"
#include "groups/routing/etcd/methods.h"
#include "groups/routing/etcd/version.h"
#include "rpc/wire/text.h"
#include "server/etcd/json_codec.h"
#include "server/etcd/origin.h"
#include "server/json/canonical.h"
#include "server/runtime/system.h"

/* Long enough for an election. */
enum { PROBE_TIMEOUT_MS = 2000 };

/* Of one name. Each look parses the URL again. */
enum { MAX_PARAMETER_VALUES = 8 };

/* In the call's arena. */
struct probe {
    struct etcd_call etcd;
    struct rpc_call *call;
    bool needs_quorum;
    bool minds_no_space;
    bool minds_corruption;
    const char *alarm; /* The first that it minds, or NULL. */
    /* `problem` is NULL if all is well. */
    void (*describe)(const char *problem, struct buffer *page);
};

static void answer(const struct probe *probe, const char *problem)
{
    struct buffer page = {0};
    probe->describe(problem, &page);
    rpc_call_reply_page(probe->call,
                        rpc_code_get_http_status(problem == NULL ? RPC_OK : RPC_UNAVAILABLE),
                        buffer_slice(&page));
    buffer_free(&page);
}

static void finish(struct route_call *routed, const struct status *status,
                   const ProtobufCMessage *response)
{
    (void)response;
    const struct probe *probe = CONTAINER_OF(routed, struct probe, etcd.routed);
    if (status_is_ok(status)) {
        answer(probe, probe->alarm);
    } else if (status->reason == REASON_NO_QUORUM || status->reason == REASON_NOT_LEADER) {
        answer(probe, "RAFT NO LEADER");
    } else {
        char *problem = alloc_format("RANGE ERROR:%s", etcd_explain(status).text);
        answer(probe, problem);
        free(problem);
    }
}

static void take_checkup(struct etcd_call *call, const struct etcd_checkup *checkup)
{
    struct probe *probe = CONTAINER_OF(call, struct probe, etcd);
    struct etcd_alarms alarms = etcd_list_alarms(call, checkup);
    /* Every node serves from the sound replicas then, and a load balancer must not drop them all.
     */
    const Flotilla__Disk__V1__CatalogDamage *damage = checkup->shard->damage;
    if (damage != NULL && damage->repair == FLOTILLA__DISK__V1__REPAIR__REPAIR_REBUILDING) {
        probe->minds_corruption = false;
    }
    for (size_t i = 0; i < alarms.count && probe->alarm == NULL; i++) {
        if (alarms.items[i]->alarm == ETCD_ALARM(NOSPACE)) {
            probe->alarm = probe->minds_no_space ? "ALARM NOSPACE" : NULL;
        } else {
            probe->alarm = probe->minds_corruption ? "ALARM CORRUPT" : NULL;
        }
    }
    route_succeed(&call->routed, NULL);
}

static void take_read(struct etcd_call *call, const struct etcd_answer *read)
{
    (void)read;
    etcd_check_up(call, take_checkup);
}

static void read_shard(struct etcd_call *call)
{
    const struct probe *probe = CONTAINER_OF(call, struct probe, etcd);
    etcd_ask(call,
             &(struct etcd_question){.serializable = !probe->needs_quorum, .receive = take_read});
}

/* The catalog will make the tenant on its first use, so it stands in. */
static void read_catalog(struct etcd_call *call)
{
    const struct probe *probe = CONTAINER_OF(call, struct probe, etcd);
    if (!probe->needs_quorum || route_require_current_catalog(&call->routed)) {
        route_succeed(&call->routed, NULL);
    }
}

static void start(struct gateway *gateway, struct rpc_call *call, struct probe wanted)
{
    static const Etcdserverpb__StatusRequest request = ETCDSERVERPB__STATUS_REQUEST__INIT;
    static const struct etcd_method method = {.path = "/health",
                                              .request_type =
                                                  &etcdserverpb__status_request__descriptor,
                                              .effect = ETCD_READS,
                                              .handle = read_shard,
                                              .needs_no_proof = true,
                                              .handle_without_tenant = read_catalog};
    struct arena *arena = rpc_call_get_arena(call);
    struct probe *probe = ARENA_NEW(arena, struct probe);
    *probe = wanted;
    probe->call = call;
    struct router *router = driver_get_router(gateway->driver);
    if (router == NULL) {
        answer(probe, "RAFT NO LEADER");
        return;
    }
    probe->etcd =
        (struct etcd_call){.routed = {.router = router,
                                      .request = &request.base,
                                      .arena = arena,
                                      .deadline_ms = system_now_ms() + PROBE_TIMEOUT_MS,
                                      .needs_authentication = gateway->needs_authentication,
                                      .finish = finish,
                                      /* A tenant at the bound of its rate is not ill. */
                                      .charged = true},
                           .method = &method,
                           .origin = etcd_read_origin(gateway, call)};
    etcd_gate_start(&probe->etcd);
    driver_request_turn(gateway->driver);
}

/* ---- The pages ---- */

static bool has_parameter(struct rpc_call *call, const char *name, const char *wanted)
{
    struct slice value;
    for (size_t i = 0; i < MAX_PARAMETER_VALUES && rpc_call_find_parameter(call, name, i, &value);
         i++) {
        if (slice_equal(value, slice_from_text(wanted))) {
            return true;
        }
    }
    return false;
}

static void describe_in_json(const char *problem, struct buffer *page)
{
    buffer_append_format(page,
                         "{\"health\":\"%s\",\"reason\":", problem == NULL ? "true" : "false");
    canonical_append_text(page, problem == NULL ? "" : problem);
    buffer_append_u8(page, '}');
}

static void describe_in_line(const char *problem, struct buffer *page)
{
    buffer_append_format(page, "%s\n", problem == NULL ? "ok" : problem);
}

static void encode_failure_as_line(const struct rpc_status *status, bool is_streamed,
                                   struct buffer *page)
{
    (void)is_streamed;
    describe_in_line(status->message, page);
}

static void handle_health(struct rpc_call *call, void *gateway)
{
    start(gateway, call,
          (struct probe){.needs_quorum = !has_parameter(call, "serializable", "true"),
                         .minds_no_space = !has_parameter(call, "exclude", "NOSPACE"),
                         .minds_corruption = !has_parameter(call, "exclude", "CORRUPT"),
                         .describe = describe_in_json});
}

static void handle_livez(struct rpc_call *call, void *gateway)
{
    start(gateway, call, (struct probe){.describe = describe_in_line});
}

static void handle_readyz(struct rpc_call *call, void *gateway)
{
    start(gateway, call,
          (struct probe){.needs_quorum = !has_parameter(call, "exclude", "linearizable_read"),
                         .minds_corruption = !has_parameter(call, "exclude", "data_corruption"),
                         .describe = describe_in_line});
}

static void handle_version(struct rpc_call *call, void *gateway)
{
    (void)gateway;
    rpc_call_reply_bytes(call, TEXT("{\"etcdserver\":\"" ETCD_SERVER_VERSION
                                    "\",\"etcdcluster\":\"" ETCD_CLUSTER_VERSION
                                    "\",\"storage\":\"" ETCD_CLUSTER_VERSION "\"}"));
}

void etcd_probes_add(struct gateway *gateway)
{
    static const struct rpc_codec text = {.is_for_get = true,
                                          .content_type = "text/plain; charset=utf-8",
                                          .encode_failure = encode_failure_as_line};
    struct rpc_codec *json = ARENA_NEW(&gateway->arena, struct rpc_codec);
    *json = etcd_json_codec;
    json->is_for_get = true;
    const struct rpc_method pages[] = {
        {.path = "/version", .handler = handle_version, .codec = json},
        {.path = "/health", .handler = handle_health, .codec = json},
        {.path = "/livez", .handler = handle_livez, .codec = &text},
        {.path = "/readyz", .handler = handle_readyz, .codec = &text},
    };
    for (size_t i = 0; i < COUNT_OF(pages); i++) {
        struct rpc_method page = pages[i];
        page.context = gateway;
        page.safe_to_repeat = true;
        rpc_server_add_methods(gateway->server, &page, 1);
    }
}
