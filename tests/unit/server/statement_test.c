/* The statements of `txn` and `batch`. */
#include "server/cli/statement.h"

#include "base/message.h"
#include "tests/support/unit.h"

#define BYTES(literal) slice_make(literal, sizeof(literal) - 1)
#define assert_field(field, literal) assert_slice_equal(slice_from_field(field), BYTES(literal))

static struct arena arena;
static struct status status;
static Flotilla__V1__TxnRequest txn;

static bool parse(struct slice text)
{
    arena_reset(&arena);
    status = (struct status){0};
    flotilla__v1__txn_request__init(&txn);
    return statement_parse_txn(text, &arena, &txn, &status);
}

static void a_transaction_has_conditions_and_two_branches(void **state)
{
    (void)state;
    assert_true(
        parse(BYTES("if missing a\nif mod_revision b < 7\nIF value c != ''\n"
                    "then put a 1 --ttl 1.5s\ndel --prefix p/\nelse get a\nscan --prefix q")));
    assert_int_equal(txn.n_compares, 3);
    assert_int_equal(txn.compares[0]->operand_case, FLOTILLA__V1__COMPARE__OPERAND_VERSION);
    assert_int_equal(txn.compares[1]->op, FLOTILLA__V1__COMPARE_OPERATOR__COMPARE_OPERATOR_LESS);
    assert_int_equal(txn.compares[1]->mod_revision, 7);
    assert_field(txn.compares[2]->key, "c");
    assert_int_equal(txn.n_then_operations, 2);
    assert_int_equal(txn.then_operations[0]->put->ttl_ms, 1500);
    assert_field(txn.then_operations[1]->delete_->prefix, "p/");
    assert_int_equal(txn.n_else_operations, 2);
    assert_field(txn.else_operations[1]->scan->prefix, "q");
}

static void only_double_quotes_have_escapes(void **state)
{
    (void)state;
    assert_true(parse(BYTES("put \"a \\\"\\x00\\xff\\n\" 'b \\n#' # why\nput C:\\new it's#1")));
    assert_field(txn.then_operations[0]->put->key, "a \"\0\xff\n");
    assert_field(txn.then_operations[0]->put->value, "b \\n#");
    assert_field(txn.then_operations[1]->put->key, "C:\\new");
    assert_field(txn.then_operations[1]->put->value, "it's#1");
}

static void a_file_reads_the_same_however_it_was_saved(void **state)
{
    (void)state;
    const struct slice forms[] = {
        BYTES("get é"),
        BYTES("\xef\xbb\xbfget é\r\n\r\n"),
        BYTES("# note\r\t get\té  \r\x1a"),
        BYTES("\xff\xfeg\0e\0t\0 \0\xe9\0\r\0\n\0"),
        BYTES("\xfe\xff\0g\0e\0t\0 \0\xe9"),
    };
    for (size_t i = 0; i < sizeof forms / sizeof forms[0]; i++) {
        assert_true(parse(forms[i]));
        assert_int_equal(txn.n_then_operations, 1);
        assert_field(txn.then_operations[0]->get->key, "é");
    }
}

static void what_is_wrong_or_ambiguous_is_refused_with_its_line(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"# nothing\n", "no statements"},
        {"\r\nput a two words", "line 2: write `put KEY VALUE"},
        {"put a \"open", "not closed"},
        {"put a \"\\q\"", "unknown escape"},
        {"put a \"\\x4", "unknown escape"},
        {"put a 'b'c", "closing quote"},
        {"put a “b”", "curly quote"},
        {"put a b\xc2\xa0", "unusual space"},
        {"put a caf\xe9", "not UTF-8"},
        {"put a b --ttl 5", "duration"},
        {"del --prefix", "write `del KEY`"},
        {"get a\nif exists a", "line 2: every `if`"},
        {"put a b\nelse del a", "no `if`"},
        {"if version a >= 1", "operator"},
        {"if version a = x", "whole number"},
        {"a b c d e f g h i j k l m", "too many words"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        if (parse(slice_from_text(cases[i][0])) || strstr(status.message, cases[i][1]) == NULL) {
            fail_msg("'%s' gave '%s'", cases[i][0], status.message);
        }
    }
}

static void a_transaction_is_bounded_but_a_batch_is_not(void **state)
{
    (void)state;
    struct buffer text = {0};
    for (int i = 0; i < 1025; i++) {
        buffer_append_format(&text, "get %d\n", i);
    }
    assert_false(parse(buffer_slice(&text)));
    assert_non_null(strstr(status.message, "line 1025"));
    statement_list statements = {0};
    status = (struct status){0};
    assert_true(statement_parse_batch(buffer_slice(&text), &arena, &statements, &status));
    assert_int_equal(statements.count, 1025);
    assert_false(statement_parse_batch(BYTES("del --prefix a"), &arena, &statements, &status));
    VECTOR_FREE(&statements);
    buffer_free(&text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_transaction_has_conditions_and_two_branches),
        cmocka_unit_test(only_double_quotes_have_escapes),
        cmocka_unit_test(a_file_reads_the_same_however_it_was_saved),
        cmocka_unit_test(what_is_wrong_or_ambiguous_is_refused_with_its_line),
        cmocka_unit_test(a_transaction_is_bounded_but_a_batch_is_not),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
