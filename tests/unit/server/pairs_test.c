/* Files of pairs, as `export` writes them and as people save them. */
#include <stdlib.h>

#include "server/cli/pairs/pair_file.h"
#include "server/text/text.h"
#include "tests/support/unit.h"

#define BYTES(literal) slice_make(literal, sizeof(literal) - 1)
#define BOM "\xef\xbb\xbf"
#define HEADER "key,value,ttl_ms,key_encoding,value_encoding\n"

static void describe(struct buffer *text, const struct pair *pair)
{
    text_append_escaped(text, pair->key);
    buffer_append_u8(text, '=');
    text_append_escaped(text, pair->value);
    buffer_append_format(text, pair->ttl_ms > 0 ? "@%lu|" : "|", pair->ttl_ms);
}

/* The pairs as KEY=VALUE@TTL|..., or the error. The caller frees it. */
static char *read_all(struct slice file, bool ignores_unknown)
{
    struct failure failure = {0};
    FILE *stream = fmemopen((void *)file.data, file.size, "r");
    struct pair_reader reader = {
        .parsing = {.lines = {.stream = stream, .name = "f", .failure = &failure},
                    .ignores_unknown = ignores_unknown}};
    struct buffer text = {0};
    for (struct pair pair; pair_reader_take(&reader, &pair);) {
        describe(&text, &pair);
    }
    if (failure.exit_code != CLI_OK) {
        buffer_assign(&text, slice_from_text(failure.message));
    }
    buffer_append_u8(&text, 0);
    pair_reader_close(&reader);
    fclose(stream);
    return (char *)text.data;
}

static void assert_read(struct slice file, bool ignores_unknown, const char *expected)
{
    char *text = read_all(file, ignores_unknown);
    assert_string_equal(text, expected);
    free(text);
}

static void assert_refused(struct slice file, const char *cause)
{
    char *text = read_all(file, false);
    if (strstr(text, cause) == NULL || strstr(text, "SECRET") != NULL) {
        fail_msg("expected '%s', got '%s'", cause, text);
    }
    free(text);
}

static char *write_one(enum pair_format format, const struct pair *pair)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    pair_write_start(format, out);
    pair_write(format, pair, out);
    fclose(out);
    return text;
}

static void files_mean_the_same_however_they_are_saved(void **state)
{
    (void)state;
    static const char *const files[] = {
        "key,value,ttl_ms\na,1,\né,\"x, y\",5\n",
        BOM "key,value,ttl_ms\r\na,1,\r\né,\"x, y\",5",
        "key,value,ttl_ms\ra,1\ré,\"x, y\",5.0\r\x1a",
        "sep=;\nKey;Value;TTL_MS;;\n\na;1;0;;\n;;;;\n \né;x, y;5;;\n\n",
        "Our \"keys\", of today\n,,\n\nttl_ms\tvalue\tkey\n\t1\ta\n5\tx, y\té\n",
        "\"key\", \"value\", ttl_ms\n a , 1,\n\"\",\"\",\"\"\né, \"x, y\" , 5\n",
        ",key,value,ttl_ms\n,a,1,\n" BOM ",key,value,ttl_ms\n,é,\"x, y\",5\n",
        HEADER "YQ==,'1,,base64,apostrophe\né,\"x, y\",5,apostrophe,\n",
        "{\"key\":\"a\",\"value\":\"1\"}\n{\"key\":\"é\",\"value\":\"x, y\",\"ttl_ms\":5}\n",
        BOM "\r\n {\"Value\": 1, \"KEY\": {\"base64\": \"YQ==\"}, \"ttl_ms\": null} \r\n\r\n" BOM
            "{\"key\":\"\\u00e9\",\"value\":\"x, y\",\"ttl_ms\":\"5\"}",
    };
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        assert_read(slice_from_text(files[i]), false, "a=1|é=x, y@5|");
    }
}

static void a_cell_without_an_encoding_means_what_it_holds(void **state)
{
    (void)state;
    assert_read(BYTES("key,value\n'=a, 007 \n#b,\"1\r\n\n\"\"2\"\n"), false,
                "'=a= 007 |#b=1\\r\\n\\n\"2|");
}

static void unknown_fields_are_left_out_on_request(void **state)
{
    (void)state;
    assert_read(BYTES(",key,note,value\n0,a,n,1\n"), true, "a=1|");
    assert_read(BYTES("{\"key\":\"a\",\"value\":\"1\",\"version\":3}"), true, "a=1|");
}

static void what_cannot_be_read_gets_its_line_and_cause(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"\na,SECRET\nb,2\n", "line 2: there is no header"},
        {"key,value,ttl\n", "line 1: the column 'ttl' is not"},
        {"key,value,Key\n", "line 1: the column 'key' is there twice"},
        {",key,value\n0,a,1\n", "line 2: column 1 has no name"},
        {"key,value\na,\"1\n2\"\nb,SECRET,2\n", "line 4: the row has more cells"},
        {"key,value\r\na,1\r\nSECRET\r\n", "line 3: the row has 1 of the header's 2"},
        {HEADER "a,/9j/", "line 2: the row has 2 of the header's 5 cells; is the file cut"},
        {"key,value\na,\"SECRET\nb,2\n", "line 2: a quote is not closed"},
        {"key,value\na,5\" disk\n", "line 2: a quote is out of place"},
        {"key,value\na,1\nkey,value\n", "line 3: this repeats the header"},
        {"key;value;ttl_ms\na;1;60.000\n", "line 2: ttl_ms must be milliseconds"},
        {"key,value,ttl_ms\na,1,10000000000001\n", "line 2: ttl_ms must be milliseconds"},
        {HEADER "a,SECRET,,,base64\n", "line 2: the value is not valid base64"},
        {HEADER "a,1,,hex,\n", "line 2: key_encoding must be"},
        {"key,value\na,caf\xe9\n", "line 2: this is not UTF-8"},
        {"\xff\xfe"
         "k",
         "line 1: this is UTF-16"},
        {"\x1f\x8b\x08", "line 1: this is compressed"},
        {"[{\"key\":\"a\",\"value\":\"1\"}]", "line 1: expected {\"key\""},
        {"{\n\"key\":\"a\"}", "line 1: the line ends inside its object"},
        {"\n{\"key\":\"a\",\"value\":SECRET}", "line 2: not valid JSON at column 25"},
        {"{\"key\":\"a\",\"value\":\"1\",\"value\":\"2\"}", "duplicate"},
        {"{\"key\":\"a\",\"value\":\"1\",\"Value\":\"2\"}", "the field 'value' is there twice"},
        {"{\"SECRET\":\"1\"}", "the field 'key' is missing"},
        {"{\"key\":\"a\",\"value\":1.10}", "the value must be a string"},
        {"{\"key\":\"a\",\"value\":\"1\",\"ttl\":5}", "the field 'ttl' is not"},
        {"{\"key\":\"a\",\"value\":\"1\",\"ttl_ms\":-5}", "ttl_ms must be milliseconds"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_refused(slice_from_text(cases[i][0]), cases[i][1]);
    }
}

static void a_line_or_a_row_without_an_end_is_not_held_for_ever(void **state)
{
    (void)state;
    struct buffer file = {0};
    buffer_append(&file, BYTES("key,value\na,\""));
    memset(buffer_extend(&file, LINES_MAX_BYTES), 'x', LINES_MAX_BYTES);
    buffer_append(&file, BYTES("\"\n"));
    assert_refused(buffer_slice(&file), "line 2: the line is longer than 16MiB");
    file.data[MIB] = '\n';
    assert_refused(buffer_slice(&file), "line 2: a quote is not closed");
    buffer_free(&file);
}

static void a_line_end_that_straddles_two_reads_counts_once(void **state)
{
    (void)state;
    struct buffer file = {0};
    buffer_append(&file, BYTES("key,value\r\n"));
    for (size_t i = 0; i < 40000; i++) {
        buffer_append(&file, BYTES("\r\n"));
    }
    buffer_append(&file, BYTES("a\r\n"));
    assert_int_equal(file.data[64 * KIB - 1], '\r');
    assert_refused(buffer_slice(&file), "line 40002:");
    buffer_free(&file);
}

static void no_exported_cell_is_a_formula(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"plain", "k,plain,,,\n"},
        {"=1+1", "k,'=1+1,,,apostrophe\n"},
        {"-4", "k,'-4,,,apostrophe\n"},
        {" @A1", "k,' @A1,,,apostrophe\n"},
        {"＋1", "k,'＋1,,,apostrophe\n"},
        {"'=1", "k,''=1,,,apostrophe\n"},
        {"\"=1", "k,\"'\"\"=1\",,,apostrophe\n"},
        {"\t=1", "k,CT0x,,,base64\n"},
        {"a;=1", "k,YTs9MQ==,,,base64\n"},
        {"\xf8\x01", "k,'+AE=,,,base64\n"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char *text =
            write_one(PAIR_FORMAT_CSV, &(struct pair){BYTES("k"), slice_from_text(cases[i][0]), 0});
        assert_string_equal(text + strlen(HEADER), cases[i][1]);
        free(text);
    }
}

static void assert_comes_back(struct pair pair)
{
    struct buffer expected = {0};
    describe(&expected, &pair);
    for (enum pair_format format = PAIR_FORMAT_JSONL; format <= PAIR_FORMAT_CSV; format++) {
        char *text = write_one(format, &pair);
        assert_read(slice_from_text(text), false, (const char *)expected.data);
        free(text);
    }
    buffer_free(&expected);
}

static void all_bytes_come_back_as_they_were(void **state)
{
    (void)state;
    static const char awkward[] = "a =',;\"\n\r\x1a\xff\\";
    for (size_t i = 0; i < sizeof awkward * sizeof awkward; i++) {
        char bytes[] = {awkward[i / sizeof awkward], awkward[i % sizeof awkward]};
        assert_comes_back((struct pair){slice_make(bytes, 2), slice_make(bytes, i % 3), i % 2});
    }
    assert_comes_back((struct pair){BYTES(BOM "a"), BYTES(BOM), 0});
    assert_comes_back((struct pair){BYTES("key"), BYTES("value"), 0});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(files_mean_the_same_however_they_are_saved),
        cmocka_unit_test(a_cell_without_an_encoding_means_what_it_holds),
        cmocka_unit_test(unknown_fields_are_left_out_on_request),
        cmocka_unit_test(what_cannot_be_read_gets_its_line_and_cause),
        cmocka_unit_test(a_line_or_a_row_without_an_end_is_not_held_for_ever),
        cmocka_unit_test(a_line_end_that_straddles_two_reads_counts_once),
        cmocka_unit_test(no_exported_cell_is_a_formula),
        cmocka_unit_test(all_bytes_come_back_as_they_were),
    };
    return cmocka_run_group_tests_name("pairs", tests, NULL, NULL);
}
