/* Turns the feed's changes into versions, and makes and ends the leases that those name. */
#include "groups/machines/kv/kv_copied_keys.h"

#include "groups/machines/kv/kv_history.h"
#include "groups/machines/kv/kv_keys.h"
#include "groups/machines/kv/kv_lease_table.h"

static bool find_lease(struct kv_run *run, struct slice key, uint64_t id, struct kv_lease *lease)
{
    return kv_lease_find(run, key_layout_get_unit(&run->shard->layout, key), id, lease);
}

/* Returns its ttl. */
static uint64_t provide_lease(struct kv_run *run, const KvCopiedChange *change)
{
    struct kv_lease lease;
    if (!find_lease(run, slice_from_field(change->key), change->current->lease, &lease)) {
        lease.ttl_ms = MAX(change->ttl_ms, 1);
        lease.due_ms = KV_LEASE_UNSTARTED_MS;
        kv_lease_create(run, &lease);
    } else if (change->ttl_ms != 0 && change->ttl_ms != lease.ttl_ms) {
        lease.ttl_ms = change->ttl_ms;
        kv_lease_store(run, &lease);
    }
    return lease.ttl_ms;
}

static void end_lease_if_unused(struct kv_run *run, struct slice key, uint64_t id)
{
    struct kv_lease lease;
    if (id != 0 && find_lease(run, key, id, &lease) && lease.key_count == 0) {
        kv_lease_erase(run, &lease);
    }
}

/* All but its place. */
static struct kv_version prepare_version(struct kv_run *run, const KvCopiedChange *change)
{
    const Flotilla__V1__KeyVersion *current = change->current;
    if (current == NULL) {
        return (struct kv_version){0};
    }
    struct kv_version version = {.create_revision = current->create_revision,
                                 .number = current->version,
                                 .lease = current->lease,
                                 .value = slice_from_field(current->value)};
    if (current->lease != 0) {
        version.lease_ttl_ms = provide_lease(run, change);
    } else if (change->ttl_ms != 0) {
        version.expires_ms = run->clock_ms + change->ttl_ms;
    }
    return version;
}

void kv_copied_keys_change(struct kv_run *run, const KvCopiedChange *change)
{
    struct slice key = slice_from_field(change->key);
    struct kv_version next = prepare_version(run, change);
    struct kv_version latest;
    kv_keys_read(run, key, &latest);
    if (!kv_version_exists(&latest) && !kv_version_exists(&next)) {
        return;
    }
    next.place = kv_history_take_place(run);
    next.lag = change->current != NULL ? next.place.revision - change->current->mod_revision : 0;
    run->wall_ms = change->time_ms != 0 ? change->time_ms : run->entry->wall_ms;
    kv_keys_replace(run, key, &latest, &next);
    end_lease_if_unused(run, key, latest.lease);
}

static void overwrite(struct kv_run *run, struct slice key, const struct kv_version *next)
{
    struct kv_version latest;
    kv_keys_read(run, key, &latest);
    kv_keys_overwrite(run, key, &latest, next);
    end_lease_if_unused(run, key, latest.lease);
}

void kv_copied_keys_load(struct kv_run *run, const KvCopiedChange *row)
{
    struct kv_version next = prepare_version(run, row);
    next.place.revision = row->current->mod_revision;
    next.depth = 1;
    overwrite(run, slice_from_field(row->key), &next);
}

void kv_copied_keys_drop(struct kv_run *run, struct slice key)
{
    overwrite(run, key, &(struct kv_version){0});
}

bool kv_copied_keys_add_leases(struct kv_run *run, const KvCargo *cargo, struct key_span range,
                               struct status *status)
{
    const struct key_layout *layout = &run->shard->layout;
    for (size_t i = 0; i < cargo->n_leases; i++) {
        const KvCargoLease *sent = cargo->leases[i];
        if (i == KV_MAX_COPIED_LEASES ||
            !kv_lease_is_sound(layout, slice_from_field(sent->unit), sent->id, sent->ttl_ms)) {
            return status_fail(status, REASON_INVALID_ARGUMENT,
                               "a lease is malformed, or there are over %d", KV_MAX_COPIED_LEASES);
        }
    }
    for (size_t i = 0; i < cargo->n_leases; i++) {
        struct slice unit = slice_from_field(cargo->leases[i]->unit);
        struct kv_lease lease;
        if (!key_layout_is_within(layout, range, unit)) {
            continue;
        }
        bool exists = kv_lease_find(run, unit, cargo->leases[i]->id, &lease);
        lease.holder = cargo->leases[i]->holder;
        /* The list is younger than the keys, so the id may by now be another lease's. */
        lease.ttl_ms = MAX(cargo->leases[i]->ttl_ms, lease.key_count > 0 ? lease.ttl_ms : 0);
        if (exists) {
            kv_lease_store(run, &lease);
        } else {
            lease.due_ms = KV_LEASE_UNSTARTED_MS;
            kv_lease_create(run, &lease);
        }
    }
    return true;
}
