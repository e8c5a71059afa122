/* A rotation pins the new key beside the old, uses it, renews the links, and unpins the old key.
 *
 * No crash may leave the node with a key that is not pinned. Every announcement has the key in use,
 * and holds for one revision of the record only. One without the new key may still be on its way,
 * from an earlier run or from before the files changed. So the new key is used only once the record
 * has moved past every revision for which such an announcement can have been made. */
#include "server/peers/own_record.h"

#include "server/peers/sparse_log.h"
#include "server/runtime/system.h"

enum {
    /* Covers handshakes that were under way when the key changed. */
    MIN_OVERLAP_MS = 1000,
    MAX_OVERLAP_MS = 30 * 1000,
};

struct own_record {
    struct peers *peers; /* NULL once closed. */
    struct identity *identity;
    uint64_t announced_revision;
    struct pin_set announced;

    bool is_probing;
    bool is_catalog_current; /* At some time in this run. */
    /* Unless zero, every announcement for a later revision has had the new key. */
    uint64_t fence_revision;

    bool is_switching;
    uv_work_t switching;
    struct pin new_pin;
    struct pin old_pin;
    bool has_switched; /* And the old key is still pinned. */
    uint64_t switched_ms;
};

static void free_if_unused(struct own_record *record)
{
    if (!record->is_probing && !record->is_switching) {
        free(record);
    }
}

static void on_probed(void *context, const struct host_reply *reply)
{
    struct own_record *record = context;
    record->is_probing = false;
    if (record->peers == NULL) {
        free_if_unused(record);
    } else if (status_is_ok(reply->status)) {
        record->is_catalog_current = true;
        roster_drop_introductions(record->peers->host.roster);
    }
}

static void announce(struct own_record *record, uint64_t revision, struct pin_set set)
{
    if (revision == record->announced_revision && set.count == record->announced.count &&
        memcmp(set.pins, record->announced.pins, set.count * sizeof(struct pin)) == 0) {
        return;
    }
    record->announced_revision = revision;
    record->announced = set;

    const struct peers_host *host = &record->peers->host;
    ProtobufCBinaryData pins[PIN_SET_MAX];
    for (size_t i = 0; i < set.count; i++) {
        pins[i] = slice_to_field(pin_slice(&set.pins[i]));
    }
    Flotilla__Disk__V1__CatalogNode wanted = FLOTILLA__DISK__V1__CATALOG_NODE__INIT;
    wanted.revision = revision;
    wanted.zone = (char *)host->zone;
    wanted.peer_address = (char *)host->peer_address;
    wanted.client_address = (char *)host->client_address;
    wanted.abilities = (Flotilla__Disk__V1__Abilities *)host->abilities;
    wanted.pins = pins;
    wanted.n_pins = set.count;
    router_announce_self(host->router, &wanted);
    host->request_turn(host->context);
}

static void switch_key(uv_work_t *work)
{
    struct own_record *record = work->data;
    struct refusal refusal;
    if (!identity_use_next_key(record->identity, &record->new_pin, &refusal)) {
        sparse_log_write(LOGGING_WARN, "cannot use the new key yet: %s", refusal.message);
    }
}

static void on_key_switched(uv_work_t *work, int status)
{
    (void)status;
    struct own_record *record = work->data;
    struct pin in_use = identity_get_pin(record->identity);
    record->is_switching = false;
    if (record->peers == NULL) {
        free_if_unused(record);
    } else if (pin_equal(&in_use, &record->new_pin)) {
        record->switched_ms = system_now_ms();
        record->has_switched = true;
        LOG_INFO("key rotation: the new key is pinned and in use");
    }
}

static bool is_old_key_needed(const struct own_record *record)
{
    uint64_t elapsed_ms = system_now_ms() - record->switched_ms;
    bool has_old_links = roster_get_oldest_generation(record->peers->host.roster) <
                         rpc_tls_get_generation(identity_get_tls(record->identity));
    return elapsed_ms < (has_old_links ? MAX_OVERLAP_MS : MIN_OVERLAP_MS);
}

/* Returns the pins to announce while `next` waits. */
static struct pin_set advance_new_key(struct own_record *record, const struct roster_self *self,
                                      struct pin in_use, struct pin next)
{
    if (record->is_catalog_current &&
        (record->fence_revision == 0 || !pin_equal(&next, &record->new_pin))) {
        record->new_pin = next;
        record->fence_revision = self->sender.revision;
    }
    if (!pin_set_has(&self->pins, &in_use) || !pin_set_has(&self->pins, &next)) {
        return (struct pin_set){{in_use, next}, 2};
    }
    if (self->sender.revision == record->fence_revision) {
        /* Another order moves the record on, and drops no pin: that could not be undone. */
        return (struct pin_set){{self->pins.pins[1], self->pins.pins[0]}, 2};
    }
    if (record->fence_revision != 0) {
        record->old_pin = in_use;
        record->is_switching = true;
        uv_queue_work(record->peers->loop, &record->switching, switch_key, on_key_switched);
    }
    return self->pins;
}

void own_record_advance(struct own_record *record)
{
    struct roster *roster = record->peers->host.roster;
    if (record->is_switching) {
        return;
    }
    struct pin next;
    bool has_next = identity_find_next_pin(record->identity, &next);
    if (!record->is_probing &&
        ((has_next && !record->is_catalog_current) || roster_has_introductions(roster))) {
        record->is_probing = true;
        introductions_probe_catalog(record->peers, on_probed, record);
    }

    struct roster_self self = roster_get_self(roster);
    struct pin in_use = identity_get_pin(record->identity);
    if (record->has_switched && !pin_set_has(&self.pins, &record->old_pin)) {
        record->has_switched = false;
        LOG_INFO("key rotation: done; the old key is no longer pinned");
    }
    struct pin_set wanted = {{in_use}, 1};
    if (has_next && !record->has_switched) {
        wanted = advance_new_key(record, &self, in_use, next);
    } else {
        record->fence_revision = 0;
        if (record->has_switched && is_old_key_needed(record)) {
            wanted = self.pins;
        }
    }
    announce(record, self.sender.revision, wanted);
}

struct own_record *own_record_open(struct peers *peers)
{
    struct own_record *record = ALLOC(struct own_record);
    record->peers = peers;
    record->identity = peers->identity;
    record->switching.data = record;
    return record;
}

void own_record_close(struct own_record *record)
{
    record->peers = NULL;
    free_if_unused(record);
}
