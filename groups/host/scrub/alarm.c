/* One command for the catalog. */
#include "groups/host/scrub/alarm.h"

#include "base/message.h"
#include "groups/common/limits.h"
#include "groups/host/parts.h"

/* Alarms get ids of ten digits, which are short enough to type and far above a quota's. */
enum { MIN_ALARM_ID = 1000000000 };

/* A finding that came after the next scrub's would undo that. */
static uint64_t get_patience_ms(const struct host *host)
{
    uint64_t interval_ms = host->tuning->scrub_interval_ms;
    return interval_ms != 0 ? MIN(interval_ms, LIMIT_MAX_TIMEOUT_MS) : LIMIT_MAX_TIMEOUT_MS;
}

void alarm_record(const struct replica *replica, Flotilla__Disk__V1__Repair repair,
                  struct node_list nodes)
{
    struct host *host = replica->host;
    Flotilla__Disk__V1__CatalogDamage damage = FLOTILLA__DISK__V1__CATALOG_DAMAGE__INIT;
    damage.alarm_id = MIN_ALARM_ID + host->platform->random(host->platform) % MIN_ALARM_ID;
    damage.repair = repair;
    damage.node_ids = nodes.ids;
    damage.n_node_ids = nodes.count;
    Flotilla__Disk__V1__CatalogCommand__RecordDamage record =
        FLOTILLA__DISK__V1__CATALOG_COMMAND__RECORD_DAMAGE__INIT;
    record.group_id = replica->group->id;
    record.damage = &damage;
    Flotilla__Disk__V1__CatalogCommand command = FLOTILLA__DISK__V1__CATALOG_COMMAND__INIT;
    command.action_case = FLOTILLA__DISK__V1__CATALOG_COMMAND__ACTION_RECORD_DAMAGE;
    command.record_damage = &record;
    struct arena arena = {0};
    host_submit(host, &(struct host_request){.kind = HOST_WRITE,
                                             .group_id = CATALOG_GROUP_ID,
                                             .payload = message_pack(&command.base, &arena),
                                             .repeatable = true,
                                             .deadline_ms = host->now_ms + get_patience_ms(host),
                                             .on_reply = host_ignore_reply});
    arena_free(&arena);
}
