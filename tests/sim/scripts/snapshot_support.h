/* For scripts on snapshots: three nodes, of which the third falls behind. */
#pragma once

#include "groups/host/snapshots/install.h"
#include "tests/sim/scripts/script.h"

enum { BEHIND = 3, PATIENCE_MS = 30000, STALL_MS = 6000 };

/* One of a node's snapshot_counts, over all its loops. */
#define COUNT(sim, node, field) add_up(sim, node, offsetof(struct snapshot_counts, field))
uint64_t add_up(struct sim *sim, uint64_t number, size_t field);

size_t count_spools(struct sim *sim, uint64_t node);

/* Logs are trimmed at once, and chunks become so small that a transfer takes many steps. */
void keep_no_slack(struct sim *sim);
void set_rate(struct sim *sim, uint64_t bytes_per_second);

/* Text that compresses poorly. It lasts until the next call. */
const char *draw_text(struct sim *sim);
void write_keys(struct sim *sim, uint64_t node, int count);

typedef void writer(struct sim *sim);
void write_filler(struct sim *sim);
void write_until_trimmed(struct sim *sim, uint64_t group_id, uint64_t index, writer *write);

/* In the default keyspace. Leaves the node down. */
void fall_behind(struct sim *sim, int key_count);

/* For sim_run_until(). The context of the first points to a group's id. */
bool has_caught_up(struct sim *sim, void *context);
bool has_no_spools(struct sim *sim, void *context);
bool is_sending(struct sim *sim, void *context);

void await_catching_up(struct sim *sim, uint64_t group_id);
void await_spooling(struct sim *sim, size_t bytes);
