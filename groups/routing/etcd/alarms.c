/* A quota's alarm stays until a tenth of the quota is free. A tenant may end it before that, once
 * it is within the quota. All other alarms are the operator's. */
#include "groups/routing/etcd/alarms.h"

#include "groups/routing/admin_node_views.h"
#include "groups/routing/catalog_call.h"
#include "groups/routing/etcd/permits.h"
#include "groups/routing/tenants/tenants.h"

#define ACTION(name) ETCDSERVERPB__ALARM_REQUEST__ALARM_ACTION__##name

static void add(struct etcd_alarms *alarms, Etcdserverpb__AlarmType type, uint64_t member_id,
                struct arena *arena)
{
    Etcdserverpb__AlarmMember *alarm = ETCD_NEW(arena, alarm_member);
    alarm->alarm = type;
    alarm->memberid = member_id;
    alarms->items[alarms->count++] = alarm;
}

static bool is_marked_full(const StoredTenant *quotas)
{
    return quotas != NULL && quotas->full;
}

struct etcd_alarms etcd_list_alarms(struct etcd_call *call, const struct etcd_checkup *checkup)
{
    struct arena *arena = call->routed.arena;
    const struct directory_group *shard = checkup->shard;
    const Flotilla__Disk__V1__CatalogDamage *damage = shard->damage;
    size_t room = 2 + shard->member_count + (damage != NULL ? damage->n_node_ids : 0);
    struct etcd_alarms alarms = {ARENA_ARRAY(arena, Etcdserverpb__AlarmMember *, room), 0};
    if (checkup->replica->alarm_id != 0 || is_marked_full(checkup->quotas)) {
        add(&alarms, ETCD_ALARM(NOSPACE), 0, arena);
    }
    for (size_t i = 0; i < shard->member_count; i++) {
        if (admin_get_disk_alarm_id(&call->routed, shard->members[i].node_id) != 0) {
            add(&alarms, ETCD_ALARM(NOSPACE), shard->members[i].node_id, arena);
        }
    }
    /* To etcd's clients any alarm means unhealthy, which a mended group is not. */
    if (damage != NULL && damage->repair != FLOTILLA__DISK__V1__REPAIR__REPAIR_MENDED) {
        for (size_t i = 0; i < MAX(damage->n_node_ids, 1); i++) {
            add(&alarms, ETCD_ALARM(CORRUPT), i < damage->n_node_ids ? damage->node_ids[i] : 0,
                arena);
        }
    }
    return alarms;
}

static void respond(struct etcd_call *call, Etcdserverpb__ResponseHeader *header,
                    struct etcd_alarms alarms)
{
    Etcdserverpb__AlarmResponse response = ETCDSERVERPB__ALARM_RESPONSE__INIT;
    response.alarms = alarms.items;
    response.n_alarms = alarms.count;
    etcd_succeed(call, &response.base, header);
}

/* Those that the request is about. A list is of every member, whichever it names. */
static struct etcd_alarms select_alarms(struct etcd_call *call, const struct etcd_checkup *checkup)
{
    const Etcdserverpb__AlarmRequest *request = etcd_get_request(call);
    struct etcd_alarms all = etcd_list_alarms(call, checkup);
    struct etcd_alarms selected = {all.items, 0};
    for (size_t i = 0; i < all.count; i++) {
        Etcdserverpb__AlarmMember *alarm = all.items[i];
        bool has_type = alarm->alarm == request->alarm;
        if (request->action == ACTION(GET) ? has_type || request->alarm == ETCD_ALARM(NONE)
                                           : has_type && alarm->memberid == request->memberid) {
            selected.items[selected.count++] = alarm;
        }
    }
    return selected;
}

static void list(struct etcd_call *call, const struct etcd_checkup *checkup)
{
    respond(call, checkup->header, select_alarms(call, checkup));
}

/* ---- Disarming ---- */

struct disarming {
    struct etcd_call *call;
    Etcdserverpb__ResponseHeader *header;
    struct etcd_alarms alarms;
    Flotilla__Disk__V1__CatalogCommand__ClearAlarm of_shard; /* Its alarm's id may be zero. */
};

static bool is_shard_clear(void *context)
{
    const struct disarming *disarming = context;
    const struct directory_group *shard = directory_get_group(
        route_get_directory(&disarming->call->routed), disarming->of_shard.group_id);
    return shard == NULL || shard->alarm_id != disarming->of_shard.alarm_id;
}

static void finish_disarming(void *context, bool is_clear)
{
    const struct disarming *disarming = context;
    if (is_clear) {
        respond(disarming->call, disarming->header, disarming->alarms);
    } else {
        etcd_refuse(disarming->call, ETCD_TIMED_OUT);
    }
}

static void await_shard(void *context, const Flotilla__Disk__V1__CatalogResult *result,
                        struct position position)
{
    (void)result;
    (void)position;
    struct route_call *routed = &((struct disarming *)context)->call->routed;
    catalog_call_await(routed, routed->deadline_ms, is_shard_clear, finish_disarming, context);
}

static void clear_shard(void *context, const Flotilla__Disk__V1__CatalogResult *result,
                        struct position position)
{
    (void)result;
    (void)position;
    struct disarming *disarming = context;
    if (disarming->of_shard.alarm_id == 0 || is_shard_clear(disarming)) {
        finish_disarming(disarming, true);
        return;
    }
    Flotilla__Disk__V1__CatalogCommand command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
    command.action_case = FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_CLEAR_ALARM;
    command.clear_alarm = &disarming->of_shard;
    catalog_call_submit(&disarming->call->routed, &command, await_shard, disarming);
}

static void clear_mark(struct disarming *disarming, StoredTenant mark)
{
    mark.full = false;
    StoredTenants marks = FLOTILLA__DISK__V1__CATALOG_TENANTS__INIT;
    marks.tenants = (StoredTenant *[]){&mark};
    marks.n_tenants = 1;
    Flotilla__Disk__V1__CatalogCommand command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
    command.action_case = FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_MARK_TENANTS;
    command.mark_tenants = &marks;
    catalog_call_submit(&disarming->call->routed, &command, clear_shard, disarming);
}

static void disarm(struct etcd_call *call, const struct etcd_checkup *checkup)
{
    struct etcd_alarms alarms = select_alarms(call, checkup);
    uint64_t quota_bytes = etcd_get_quota_bytes(checkup);
    if (alarms.count > 0 &&
        (alarms.items[0]->alarm != ETCD_ALARM(NOSPACE) || alarms.items[0]->memberid != 0)) {
        route_refuse(
            &call->routed, REASON_PRECONDITION_FAILED,
            "this alarm is about a node's disk or damaged data, so it is for the cluster's "
            "operator: see `flotilla alarm list`");
        return;
    }
    if (alarms.count == 0 || (quota_bytes != 0 && checkup->replica->item_bytes >= quota_bytes)) {
        respond(call, checkup->header, (struct etcd_alarms){0});
        return;
    }
    struct disarming *disarming = ARENA_NEW(call->routed.arena, struct disarming);
    *disarming = (struct disarming){call, checkup->header, alarms,
                                    FLOTILLA__DISK__V1__CATALOG_COMMAND__CLEAR_ALARM__INIT};
    disarming->of_shard.group_id = checkup->shard->id;
    disarming->of_shard.alarm_id = checkup->shard->alarm_id;
    if (is_marked_full(checkup->quotas)) {
        clear_mark(disarming, *checkup->quotas);
    } else {
        clear_shard(disarming, NULL, (struct position){0});
    }
}

void etcd_handle_alarm(struct etcd_call *call)
{
    const Etcdserverpb__AlarmRequest *request = etcd_get_request(call);
    const struct router *router = call->routed.router;
    bool lists = request->action == ACTION(GET);
    struct status status;
    if (!(lists ? etcd_permits_user : etcd_permits_administration)(router, &call->visitor,
                                                                   &status)) {
        route_fail(&call->routed, &status);
    } else if (lists || request->action == ACTION(DEACTIVATE)) {
        etcd_check_up(call, lists ? list : disarm);
    } else {
        route_refuse(&call->routed, REASON_VERSION_UNSUPPORTED,
                     "alarms are raised only by their causes; to stop a keyspace from growing, use "
                     "`flotilla quota set`");
    }
}
