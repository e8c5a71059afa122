/* Makes chained entries, stores them for a machine that reads its log, and calls the machine. */
#include "tests/unit/machines/machine_fixture.h"

#include "base/assert.h"
#include "base/checksum.h"
#include "base/macros.h"
#include "tests/support/memory_engine.h"

enum { MAX_TICKS_IN_A_ROW = 10000 };

struct machine_fixture *machine_fixture_create(struct slice settings)
{
    struct machine_fixture *fixture = ALLOC(struct machine_fixture);
    fixture->term = 1;
    fixture->wall_origin_ms = MACHINE_FIXTURE_WALL_MS;
    fixture->payload_version = MACHINE_PAYLOAD_VERSION;
    fixture->wanted = true;
    fixture->floor_index = 1;
    buffer_assign(&fixture->settings, settings);
    fixture->log_engine = memory_engine_create(MEMORY_ENGINE_LOG);
    fixture->state_engine = memory_engine_create(MEMORY_ENGINE_STATE);
    fixture->state_store = state_store_create(fixture->state_engine, 4096);
    fixture->context = (struct machine_context){
        .group_id = MACHINE_FIXTURE_GROUP_ID,
        .settings = buffer_slice(&fixture->settings),
        .state = state_view_open(fixture->state_store, MACHINE_FIXTURE_GROUP_ID),
        .log_store = log_store_open(fixture->log_engine, 0),
        .log = {MACHINE_FIXTURE_GROUP_ID, true},
        .scratch = &fixture->scratch,
    };
    return fixture;
}

void machine_fixture_open(struct machine_fixture *fixture, const struct machine_type *type)
{
    fixture->machine = type->open(&fixture->context);
    arena_free(&fixture->scratch);
}

void machine_fixture_destroy(struct machine_fixture *fixture)
{
    if (fixture->machine != NULL) {
        fixture->machine->type->close(fixture->machine);
    }
    state_view_close(fixture->context.state);
    state_store_destroy(fixture->state_store);
    log_store_close(fixture->context.log_store);
    fixture->state_engine->ops->close(fixture->state_engine);
    fixture->log_engine->ops->close(fixture->log_engine);
    arena_free(&fixture->scratch);
    buffer_free(&fixture->settings);
    buffer_free(&fixture->result.body);
    free(fixture);
}

static void write_batch(struct machine_fixture *fixture, struct log_batch *batch)
{
    log_store_write(fixture->context.log_store, &batch, 1);
    log_batch_destroy(batch);
}

static struct raft_entry *append_entry(struct machine_fixture *fixture, enum raft_entry_kind kind,
                                       struct slice body)
{
    fixture->applied = (struct position){fixture->term, fixture->applied.index + 1};
    struct raft_entry header = {.kind = kind,
                                .payload_version = fixture->payload_version,
                                .body_crc = checksum_crc32c(body),
                                .index = fixture->applied.index,
                                .term = fixture->term,
                                .clock_ms = fixture->clock_ms,
                                .wall_ms = fixture->wall_origin_ms + fixture->clock_ms,
                                .previous_chain = fixture->chain};
    struct raft_entry *entry = raft_entry_create(&header, body);
    fixture->chain = entry->chain;
    if (fixture->machine->type->reads_own_log) {
        struct buffer run = {0};
        raft_run_encode(&entry, 1, &run);
        struct log_batch *batch = log_batch_create();
        log_batch_append_run(batch, fixture->context.log, entry->index, buffer_slice(&run));
        write_batch(fixture, batch);
        buffer_free(&run);
    }
    return entry;
}

/* The old body is freed last, because the input may point into it. */
static const struct machine_result *keep_result(struct machine_fixture *fixture,
                                                const struct machine_result *result)
{
    arena_free(&fixture->scratch);
    buffer_free(&fixture->result.body);
    fixture->result = *result;
    return &fixture->result;
}

static void read_ahead(struct machine_fixture *fixture, struct slice command)
{
    if (fixture->machine->type->foresee != NULL) {
        fixture->machine->type->foresee(fixture->machine, command);
        state_store_read_ahead(fixture->state_store);
    }
}

const struct machine_result *machine_fixture_apply(struct machine_fixture *fixture,
                                                   struct slice command)
{
    struct raft_entry *entry = append_entry(fixture, RAFT_ENTRY_COMMAND, command);
    struct machine_result result = {.position = fixture->applied, .wanted = fixture->wanted};
    read_ahead(fixture, command);
    fixture->machine->type->apply(fixture->machine, entry, &result);
    raft_entry_release(entry);
    return keep_result(fixture, &result);
}

const struct machine_result *machine_fixture_query(struct machine_fixture *fixture,
                                                   struct slice query)
{
    struct machine_result result = {.position = fixture->applied, .wanted = true};
    read_ahead(fixture, query);
    fixture->machine->type->query(fixture->machine, query, fixture->clock_ms, &result);
    return keep_result(fixture, &result);
}

void machine_fixture_tick(struct machine_fixture *fixture)
{
    struct raft_entry *entry = append_entry(fixture, RAFT_ENTRY_TICK, SLICE_EMPTY);
    fixture->machine->type->tick(fixture->machine, entry);
    raft_entry_release(entry);
    arena_free(&fixture->scratch);
}

size_t machine_fixture_pass_time(struct machine_fixture *fixture, uint64_t elapsed_ms)
{
    fixture->clock_ms += elapsed_ms;
    size_t count = 0;
    for (; machine_fixture_summarize(fixture).deadline_ms <= fixture->clock_ms; count++) {
        ASSERT(count < MAX_TICKS_IN_A_ROW);
        machine_fixture_tick(fixture);
    }
    return count;
}

struct machine_summary machine_fixture_summarize(const struct machine_fixture *fixture)
{
    return fixture->machine->type->summarize(fixture->machine);
}

static void trim_log(struct machine_fixture *fixture)
{
    uint64_t retained_index = machine_fixture_summarize(fixture).retained_index;
    uint64_t floor_index = MIN(fixture->applied.index, retained_index);
    if (floor_index > fixture->floor_index) {
        struct log_batch *batch = log_batch_create();
        log_batch_trim(batch, fixture->context.log, fixture->floor_index, floor_index);
        write_batch(fixture, batch);
        fixture->floor_index = floor_index;
    }
}

void machine_fixture_save(struct machine_fixture *fixture)
{
    if (fixture->machine != NULL) {
        fixture->machine->type->save(fixture->machine);
        arena_free(&fixture->scratch);
        trim_log(fixture);
    }
    state_store_write_down(fixture->state_store);
    fixture->state_engine->ops->flush(fixture->state_engine);
}

void machine_fixture_reopen(struct machine_fixture *fixture)
{
    const struct machine_type *type = fixture->machine->type;
    machine_fixture_save(fixture);
    type->close(fixture->machine);
    machine_fixture_open(fixture, type);
}

struct state_digest machine_fixture_digest_state(struct machine_fixture *fixture)
{
    machine_fixture_save(fixture);
    struct state_digest digest = {0};
    struct state_cursor *cursor =
        state_cursor_open(fixture->context.state, SLICE_EMPTY, SLICE_EMPTY, false);
    struct slice key;
    struct slice value;
    for (; state_cursor_next(cursor, &key, &value); digest.key_count++) {
        digest.hash = checksum_hash64(value, checksum_hash64(key, digest.hash));
    }
    state_cursor_close(cursor);
    return digest;
}
