/* Shows the bounds and refusals of splits and merges; kv_reshape_model_test.c has their meaning. */
#include "tests/unit/machines/reshape_support.h"

enum { CHILD = 20 };

static struct shard *create_range(const char *start, const char *end)
{
    return shard_create(
        (struct shard_options){.range = {slice_from_text(start), slice_from_text(end)}});
}

static void fill(struct shard *shard, const char *stem, size_t count, size_t value_bytes)
{
    const char *value = filler(shard, value_bytes);
    for (size_t i = 0; i < count; i++) {
        shard_do(shard, op_put(shard, numbered(shard, stem, i), value));
    }
}

static struct shard *split(struct shard *parent, const char *at)
{
    assert_non_null(shard_reshape(parent, step_split(parent, 1, slice_from_text(at), CHILD)));
    struct shard *child = create_range(at, "");
    assert_int_equal(shard_inherit(child, CHILD, parent), MACHINE_INHERITANCE_DONE);
    return child;
}

static Flotilla__Disk__V1__KvPhase send(struct shard *shard, uint64_t id,
                                        Flotilla__Disk__V1__KvReshape__StepCase kind)
{
    return shard_reshape(shard, step_of(shard, id, kind))->shape->phase;
}

static void release_takes_bounded_steps_and_ends_the_hand_over(void **state)
{
    (void)state;
    struct shard *parent = create_range("", "");
    fill(parent, "a", 10, 10);
    fill(parent, "z", 100, 100 * KIB);
    struct shard *child = split(parent, "m");
    assert_int_equal(machine_fixture_summarize(child->fixture).item_count, 100);
    assert_int_equal(machine_fixture_pass_time(parent->fixture, 1000), 0);

    assert_int_equal(send(parent, 1, KV_STEP(RELEASE)), KV_PHASE(RELEASING));
    struct shard *latecomer = create_range("m", "");
    assert_int_equal(shard_inherit(latecomer, CHILD, parent), MACHINE_INHERITANCE_TOO_LATE);
    assert_null(shard_reshape(parent, step_of(parent, 2, KV_STEP(FREEZE))));
    machine_fixture_tick(parent->fixture);
    machine_fixture_reopen(parent->fixture);
    assert_in_range(machine_fixture_pass_time(parent->fixture, 0), 3, 6);
    assert_int_equal(shard_describe(parent)->phase, KV_PHASE(DONE));
    assert_int_equal(machine_fixture_summarize(parent->fixture).item_bytes, 10 * (7 + 10));
    shard_destroy(parent);
    shard_destroy(child);
    shard_destroy(latecomer);
}

static void parent_keeps_its_past_and_its_expiry_while_the_child_starts_afresh(void **state)
{
    (void)state;
    struct shard *parent = create_range("", "");
    shard_do(parent, op_put_timed(parent, "a", 0, 1000));
    shard_do(parent, op_put_timed(parent, "z", 0, 1000));
    machine_fixture_pass_time(parent->fixture, 400);
    struct shard *child = split(parent, "m");

    assert_null(shard_get(parent, "a", 1));
    assert_int_equal(shard_run(parent, op_get(parent, "z", 0))->reason, REASON_STALE_ROUTE);
    assert_int_equal(shard_run(child, op_get(child, "z", 2))->reason, REASON_COMPACTED);
    assert_int_equal(shard_get(child, "z", 3)->remaining_ms, 600);
    machine_fixture_pass_time(parent->fixture, 600);
    assert_null(shard_get(parent, "a", 0));
    shard_destroy(parent);
    shard_destroy(child);
}

static void split_is_refused_outside_the_range_and_inside_a_unit(void **state)
{
    (void)state;
    struct shard *shard = shard_create((struct shard_options){
        .layout.unit_depth = 1, .range = {slice_from_text("c"), slice_from_text("y")}});
    const char *keys[] = {"", "a", "c", "y", "d/e", filler(shard, KV_MAX_BOUND_BYTES + 1)};
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        assert_null(shard_reshape(shard, step_split(shard, 1, slice_from_text(keys[i]), CHILD)));
        assert_int_equal(shard->fixture->result.status.reason, REASON_INVALID_ARGUMENT);
    }
    assert_non_null(shard_reshape(shard, step_split(shard, 1, slice_from_text("d/"), CHILD)));
    shard_destroy(shard);
}

static void donor_that_holds_too_much_never_freezes_for_that_merge(void **state)
{
    (void)state;
    struct shard *donor = create_range("m", "");
    fill(donor, "z", 1, KV_MAX_CARGO_BYTES);
    assert_int_equal(send(donor, 1, KV_STEP(FREEZE)), KV_PHASE(ABORTED));
    fill(donor, "z", 1, KV_MAX_CARGO_BYTES - KIB);
    assert_int_equal(send(donor, 1, KV_STEP(FREEZE)), KV_PHASE(ABORTED));
    assert_int_equal(send(donor, 2, KV_STEP(FREEZE)), KV_PHASE(FROZEN));

    struct shard *keeper = create_range("", "m");
    assert_int_equal(shard_reshape(keeper, step_absorb(keeper, donor, NULL))->shape->phase,
                     KV_PHASE(DONE));
    shard_destroy(donor);
    shard_destroy(keeper);
}

static void cargo_is_read_in_bounded_steps_past_many_deletions(void **state)
{
    (void)state;
    struct shard *donor = create_range("m", "");
    char *key = (char *)filler(donor, LIMIT_KEY_BYTES);
    for (size_t i = 0; i < 300; i++) {
        memcpy(key, numbered(donor, "n", i), 7);
        shard_do(donor, op_put(donor, key, ""));
        shard_do(donor, op_delete(donor, key));
    }
    shard_do(donor, op_put_timed(donor, "z", 0, 5000));
    machine_fixture_pass_time(donor->fixture, 1000);
    send(donor, 1, KV_STEP(FREEZE));
    assert_int_equal(machine_fixture_pass_time(donor->fixture, 9000), 0);

    struct shard *keeper = create_range("", "m");
    size_t read_count = 0;
    shard_reshape(keeper, step_absorb(keeper, donor, &read_count));
    assert_int_equal(read_count, 2);
    assert_int_equal(shard_get(keeper, "z", 603)->remaining_ms, 4000);
    assert_int_equal(shard_run(keeper, op_get(keeper, "z", 602))->reason, REASON_COMPACTED);
    shard_destroy(donor);
    shard_destroy(keeper);
}

static void keeper_aborts_a_merge_that_it_cannot_take(void **state)
{
    (void)state;
    struct shard *donor = create_range("m", "");
    shard_do(donor, op_put(donor, "n", "first"));
    shard_do(donor, op_put(donor, "z", "second"));
    send(donor, 1, KV_STEP(FREEZE));
    struct shard *keeper = create_range("", "m");
    KvReshape *steps[5];
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        steps[i] = step_absorb(keeper, donor, NULL);
        steps[i]->id = i + 1;
    }
    steps[0]->absorb->range_generation++;
    steps[1]->absorb->range_start = field_of(keeper, "n");
    steps[2]->absorb->range_end = field_of(keeper, "y");
    steps[3]->absorb->revision--;
    steps[4]->absorb->cargo.len--;
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        const KvReshapeReply *reply = shard_reshape(keeper, steps[i]);
        assert_int_equal(reply->shape->phase, KV_PHASE(ABORTED));
        assert_field_equal(reply->shape->range_end, "m");
        assert_int_equal(machine_fixture_digest_state(keeper->fixture).key_count, 2);
    }
    shard_destroy(donor);
    shard_destroy(keeper);
}

/* Returns the count, and the number of steps in `*step_count`. */
static uint64_t delete_in_steps(struct shard *shard, const char *start, const char *end,
                                size_t *step_count)
{
    KvRequest *request = request_for(shard, op_delete_span(shard, start, end));
    request->request_id = field_of(shard, "call");
    KvSpan *span = request->operation->delete_span->span;
    uint64_t count = 0;
    for (*step_count = 1;; ++*step_count) {
        const KvResult *result = shard_ask(shard, request)->results[0];
        count += result->count;
        if (result->stopped_after.len == 0) {
            return count;
        }
        span->start = slice_to_field(key_span_after_key(kv_span_get_keys(span),
                                                        slice_from_field(result->stopped_after),
                                                        false, &shard->arena)
                                         .start);
    }
}

static void range_delete_of_many_steps_takes_effect_once_across_a_split(void **state)
{
    (void)state;
    struct shard *parent = create_range("", "");
    fill(parent, "k", 100, 100 * KIB);
    size_t first_steps = 0;
    size_t steps = 0;
    assert_int_equal(delete_in_steps(parent, "", "", &first_steps), 100);
    assert_true(first_steps > 3);
    fill(parent, "k", 100, 1);
    assert_int_equal(delete_in_steps(parent, "", "", &steps), 100);
    assert_int_equal(steps, first_steps);

    struct shard *child = split(parent, "k000050");
    assert_int_equal(delete_in_steps(parent, "", "k000050", &steps) +
                         delete_in_steps(child, "k000050", "", &steps),
                     100);
    send(parent, 1, KV_STEP(RELEASE));
    machine_fixture_pass_time(parent->fixture, 0);
    assert_int_equal(machine_fixture_summarize(parent->fixture).item_count, 50);
    assert_int_equal(machine_fixture_summarize(child->fixture).item_count, 50);
    shard_destroy(parent);
    shard_destroy(child);
}

static void load_is_sampled_only_on_request_and_outside_the_state(void **state)
{
    (void)state;
    struct shard *shard = shard_create((struct shard_options){.layout.unit_depth = 1});
    shard_do(shard, op_put(shard, "a/1", ""));
    uint64_t hash = machine_fixture_digest_state(shard->fixture).hash;
    KvReshape *sample = step_of(shard, 0, KV_STEP(SAMPLE_LOAD_MS));
    sample->sample_load_ms = 1000;
    assert_int_equal(shard_reshape(shard, sample)->n_samples, 0);
    for (size_t i = 0; i < 2000; i++) {
        shard_get(shard, i < 1000 ? "a/1" : "b/1", 0);
    }
    assert_int_equal(machine_fixture_digest_state(shard->fixture).hash, hash);

    const KvReshapeReply *reply = shard_reshape(shard, sample);
    size_t late_count = 0;
    for (size_t i = 0; i < reply->n_samples; i++) {
        late_count +=
            slice_equal(slice_from_field(reply->samples[i]->sort_key), slice_from_text("b/"));
    }
    assert_in_range(late_count, reply->n_samples / 3, reply->n_samples * 2 / 3);
    assert_true(late_count > 0);

    machine_fixture_pass_time(shard->fixture, 1001);
    shard_get(shard, "a/1", 0);
    assert_int_equal(shard_reshape(shard, sample)->n_samples, 0);
    shard_destroy(shard);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(release_takes_bounded_steps_and_ends_the_hand_over),
        cmocka_unit_test(parent_keeps_its_past_and_its_expiry_while_the_child_starts_afresh),
        cmocka_unit_test(split_is_refused_outside_the_range_and_inside_a_unit),
        cmocka_unit_test(donor_that_holds_too_much_never_freezes_for_that_merge),
        cmocka_unit_test(cargo_is_read_in_bounded_steps_past_many_deletions),
        cmocka_unit_test(keeper_aborts_a_merge_that_it_cannot_take),
        cmocka_unit_test(range_delete_of_many_steps_takes_effect_once_across_a_split),
        cmocka_unit_test(load_is_sampled_only_on_request_and_outside_the_state),
    };
    return cmocka_run_group_tests_name("kv_reshape", tests, NULL, NULL);
}
