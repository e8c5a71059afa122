/* What a snapshot installs must be what applying the committed entries would have left. */
#include "base/checksum.h"
#include "tests/sim/checks/chronicle.h"
#include "tests/sim/checks/sighting.h"
#include "tests/support/memory_engine.h"

struct digest {
    uint64_t hash;
    uint64_t value_bytes;
};

static struct digest digest_state(struct engine *engine, uint64_t group_id)
{
    struct state_store *store = state_store_create(engine, 0);
    struct engine_cursor *cursor = state_store_cut_group(store, group_id);
    struct digest digest = {0};
    for (struct slice key, value; engine->ops->next(cursor, &key, &value);) {
        digest.hash = checksum_hash64(value, checksum_hash64(key, digest.hash));
        digest.value_bytes += value.size;
    }
    engine->ops->close_cursor(cursor);
    state_store_destroy(store);
    return digest;
}

static void store_entries(const struct sighting *seen, struct log_store *store, uint64_t last_index)
{
    struct log_batch *batch = log_batch_create();
    struct buffer run = {0};
    for (uint64_t index = 1; index <= last_index; index++) {
        buffer_clear(&run);
        raft_run_encode(&ledger_get_committed(&seen->group->ledger, index)->entry, 1, &run);
        log_batch_append_run(batch, seen->replica->log, index, buffer_slice(&run));
    }
    log_store_write(store, &batch, 1);
    log_batch_destroy(batch);
    buffer_free(&run);
}

struct replayed {
    uint64_t hash;
    uint64_t retained_index;
};

/* On a replica that belongs to no node. */
static struct replayed replay(const struct sighting *seen, uint64_t last_index)
{
    const struct ledger *ledger = &seen->group->ledger;
    const struct machine_type *type = machine_find_type(ledger->origin->kind);
    struct engine *log_engine = memory_engine_create(MEMORY_ENGINE_LOG);
    struct engine *state_engine = memory_engine_create(MEMORY_ENGINE_STATE);
    struct log_store *log_store = log_store_open(log_engine, 0);
    if (type->reads_own_log) {
        store_entries(seen, log_store, last_index);
    }
    struct state_worker worker;
    struct applier applier;
    state_worker_init(&worker, state_store_create(state_engine, 0), log_store);
    applier_init(&applier, type, seen->replica->log);
    buffer_assign(&applier.settings, slice_from_field(ledger->origin->settings));
    if (ledger->inherited.count > 0) {
        state_store_load_rows(state_engine, ledger->group_id, ledger->inherited.items,
                              ledger->inherited.count);
    }
    applier_open(&applier, &worker);
    for (uint64_t index = applier.applied.index + 1; index <= last_index; index++) {
        applier_apply(&applier, ledger_get_committed(ledger, index)->entry, NULL);
    }
    state_worker_write_down(&worker);
    struct replayed replayed = {digest_state(state_engine, ledger->group_id).hash,
                                type->summarize(applier.machine).retained_index};
    applier_close(&applier);
    state_worker_free(&worker);
    log_store_close(log_store);
    log_engine->ops->close(log_engine);
    state_engine->ops->close(state_engine);
    return replayed;
}

void install_rules_note_inheritance(struct sighting *seen, uint64_t chain)
{
    struct ledger *ledger = &seen->group->ledger;
    struct engine *engine = seen->node->volume->state_engine;
    struct engine_cursor *cursor = state_store_cut_written(engine, ledger->group_id);
    for (struct slice key, value; engine->ops->next(cursor, &key, &value);) {
        key = arena_copy(&ledger->arena, slice_skip(key, STATE_KEY_PREFIX_BYTES));
        VECTOR_PUSH(&ledger->inherited, (struct state_row){key, arena_copy(&ledger->arena, value)});
    }
    engine->ops->close_cursor(cursor);
    ledger_add_inheritance(ledger, chain);
}

void install_rules_check_state(struct sighting *seen, uint64_t index)
{
    const struct ledger *ledger = &seen->group->ledger;
    REQUIRE(seen, index <= ledger->commit_index,
            "has installed a state at entry %" PRIu64 ", which is not committed", index);
    struct replayed replayed = replay(seen, index);
    struct digest installed = digest_state(seen->node->volume->state_engine, ledger->group_id);
    if (index == 1 && ledger->origin->parent_group_id != 0) {
        REQUIRE(seen, installed.hash == replayed.hash,
                "has inherited another state from g%" PRIu64 " than the first replica did",
                ledger->origin->parent_group_id);
        return;
    }
    const struct host *host = seen->replica->host;
    uint64_t max_bytes = host->tuning->snapshots.max_bytes;
    /* One that an earlier process took may have been within an earlier bound. */
    REQUIRE(seen,
            max_bytes == 0 || installed.value_bytes <= max_bytes ||
                host->snapshots.counts.installed == 0 || host->snapshots.counts.redone > 0,
            "has installed more than the %" PRIu64 " bytes that it accepts", max_bytes);
    REQUIRE(seen, installed.hash == replayed.hash,
            "has installed another state than the entries through %" PRIu64 " leave", index);
    for (uint64_t kept = replayed.retained_index; kept <= index; kept++) {
        REQUIRE(seen,
                sighting_read_stored_chain(seen, kept) == ledger_get_committed(ledger, kept)->chain,
                "has installed a snapshot without entry %" PRIu64 ", which holds records", kept);
    }

    chronicle_note_install(seen->node, ledger->group_id);
    uint64_t *situations = seen->sim->situations;
    situations[SITUATION_SNAPSHOT_INSTALLED]++;
    situations[SITUATION_SNAPSHOT_WITH_RECORDS] += replayed.retained_index <= index;
    situations[SITUATION_SNAPSHOT_OF_CATALOG] +=
        ledger->origin->kind == FLOTILLA__DISK__V1__GROUP_KIND__GROUP_KIND_CATALOG;
    situations[SITUATION_SNAPSHOT_OVER_TAIL] += seen->earlier_log != NULL &&
                                                seen->earlier_log->index > 0 &&
                                                seen->earlier_log->commit_term == 0;
}
