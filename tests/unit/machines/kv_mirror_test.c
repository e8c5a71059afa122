/* The edges of a mirror's shard. kv_feed_model_test.c covers the usual run. */
#include "groups/machines/kv/kv_staging.h"
#include "tests/unit/machines/reshape_support.h"
#include "tests/unit/machines/shard_set.h"

enum { COPIER = 5 };

static const struct shard_options mirror_options = {.layout.unit_depth = 1, .mirror = true};

static KvControl *copy_of(struct shard *shard, uint64_t revision)
{
    KvControl *control = CONTROL_OF(shard, COPY, COPIER);
    control->copy->run = control->copy->revision = revision;
    control->copy->changes = ARENA_ARRAY(&shard->arena, KvCopiedChange *, 16);
    return control;
}

static KvControl *cut_of(struct shard *shard, uint64_t revision)
{
    KvControl *control = copy_of(shard, revision);
    control->copy->contents = true;
    return control;
}

/* A NULL value is a deletion. */
static KvCopiedChange *add(struct shard *shard, KvControl *control, const char *key,
                           const char *value, uint64_t revision)
{
    KvCopiedChange *change = message_create(&flotilla__v1__change__descriptor, &shard->arena);
    change->key = field_of(shard, key);
    change->revision = revision;
    if (value != NULL) {
        change->current = message_create(&flotilla__v1__key_version__descriptor, &shard->arena);
        change->current->value = field_of(shard, value);
        change->current->create_revision = change->current->mod_revision = revision;
        change->current->version = 1;
    }
    control->copy->changes[control->copy->n_changes++] = change;
    return change;
}

static KvControl *copy_one(struct shard *shard, const char *key, uint64_t revision)
{
    KvControl *control = copy_of(shard, revision);
    add(shard, control, key, "v", revision);
    return control;
}

static const KvControlReply *carry_out(struct shard *shard, KvControl *control)
{
    const KvControlReply *reply = shard_control(shard, control);
    assert_string_equal(shard->fixture->result.status.message, "");
    return reply;
}

static void assert_refused(struct shard *shard, KvControl *control, enum reason reason)
{
    uint64_t hash = machine_fixture_digest_state(shard->fixture).hash;
    assert_null(shard_control(shard, control));
    assert_int_equal(shard_get_reason(shard), reason);
    assert_int_equal(machine_fixture_digest_state(shard->fixture).hash, hash);
}

static void assert_unmet(struct shard *shard, KvControl *control)
{
    assert_refused(shard, control, REASON_PRECONDITION_FAILED);
}

static uint64_t count_keys(struct shard *shard)
{
    return machine_fixture_summarize(shard->fixture).item_count;
}

SHARD_SET_TEST(only_the_latest_copier_writes_until_the_promotion)
{
    struct shard *shard = shard_set_open(set, mirror_options);
    assert_int_equal(shard_run(shard, op_put(shard, "a", "v"))->reason, REASON_PRECONDITION_FAILED);
    assert_unmet(shard, CONTROL_OF(shard, SEAL, 0));
    carry_out(shard, copy_one(shard, "a", 40));
    carry_out(shard, CONTROL_OF(shard, CLAIM, COPIER + 1));
    assert_unmet(shard, copy_one(shard, "b", 41));
    assert_unmet(shard, CONTROL_OF(shard, CLAIM, COPIER));

    carry_out(shard, CONTROL_OF(shard, PROMOTE, 0));
    carry_out(shard, CONTROL_OF(shard, PROMOTE, 0));
    machine_fixture_reopen(shard->fixture);
    assert_unmet(shard, CONTROL_OF(shard, CLAIM, COPIER + 2));
    assert_unmet(shard, CONTROL_OF(shard, SEAL, COPIER + 1));
    assert_int_equal(shard_do(shard, op_put(shard, "a", "own"))->revision, 41);
    struct shard *child = shard_set_split(set, slice_from_text("m"));
    assert_int_equal(shard_do(child, op_put(child, "x", "own"))->revision, 42);
}

SHARD_SET_TEST(a_fence_and_the_later_note_survive_a_split_and_a_merge)
{
    struct shard *lower = shard_set_open(set, mirror_options);
    KvControl *early = copy_of(lower, 10);
    early->copy->note = field_of(lower, "early");
    carry_out(lower, early);
    struct shard *upper = shard_set_split(set, slice_from_text("m"));
    assert_unmet(upper, CONTROL_OF(upper, CLAIM, COPIER - 1));
    KvControl *late = copy_of(upper, 2);
    late->copier++;
    late->copy->note = field_of(upper, "late");
    carry_out(upper, late);
    assert_true(shard_set_merge(set, upper, lower));
    assert_field_equal(shard_get_mode(lower)->note->data, "late");
    assert_unmet(lower, copy_of(lower, 11));

    upper = shard_set_split(set, slice_from_text("m"));
    carry_out(upper, CONTROL_OF(upper, PROMOTE, 0));
    assert_false(shard_set_merge(set, upper, lower));
}

SHARD_SET_TEST(a_copy_that_follows_a_gap_or_makes_no_sense_changes_nothing)
{
    struct shard *shard = shard_set_open(set, mirror_options);
    carry_out(shard, copy_one(shard, "a", 10));
    KvControl *control = copy_one(shard, "b", 20);
    control->copy->after_revision = 11;
    assert_unmet(shard, control);

    for (size_t flaw = 0; flaw < 7; flaw++) {
        control = copy_one(shard, "b", 20);
        KvCopiedChange *change = add(shard, control, "c", "v", flaw == 0 ? 19 : 20);
        change->revision += flaw == 1;
        change->key.len -= flaw == 2;
        change->current->version -= flaw == 3;
        change->current->mod_revision += flaw == 4;
        change->ttl_ms = flaw == 5 ? UINT64_MAX : 0;
        control->copy->revision = flaw == 6 ? UINT64_MAX : 20;
        assert_refused(shard, control, REASON_INVALID_ARGUMENT);
    }
    control = cut_of(shard, 20);
    add(shard, control, "a", NULL, 20);
    assert_refused(shard, control, REASON_INVALID_ARGUMENT);
    control = copy_of(shard, 20);
    control->copy->note = field_of(shard, filler(shard, KV_MAX_NOTE_BYTES + 1));
    assert_refused(shard, control, REASON_TOO_LARGE);
}

SHARD_SET_TEST(keys_of_two_shards_keep_their_revisions_in_one)
{
    struct shard *shard = shard_set_open(set, mirror_options);
    KvControl *lower = copy_one(shard, "a", 100);
    control_set_range(lower, span_of("", "m"));
    KvControl *upper = copy_one(shard, "x", 7);
    control_set_range(upper, span_of("m", ""));
    upper->copy->changes[0]->time_ms = 1234;
    assert_int_equal(carry_out(shard, lower)->revision, 100);
    assert_int_equal(carry_out(shard, upper)->revision, 101);
    const KvFeedReply *reply = shard_feed(shard, query_changes(shard, span_of("", ""), 100));
    assert_int_equal(reply->changes[0]->revision, 101);
    assert_int_equal(reply->changes[0]->current->mod_revision, 7);
    assert_int_equal(reply->changes[0]->time_ms, 1234);

    /* The shard's revision falls back into step, and a client's compare is as at the original. */
    lower = copy_of(shard, 102);
    add(shard, lower, "b", "v", 101);
    add(shard, lower, "c", "v", 102);
    assert_int_equal(carry_out(shard, lower)->revision, 102);
    KvCompare compare = FLOTILLA__DISK__V1__KV_COMPARE__INIT;
    compare.key = field_of(shard, "x");
    compare.accept_equal = true;
    compare.operand_case = KV_OPERAND(MOD_REVISION);
    compare.mod_revision = 7;
    KvOperation *get = op_get(shard, "x", 0);
    KvRequest *txn = request_txn(shard, &get, 1);
    txn->txn->compares = &(KvCompare *){&compare};
    txn->txn->n_compares = 1;
    assert_true(shard_ask(shard, txn)->succeeded);
}

SHARD_SET_TEST(a_shard_keeps_a_bounded_number_of_marks)
{
    struct shard *shard = shard_set_open(set, mirror_options);
    for (size_t i = 1; i <= KV_MAX_MARKS; i++) {
        KvControl *control = copy_of(shard, i);
        control->range_start = field_of(shard, numbered(shard, "k", i));
        assert_int_equal(shard_control(shard, control) != NULL, i < KV_MAX_MARKS);
    }
    assert_int_equal(shard_get_reason(shard), REASON_TOO_LARGE);
    assert_int_equal(carry_out(shard, copy_of(shard, KV_MAX_MARKS))->mode->n_marks, 1);
}

static KvControl *piece_of(struct shard *shard, uint64_t run, uint32_t piece, bool continued)
{
    KvControl *control = copy_one(shard, numbered(shard, "u/", piece), 9);
    control->copy->run = run;
    control->copy->piece = piece;
    control->copy->continued = continued;
    return control;
}

SHARD_SET_TEST(pieces_take_effect_together_and_never_mix_with_another_runs)
{
    struct shard *shard = shard_set_open(set, mirror_options);
    carry_out(shard, piece_of(shard, 1, 0, true));
    carry_out(shard, piece_of(shard, 2, 0, true));
    assert_unmet(shard, piece_of(shard, 1, 0, true));
    assert_unmet(shard, piece_of(shard, 1, 1, true));
    assert_unmet(shard, piece_of(shard, 2, 2, true));
    assert_unmet(shard, piece_of(shard, 2, 2, false));
    carry_out(shard, piece_of(shard, 2, 1, true));
    carry_out(shard, piece_of(shard, 2, 0, true));
    machine_fixture_reopen(shard->fixture);
    assert_int_equal(count_keys(shard), 0);
    for (size_t attempt = 0; attempt < 2; attempt++) {
        assert_int_equal(carry_out(shard, piece_of(shard, 2, 2, false))->revision, 9);
        assert_int_equal(count_keys(shard), 3);
    }
}

SHARD_SET_TEST(a_run_that_never_ends_is_refused_and_leaves_nothing_behind)
{
    struct shard *shard = shard_set_open(set, mirror_options);
    carry_out(shard, copy_of(shard, 1));
    size_t row_count = machine_fixture_digest_state(shard->fixture).key_count;
    for (uint32_t piece = 0; piece < KV_MAX_STAGED_PIECES; piece++) {
        carry_out(shard, piece_of(shard, 1, piece, true));
    }
    assert_refused(shard, piece_of(shard, 1, KV_MAX_STAGED_PIECES, true), REASON_TOO_LARGE);
    carry_out(shard, CONTROL_OF(shard, PROMOTE, 0));
    assert_int_equal(machine_fixture_digest_state(shard->fixture).key_count, row_count);
}

static void fill_with_large_keys(struct shard *shard, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        KvControl *control = copy_of(shard, 2 + i);
        add(shard, control, numbered(shard, "u/", i), filler(shard, LIMIT_VALUE_BYTES), 2 + i);
        carry_out(shard, control);
    }
}

SHARD_SET_TEST(much_work_is_done_in_steps_that_end_between_transactions)
{
    struct shard *shard = shard_set_open(set, mirror_options);
    fill_with_large_keys(shard, 9);
    KvControl *control = copy_of(shard, 30);
    control->copy->note = field_of(shard, "all in");
    for (size_t i = 0; i < 9; i++) {
        add(shard, control, numbered(shard, "u/", i), NULL, 20 + i / 3);
    }
    assert_true(carry_out(shard, control)->unfinished);
    assert_int_equal(count_keys(shard), 3);
    assert_null(shard_get_mode(shard)->note);
    assert_false(carry_out(shard, control)->unfinished);
    assert_int_equal(count_keys(shard), 0);
    assert_non_null(shard_get_mode(shard)->note);
}

SHARD_SET_TEST(a_cut_removes_stale_keys_in_steps_and_nobody_sees_it_half_done)
{
    struct shard *shard = shard_set_open(set, mirror_options);
    fill_with_large_keys(shard, 6);
    KvControl *cut = cut_of(shard, 50);
    add(shard, cut, "a", "v", 33);
    add(shard, cut, "z", "v", 34);
    assert_true(carry_out(shard, cut)->unfinished);
    KvFeedQuery *query = query_changes(shard, span_of("", ""), 7);
    assert_true(shard_feed(shard, query)->behind);
    assert_int_equal(shard_run(shard, op_get(shard, "a", 0))->reason, REASON_PRECONDITION_FAILED);
    assert_unmet(shard, copy_one(shard, "b", 51));
    assert_unmet(shard, cut_of(shard, 49));
    assert_unmet(shard, CONTROL_OF(shard, SEAL, COPIER));
    assert_unmet(shard, CONTROL_OF(shard, PROMOTE, 0));

    assert_false(carry_out(shard, cut)->unfinished);
    assert_int_equal(count_keys(shard), 2);
    assert_int_equal(shard_get(shard, "z", 0)->mod_revision, 34);
    assert_int_equal(shard_run(shard, op_get(shard, "a", 7))->reason, REASON_COMPACTED);
    assert_null(shard_feed(shard, query));
    assert_int_equal(shard_get_reason(shard), REASON_COMPACTED);
}

SHARD_SET_TEST(a_reader_from_before_a_cut_is_refused_after_a_split_too)
{
    struct shard *parent = shard_set_open(set, mirror_options);
    carry_out(parent, copy_one(parent, "x", 7));
    carry_out(parent, cut_of(parent, 50));
    struct shard *child = shard_set_split(set, slice_from_text("m"));
    KvFeedQuery *query = query_changes(child, span_of("m", ""), 7);
    const KvReferral *referral = shard_feed(child, query)->referral;
    assert_non_null(referral);
    query->last_revision = referral->last_revision;
    assert_null(shard_feed(parent, query));
    assert_int_equal(shard_get_reason(parent), REASON_COMPACTED);
}

SHARD_SET_TEST(a_mirror_that_lacks_a_page_is_promoted_only_by_force)
{
    struct shard *shard = shard_set_open(set, mirror_options);
    KvControl *page = cut_of(shard, 50);
    page->copy->after_key = field_of(shard, "m");
    assert_unmet(shard, page);
    KvControl *promote = CONTROL_OF(shard, PROMOTE, 0);
    assert_unmet(shard, promote);
    promote->promote->forced = true;
    assert_false(carry_out(shard, promote)->mode->mirror);
}

SHARD_SET_TEST(ttls_run_from_the_copy_and_leases_from_the_promotion)
{
    struct shard *keeper = shard_set_open(set, mirror_options);
    struct shard *donor = shard_set_split(set, slice_from_text("m"));
    carry_out(keeper, cut_of(keeper, 9));
    KvControl *cut = cut_of(donor, 9);
    add(donor, cut, "overdue", "v", 2)->ttl_ms = 1000;
    add(donor, cut, "timed", "v", 3)->ttl_ms = 10500;
    KvCopiedChange *leased = add(donor, cut, "u/leased", "v", 4);
    leased->current->lease = 7;
    leased->ttl_ms = 2000;
    carry_out(donor, cut);
    shard_set_pass_time(set, 10000);
    assert_true(shard_set_merge(set, donor, keeper));
    shard_set_pass_time(set, 100);
    assert_int_equal(count_keys(keeper), 3);

    carry_out(keeper, CONTROL_OF(keeper, PROMOTE, 0));
    shard_set_pass_time(set, 0);
    assert_int_equal(count_keys(keeper), 2);
    shard_set_pass_time(set, 1900);
    assert_int_equal(shard_get(keeper, "u/leased", 0)->lease, 7);
    assert_int_equal(count_keys(keeper), 1);
    shard_set_pass_time(set, 100);
    assert_int_equal(count_keys(keeper), 0);
}

static void add_lease(struct shard *shard, uint64_t id, uint64_t ttl_ms)
{
    KvCargoLease *lease = KV_NEW(&shard->arena, cargo__lease);
    lease->id = id;
    lease->ttl_ms = ttl_ms;
    KvControl *control = CONTROL_OF(shard, ADD_LEASES, COPIER);
    control->add_leases = KV_NEW(&shard->arena, cargo);
    control->add_leases->leases = &lease;
    control->add_leases->n_leases = 1;
    carry_out(shard, control);
}

/* A backup lists the leases after its cut, when an id may have been granted anew. */
SHARD_SET_TEST(a_list_of_leases_shortens_only_one_without_keys)
{
    struct shard *shard =
        shard_set_open(set, (struct shard_options){.layout.no_split = true, .mirror = true});
    KvControl *cut = cut_of(shard, 9);
    for (uint64_t id = 1; id <= 2; id++) {
        KvCopiedChange *leased = add(shard, cut, numbered(shard, "k", id), "v", 2);
        leased->current->lease = id;
        leased->ttl_ms = 5000;
    }
    carry_out(shard, cut);
    add_lease(shard, 1, 1000);
    add_lease(shard, 2, 9000);
    add_lease(shard, 3, 5000);
    add_lease(shard, 3, 1000);
    carry_out(shard, CONTROL_OF(shard, PROMOTE, 0));
    assert_int_equal(shard_ask(shard, request_keep_alive(shard, 1))->lease->ttl_ms, 5000);
    assert_int_equal(shard_ask(shard, request_keep_alive(shard, 2))->lease->ttl_ms, 9000);
    assert_int_equal(shard_ask(shard, request_keep_alive(shard, 3))->lease->ttl_ms, 1000);
}

SHARD_SET_TEST(a_lease_goes_with_its_last_key)
{
    struct shard *shard = shard_set_open(set, mirror_options);
    KvControl *control = copy_of(shard, 3);
    add(shard, control, "u/a", "v", 2)->current->lease = 7;
    add(shard, control, "u/a", NULL, 3);
    carry_out(shard, control);
    carry_out(shard, CONTROL_OF(shard, PROMOTE, 0));
    assert_int_equal(shard_run(shard, op_put_timed(shard, "u/b", 7, 0))->reason, REASON_NOT_FOUND);
}

SHARD_SET_TEST(a_sealed_mirror_takes_only_repeats_and_stays_sealed)
{
    struct shard *shard = shard_set_open(set, mirror_options);
    carry_out(shard, copy_one(shard, "a", 10));
    carry_out(shard, CONTROL_OF(shard, SEAL, COPIER));
    carry_out(shard, copy_one(shard, "a", 10));
    assert_unmet(shard, copy_one(shard, "b", 11));
    assert_true(carry_out(shard, CONTROL_OF(shard, PROMOTE, 0))->mode->sealed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_latest_copier_writes_until_the_promotion),
        cmocka_unit_test(a_fence_and_the_later_note_survive_a_split_and_a_merge),
        cmocka_unit_test(a_copy_that_follows_a_gap_or_makes_no_sense_changes_nothing),
        cmocka_unit_test(keys_of_two_shards_keep_their_revisions_in_one),
        cmocka_unit_test(a_shard_keeps_a_bounded_number_of_marks),
        cmocka_unit_test(pieces_take_effect_together_and_never_mix_with_another_runs),
        cmocka_unit_test(a_run_that_never_ends_is_refused_and_leaves_nothing_behind),
        cmocka_unit_test(much_work_is_done_in_steps_that_end_between_transactions),
        cmocka_unit_test(a_cut_removes_stale_keys_in_steps_and_nobody_sees_it_half_done),
        cmocka_unit_test(a_reader_from_before_a_cut_is_refused_after_a_split_too),
        cmocka_unit_test(a_mirror_that_lacks_a_page_is_promoted_only_by_force),
        cmocka_unit_test(ttls_run_from_the_copy_and_leases_from_the_promotion),
        cmocka_unit_test(a_list_of_leases_shortens_only_one_without_keys),
        cmocka_unit_test(a_lease_goes_with_its_last_key),
        cmocka_unit_test(a_sealed_mirror_takes_only_repeats_and_stays_sealed),
    };
    return cmocka_run_group_tests_name("kv_mirror", tests, NULL, NULL);
}
