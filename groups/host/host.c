/* Puts a host together, runs its turns, and takes it apart. */
#include "groups/host/host.h"

#include <inttypes.h>

#include "base/assert.h"
#include "base/fatal.h"
#include "base/logging.h"
#include "groups/host/parts.h"
#include "groups/host/replica.h"

struct host_tuning host_get_default_tuning(void)
{
    return (struct host_tuning){
        .raft =
            {
                .quiet_after_ms = 1000,
                .window_bytes = 4 * MIB,
                .window_entries = 8192,
                .max_append_bytes = 512 * KIB,
                .max_unapplied_bytes = 32 * MIB,
                .max_unsynced_bytes = 16 * MIB,
                .max_apply_bytes = 4 * MIB,
                .max_cached_bytes = MIB,
                .max_held_bytes = 4 * MIB,
            },
        .timing = RAFT_DEFAULT_TIMING,
        .snapshots = SNAPSHOT_DEFAULT_TUNING,
        .min_free_bytes = 512 * MIB,
        .node_silent_ms = 700,
        .log_stuck_ms = 1000,
        .state_stuck_ms = 3000,
        .flush_interval_ms = 10000,
        .scrub_interval_ms = UINT64_C(24) * 3600 * 1000,
        .scrub_bytes_per_second = 8 * MIB,
        .min_trim_entries = 64,
        .max_ticks_per_slice = 128,
        .share_bytes = 512 * KIB,
        .large_write_bytes_per_second = 4 * MIB,
        .row_cache_bytes = 64 * MIB,
        .flush_gathered_bytes = 64 * MIB,
        .max_gathered_bytes = 128 * MIB,
        .max_request_bytes = 128 * MIB,
        .max_unsynced_bytes = 128 * MIB,
        .max_unapplied_bytes = 64 * MIB,
    };
}

static void warn_of_suspensions(const struct host *host)
{
    size_t count = 0;
    for (const struct group *group = host->groups; group != NULL; group = group->hh.next) {
        const struct replica *replica = group_get_running_replica(group);
        count += replica != NULL && raft_get_status(replica->raft).suspended;
    }
    if (count > 0) {
        LOG_WARN(
            "loop %zu: %zu of its replicas are suspended, since they may have lost writes that "
            "they acknowledged; each votes again once a leader has brought it up to date",
            host->options.loop, count);
    }
}

struct host *host_create(const struct host_options *options)
{
    ASSERT(options->loop < options->loop_count && options->loop_count <= HOST_MAX_LOOPS);
    struct host *host = ALLOC(struct host);
    host->options = *options;
    if (options->find_machine == NULL) {
        host->options.find_machine = machine_find_type;
    }
    host->platform = options->platform;
    host->tuning = &host->options.tuning;
    host->boot_id = log_store_get_boot_id(options->log_store);
    host->cluster_version = 1;
    TAILQ_INIT(&host->stirred);
    host_read_clock(host);

    outbox_init(host);
    pacing_init(host);
    peers_init(host);
    requests_init(host);
    log_writes_init(host);
    state_queue_init(host);
    flushes_init(host);
    snapshots_init(host);
    scrub_init(host);
    salvaged_load(host);
    replica_load_all(host);
    warn_of_suspensions(host);
    return host;
}

/* Each kind of answer may give rise to the other. */
static void answer_everyone(struct host *host)
{
    do {
        requests_end_all(host);
    } while (later_end_all(host));
}

uint64_t host_run_turn(struct host *host)
{
    if (host->closed) {
        answer_everyone(host);
        return TIMER_NEVER;
    }
    host_read_clock(host);
    struct timer *timer = NULL;
    while ((timer = timers_take_due(&host->timers, host->now_ms)) != NULL) {
        timer->fire(host, timer);
    }
    /* A reply may give rise to another request, so go on until both are still. */
    do {
        requests_attempt_ready(host);
        while (!TAILQ_EMPTY(&host->stirred)) {
            replica_drain(TAILQ_FIRST(&host->stirred));
        }
    } while (requests_are_ready(host));

    log_writes_submit(host);
    state_queue_dispatch(host);
    outbox_flush(host);
    return timers_get_next_ms(&host->timers);
}

void host_report_link_lost(struct host *host, uint64_t node_id)
{
    requests_report_node_lost(host, node_id);
}

void host_set_cluster_version(struct host *host, uint32_t version)
{
    if (version > host->options.payload_version) {
        fatal_stop(FATAL_VERSION,
                   "the cluster is at version %" PRIu32 ", and this build follows only %" PRIu32
                   "; start a later build",
                   version, host->options.payload_version);
    }
    host->cluster_version = MAX(host->cluster_version, version);
}

void host_hand_over(struct host *host)
{
    host->handing_over = true;
    for (struct group *group = host->groups; group != NULL; group = group->hh.next) {
        struct replica *replica = group_get_running_replica(group);
        if (replica != NULL) {
            raft_stop_campaigning(replica->raft);
            replica_stir(replica);
        }
    }
}

/* Peers forward to a former leader until they hear of the next, and wait for its answers. */
static bool is_still_needed(const struct replica *replica)
{
    struct raft_status status = raft_get_status(replica->raft);
    return status.role == RAFT_LEADER || status.leader_node_id == 0 ||
           !TAILQ_EMPTY(&replica->tasks.writes);
}

bool host_has_leadership_to_give(const struct host *host)
{
    for (const struct group *group = host->groups; group != NULL; group = group->hh.next) {
        const struct replica *replica = group_get_running_replica(group);
        if (replica != NULL && is_still_needed(replica) && replica_choose_successor(replica) != 0) {
            return true;
        }
    }
    return false;
}

void host_close(struct host *host)
{
    host->closed = true;
    for (struct group *group = host->groups; group != NULL; group = group->hh.next) {
        if (group->replica != NULL) {
            replica_halt(group->replica);
        }
    }
    log_writes_submit(host);
    answer_everyone(host);
    outbox_flush(host);
}

void host_destroy(struct host *host)
{
    ASSERT(host->closed && !host->state_queue.job_is_out);
    answer_everyone(host);
    state_queue_free_steps(host);
    state_queue_write_down_last(host);
    snapshots_free(host);
    struct group *group = NULL;
    struct group *next = NULL;
    HASH_ITER (hh, host->groups, group, next) {
        if (group->replica != NULL) {
            applier_close(&group->replica->applier);
            replica_free(group->replica);
        }
        group_forget(host, group);
    }
    state_worker_free(&host->state_queue.worker);
    scrub_free(host);
    flushes_free(host);
    log_writes_free(host);
    peers_free(host);
    salvaged_free(host);
    outbox_release(host);
    buffer_free(&host->encoding);
    free(host);
}
