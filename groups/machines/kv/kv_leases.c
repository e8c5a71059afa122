/* Grants, renews, describes and ends leases. A lease lives until an entry ends it, so one that is
 * overdue can still be kept alive: nobody has seen it gone. */
#include "groups/machines/kv/kv_leases.h"

#include <inttypes.h>

#include "base/checksum.h"
#include "base/vector.h"
#include "groups/machines/kv/kv_keys.h"
#include "groups/machines/kv/kv_lease_table.h"

enum { MAX_LISTED_BYTES = 1 * MIB };

static KvLease *describe(struct kv_run *run, const struct kv_lease *lease)
{
    KvLease *description = KV_NEW(run->arena, lease);
    description->id = lease->id;
    description->ttl_ms = lease->ttl_ms;
    if (lease->due_ms == KV_LEASE_UNSTARTED_MS) {
        description->remaining_ms = lease->ttl_ms;
    } else if (lease->due_ms > run->clock_ms) {
        description->remaining_ms = MIN(lease->due_ms - run->clock_ms, lease->ttl_ms);
    }
    description->key_count = lease->key_count;
    return description;
}

static KvResult *add_result(struct kv_run *run, KvOutcome *outcome)
{
    outcome->results = ARENA_NEW(run->arena, KvResult *);
    outcome->results[outcome->n_results++] = KV_NEW(run->arena, result);
    return outcome->results[0];
}

/* Drawn from the entry and the group, so an id is not used again even by a keyspace that is made
 * anew, or by a unit's next shard. */
static uint64_t choose_id(struct kv_run *run, struct slice unit)
{
    uint64_t random = checksum_hash64(unit, run->entry->chain ^ run->entry->index) +
                      run->shard->context->group_id;
    struct kv_lease taken;
    while (kv_lease_find(run, unit, kv_make_lease_id(unit, random), &taken)) {
        random++;
    }
    return kv_make_lease_id(unit, random);
}

bool kv_leases_grant(struct kv_run *run, const KvRequest *request, KvOutcome *outcome,
                     struct status *status)
{
    const KvGrantLease *grant = request->grant_lease;
    struct slice unit = slice_from_field(request->unit);
    if (grant->ttl_ms == 0 || grant->ttl_ms > KV_MAX_TTL_MS) {
        return status_fail(status, REASON_INVALID_ARGUMENT, "the lease's ttl is not valid");
    }
    struct kv_lease lease;
    if (kv_lease_find(run, unit, grant->id != 0 ? grant->id : choose_id(run, unit), &lease)) {
        return status_fail(status, REASON_ALREADY_EXISTS,
                           "lease %" PRIu64 " exists; choose another id, or none", lease.id);
    }
    lease.ttl_ms = grant->ttl_ms;
    lease.holder = request->lease_holder;
    lease.due_ms = run->clock_ms + lease.ttl_ms;
    kv_lease_create(run, &lease);
    outcome->lease = describe(run, &lease);
    return true;
}

static bool require(struct kv_run *run, const KvRequest *request, uint64_t id,
                    struct kv_lease *lease, struct status *status)
{
    return kv_lease_require(run, slice_from_field(request->unit), id, request->lease_holder, lease,
                            status) &&
           kv_lease_check_bounds(run, lease, status);
}

static void renew(struct kv_run *run, struct kv_lease *lease)
{
    kv_timers_remove(run, kv_lease_get_timer(lease));
    lease->due_ms = run->clock_ms + lease->ttl_ms;
    kv_lease_store(run, lease);
    kv_timers_add(run, kv_lease_get_timer(lease));
}

bool kv_leases_keep_alive(struct kv_run *run, const KvRequest *request, KvOutcome *outcome,
                          struct status *status)
{
    struct kv_lease lease;
    if (!require(run, request, request->keep_lease_alive, &lease, status)) {
        return false;
    }
    renew(run, &lease);
    outcome->lease = describe(run, &lease);
    return true;
}

static bool remove_key(struct kv_run *run, struct slice key, void *context)
{
    (void)context;
    struct kv_version latest;
    kv_keys_read(run, key, &latest);
    kv_shard_require_sound(run->shard, kv_version_exists(&latest));
    kv_keys_remove(run, key, &latest);
    return true;
}

static void end_lease(struct kv_run *run, const struct kv_lease *lease)
{
    kv_lease_visit_keys(run, lease, SLICE_EMPTY, remove_key, NULL);
    kv_lease_erase(run, lease);
}

bool kv_leases_revoke(struct kv_run *run, const KvRequest *request, KvOutcome *outcome,
                      struct status *status)
{
    struct kv_lease lease;
    if (!require(run, request, request->revoke_lease, &lease, status)) {
        return false;
    }
    end_lease(run, &lease);
    add_result(run, outcome)->count = lease.key_count;
    return true;
}

struct listing {
    KvResult *result;
    size_t bytes;
};

static bool list_key(struct kv_run *run, struct slice key, void *context)
{
    struct listing *listing = context;
    KvResult *result = listing->result;
    if (listing->bytes >= MAX_LISTED_BYTES) {
        result->stopped_after = result->items[result->n_items - 1]->key;
        return false;
    }
    KvItem *item = KV_NEW(run->arena, item);
    item->key = slice_to_field(key);
    result->items[result->n_items++] = item;
    listing->bytes += kv_measure_item(item);
    return true;
}

bool kv_leases_get(struct kv_run *run, const KvRequest *request, KvOutcome *outcome,
                   struct status *status)
{
    const KvGetLease *get = request->get_lease;
    struct kv_lease lease;
    if (!require(run, request, get->id, &lease, status)) {
        return false;
    }
    outcome->lease = describe(run, &lease);
    struct listing listing = {.result = add_result(run, outcome)};
    if (get->list_keys) {
        listing.result->items = ARENA_ARRAY(run->arena, KvItem *, lease.key_count);
        kv_lease_visit_keys(run, &lease, slice_from_field(get->start_after), list_key, &listing);
    }
    return kv_run_take_room(run, kv_measure_outcome(outcome), status);
}

bool kv_leases_list(struct kv_run *run, const KvRequest *request, KvOutcome *outcome,
                    struct status *status)
{
    struct buffer *prefix = kv_row_start_key(run, KV_TABLE_LEASES);
    buffer_append_sized(prefix, slice_from_field(request->unit));
    struct state_cursor *cursor =
        kv_rows_open(run, buffer_slice(prefix), (struct key_span){0}, false);
    VECTOR(uint64_t) ids = {0};
    bool allowed = true;
    struct slice key;
    struct slice row;
    while (allowed && kv_rows_next(run, cursor, &key, &row)) {
        struct kv_lease lease;
        kv_shard_require_sound(run->shard, kv_lease_decode(key, row, &lease));
        VECTOR_PUSH(&ids, lease.id);
        allowed = ids.count <= KV_MAX_LISTED_LEASES
                      ? kv_lease_check_bounds(run, &lease, status)
                      : status_fail(status, REASON_TOO_LARGE,
                                    "there are more than %d leases, which is too many to list",
                                    KV_MAX_LISTED_LEASES);
    }
    state_cursor_close(cursor);
    outcome->lease_ids = ARENA_ARRAY(run->arena, uint64_t, ids.count);
    VECTOR_FOREACH (id, &ids) {
        outcome->lease_ids[outcome->n_lease_ids++] = *id;
    }
    VECTOR_FREE(&ids);
    return allowed && kv_run_take_room(run, outcome->n_lease_ids * sizeof(uint64_t), status);
}

void kv_leases_expire(struct kv_run *run, struct kv_timer timer)
{
    if (!kv_shard_owns(run->shard, timer.subject)) {
        /* Handed over. The child makes its timers from the rows, which must stay as they are. */
        kv_timers_remove(run, timer);
    } else if (timer.lease == 0) {
        remove_key(run, timer.subject, NULL);
    } else {
        struct kv_lease lease;
        kv_shard_require_sound(run->shard, kv_lease_find(run, timer.subject, timer.lease, &lease));
        if (lease.due_ms == KV_LEASE_UNSTARTED_MS) {
            renew(run, &lease);
        } else {
            end_lease(run, &lease);
        }
    }
    kv_run_close_revision(run);
}
