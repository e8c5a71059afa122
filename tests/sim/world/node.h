/* One simulated machine: its disks and clocks, which last, and the process on it, which may not. */
#pragma once

#include "tests/sim/scenario.h"
#include "tests/sim/world/loop.h"
#include "tests/sim/world/volume.h"

#define NODE_AMPLE_BYTES ((uint64_t)1 << 40)

struct pending_batch {
    struct log_batch *batch;
    size_t loop;
    uint64_t number;
};

/* What its transport knows of another node. */
struct acquaintance {
    uint64_t revision; /* Zero if it has no record. */
    bool barred;       /* Retired or denied. */
    bool introduced;
};

struct sim_node {
    struct sim *sim;
    uint64_t number; /* The machine's, from 1. It is a founder's first id too. */
    char name[8];
    char zone[8];
    uint64_t id; /* Zero unless its volume is stamped. */

    struct volume *volume;
    struct volume *unmounted; /* May be NULL. */
    uint64_t free_bytes;
    uint32_t payload_version;    /* Of its build. Change it only while the node is down. */
    uint64_t max_snapshot_bytes; /* Likewise. */
    bool rolled_back;            /* From a later build. */
    uint64_t clock_rate_ppm;     /* Its monotonic clock against true time. */
    uint64_t clock_origin_ms;
    uint64_t wall_origin_ms;

    bool running;
    bool crashing;
    bool stop_was_seen; /* Its connections were reset; a power cut leaves them hanging. */
    bool handing_over;
    uint64_t start_count;
    size_t loop_count;
    struct sim_loop loops[SIM_MAX_LOOPS];
    struct router_observer observer;
    VECTOR(struct acquaintance) roster; /* By node id. */
    struct joiner *joiner;              /* While it asks to be admitted, and so is not running. */

    /* The log writer: the first `syncing_count` batches are written and not yet synced. */
    VECTOR(struct pending_batch) batches;
    size_t syncing_count;
    struct event synced;

    /* Faults. */
    uint64_t paused_until_us;
    uint64_t stuck_until_us;
    uint64_t worker_stuck_until_us;
    uint64_t slow_until_us;
    struct event *on_next_write; /* Scheduled to happen before that write is synced. */
    struct event found_out;      /* See vetting_rules.h. */
};

/* It gets an empty volume. */
void node_init(struct sim_node *node, struct sim *sim, uint64_t number);
/* It is halted. */
void node_free(struct sim_node *node);

/* On a volume that is not stamped, it first asks to join, for as long as that takes. */
void node_start(struct sim_node *node);

/* Both halt it first, and leave it down. The first puts an empty volume in place of its own, which
 * is kept as `unmounted`. The second exchanges the two. */
void node_wipe(struct sim_node *node);
void node_swap_volumes(struct sim_node *node);

/* Loses whatever was not synced or flushed, or a part of it. */
void node_crash(struct sim_node *node);

/* Crashes it if it runs, and ends any attempt to join. */
void node_halt(struct sim_node *node);

/* The two halves of a clean stop. */
void node_hand_over(struct sim_node *node);
void node_stop(struct sim_node *node);

/* Ends any pause, and any trouble with the disk. */
void node_recover(struct sim_node *node);

/* At zero its spools take nothing more; its log and its state always do. */
void node_set_free_bytes(struct sim_node *node, uint64_t free_bytes);

void node_lose_link(struct sim_node *node, uint64_t to_node_id);

/* NULL unless the node is running a replica of the group. */
struct replica *node_find_replica(const struct sim_node *node, uint64_t group_id);

/* ---- For its loops and the network ---- */

struct acquaintance *node_get_acquaintance(struct sim_node *node, uint64_t node_id);

uint64_t node_read_clock_ms(const struct sim_node *node);
/* In true time, until the node's clock shows `clock_ms`. */
uint64_t node_get_delay_until(const struct sim_node *node, uint64_t clock_ms);
uint64_t node_get_sync_us(const struct sim_node *node);

/* If `until_us` is ahead, puts the event off and returns true. */
bool node_defer(struct sim_node *node, struct event *event, uint64_t until_us);

void node_write_log(struct sim_node *node, size_t loop, struct log_batch *batch, uint64_t number);
