/* Shows that runs and messages survive their encodings, and that damage is noticed. */
#include "base/macros.h"
#include "tests/unit/raft/cluster.h"

static struct raft_entries make_three_entries(void)
{
    struct raft_entries entries = {0};
    struct raft_entry *first = make_entry(NULL, 3, slice_from_text("first"));
    struct raft_entry header = {.kind = RAFT_ENTRY_TICK,
                                .payload_version = 300,
                                .index = 2,
                                .term = 9,
                                .clock_ms = 5000,
                                .wall_ms = 1800000000000,
                                .previous_chain = first->chain};
    struct raft_entry *second = raft_entry_create(&header, SLICE_EMPTY);
    header.index = 3;
    header.wall_ms -= 70000;
    header.previous_chain = second->chain;
    VECTOR_PUSH(&entries, first);
    VECTOR_PUSH(&entries, second);
    VECTOR_PUSH(&entries, raft_entry_create(&header, SLICE_EMPTY));
    return entries;
}

static struct buffer encode_three_entries(void)
{
    struct raft_entries entries = make_three_entries();
    struct buffer run = {0};
    raft_run_encode(entries.items, entries.count, &run);
    raft_entries_free(&entries);
    return run;
}

static void run_decodes_to_the_same_entries(void **state)
{
    (void)state;
    struct raft_entries original = make_three_entries();
    struct buffer run = encode_three_entries();
    struct raft_entries decoded = {0};

    assert_int_equal(raft_run_decode(buffer_slice(&run), &decoded), RAFT_DECODED);
    assert_int_equal(decoded.count, original.count);
    for (size_t i = 0; i < original.count; i++) {
        assert_true(raft_entry_is_intact(decoded.items[i]));
        assert_int_equal(decoded.items[i]->chain, original.items[i]->chain);
        assert_int_equal(decoded.items[i]->wall_ms, original.items[i]->wall_ms);
        assert_slice_equal(raft_entry_get_body(decoded.items[i]),
                           raft_entry_get_body(original.items[i]));
    }
    raft_entries_free(&original);
    raft_entries_free(&decoded);
    buffer_free(&run);
}

static void run_with_any_bit_flipped_or_any_other_length_is_refused(void **state)
{
    (void)state;
    struct buffer run = encode_three_entries();
    struct raft_entries decoded = {0};
    for (size_t i = 0; i < run.size; i++) {
        assert_int_equal(raft_run_decode(slice_make(run.data, i), &decoded), RAFT_MALFORMED);
        for (unsigned bit = 0; bit < 8; bit++) {
            run.data[i] ^= 1U << bit;
            assert_int_not_equal(raft_run_decode(buffer_slice(&run), &decoded), RAFT_DECODED);
            run.data[i] ^= 1U << bit;
        }
    }
    buffer_append_u8(&run, 0);
    assert_int_equal(raft_run_decode(buffer_slice(&run), &decoded), RAFT_MALFORMED);
    assert_int_equal(decoded.count, 0);

    run.data[0] = 2;
    assert_int_equal(raft_run_decode(buffer_slice(&run), &decoded), RAFT_LATER_VERSION);
    raft_entries_free(&decoded);
    buffer_free(&run);
}

static void run_with_an_unknown_kind_is_of_a_later_version(void **state)
{
    (void)state;
    const struct raft_entry header = {.kind = RAFT_LAST_ENTRY_KIND + 1, .index = 1, .term = 1};
    struct raft_entry *entry = raft_entry_create(&header, SLICE_EMPTY);
    struct buffer run = {0};
    raft_run_encode(&entry, 1, &run);
    struct raft_entries decoded = {0};
    assert_int_equal(raft_run_decode(buffer_slice(&run), &decoded), RAFT_LATER_VERSION);
    raft_entries_free(&decoded);
    raft_entry_release(entry);
    buffer_free(&run);
}

static void entry_changed_in_memory_is_not_intact(void **state)
{
    (void)state;
    struct raft_entry *entry = make_entry(NULL, 1, slice_from_text("body"));
    entry->body[0] ^= 1U;
    assert_false(raft_entry_is_intact(entry));
    entry->body[0] ^= 1U;
    entry->clock_ms++;
    assert_false(raft_entry_is_intact(entry));
    raft_entry_release(entry);
}

static enum raft_decoding decode_and_receive(struct cluster *cluster, struct slice bytes)
{
    struct arena scratch = {0};
    struct raft_entries entries = {0};
    struct raft_message message;
    enum raft_decoding decoding = raft_message_decode(bytes, &scratch, &message, &entries);
    if (decoding == RAFT_DECODED) {
        struct raft_output out;
        raft_receive(cluster->nodes[B].raft, cluster->now_ms, A, &message);
        raft_drain(cluster->nodes[B].raft, cluster->now_ms, &out);
    }
    raft_entries_free(&entries);
    arena_free(&scratch);
    return decoding;
}

static void damaged_message_is_refused_or_leaves_the_committed_log_alone(void **state)
{
    (void)state;
    struct cluster *cluster = cluster_create_led(3, 0);
    cluster->links[A][B].held_types = ALL_TYPES;
    cluster_write(cluster, A);
    struct buffer *bytes = &cluster->packets.items[0].bytes;

    assert_int_equal(decode_and_receive(cluster, SLICE_EMPTY), RAFT_MALFORMED);
    assert_int_equal(decode_and_receive(cluster, slice_from_text("\x08\x7f")), RAFT_LATER_VERSION);
    for (size_t i = 0; i < bytes->size; i++) {
        decode_and_receive(cluster, slice_make(bytes->data, i));
        for (unsigned bit = 0; bit < 8; bit++) {
            bytes->data[i] ^= 1U << bit;
            decode_and_receive(cluster, buffer_slice(bytes));
            bytes->data[i] ^= 1U << bit;
            assert_in_range(cluster_status(cluster, B).commit_index, 1,
                            cluster_status(cluster, B).last_index);
        }
    }
    cluster_destroy(cluster);
}

static uint64_t draw_near(struct rng *rng, uint64_t value)
{
    if (rng_chance(rng, 3)) {
        return UINT64_MAX;
    }
    return rng_chance(rng, 60) ? value : rng_below(rng, value + 2);
}

static void inject_nonsense(struct cluster *cluster, int id, const struct raft_entries *log)
{
    struct rng *rng = &cluster->rng;
    struct raft_status before = cluster_status(cluster, id);
    struct raft_message message = {
        .type = (enum raft_message_type)rng_below(rng, RAFT_LAST_MESSAGE_TYPE + 2)};
    message.granted = message.forced = message.quiet = rng_chance(rng, 50);
    message.term = draw_near(rng, before.term);
    message.index = draw_near(rng, before.last_index);
    message.log_term = draw_near(rng, 1);
    message.commit_index = message.held_by_all_index = draw_near(rng, before.last_index);
    message.accepted_index = message.rejected_index = draw_near(rng, before.last_index);
    message.sequence = draw_near(rng, 1);
    message.attempt = draw_near(rng, 0);
    message.timing_generation = message.leases_ended_term = draw_near(rng, 1);
    message.heartbeat_ms = message.promise_ms = draw_near(rng, HEARTBEAT_MS);
    message.held.index = draw_near(rng, before.last_index);
    message.suspension = rng_chance(rng, 20) ? rng_below(rng, 3) : 0;
    struct raft_entry *entry = NULL;
    if (message.type == RAFT_APPEND) {
        const struct raft_entry *previous = log->items[rng_below(rng, log->count)];
        entry = make_entry(previous, message.term, SLICE_EMPTY);
        message.index = previous->index;
        message.chain = previous->chain;
        message.entries = &entry;
        message.entry_count = 1;
    }
    cluster_inject(cluster, (int)rng_between(rng, A, E), id, message);
    assert_in_range(cluster_status(cluster, id).commit_index, before.commit_index,
                    cluster_status(cluster, id).last_index);
    if (entry != NULL) {
        raft_entry_release(entry);
    }
}

static void nonsense_from_anyone_trips_no_assertion(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= 300; seed++) {
        struct cluster *cluster = cluster_create_led(3, 1);
        cluster->rng.state = seed;
        cluster_write(cluster, A);
        if (seed % 3 == 0) {
            cluster_trim(cluster, A);
        }
        cluster->links[B][A].lost_types = cluster->links[C][A].lost_types = ALL_TYPES;
        cluster_write(cluster, A);
        cluster_write(cluster, A);
        int id = seed % 2 == 0 ? A : B;
        struct raft *raft = cluster->nodes[id].raft;
        for (int i = 0; i < 100; i++) {
            struct raft_output out;
            inject_nonsense(cluster, id, &cluster->nodes[A].disk.entries);
            cluster->now_ms += rng_below(&cluster->rng, 200);
            raft_tick(raft, cluster->now_ms);
            raft_drain(raft, cluster->now_ms, &out);
            raft_report_durable(raft, cluster->now_ms, out.write.number);
        }
        cluster_destroy(cluster);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(run_decodes_to_the_same_entries),
        cmocka_unit_test(run_with_any_bit_flipped_or_any_other_length_is_refused),
        cmocka_unit_test(run_with_an_unknown_kind_is_of_a_later_version),
        cmocka_unit_test(entry_changed_in_memory_is_not_intact),
        cmocka_unit_test(damaged_message_is_refused_or_leaves_the_committed_log_alone),
        cmocka_unit_test(nonsense_from_anyone_trips_no_assertion),
    };
    return cmocka_run_group_tests_name("codec", tests, NULL, NULL);
}
