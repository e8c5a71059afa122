/* What a reader of backups takes, and what it refuses. */
#include "groups/backup/outline.h"
#include "tests/support/memory_input.h"
#include "tests/support/unit.h"
#include "tests/unit/backup/sample_backup.h"

static struct arena arena;
static Flotilla__V1__BackupBlock **blocks;
static uint64_t row_count; /* Of the last file that was read. */

static bool is_sound(struct slice file)
{
    struct memory_input memory = memory_input_make(file);
    struct backup_decoder decoder = {.input = &memory.input};
    struct backup_outline outline = {0};
    struct status status;
    bool sound = backup_verify(&decoder, &outline, &status);
    row_count = 0;
    VECTOR_FOREACH (entry, &outline.entries) {
        row_count += entry->counts.rows;
    }
    backup_decoder_free(&decoder);
    backup_outline_free(&outline);
    return sound;
}

static int renew(void **state)
{
    (void)state;
    arena_reset(&arena);
    blocks = sample_backup_make(&arena);
    return 0;
}

static struct slice encode(void)
{
    return sample_backup_encode(blocks, SAMPLE_BLOCK_COUNT, &arena);
}

/* Gives them right checksums, and then makes the sample anew. */
static bool are_blocks_sound(void)
{
    bool sound = is_sound(encode());
    renew(NULL);
    return sound;
}

static void rows_of_an_abandoned_cut_do_not_count(void **state)
{
    (void)state;
    assert_true(are_blocks_sound());
    assert_int_equal(row_count, 4 + 3);
}

static void any_flipped_bit_and_any_truncation_is_refused(void **state)
{
    (void)state;
    struct slice file = encode();
    uint8_t *bytes = (uint8_t *)file.data;
    for (size_t i = 0; i < file.size; i++) {
        assert_false(is_sound(slice_make(bytes, i)));
        bytes[i] ^= 1 << i % 8;
        assert_false(is_sound(file));
        bytes[i] ^= 1 << i % 8;
    }
    assert_true(is_sound(file));
}

static void a_missing_block_is_refused_even_with_right_checksums(void **state)
{
    (void)state;
    /* Nothing but the hash counts a cut's keys, its leases or a log's indexes. */
    for (size_t i = 0; i < SAMPLE_BLOCK_COUNT; i++) {
        bool is_optional = i == SAMPLE_ABANDONED_KEYS || i == SAMPLE_LOWER_KEYS ||
                           i == SAMPLE_UPPER_KEYS || i == SAMPLE_LEASES || i == SAMPLE_INDEX;
        blocks[i] = NULL;
        assert_int_equal(are_blocks_sound(), is_optional);
    }
}

static void cuts_must_cover_each_key_once(void **state)
{
    (void)state;
    blocks[SAMPLE_UPPER_CUT]->cut->range->start = slice_to_field(slice_from_text("l"));
    assert_false(are_blocks_sound());
    blocks[SAMPLE_LOWER_CUT]->cut->range->end = slice_to_field(slice_from_text("l"));
    assert_false(are_blocks_sound());
    blocks[SAMPLE_UPPER_CUT]->cut->range->end = slice_to_field(slice_from_text("zz"));
    assert_false(are_blocks_sound());
    blocks[SAMPLE_UPPER_KEYS] = blocks[SAMPLE_LOWER_KEYS];
    assert_false(are_blocks_sound());
    blocks[SAMPLE_LEASES] = blocks[SAMPLE_LOWER_KEYS];
    assert_false(are_blocks_sound());
}

static void what_no_cluster_would_take_is_refused(void **state)
{
    (void)state;
    blocks[SAMPLE_KEYSPACE]->source->name = "_restore.sample";
    assert_false(are_blocks_sound());
    blocks[SAMPLE_KEYSPACE]->source->no_split = true;
    assert_false(are_blocks_sound());
    blocks[SAMPLE_LOWER_CUT]->cut->revision = 6;
    assert_false(are_blocks_sound());
    blocks[SAMPLE_LEASES]->leases->leases[0]->ttl_ms = 0;
    assert_false(are_blocks_sound());
    blocks[SAMPLE_LOG_STATE]->log->oldest_offset = 3;
    assert_false(are_blocks_sound());
    blocks[SAMPLE_LOG_STATE]->log->checkpoint->next_offset = 8;
    assert_false(are_blocks_sound());
    blocks[SAMPLE_INDEX]->index->base_hash = blocks[SAMPLE_INDEX]->index->hash;
    assert_false(are_blocks_sound());
    blocks[SAMPLE_INDEX]->body_case = FLOTILLA__V1__BACKUP_BLOCK__BODY__NOT_SET;
    assert_false(are_blocks_sound());
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(rows_of_an_abandoned_cut_do_not_count, renew),
        cmocka_unit_test_setup(any_flipped_bit_and_any_truncation_is_refused, renew),
        cmocka_unit_test_setup(a_missing_block_is_refused_even_with_right_checksums, renew),
        cmocka_unit_test_setup(cuts_must_cover_each_key_once, renew),
        cmocka_unit_test_setup(what_no_cluster_would_take_is_refused, renew),
    };
    int failed_count = cmocka_run_group_tests_name("backup format", tests, NULL, NULL);
    arena_free(&arena);
    return failed_count;
}
