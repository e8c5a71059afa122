/* A record for each salvaged replica, which stays:  u64 recovery count | u64 first new group id */
#include "groups/host/salvage/salvaged.h"

#include "base/fatal.h"
#include "base/reader.h"
#include "groups/host/parts.h"

void salvaged_put_record(struct log_batch *batch, const Flotilla__Disk__V1__GroupOrigin *origin,
                         uint64_t first_new_id)
{
    struct buffer record = {0};
    buffer_append_u64(&record, origin->recovery_count);
    buffer_append_u64(&record, first_new_id);
    log_batch_put_record(batch, LOG_RECORD_SALVAGE, origin->id, buffer_slice(&record));
    buffer_free(&record);
}

static void load_record(void *context, uint64_t group_id, struct slice record)
{
    struct salvaged *salvaged = context;
    struct reader reader = reader_make(record);
    VECTOR_PUSH(&salvaged->groups, (struct salvaged_group){group_id, reader_take_u64(&reader)});
    salvaged->first_new_id = reader_take_u64(&reader);
    if (!reader_is_done(&reader)) {
        fatal_stop(FATAL_DAMAGED, "the log's record of its salvage is malformed");
    }
}

void salvaged_load(struct host *host)
{
    log_store_visit_records(host->options.log_store, LOG_RECORD_SALVAGE, load_record,
                            &host->salvaged);
}

void salvaged_free(struct host *host)
{
    VECTOR_FREE(&host->salvaged.groups);
}

static int compare_ids(const void *id, const void *group)
{
    uint64_t wanted = *(const uint64_t *)id;
    uint64_t found = ((const struct salvaged_group *)group)->id;
    return (wanted > found) - (wanted < found);
}

bool salvaged_bars_voting(const struct host *host, uint64_t group_id, uint64_t recovery_count)
{
    const struct salvaged *salvaged = &host->salvaged;
    if (!salvaged_bars_creating(host, group_id)) {
        return false;
    }
    const struct salvaged_group *group = bsearch(
        &group_id, salvaged->groups.items, salvaged->groups.count, sizeof *group, compare_ids);
    return group == NULL || group->recovery_count == recovery_count;
}

bool salvaged_bars_creating(const struct host *host, uint64_t group_id)
{
    return group_id < host->salvaged.first_new_id;
}
