/* Allocation, arenas, containers, and messages unpacked into arenas. */
#include <stdalign.h>

#include "base/containers.h"
#include "base/macros.h"
#include "base/message.h"
#include "base/vector.h"
#include "flotilla/v1/kv.pb-c.h"
#include "tests/support/rng.h"
#include "tests/support/unit.h"

static void the_heap_helpers_take_empty_requests_and_format_text(void **state)
{
    (void)state;
    char *text = alloc_resize(alloc_bytes(0), 0, 8);
    free(text);
    text = alloc_format("%s-%d", "n", 3);
    char *copy = alloc_string(text);
    free(text);
    assert_string_equal(copy, "n-3");
    free(copy);
}

static void arena_allocations_are_aligned_and_never_overlap(void **state)
{
    (void)state;
    struct arena arena = {0};
    struct rng rng = {1};
    struct slice runs[200];
    for (int round = 0; round < 3; round++) {
        for (size_t i = 0; i < COUNT_OF(runs); i++) {
            size_t size = rng_below(&rng, rng_chance(&rng, 5) ? 200 * KIB : 300);
            void *bytes = arena_bytes(&arena, size);
            assert_int_equal((uintptr_t)bytes % alignof(max_align_t), 0);
            runs[i] = slice_make(memset(bytes, (int)i, size), size);
        }
        for (size_t i = 0; i < COUNT_OF(runs); i++) {
            for (size_t j = 0; j < runs[i].size; j++) {
                assert_true(runs[i].data[j] == i);
            }
        }
        arena_reset(&arena);
        assert_int_equal(arena.used_bytes, 0);
        assert_int_equal(*ARENA_NEW(&arena, uint64_t), 0);
    }
    arena_free(&arena);
}

static void a_vector_keeps_its_order_as_it_grows(void **state)
{
    (void)state;
    VECTOR(int) numbers = {0};
    for (int i = 0; i < 100; i++) {
        VECTOR_PUSH(&numbers, i);
    }
    int expected = 0;
    VECTOR_FOREACH (number, &numbers) {
        assert_int_equal(*number, expected++);
    }
    assert_int_equal(expected, 100);
    VECTOR_FREE(&numbers);
    VECTOR_FOREACH (number, &numbers) {
        fail();
    }
}

static void hash_tables_use_all_64_bits_of_a_key(void **state)
{
    (void)state;
    struct item {
        uint64_t id;
        UT_hash_handle hh;
    } items[2] = {{.id = 1}, {.id = 1 + (UINT64_C(1) << 32)}}, *table = NULL, *found = NULL;
    HASH_ADD_U64(table, id, &items[0]);
    HASH_FIND_U64(table, &items[1].id, found);
    assert_null(found);
    HASH_FIND_U64(table, &items[0].id, found);
    assert_ptr_equal(found, &items[0]);
    HASH_CLEAR(hh, table);
}

static void a_message_round_trips_and_a_truncated_one_is_refused(void **state)
{
    (void)state;
    const ProtobufCMessageDescriptor *type = &flotilla__v1__put_request__descriptor;
    struct arena arena = {0};
    Flotilla__V1__PutRequest *put = message_create(type, &arena);
    put->key = slice_to_field(slice_make("a\0b", 3));
    struct slice packed = message_pack(&put->base, &arena);
    const Flotilla__V1__PutRequest *copy = message_unpack(type, packed, &arena);
    assert_slice_equal(slice_from_field(copy->key), slice_make("a\0b", 3));
    assert_null(message_unpack(type, slice_make(packed.data, packed.size - 1), &arena));

    struct buffer appended = {0};
    message_append(&put->base, &appended);
    assert_slice_equal(buffer_slice(&appended), packed);
    buffer_free(&appended);
    arena_free(&arena);
}

static void a_message_that_would_swell_is_refused_within_its_budget(void **state)
{
    (void)state;
    struct buffer empty_items = {0};
    while (empty_items.size < 2 * MIB) {
        buffer_append(&empty_items, slice_make("\x0a\x00", 2));
    }
    struct arena arena = {0};
    assert_null(message_unpack(&flotilla__v1__scan_response__descriptor, buffer_slice(&empty_items),
                               &arena));
    assert_true(arena.used_bytes <= MESSAGE_MAX_OVERHEAD_BYTES + 2 * empty_items.size + KIB);
    arena_free(&arena);
    buffer_free(&empty_items);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_heap_helpers_take_empty_requests_and_format_text),
        cmocka_unit_test(arena_allocations_are_aligned_and_never_overlap),
        cmocka_unit_test(a_vector_keeps_its_order_as_it_grows),
        cmocka_unit_test(hash_tables_use_all_64_bits_of_a_key),
        cmocka_unit_test(a_message_round_trips_and_a_truncated_one_is_refused),
        cmocka_unit_test(a_message_that_would_swell_is_refused_within_its_budget),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
