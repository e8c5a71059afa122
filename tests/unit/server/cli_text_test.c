/* How stored bytes and messages are shown: escapes, tokens, tables and JSON. */
#include "flotilla/v1/admin.pb-c.h"
#include "flotilla/v1/kv.pb-c.h"
#include "server/cli/table.h"
#include "server/json/message_json.h"
#include "server/text/text.h"
#include "tests/support/unit.h"

#define BYTES(literal) slice_make(literal, sizeof(literal) - 1)

static void nothing_that_steers_a_terminal_survives_escaping(void **state)
{
    (void)state;
    struct arena arena = {0};
    assert_string_equal(text_escape(BYTES("é \\\n\t\0\x1b\x7f\xff\xc2\x9b\xe2\x80\xa8"), &arena),
                        "é \\\\\\n\\t\\x00\\x1b\\x7f\\xff\\xc2\\x9b\\xe2\\x80\\xa8");
    arena_free(&arena);
}

static void a_token_is_one_word_that_round_trips(void **state)
{
    (void)state;
    struct arena arena = {0};
    struct slice token;
    for (size_t size = 1; size <= 6; size++) {
        struct slice original = slice_make("\xfb\xff\xfe\x00\x01\xff", size);
        const char *word = text_encode_token(original, &arena);
        assert_null(strpbrk(word, "+/= "));
        assert_true(text_decode_token(word, &arena, &token));
        assert_slice_equal(token, original);
    }
    static const char *const bad[] = {"", "A", "AA==", "A A", "AB", "+/+/", "é"};
    for (size_t i = 0; i < sizeof bad / sizeof bad[0]; i++) {
        assert_false(text_decode_token(bad[i], &arena, &token));
    }
    arena_free(&arena);
}

static void a_table_aligns_by_characters_and_escapes_its_cells(void **state)
{
    (void)state;
    struct table table = table_with_titles("KEY SIZE");
    table_add_text(&table, "éé\n");
    table_add_size(&table, 1536);
    table_add_text(&table, "");
    table_add_size(&table, 7);
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    table_finish(&table, out);
    fclose(out);
    assert_string_equal(text, "KEY   SIZE\néé\\n  1.5KiB\n-     7B\n");
    free(text);
}

static void assert_json(const ProtobufCMessage *message, const char *expected)
{
    json_t *json = message_json_build(message);
    char *text = json_dumps(json, JSON_COMPACT);
    for (char *quote = strchr(text, '"'); quote != NULL; quote = strchr(quote, '"')) {
        *quote = '\'';
    }
    assert_string_equal(text, expected);
    free(text);
    json_decref(json);
}

static void json_loses_no_byte_and_no_digit(void **state)
{
    (void)state;
    Flotilla__V1__KeyValue item = FLOTILLA__V1__KEY_VALUE__INIT;
    item.key = slice_to_field(BYTES("a\0"));
    item.value = slice_to_field(BYTES("\xff"));
    item.version = (UINT64_C(1) << 53) - 1;
    item.lease = UINT64_C(1) << 53;
    assert_json(&item.base, "{'key':'a\\u0000','value':{'base64':'/w=='},'create_revision':0,"
                            "'mod_revision':0,'version':9007199254740991,"
                            "'lease':'9007199254740992','remaining_ms':0}");
    Flotilla__V1__Lineage lineage = FLOTILLA__V1__LINEAGE__INIT;
    lineage.epoch = UINT64_MAX;
    assert_json(&lineage.base, "{'cluster_id':'0000000000000000','epoch':'ffffffffffffffff'}");
}

static void json_names_enums_and_shows_only_the_set_member_of_a_oneof(void **state)
{
    (void)state;
    Flotilla__V1__Compare compare = FLOTILLA__V1__COMPARE__INIT;
    compare.op = FLOTILLA__V1__COMPARE_OPERATOR__COMPARE_OPERATOR_NOT_EQUAL;
    compare.operand_case = FLOTILLA__V1__COMPARE__OPERAND_VERSION;
    assert_json(&compare.base, "{'key':'','op':'not_equal','version':0}");
    compare.op = 99;
    assert_json(&compare.base, "{'key':'','op':'99','version':0}");
}

static void json_nests_arrays_absent_messages_and_tokens(void **state)
{
    (void)state;
    Flotilla__V1__GetResponse get = FLOTILLA__V1__GET_RESPONSE__INIT;
    Flotilla__V1__OperationResult result = FLOTILLA__V1__OPERATION_RESULT__INIT;
    result.kind_case = FLOTILLA__V1__OPERATION_RESULT__KIND_GET;
    result.get = &get;
    Flotilla__V1__BatchResponse batch = FLOTILLA__V1__BATCH_RESPONSE__INIT;
    batch.results = (Flotilla__V1__OperationResult *[]){&result};
    batch.n_results = 1;
    batch.tokens =
        (ProtobufCBinaryData[]){slice_to_field(BYTES("a")), slice_to_field(BYTES("\xff"))};
    batch.n_tokens = 2;
    assert_json(&batch.base, "{'results':[{'get':{'found':false,'item':null,'revision':0}}],"
                             "'tokens':['YQ','_w']}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(nothing_that_steers_a_terminal_survives_escaping),
        cmocka_unit_test(a_token_is_one_word_that_round_trips),
        cmocka_unit_test(a_table_aligns_by_characters_and_escapes_its_cells),
        cmocka_unit_test(json_loses_no_byte_and_no_digit),
        cmocka_unit_test(json_names_enums_and_shows_only_the_set_member_of_a_oneof),
        cmocka_unit_test(json_nests_arrays_absent_messages_and_tokens),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
