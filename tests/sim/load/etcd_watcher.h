/* A client of etcd's Watch with one stream. Like Go's, it resumes its watches on another node when
 * the stream ends, and cancels one that is compacted. Its views judge every reply. */
#pragma once

#include "tests/sim/checks/watch_view.h"

struct etcd_watch {
    struct watch_view view;
    bool wants_notices;
    bool takes_fragments;

    enum { ETCD_WATCH_UNSENT, ETCD_WATCH_ASKED, ETCD_WATCH_OPEN, ETCD_WATCH_ENDED } state;
    bool is_unwanted;
    bool is_cancel_sent;
    uint64_t start_revision;    /* On this stream. */
    uint64_t answered_revision; /* The tenant's, when it was asked for. */
    uint64_t oldest_revision;   /* Unless zero, it was compacted, or a revision was too large. */
};

struct etcd_watcher {
    struct watched_tenant *tenant;
    bool requires_leader;
    unsigned pause_percent; /* Of replies, after which it takes no more for a while. */
    uint64_t max_pause_ms;

    VECTOR(struct etcd_watch *) watches; /* The id of each is its place plus one. */
    uint64_t progress_revision;          /* Of the last answer for all watches. */
    size_t fragment_count;
    size_t ending_count; /* Of streams that a node ended. */
    enum reason last_ending;

    struct watch_link *link; /* NULL between two streams. */
    bool wants_progress;
    struct event reconnect;
    struct event wake;
};

struct etcd_watcher *etcd_watcher_create(struct watched_tenant *tenant);
void etcd_watcher_destroy(struct etcd_watcher *watcher);

/* Leaves any stream that it has. */
void etcd_watcher_connect(struct etcd_watcher *watcher, struct sim_node *node);

/* Takes the wishes of `watch`, whose keys must outlive the watcher. */
struct etcd_watch *etcd_watcher_add(struct etcd_watcher *watcher, struct etcd_watch watch);
void etcd_watcher_cancel(struct etcd_watcher *watcher, struct etcd_watch *watch);
void etcd_watcher_ask_progress(struct etcd_watcher *watcher);

/* Within the limit, one request for progress must bring every watch to the tenant's last answered
 * revision. It is repeated only on a new stream, and after a cancellation. */
void etcd_watcher_require_all(struct etcd_watcher *watcher, uint64_t limit_ms);
