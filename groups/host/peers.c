/* Sends and hears node heartbeats, and tells replicas and requests when a node comes or goes. */
#include "groups/host/peers.h"

#include <inttypes.h>

#include "base/logging.h"
#include "groups/host/parts.h"
#include "groups/host/replica.h"
#include "groups/host/space.h"

struct peer *peers_find(const struct host *host, uint64_t node_id)
{
    struct peer *peer = NULL;
    HASH_FIND_U64(host->peers.by_id, &node_id, peer);
    return peer;
}

bool host_is_node_live(const struct host *host, uint64_t node_id)
{
    const struct peer *peer = peers_find(host, node_id);
    return peer != NULL ? !peer->silent : node_id == host->options.node_id;
}

bool peers_can_reach(const struct host *host, uint64_t node_id)
{
    if (node_id == host->options.node_id) {
        return true;
    }
    const struct peer *peer = peers_find(host, node_id);
    return peer != NULL && peer->standing == PEER_ADMITTED && !peer->silent && peer->boot_id != 0;
}

struct node_report host_get_node_report(const struct host *host, uint64_t node_id)
{
    if (node_id == host->options.node_id) {
        return host->peers.own_report;
    }
    const struct peer *peer = peers_find(host, node_id);
    return peer != NULL ? peer->report : (struct node_report){0};
}

bool peers_have_news(const struct replica *replica)
{
    return replica->news_number != replica->host->peers.news_number;
}

void peers_tell_news(struct replica *replica)
{
    struct host *host = replica->host;
    if (!peers_have_news(replica)) {
        return;
    }
    uint64_t told_number = replica->news_number;
    replica->news_number = host->peers.news_number;
    const struct raft_config *config = raft_get_config(replica->raft);
    for (size_t i = 0; i < config->member_count; i++) {
        const struct peer *peer = peers_find(host, config->members[i].node_id);
        if (peer == NULL || peer->news_number <= told_number) {
            continue;
        }
        if (peer->back_number > told_number) {
            raft_report_node(replica->raft, host->now_ms, peer->node_id,
                             peer->reboot_number > told_number ? RAFT_NODE_REBOOTED
                                                               : RAFT_NODE_BACK,
                             peer->heard_ms);
        }
        if (peer->silent) {
            raft_report_node(replica->raft, host->now_ms, peer->node_id, RAFT_NODE_SILENT,
                             peer->heard_ms);
        }
    }
}

/* The only work that grows with the number of idle groups; it comes once for each change. */
static void tell_replicas(struct host *host, struct peer *peer, enum raft_node_event event)
{
    static const char *const changes[] = {
        [RAFT_NODE_SILENT] = "is silent",
        [RAFT_NODE_BACK] = "is back",
        [RAFT_NODE_REBOOTED] = "has restarted",
    };
    if (host->options.loop == 0 && peer->standing != PEER_SHUT_OUT) {
        LOG_INFO("node %" PRIu64 " %s", peer->node_id, changes[event]);
    }
    peer->news_number = ++host->peers.news_number;
    peer->back_number = event != RAFT_NODE_SILENT ? peer->news_number : peer->back_number;
    peer->reboot_number = event == RAFT_NODE_REBOOTED ? peer->news_number : peer->reboot_number;
    peer->silent = event == RAFT_NODE_SILENT;
    for (struct group *group = host->groups; group != NULL; group = group->hh.next) {
        struct replica *replica = group_get_running_replica(group);
        if (replica == NULL ||
            raft_config_find_node(raft_get_config(replica->raft), peer->node_id) == NULL) {
            continue;
        }
        if (raft_get_status(replica->raft).quiet) {
            pacing_tick(replica);
        } else {
            peers_tell_news(replica);
            replica_stir(replica);
        }
    }
}

static void mark_silent(struct host *host, struct peer *peer)
{
    if (!peer->silent) {
        tell_replicas(host, peer, RAFT_NODE_SILENT);
        requests_report_node_silent(host, peer->node_id);
    }
}

void host_introduce_node(struct host *host, uint64_t node_id)
{
    if (node_id == host->options.node_id || peers_find(host, node_id) != NULL) {
        return;
    }
    host_read_clock(host);
    struct peer *peer = ALLOC(struct peer);
    peer->node_id = node_id;
    peer->standing = PEER_INTRODUCED;
    peer->heard_ms = host->now_ms;
    HASH_ADD_U64(host->peers.by_id, node_id, peer);
}

/* A restart must not find a catalog that still trusts the node. */
static void make_catalog_last(struct host *host)
{
    struct replica *catalog = group_get_running_replica(group_find(host, CATALOG_GROUP_ID));
    if (catalog != NULL) {
        flushes_hurry(catalog);
    }
}

void host_set_node(struct host *host, const Flotilla__Disk__V1__CatalogNode *node)
{
    if (node->id == host->options.node_id) {
        host->peers.cleared_alarm_id = node->cleared_alarm_id;
        return;
    }
    host_introduce_node(host, node->id);
    struct peer *peer = peers_find(host, node->id);
    if (node->revision < peer->revision) {
        return;
    }
    bool shut_out =
        node->denied || node->state == FLOTILLA__DISK__V1__NODE_STATE__NODE_STATE_RETIRED;
    peer->revision = node->revision;
    peer->standing = shut_out ? PEER_SHUT_OUT : PEER_ADMITTED;
    if (shut_out) {
        host_read_clock(host);
        mark_silent(host, peer);
        make_catalog_last(host);
        vetting_forget(host, node->id);
    }
}

bool peers_admit_boot(struct host *host, struct peer *peer, uint64_t boot_id)
{
    if (boot_id <= peer->boot_id) {
        return boot_id == peer->boot_id && boot_id != 0;
    }
    bool rebooted = peer->boot_id != 0;
    peer->boot_id = boot_id;
    peer->last_attempts.count = 0;
    if (rebooted) {
        tell_replicas(host, peer, RAFT_NODE_REBOOTED);
        requests_report_node_lost(host, peer->node_id);
        peer->heard_ms = host->now_ms;
        peer->deaf_ms = 0;
        peer->report = (struct node_report){0};
        peer->max_snapshot_bytes = 0;
    }
    return true;
}

bool peers_admit_attempt(struct peer *peer, const Flotilla__Peer__V1__Request *request)
{
    if (request->loop >= HOST_MAX_LOOPS) {
        return false;
    }
    while (peer->last_attempts.count <= request->loop) {
        VECTOR_PUSH(&peer->last_attempts, 0);
    }
    uint64_t *last = &peer->last_attempts.items[request->loop];
    if (request->attempt <= *last) {
        return false;
    }
    *last = request->attempt;
    return true;
}

void peers_hear_heartbeat(struct host *host, struct peer *peer,
                          const Flotilla__Peer__V1__NodeHeartbeat *heartbeat)
{
    struct node_report report = {heartbeat->stopping, heartbeat->payload_version,
                                 heartbeat->alarm_id, heartbeat->free_bytes};
    host->peers.may_have_alarms |= report.alarm_id != 0;
    if (peer == NULL) {
        host->peers.own_report = report;
        return;
    }
    peer->report = report;
    peer->max_snapshot_bytes = heartbeat->max_snapshot_bytes;
    peer->heard_ms = host->now_ms;
    peer->deaf_ms = 0;
    if (peer->silent) {
        tell_replicas(host, peer, RAFT_NODE_BACK);
    }
}

void peers_hear_pulse(struct host *host, size_t loop)
{
    if (loop < host->options.loop_count) {
        host->peers.pulse_ms[loop] = host->now_ms;
    }
}

static void send_pulse(struct host *host)
{
    if (host->options.loop == 0) {
        peers_hear_pulse(host, 0);
        return;
    }
    Flotilla__Peer__V1__Envelope envelope = FLOTILLA__PEER__V1__ENVELOPE__INIT;
    envelope.body_case = FLOTILLA__PEER__V1__ENVELOPE__BODY_PULSE_OF_LOOP;
    envelope.pulse_of_loop = (uint32_t)host->options.loop;
    outbox_post_to_loop(host, 0, &envelope);
}

static bool are_all_loops_working(const struct host *host)
{
    for (size_t loop = 0; loop < host->options.loop_count; loop++) {
        if (host->now_ms > host->peers.pulse_ms[loop] + host->tuning->node_silent_ms) {
            return false;
        }
    }
    return true;
}

static void send_heartbeats(struct host *host)
{
    struct node_report *own = &host->peers.own_report;
    own->stopping = host->handing_over;
    space_review_disk(host);
    Flotilla__Peer__V1__NodeHeartbeat heartbeat = FLOTILLA__PEER__V1__NODE_HEARTBEAT__INIT;
    heartbeat.stopping = own->stopping;
    heartbeat.payload_version = own->payload_version;
    heartbeat.alarm_id = own->alarm_id;
    heartbeat.free_bytes = own->free_bytes;
    heartbeat.max_snapshot_bytes = host->tuning->snapshots.max_bytes;
    Flotilla__Peer__V1__Envelope envelope = FLOTILLA__PEER__V1__ENVELOPE__INIT;
    envelope.body_case = FLOTILLA__PEER__V1__ENVELOPE__BODY_HEARTBEAT;
    envelope.heartbeat = &heartbeat;

    for (size_t loop = 1; loop < host->options.loop_count; loop++) {
        outbox_post_to_loop(host, loop, &envelope);
    }
    if (are_all_loops_working(host)) {
        for (struct peer *peer = host->peers.by_id; peer != NULL; peer = peer->hh.next) {
            outbox_post(host, peer->node_id, PEER_LANE_CONTROL, &envelope);
        }
    }
}

static void beat(struct host *host, struct timer *timer)
{
    struct peers *peers = &host->peers;
    host->stuck = state_queue_is_stuck(host) || log_writes_are_stuck(host);
    if (!host->stuck) {
        send_pulse(host);
    }
    if (host->options.loop == 0) {
        send_heartbeats(host);
    }
    vetting_beat(host);
    peers->may_have_alarms = peers->own_report.alarm_id != 0;
    for (struct peer *peer = peers->by_id; peer != NULL; peer = peer->hh.next) {
        /* After a stall of this loop's own, heartbeats may be waiting to be read. */
        peer->deaf_ms += host->now_ms - timer->due_ms;
        if (host->now_ms > peer->heard_ms + peer->deaf_ms + host->tuning->node_silent_ms) {
            mark_silent(host, peer);
        }
        peers->may_have_alarms |= peer->report.alarm_id != 0;
    }
    timers_set(&host->timers, timer, host->now_ms + host->tuning->timing.heartbeat_ms);
}

void peers_init(struct host *host)
{
    host->peers.pulse_ms = alloc_zeroed(host->options.loop_count, sizeof(uint64_t));
    host->peers.own_report.payload_version = host->options.payload_version;
    host->peers.timer.fire = beat;
    timers_set(&host->timers, &host->peers.timer, host->now_ms);
}

void peers_free(struct host *host)
{
    struct peer *peer = host->peers.by_id;
    HASH_CLEAR(hh, host->peers.by_id);
    while (peer != NULL) {
        struct peer *next = peer->hh.next;
        for (size_t lane = 0; lane < PEER_LANE_COUNT; lane++) {
            draft_free(&peer->drafts[lane]);
        }
        VECTOR_FREE(&peer->last_attempts);
        free(peer);
        peer = next;
    }
    free(host->peers.pulse_ms);
}
