/* etcd's Maintenance service. A tenant sees and changes nothing that is the cluster's. */
#include <inttypes.h>

#include "groups/routing/etcd/alarms.h"
#include "groups/routing/etcd/hashes.h"
#include "groups/routing/etcd/methods.h"
#include "groups/routing/etcd/permits.h"
#include "groups/routing/etcd/snapshot.h"
#include "groups/routing/etcd/version.h"

/* ---- Status ---- */

static char *describe_alarm(const Etcdserverpb__AlarmMember *alarm, struct arena *arena)
{
    struct buffer text = {0};
    if (alarm->memberid != 0) {
        buffer_append_format(&text, "memberID:%" PRIu64 " ", alarm->memberid);
    }
    buffer_append_format(&text, "alarm:%s ",
                         alarm->alarm == ETCD_ALARM(NOSPACE) ? "NOSPACE" : "CORRUPT");
    buffer_append_u8(&text, '\0');
    char *kept = arena_string(arena, (const char *)text.data);
    buffer_free(&text);
    return kept;
}

static void respond_with_status(struct etcd_call *call, const struct etcd_checkup *checkup)
{
    struct arena *arena = call->routed.arena;
    const Flotilla__Peer__V1__ReplicaStatus *replica = checkup->replica;
    Etcdserverpb__StatusResponse response = ETCDSERVERPB__STATUS_RESPONSE__INIT;
    response.version = ETCD_SERVER_VERSION;
    response.storageversion = ETCD_CLUSTER_VERSION;
    response.downgradeinfo = ETCD_NEW(arena, downgrade_info);
    response.leader = replica->leader_node_id;
    response.raftterm = replica->term;
    response.raftindex = replica->commit_index;
    response.raftappliedindex = replica->applied_index;
    /* etcdctl divides by it. */
    response.dbsize = response.dbsizeinuse = (int64_t)MAX(replica->item_bytes, 1);
    response.dbsizequota = (int64_t)MIN(etcd_get_quota_bytes(checkup), INT64_MAX);

    struct etcd_alarms alarms = etcd_list_alarms(call, checkup);
    response.errors = ARENA_ARRAY(arena, char *, alarms.count + 1);
    struct status leaderless;
    if (response.leader == 0) {
        etcd_fail(&leaderless, ETCD_NO_LEADER);
        response.errors[response.n_errors++] = leaderless.message;
    }
    for (size_t i = 0; i < alarms.count; i++) {
        response.errors[response.n_errors++] = describe_alarm(alarms.items[i], arena);
    }
    etcd_succeed(call, &response.base, checkup->header);
}

static void handle_status(struct etcd_call *call)
{
    struct status status;
    if (etcd_permits_user(call->routed.router, &call->visitor, &status)) {
        etcd_check_up(call, respond_with_status);
    } else {
        route_fail(&call->routed, &status);
    }
}

/* ---- What takes the role `root` ---- */

/* False means that the call was refused. */
static bool require_root(struct etcd_call *call)
{
    struct status status;
    if (!etcd_permits_administration(call->routed.router, &call->visitor, &status)) {
        route_fail(&call->routed, &status);
        return false;
    }
    return true;
}

/* Space is given back without it. */
static void handle_defragment(struct etcd_call *call)
{
    if (require_root(call)) {
        etcd_ask(call, &(struct etcd_question){.serializable = true,
                                               .receive = etcd_respond_with_header});
    }
}

static void handle_hash(struct etcd_call *call)
{
    if (require_root(call)) {
        etcd_hash_everything(call);
    }
}

static void handle_hash_kv(struct etcd_call *call)
{
    if (require_root(call)) {
        etcd_hash_keys(call);
    }
}

/* ---- What is the operator's ---- */

static void handle_move_leader(struct etcd_call *call)
{
    route_refuse(&call->routed, REASON_VERSION_UNSUPPORTED,
                 "the cluster places the leaders of all its tenants; its operator can move one "
                 "with `flotilla group transfer`");
}

static void handle_downgrade(struct etcd_call *call)
{
    route_refuse(&call->routed, REASON_VERSION_UNSUPPORTED,
                 "all tenants share the cluster's version, which changes only by `flotilla cluster "
                 "raise-version`");
}

#define METHOD(name, json, stem) ETCD_METHOD("Maintenance/" name, "maintenance/" json, stem)

static const struct etcd_method methods[] = {
    {METHOD("Alarm", "alarm", alarm), ETCD_WRITES, etcd_handle_alarm},
    {METHOD("Status", "status", status), ETCD_READS, handle_status},
    {METHOD("Defragment", "defragment", defragment), ETCD_READS, handle_defragment},
    {METHOD("Hash", "hash", hash), ETCD_READS, handle_hash},
    {.path = "/etcdserverpb.Maintenance/HashKV",
     .json_path = "/v3/maintenance/hashkv",
     .request_type = &etcdserverpb__hash_kvrequest__descriptor,
     .response_type = &etcdserverpb__hash_kvresponse__descriptor,
     .handle = handle_hash_kv},
    {METHOD("Snapshot", "snapshot", snapshot), ETCD_READS, .stream = &etcd_snapshot_stream},
    {METHOD("MoveLeader", "transfer-leadership", move_leader), ETCD_READS, handle_move_leader},
    {METHOD("Downgrade", "downgrade", downgrade), ETCD_READS, handle_downgrade},
};

const struct etcd_service etcd_maintenance_service = {methods, COUNT_OF(methods)};
