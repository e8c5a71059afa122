/* Three whole nodes in memory, with a perfect network and disk, that do the same every time. */
#pragma once

#include "groups/routing/router.h"
#include "storage/spool.h"
#include "tests/support/rng.h"

enum { NODE_COUNT = 3, MAX_LOOPS = 2 };

struct loop {
    struct platform platform;
    struct node *node;
    struct router *router; /* NULL while the node is down. */
    uint64_t due_ms;
};

struct node {
    struct cluster *cluster;
    uint64_t id;
    struct engine *log_engine;
    struct engine *state_engine;
    struct spool_store *spools;
    struct log_store *log_store;
    struct loop loops[MAX_LOOPS];
    uint64_t caught_tag; /* Of the last install that catch_install was shown. */
    size_t loop_count;   /* Only node 1 has several, so that it relays frames. */
};

struct cluster {
    struct node nodes[NODE_COUNT];
    uint64_t now_ms;
    struct rng rng;
    VECTOR(struct chore) chores;
    bool is_cut; /* Frames between nodes are lost. */
    /* If set, it is shown each frame that reaches node 1 from another. */
    void (*overhear)(void *context, uint64_t from_node_id, struct slice frame);
    void *context;
    /* If set, it is called when node 1 has synced the record that begins an install. */
    void (*catch_install)(struct node *node, struct spool_id spool);
};

/* The nodes have empty disks, and are down. */
struct cluster *cluster_create(void);
void cluster_destroy(struct cluster *cluster);

void node_start(struct node *node);
void node_stop(struct node *node);

/* Makes the loop take a turn in the next cluster_run(), and returns its router. */
struct router *loop_wake(struct loop *loop);

/* Does all that comes up in this much time, which may be none. */
void cluster_run(struct cluster *cluster, uint64_t duration_ms);
