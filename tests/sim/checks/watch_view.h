/* Judges what one etcd watch is sent, across all its connections, against the chronicle. */
#pragma once

#include "etcd/rpc.pb-c.h"
#include "groups/machines/kv/key_span.h"
#include "tests/sim/sim.h"

/* What its writers know. */
struct watched_tenant {
    struct sim *sim;
    uint64_t keyspace_id;
    uint64_t answered_revision;  /* The highest that a write was answered with. */
    uint64_t compacted_revision; /* The highest that anyone has asked for. */
};

struct watch_view {
    struct watched_tenant *tenant;
    struct key_span keys;
    bool skips_puts;
    bool skips_deletions;
    bool wants_previous;
    uint64_t next_revision; /* Where it would resume. Zero until a watch from now is created. */
    size_t event_count;
    size_t progress_count;
};

/* `answered_revision` is the tenant's when the request was sent. */
void watch_view_take_created(struct watch_view *view, uint64_t revision,
                             uint64_t answered_revision);
void watch_view_take_events(struct watch_view *view, Mvccpb__Event *const *events, size_t count);
void watch_view_take_progress(struct watch_view *view, uint64_t revision);
void watch_view_take_compacted(struct watch_view *view, uint64_t oldest_revision);

/* The last that any replica has applied. */
uint64_t watched_tenant_get_revision(const struct watched_tenant *tenant);
