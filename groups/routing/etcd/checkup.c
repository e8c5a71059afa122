/* Reads the revision, and then asks the replica for its status. */
#include "groups/routing/etcd/checkup.h"

#include "groups/routing/admin_survey.h"
#include "groups/routing/router_parts.h"
#include "groups/routing/tenants/tenants.h"

struct examination {
    struct etcd_call *call;
    etcd_checkup_receiver *receive;
    struct etcd_checkup checkup;
};

uint64_t etcd_pick_replica(const struct etcd_call *call, const struct directory_group *shard)
{
    uint64_t own_id = call->routed.router->node_id;
    return directory_find_member(shard, own_id) != NULL ? own_id
                                                        : survey_pick_node(&call->routed, shard);
}

uint64_t etcd_get_quota_bytes(const struct etcd_checkup *checkup)
{
    uint64_t of_shard = checkup->shard->plan.quota_bytes;
    uint64_t of_tenant = checkup->quotas != NULL ? checkup->quotas->max_bytes : 0;
    return of_shard != 0 && of_tenant != 0 ? MIN(of_shard, of_tenant) : MAX(of_shard, of_tenant);
}

static const StoredTenant *find_quotas(const struct etcd_call *call)
{
    const struct directory *directory = route_get_directory(&call->routed);
    size_t position = tenants_find_keyspace(
        directory, directory_get_keyspace(directory, call->visitor.keyspace_id)->name);
    return position != TENANT_NONE ? directory_get_tenants(directory)->tenants[position] : NULL;
}

/* False means that the call was ended. */
static bool find_shard(struct examination *examination)
{
    struct etcd_call *call = examination->call;
    struct status status;
    examination->checkup.shard =
        etcd_find_shard(call->routed.router, call->visitor.keyspace_id, &status);
    if (examination->checkup.shard == NULL) {
        route_fail(&call->routed, &status);
        return false;
    }
    return true;
}

static void take_status(void *context, const struct host_reply *reply)
{
    struct examination *examination = context;
    struct etcd_call *call = examination->call;
    if (route_end_on_failure(&call->routed, reply) || !find_shard(examination)) {
        return;
    }
    examination->checkup.replica = survey_read_status(reply, call->routed.arena);
    examination->checkup.quotas = find_quotas(call);
    if (examination->checkup.replica == NULL) {
        route_refuse(&call->routed, REASON_OUTCOME_UNKNOWN, "the replica's reply is malformed");
    } else {
        examination->receive(call, &examination->checkup);
    }
}

static void describe(struct examination *examination, enum host_request_kind kind, uint64_t node_id,
                     host_reply_handler *on_reply)
{
    struct route_call *routed = &examination->call->routed;
    Flotilla__Peer__V1__Control__Describe describe = FLOTILLA__PEER__V1__CONTROL__DESCRIBE__INIT;
    Flotilla__Peer__V1__Control control = FLOTILLA__PEER__V1__CONTROL__INIT;
    control.action_case = FLOTILLA__PEER__V1__CONTROL__ACTION_DESCRIBE;
    control.describe = &describe;
    route_submit(routed, (struct host_request){
                             .kind = kind,
                             .group_id = examination->checkup.shard->id,
                             .node_id = node_id,
                             .payload = message_pack(&control.base, routed->arena),
                             .deadline_ms =
                                 node_id != 0 ? route_limit_wait(routed, SURVEY_BRIEF_WAIT_MS) : 0,
                             .on_reply = on_reply,
                             .context = examination});
}

/* The leader stands in for a replica that is in quarantine, or is being replaced. */
static void take_member_status(void *context, const struct host_reply *reply)
{
    if (status_is_ok(reply->status)) {
        take_status(context, reply);
    } else if (find_shard(context)) {
        describe(context, HOST_LEADER_CONTROL, 0, take_status);
    }
}

static void take_header(struct etcd_call *call, const struct etcd_answer *answer)
{
    struct examination *examination = answer->context;
    examination->checkup.header = answer->header;
    if (find_shard(examination)) {
        describe(examination, HOST_CONTROL, etcd_pick_replica(call, examination->checkup.shard),
                 take_member_status);
    }
}

void etcd_check_up(struct etcd_call *call, etcd_checkup_receiver *receive)
{
    struct examination *examination = ARENA_NEW(call->routed.arena, struct examination);
    *examination = (struct examination){.call = call, .receive = receive};
    etcd_ask(call, &(struct etcd_question){
                       .serializable = true, .receive = take_header, .context = examination});
}
