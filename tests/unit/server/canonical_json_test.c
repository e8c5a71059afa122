/* Protobuf's own form of JSON, on the messages of etcd's API. */
#include <jansson.h>

#include "groups/routing/etcd/methods.h"
#include "server/json/canonical.h"
#include "server/json/fields.h"
#include "tests/support/unit.h"

#define TYPE(name) (&etcdserverpb__##name##__descriptor)
#define TEST(name) static void name(void **state __attribute__((unused)))

static struct arena arena;

static const char *write_json(const ProtobufCMessage *message)
{
    struct buffer text = {0};
    canonical_append_message(&text, message);
    buffer_append_u8(&text, '\0');
    const char *kept = arena_string(&arena, (const char *)text.data);
    buffer_free(&text);
    return kept;
}

/* The text as we would write it, or why it is refused. */
static const char *rewrite(const ProtobufCMessageDescriptor *type, const char *text)
{
    struct status status;
    ProtobufCMessage *message =
        canonical_read_message(type, slice_from_text(text), &arena, &status);
    return message != NULL ? write_json(message) : arena_string(&arena, status.message);
}

TEST(every_spelling_of_a_value_is_read_and_one_is_written)
{
    const ProtobufCMessageDescriptor *range = TYPE(range_request);
    assert_string_equal(rewrite(range, " \n"), "{}");
    assert_string_equal(
        rewrite(range, "{\"key\":\"\",\"limit\":\"0\",\"keys_only\":false,\"revision\":null}"),
        "{}");
    assert_string_equal(rewrite(range, "{\"other\":[{\"key\":1}],\"key\":\"-_8\"} and more"),
                        "{\"key\":\"+/8=\"}");
    assert_string_equal(rewrite(range, "{\"rangeEnd\":\"YW\\nJj\",\"limit\":3.0,\"sortOrder\":2}"),
                        "{\"range_end\":\"YWJj\",\"limit\":\"3\",\"sort_order\":\"DESCEND\"}");
    assert_string_equal(rewrite(range, "{\"limit\":\"-9223372036854775808\",\"sort_order\":7}"),
                        "{\"limit\":\"-9223372036854775808\",\"sort_order\":7}");
    assert_string_equal(rewrite(TYPE(compare), "{\"create_revision\":0}"),
                        "{\"create_revision\":\"0\"}");
    assert_string_equal(rewrite(TYPE(watch_request), "{\"progress_request\":{}}"),
                        "{\"progress_request\":{}}");
}

TEST(a_bad_value_is_refused_by_name)
{
    const char *cases[][2] = {
        {"[]", "must be a JSON object"},
        {"{\"compare\":[", "malformed at byte 12"},
        {"{\"success\":[],\"success\":[]}", "duplicate object key"},
        {"{\"compare\":{}}", "`compare` must be a list"},
        {"{\"compare\":[null]}", "`compare` must be an object"},
        {"{\"compare\":[{\"key\":\"a\"}]}", "`key` must be a string of base64"},
        {"{\"compare\":[{\"key\":1}]}", "`key` must be a string of base64"},
        {"{\"compare\":[{\"lease\":\"9223372036854775808\"}]}", "`lease` must be a whole number"},
        {"{\"compare\":[{\"lease\":1.5}]}", "`lease` must be a whole number"},
        {"{\"compare\":[{\"lease\":1e18}]}", "`lease` must be a whole number"},
        {"{\"compare\":[{\"lease\":true}]}", "`lease` must be a whole number"},
        {"{\"compare\":[{\"target\":\"mod\"}]}", "`target` must be one of"},
        {"{\"compare\":[{\"lease\":1,\"version\":1}]}", "exclude each other"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *refusal = rewrite(TYPE(txn_request), cases[i][0]);
        if (strstr(refusal, cases[i][1]) == NULL) {
            fail_msg("%s gave %s", cases[i][0], refusal);
        }
    }
    const ProtobufCMessageDescriptor *login = TYPE(authenticate_request);
    assert_non_null(strstr(rewrite(login, "{\"name\":\"a\\u0000\"}"), "without a NUL"));
    assert_null(strstr(rewrite(login, "{\"password\" \"secret\"}"), "secret"));
}

static const char *repeat(const char *start, const char *piece, size_t count, const char *closer,
                          const char *end)
{
    struct buffer text = {0};
    buffer_append_format(&text, "%s", start);
    for (size_t i = 0; i < 2 * count; i++) {
        buffer_append(&text, slice_from_text(i < count ? piece : closer));
    }
    buffer_append_format(&text, "%s", end);
    const char *kept = arena_string(&arena, (const char *)text.data);
    buffer_free(&text);
    return kept;
}

TEST(depth_and_the_number_of_values_are_bounded)
{
    const ProtobufCMessageDescriptor *txn = TYPE(txn_request);
    const char *inner = "\"success\":[{\"request_txn\":{";
    const char *deepest = repeat("{", inner, 15, "}}]", "}");
    assert_string_equal(rewrite(txn, deepest), deepest);
    assert_string_equal(rewrite(txn, repeat("{", inner, 16, "}}]", "}")),
                        "TxnRequest is nested too deeply");
    assert_string_equal(rewrite(txn, repeat("{\"a\":", "[", 99, "]", "}")), "{}");
    assert_non_null(strstr(rewrite(txn, repeat("{\"a\":", "[", 100, "]", "}")), "than 100 deep"));
    assert_string_equal(rewrite(txn, repeat("{\"a\":\"\\\"", "[,", 100000, "", "\"}")), "{}");
    assert_non_null(strstr(rewrite(txn, repeat("{\"a\":[", "1,", 100000, "", "1]}")), "values"));
}

TEST(the_end_of_an_object_is_found_however_it_arrives)
{
    const char *text = "{\"}\\\"\":[{}],\"\\\\\":\"{\"} {";
    struct rpc_scan scan = {0};
    size_t size = 0;
    while (!canonical_find_end(&scan, slice_make(text, size))) {
        size++;
    }
    assert_string_equal(text + scan.offset, " {");
}

/* Gives every field a value, and every oneof its last member. */
static ProtobufCMessage *fill(const ProtobufCMessageDescriptor *type, int depth)
{
    ProtobufCMessage *message = message_create(type, &arena);
    for (unsigned i = 0; i < type->n_fields && depth < 5; i++) {
        const ProtobufCFieldDescriptor *field = &type->fields[i];
        union field_value *value = ARENA_NEW(&arena, union field_value);
        if (field->type == PROTOBUF_C_TYPE_MESSAGE) {
            value->message = fill(field->descriptor, depth + 1);
        } else if (field->type == PROTOBUF_C_TYPE_STRING) {
            value->text = "\"é\\\n";
        } else if (field->type == PROTOBUF_C_TYPE_BYTES) {
            value->bytes = slice_to_field(slice_make("\0\xff", 2));
        } else {
            value->u64 = field->type == PROTOBUF_C_TYPE_BOOL ? 1 : UINT64_MAX;
        }
        char *base = (char *)message;
        if (field->label == PROTOBUF_C_LABEL_REPEATED) {
            *(size_t *)(base + field->quantifier_offset) = 1;
            *(void **)(base + field->offset) = value;
            continue;
        }
        if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF) {
            *(uint32_t *)(base + field->quantifier_offset) = field->id;
        }
        memcpy(base + field->offset, value, field_get_value_size(field));
    }
    return message;
}

TEST(every_request_round_trips_and_every_response_is_json)
{
    const struct etcd_method *method = NULL;
    for (size_t i = 0; (method = etcd_get_method(i)) != NULL; i++) {
        ProtobufCMessage *request = fill(method->request_type, 0);
        struct status status;
        ProtobufCMessage *read = canonical_read_message(
            method->request_type, slice_from_text(write_json(request)), &arena, &status);
        assert_non_null(read);
        assert_slice_equal(message_pack(read, &arena), message_pack(request, &arena));

        json_t *response = json_loads(write_json(fill(method->response_type, 0)), 0, NULL);
        assert_true(json_object_size(response) > 0 || method->response_type->n_fields == 0);
        json_decref(response);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_spelling_of_a_value_is_read_and_one_is_written),
        cmocka_unit_test(a_bad_value_is_refused_by_name),
        cmocka_unit_test(depth_and_the_number_of_values_are_bounded),
        cmocka_unit_test(the_end_of_an_object_is_found_however_it_arrives),
        cmocka_unit_test(every_request_round_trips_and_every_response_is_json),
    };
    int failures = cmocka_run_group_tests_name("canonical JSON", tests, NULL, NULL);
    arena_free(&arena);
    return failures;
}
