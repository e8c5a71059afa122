/* The checked load of one run. */
#pragma once

#include "tests/sim/load/client.h"

/* Makes its keyspace and its log groups; the cluster must be free of faults meanwhile. */
struct load *load_create(struct sim *sim);
void load_destroy(struct load *load);

void load_start(struct load *load);

/* After the first no operation starts, and the second lets those under way end. */
void load_stop(struct load *load);
void load_await_clients(struct load *load);

/* Runs one operation to its end, on a client of its own, and returns how it ended. */
enum reason load_perform(struct load *load, const struct operation *operation, size_t target);

/* As an operator would: replaces denied nodes, clears retired ones away, and lifts quotas. Within
 * the limit, every joiner must be admitted, and every node that is leaving must be retired. */
void load_require_repair(struct load *load, uint64_t limit_ms);

/* Within the limit the balancer must have nothing left to do, and then leave everything alone. */
void load_require_balance(struct load *load, uint64_t limit_ms);

/* Every key and log must take a write and a read within the limit, and hold all that it should. */
void load_require_service(struct load *load, uint64_t limit_ms);

/* Nobody renews any more, so every key with a ttl or a lease must be gone within the limit. */
void load_require_expiry(struct load *load, uint64_t limit_ms);
