/* Deterministic spools in memory, with a model of what a crash loses. One thread at a time. */
#pragma once

#include "storage/spool.h"
#include "tests/support/rng.h"

/* Release it with store->ops->close(). */
struct spool_store *memory_spools_create(void);

/* Each unsynced tail is kept, cut or garbled, and a spool that was never synced may vanish. One
 * that was removed since the last sync may come back. Call it once the host is destroyed. */
void memory_spools_crash(struct spool_store *store, struct rng *rng);

/* While the disk is full, appends and syncs fail. */
void memory_spools_set_full(struct spool_store *store, bool full);

/* Flips a bit among the next bytes that are appended to any spool. */
void memory_spools_damage_next_append(struct spool_store *store);

size_t memory_spools_count(const struct spool_store *store);
uint64_t memory_spools_count_bytes(const struct spool_store *store);
