/* A snapshot's stream: what is written is read back, and nothing else passes for it. */
#include "groups/host/snapshots/stream.h"

#include <endian.h>

#include "base/checksum.h"
#include "base/message.h"
#include "groups/host/applied_position.h"
#include "tests/support/memory_engine.h"
#include "tests/support/memory_spools.h"
#include "tests/support/unit.h"

enum { GROUP_ID = 5, ROW_COUNT = 8, FLOOR_INDEX = 3, POSITION_INDEX = 6, CHUNK_BYTES = 100 };

static const struct log_id group_log = {GROUP_ID, true};

/* A log group with one entry beyond its state, between two other groups. */
struct fixture {
    struct arena arena;
    struct engine *state_engine;
    struct engine *log_engine;
    struct state_store *state;
    struct log_store *log;
    Flotilla__Disk__V1__SnapshotHeader *header;
    snapshot_manifest *manifest;
    struct buffer spool;
};

static struct raft_base store_entries(struct log_store *log)
{
    struct raft_base position = {0};
    struct raft_entries entries = {0};
    struct slice body = slice_from_text("a record");
    for (uint64_t index = 1; index <= POSITION_INDEX + 1; index++) {
        struct raft_entry header = {
            .kind = RAFT_ENTRY_COMMAND,
            .payload_version = 2,
            .body_crc = checksum_crc32c(body),
            .index = index,
            .term = 1,
            .previous_chain = index > 1 ? entries.items[index - 2]->chain : 0,
        };
        struct raft_entry *entry = raft_entry_create(&header, body);
        VECTOR_PUSH(&entries, entry);
        if (index == POSITION_INDEX) {
            position = (struct raft_base){index, 1, entry->chain, 0};
        }
    }
    struct buffer run = {0};
    raft_run_encode(entries.items, entries.count, &run);
    struct log_batch *batch = log_batch_create();
    log_batch_append_run(batch, group_log, 1, buffer_slice(&run));
    log_store_write(log, &batch, 1);
    log_batch_destroy(batch);
    buffer_free(&run);
    raft_entries_free(&entries);
    return position;
}

static void store_rows(struct state_store *store, uint64_t group_id, struct raft_base position)
{
    struct state_view *view = state_view_open(store, group_id);
    applied_position_save(view, &position);
    for (uint8_t key = 1; key < (uint8_t)ROW_COUNT; key++) {
        state_put(view, slice_make(&key, 1), slice_from_text("a value of some length"));
    }
    state_store_write_down(store);
    state_view_close(view);
}

static Flotilla__Disk__V1__SnapshotHeader *make_header(struct raft_base base, struct arena *arena)
{
    struct raft_config *config = arena_zeroed(arena, 1, sizeof *config + sizeof *config->members);
    *config = (struct raft_config){
        .next_replica_id = 2, .timing = RAFT_DEFAULT_TIMING, .member_count = 1};
    config->members[0] = (struct raft_member){1, 1, true};
    Flotilla__Disk__V1__SnapshotHeader *header =
        message_create(&flotilla__disk__v1__snapshot_header__descriptor, arena);
    header->group_id = GROUP_ID;
    header->term = base.term;
    header->floor_index = FLOOR_INDEX;
    header->lineage = message_create(&flotilla__disk__v1__lineage__descriptor, arena);
    header->position = message_create(&flotilla__disk__v1__log_base__descriptor, arena);
    header->position->index = base.index;
    header->position->term = base.term;
    header->position->chain = base.chain;
    header->position->configuration = raft_config_to_message(config, arena);
    return header;
}

static void write_spool(struct fixture *fixture)
{
    struct snapshot_writer *writer = snapshot_writer_create(
        fixture->header, state_store_cut_group(fixture->state, GROUP_ID), fixture->log, group_log);
    struct buffer chunk = {0};
    buffer_clear(&fixture->spool);
    for (bool more = true; more;) {
        more = snapshot_writer_next(writer, CHUNK_BYTES, &chunk);
        buffer_append(&fixture->spool, buffer_slice(&chunk));
    }
    const ProtobufCMessage *made = &snapshot_writer_get_manifest(writer)->base;
    fixture->manifest =
        message_unpack(made->descriptor, message_pack(made, &fixture->arena), &fixture->arena);
    buffer_free(&chunk);
    snapshot_writer_destroy(writer);
}

static int set_up(void **state)
{
    struct fixture *fixture = ALLOC(struct fixture);
    fixture->state_engine = memory_engine_create(MEMORY_ENGINE_STATE);
    fixture->log_engine = memory_engine_create(MEMORY_ENGINE_LOG);
    fixture->state = state_store_create(fixture->state_engine, 0);
    fixture->log = log_store_open(fixture->log_engine, 0);
    struct raft_base position = store_entries(fixture->log);
    for (uint64_t group_id = GROUP_ID - 1; group_id <= GROUP_ID + 1; group_id++) {
        store_rows(fixture->state, group_id, position);
    }
    fixture->header = make_header(position, &fixture->arena);
    write_spool(fixture);
    *state = fixture;
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    state_store_destroy(fixture->state);
    log_store_close(fixture->log);
    fixture->state_engine->ops->close(fixture->state_engine);
    fixture->log_engine->ops->close(fixture->log_engine);
    buffer_free(&fixture->spool);
    arena_free(&fixture->arena);
    free(fixture);
    return 0;
}

struct findings {
    enum snapshot_reading reading;
    size_t chunk_count;
    size_t row_count;
    size_t entry_count;
    uint64_t first_index;
};

static struct findings read_spool(const struct fixture *fixture, uint32_t payload_version)
{
    struct spool_store *spools = memory_spools_create();
    spools->ops->append(spools, (struct spool_id){GROUP_ID, true, fixture->manifest->tag},
                        buffer_slice(&fixture->spool));
    struct snapshot_reader *reader =
        snapshot_reader_create(fixture->manifest, spools, payload_version);
    struct findings findings = {0};
    struct raft_entries entries = {0};
    for (; findings.reading == SNAPSHOT_MORE; findings.chunk_count++) {
        findings.reading = snapshot_reader_next(reader);
        const struct snapshot_contents *contents = snapshot_reader_get_contents(reader);
        findings.row_count += contents->rows.count;
        VECTOR_FOREACH (run, &contents->runs) {
            raft_run_decode(run->bytes, &entries);
        }
    }
    findings.entry_count = entries.count;
    findings.first_index = entries.count > 0 ? entries.items[0]->index : 0;
    raft_entries_free(&entries);
    snapshot_reader_destroy(reader);
    spools->ops->close(spools);
    return findings;
}

static void assert_damaged(const struct fixture *fixture)
{
    assert_int_equal(read_spool(fixture, 2).reading, SNAPSHOT_DAMAGED);
}

static void it_holds_the_groups_rows_and_its_entries_from_floor_to_position(void **state)
{
    const struct fixture *fixture = *state;
    assert_true(snapshot_manifest_is_sound(fixture->manifest));
    struct findings findings = read_spool(fixture, 2);
    assert_int_equal(findings.reading, SNAPSHOT_WHOLE);
    assert_true(findings.chunk_count > 2);
    assert_int_equal(findings.row_count, ROW_COUNT);
    assert_int_equal(findings.first_index, FLOOR_INDEX);
    assert_int_equal(findings.entry_count, POSITION_INDEX - FLOOR_INDEX + 1);
}

static void any_flipped_bit_or_missing_end_is_damage(void **state)
{
    struct fixture *fixture = *state;
    for (size_t bit = 0; bit < 8 * fixture->spool.size; bit++) {
        fixture->spool.data[bit / 8] ^= 1 << bit % 8;
        assert_damaged(fixture);
        fixture->spool.data[bit / 8] ^= 1 << bit % 8;
    }
    while (fixture->spool.size-- > 0) {
        assert_damaged(fixture);
    }
}

/* The chunk's own CRC is made to fit, as if the damage had come before it. */
static void damage_under_the_crc_is_found_unless_it_decodes_the_same(void **state)
{
    struct fixture *fixture = *state;
    uint8_t *chunk = fixture->spool.data;
    struct slice frame = slice_make(chunk + SNAPSHOT_FRAMING_BYTES, chunk[2] << 8 | chunk[3]);
    size_t passed_count = 0;
    for (size_t bit = 0; bit < 8 * frame.size; bit++) {
        chunk[SNAPSHOT_FRAMING_BYTES + bit / 8] ^= 1 << bit % 8;
        uint32_t crc = htobe32(checksum_crc32c(frame));
        memcpy(chunk + 4, &crc, sizeof crc);
        passed_count += read_spool(fixture, 2).reading != SNAPSHOT_DAMAGED;
        chunk[SNAPSHOT_FRAMING_BYTES + bit / 8] ^= 1 << bit % 8;
    }
    /* A frame has a few bits that zstd ignores. */
    assert_in_range(passed_count, 0, 8);
}

static void a_spool_must_match_each_part_of_its_manifest(void **state)
{
    struct fixture *fixture = *state;
    snapshot_manifest *manifest = fixture->manifest;
    uint64_t *numbers[] = {&manifest->decoded_bytes, &manifest->stored_bytes,
                           &manifest->header->position->configuration->alarm_id};
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        *numbers[i] += 1;
        assert_damaged(fixture);
        *numbers[i] -= 2;
        assert_damaged(fixture);
        *numbers[i] += 1;
    }
    assert_int_equal(read_spool(fixture, 2).reading, SNAPSHOT_WHOLE);
    manifest->sha256.data[31] ^= 1;
    assert_damaged(fixture);
}

static void a_state_at_another_position_is_damage(void **state)
{
    struct fixture *fixture = *state;
    fixture->header->floor_index = POSITION_INDEX + 1;
    write_spool(fixture);
    assert_int_equal(read_spool(fixture, 2).reading, SNAPSHOT_WHOLE);
    fixture->header->position->chain++;
    write_spool(fixture);
    assert_damaged(fixture);

    state_store_remove_group(fixture->state, GROUP_ID);
    write_spool(fixture);
    assert_damaged(fixture);
}

static void entries_that_do_not_lead_to_the_position_are_damage(void **state)
{
    struct fixture *fixture = *state;
    uint64_t chain = ++fixture->header->position->chain;
    store_rows(fixture->state, GROUP_ID, (struct raft_base){POSITION_INDEX, 1, chain, 0});
    write_spool(fixture);
    assert_damaged(fixture);
}

static void an_entry_of_a_later_version_is_told_from_damage(void **state)
{
    struct fixture *fixture = *state;
    assert_int_equal(read_spool(fixture, 1).reading, SNAPSHOT_LATER_VERSION);
    fixture->manifest->sha256.data[0] ^= 1;
    assert_int_equal(read_spool(fixture, 1).reading, SNAPSHOT_DAMAGED);
}

static void a_manifest_that_contradicts_itself_is_not_sound(void **state)
{
    snapshot_manifest *manifest = ((struct fixture *)*state)->manifest;
    Flotilla__Disk__V1__SnapshotHeader *header = manifest->header;
    const struct {
        uint64_t *field;
        uint64_t value;
    } flaws[] = {
        {&header->floor_index, 0},
        {&header->floor_index, POSITION_INDEX + 2},
        {&header->position->index, UINT64_MAX},
        {&header->position->term, header->term + 1},
        {&header->position->configuration->index, POSITION_INDEX + 1},
        {&manifest->stored_bytes, 0},
        {&manifest->decoded_bytes, UINT64_MAX},
    };
    for (size_t i = 0; i < COUNT_OF(flaws); i++) {
        uint64_t sound_value = *flaws[i].field;
        *flaws[i].field = flaws[i].value;
        assert_false(snapshot_manifest_is_sound(manifest));
        *flaws[i].field = sound_value;
    }
    header->position = NULL;
    assert_false(snapshot_manifest_is_sound(manifest));
}

#define WITH_SPOOL(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        WITH_SPOOL(it_holds_the_groups_rows_and_its_entries_from_floor_to_position),
        WITH_SPOOL(any_flipped_bit_or_missing_end_is_damage),
        WITH_SPOOL(damage_under_the_crc_is_found_unless_it_decodes_the_same),
        WITH_SPOOL(a_spool_must_match_each_part_of_its_manifest),
        WITH_SPOOL(a_state_at_another_position_is_damage),
        WITH_SPOOL(entries_that_do_not_lead_to_the_position_are_damage),
        WITH_SPOOL(an_entry_of_a_later_version_is_told_from_damage),
        WITH_SPOOL(a_manifest_that_contradicts_itself_is_not_sound),
    };
    return cmocka_run_group_tests_name("stream", tests, NULL, NULL);
}
