/* The parts that a host is made of. Each is changed only by the file of its name. */
#pragma once

#include "groups/host/flushes.h"
#include "groups/host/group.h"
#include "groups/host/host.h"
#include "groups/host/later.h"
#include "groups/host/log_writes.h"
#include "groups/host/outbox.h"
#include "groups/host/pacing.h"
#include "groups/host/peers.h"
#include "groups/host/proposals.h"
#include "groups/host/requests.h"
#include "groups/host/salvage/salvaged.h"
#include "groups/host/scrub/scrub.h"
#include "groups/host/snapshots/snapshots.h"
#include "groups/host/state_queue.h"
#include "groups/host/timers.h"
#include "groups/host/vetting.h"

struct host {
    struct host_options options;
    struct platform *platform;
    const struct host_tuning *tuning;
    uint64_t boot_id;
    uint32_t cluster_version; /* Of what it proposes. */
    uint64_t now_ms;          /* Read afresh at each input and each turn. */
    bool handing_over;
    bool stuck;         /* Its log or its state worker, as of the last heartbeat. */
    atomic_bool closed; /* Long jobs look, to end early. */

    struct group *groups; /* By id: every group of the cluster, with a replica here or not. */
    TAILQ_HEAD(, replica) stirred; /* Replicas whose output is to be drained in this turn. */
    size_t task_bytes;
    uint64_t led_term_count;

    struct timers timers;
    struct later_list laters;
    struct pacing pacing;
    struct sharing sharing;
    struct peers peers;
    struct vetting vetting;
    struct salvaged salvaged;
    struct outbox outbox;
    struct requests requests;
    struct log_writes log_writes;
    struct state_queue state_queue;
    struct flushes flushes;
    struct snapshots snapshots;
    struct scrub scrub;

    struct buffer encoding; /* For a value that is copied as soon as it is encoded. */
};

static inline void host_read_clock(struct host *host)
{
    host->now_ms = host->platform->now_ms(host->platform);
}

static inline size_t host_find_loop(const struct host *host, uint64_t group_id)
{
    return group_id % host->options.loop_count;
}

static inline bool host_has_room_for_entries(const struct host *host)
{
    return host->log_writes.unsynced_bytes < host->tuning->max_unsynced_bytes &&
           host->state_queue.entry_bytes < host->tuning->max_unapplied_bytes;
}

static inline void host_execute(struct host *host, enum job_lane lane, struct job *job)
{
    host->platform->execute(host->platform, lane, job);
}
