/* Shows the parts of the protocol that need no socket. */
#include <grpc/health/v1/health.pb-c.h>

#include "rpc/address.h"
#include "rpc/wire/descriptors.h"
#include "rpc/wire/fields.h"
#include "rpc/wire/text.h"
#include "tests/unit/rpc/fixture.h"

TEST(text_must_be_shortest_form_unicode_without_nul)
{
    assert_true(rpc_text_is_valid(TEXT("a\xc3\xa9\xe2\x82\xac\xf4\x8f\xbf\xbf")));
    const struct slice bad[] = {TEXT("a\0"),          TEXT("\xc0\x80"),
                                TEXT("\xed\xa0\x80"), TEXT("\xf4\x90\x80\x80"),
                                TEXT("\xe2\x82"),     TEXT("\x80")};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_false(rpc_text_is_valid(bad[i]));
    }
}

TEST(timeouts_take_every_unit_and_round_up)
{
    const char *texts[] = {"2H", "2M", "2S", "2m", "1001u", "1n"};
    const uint64_t expected_ms[] = {7200000, 120000, 2000, 2, 2, 1};
    uint64_t timeout_ms = 0;
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        assert_true(rpc_text_parse_timeout(slice_from_text(texts[i]), &timeout_ms));
        assert_int_equal(timeout_ms, expected_ms[i]);
    }
    const char *bad[] = {"", "S", "12", "-1S", "123456789S"};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_false(rpc_text_parse_timeout(slice_from_text(bad[i]), &timeout_ms));
    }
    char text[TEXT_TIMEOUT_BYTES];
    assert_slice_equal(rpc_text_format_timeout(UINT64_MAX, text), TEXT("99999999S"));
}

TEST(addresses_need_a_host_and_a_port)
{
    struct rpc_address address;
    assert_true(rpc_address_parse("[::1]:65535", &address));
    assert_string_equal(address.host, "::1");
    assert_int_equal(address.port, 65535);
    const char *bad[] = {"",      "host",    "host:", ":1",        "::1:1",
                         "[::1]", "h:65536", "h:1x",  "http://h:1"};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_false(rpc_address_parse(bad[i], &address));
    }
}

TEST(nesting_is_bounded_before_unpacking)
{
    /* A message whose one field is of its own type. */
    ProtobufCMessageDescriptor type = grpc__health__v1__health_check_request__descriptor;
    ProtobufCFieldDescriptor field = type.fields[0];
    field.type = PROTOBUF_C_TYPE_MESSAGE;
    field.descriptor = &type;
    field.default_value = NULL;
    type.fields = &field;
    type.message_init = NULL;

    struct arena arena = {0};
    struct buffer bytes = {0};
    struct rpc_status error;
    for (int depth = 1; depth <= FIELDS_MAX_DEPTH; depth++) {
        assert_non_null(rpc_fields_unpack_checked(&type, buffer_slice(&bytes), &arena, &error));
        struct slice inner = arena_copy(&arena, buffer_slice(&bytes));
        buffer_clear(&bytes);
        fields_append_sized(&bytes, 1, inner);
    }
    assert_null(rpc_fields_unpack_checked(&type, buffer_slice(&bytes), &arena, &error));
    assert_non_null(strstr(error.message, "nested too deeply"));
    buffer_free(&bytes);
    arena_free(&arena);
}

TEST(a_file_comes_before_its_imports_and_each_comes_once)
{
    /* Files x, y and z: z imports y and x, and y imports x. */
    descriptor_files all = {0};
    rpc_descriptors_add_set(&all,
                            TEXT("\x0a\3\x0a\1x\x0a\6\x0a\1y\x1a\1x\x0a\x09\x0a\1z\x1a\1y\x1a\1x"));
    descriptor_files found = {0};
    rpc_descriptors_collect(&all, rpc_descriptors_find_file(&all, TEXT("z")), &found);
    assert_int_equal(found.count, 3);
    for (size_t i = 0; i < found.count; i++) {
        assert_slice_equal(fields_find(found.items[i], 1), slice_make(&"zyx"[i], 1));
    }
    VECTOR_FREE(&found);
    VECTOR_FREE(&all);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(text_must_be_shortest_form_unicode_without_nul),
        cmocka_unit_test(timeouts_take_every_unit_and_round_up),
        cmocka_unit_test(addresses_need_a_host_and_a_port),
        cmocka_unit_test(nesting_is_bounded_before_unpacking),
        cmocka_unit_test(a_file_comes_before_its_imports_and_each_comes_once),
    };
    return cmocka_run_group_tests_name("rpc wire", tests, NULL, NULL);
}
