/* Parses one line at a time; only `then` and `else` carry over to the next. */
#include "server/cli/statement.h"

#include <strings.h>

#include "base/message.h"
#include "base/quantity.h"
#include "groups/common/limits.h"

#define CREATE(type, arena) message_create(&flotilla__v1__##type##__descriptor, arena)

/* The words of a line that are still to be parsed. */
struct words {
    const struct slice *items;
    size_t count;
};

static const char *get_text(struct slice word)
{
    const char *text = (const char *)word.data;
    return strlen(text) == word.size ? text : "";
}

static bool is_keyword(struct slice word, const char *keyword)
{
    return strcasecmp(get_text(word), keyword) == 0;
}

static bool take_keyword(struct words *words, const char *keyword)
{
    if (words->count == 0 || !is_keyword(words->items[0], keyword)) {
        return false;
    }
    words->items++;
    words->count--;
    return true;
}

/* The parse_ functions return NULL, or what is wrong. */
static const char *parse_put(struct words words, Flotilla__V1__PutRequest *put)
{
    bool has_ttl = words.count == 4 && is_keyword(words.items[2], "--ttl");
    bool has_lease = words.count == 4 && is_keyword(words.items[2], "--lease");
    if (words.count != 2 && !has_ttl && !has_lease) {
        return "write `put KEY VALUE [--ttl DURATION | --lease ID]`, with quotes around a word "
               "that has spaces or starts with #";
    }
    put->key = slice_to_field(words.items[0]);
    put->value = slice_to_field(words.items[1]);
    if (has_ttl &&
        (!quantity_parse_duration(get_text(words.items[3]), &put->ttl_ms) || put->ttl_ms == 0)) {
        return "--ttl takes a duration such as 500ms, 5s or 2h";
    }
    if (has_lease &&
        (!quantity_parse_unsigned(get_text(words.items[3]), &put->lease) || put->lease == 0)) {
        return "--lease takes the id that `lease grant` printed";
    }
    return NULL;
}

static const char *parse_delete(struct words words, Flotilla__V1__DeleteRequest *delete)
{
    bool is_prefix = take_keyword(&words, "--prefix");
    if (words.count != 1) {
        return "write `del KEY` or `del --prefix PREFIX`";
    }
    if (is_prefix) {
        delete->target_case = FLOTILLA__V1__DELETE_REQUEST__TARGET_PREFIX;
        delete->prefix = slice_to_field(words.items[0]);
    } else {
        delete->target_case = FLOTILLA__V1__DELETE_REQUEST__TARGET_KEY;
        delete->key = slice_to_field(words.items[0]);
    }
    return NULL;
}

static const char *parse_operation(struct words words, Flotilla__V1__Operation *operation,
                                   struct arena *arena)
{
    if (take_keyword(&words, "put")) {
        operation->kind_case = FLOTILLA__V1__OPERATION__KIND_PUT;
        operation->put = CREATE(put_request, arena);
        return parse_put(words, operation->put);
    }
    if (take_keyword(&words, "del")) {
        operation->kind_case = FLOTILLA__V1__OPERATION__KIND_DELETE;
        operation->delete_ = CREATE(delete_request, arena);
        return parse_delete(words, operation->delete_);
    }
    if (take_keyword(&words, "get")) {
        if (words.count != 1) {
            return "write `get KEY`";
        }
        operation->kind_case = FLOTILLA__V1__OPERATION__KIND_GET;
        operation->get = CREATE(get_request, arena);
        operation->get->key = slice_to_field(words.items[0]);
        return NULL;
    }
    if (take_keyword(&words, "scan")) {
        if (!take_keyword(&words, "--prefix") || words.count != 1) {
            return "write `scan --prefix PREFIX`";
        }
        operation->kind_case = FLOTILLA__V1__OPERATION__KIND_SCAN;
        operation->scan = CREATE(scan_request, arena);
        operation->scan->prefix = slice_to_field(words.items[0]);
        return NULL;
    }
    return "an operation starts with put, get or del, or in a transaction with scan";
}

static const char *parse_operand(struct slice property, struct slice operand,
                                 Flotilla__V1__Compare *compare)
{
    if (is_keyword(property, "value")) {
        compare->operand_case = FLOTILLA__V1__COMPARE__OPERAND_VALUE;
        compare->value = slice_to_field(operand);
        return NULL;
    }
    uint64_t *number = NULL;
    if (is_keyword(property, "version")) {
        compare->operand_case = FLOTILLA__V1__COMPARE__OPERAND_VERSION;
        number = &compare->version;
    } else if (is_keyword(property, "create_revision")) {
        compare->operand_case = FLOTILLA__V1__COMPARE__OPERAND_CREATE_REVISION;
        number = &compare->create_revision;
    } else if (is_keyword(property, "mod_revision")) {
        compare->operand_case = FLOTILLA__V1__COMPARE__OPERAND_MOD_REVISION;
        number = &compare->mod_revision;
    } else if (is_keyword(property, "lease")) {
        compare->operand_case = FLOTILLA__V1__COMPARE__OPERAND_LEASE;
        number = &compare->lease;
    } else {
        return "the property must be value, version, create_revision, mod_revision or lease";
    }
    return quantity_parse_unsigned(get_text(operand), number)
               ? NULL
               : "this property is compared with a whole number";
}

static const char *parse_compare(struct words words, Flotilla__V1__Compare *compare)
{
    static const struct {
        const char *sign;
        Flotilla__V1__CompareOperator op;
    } operators[] = {
        {"=", FLOTILLA__V1__COMPARE_OPERATOR__COMPARE_OPERATOR_EQUAL},
        {"==", FLOTILLA__V1__COMPARE_OPERATOR__COMPARE_OPERATOR_EQUAL},
        {"!=", FLOTILLA__V1__COMPARE_OPERATOR__COMPARE_OPERATOR_NOT_EQUAL},
        {"<", FLOTILLA__V1__COMPARE_OPERATOR__COMPARE_OPERATOR_LESS},
        {">", FLOTILLA__V1__COMPARE_OPERATOR__COMPARE_OPERATOR_GREATER},
    };
    bool is_exists = words.count == 2 && is_keyword(words.items[0], "exists");
    bool is_missing = words.count == 2 && is_keyword(words.items[0], "missing");
    if (!is_exists && !is_missing && words.count != 4) {
        return "write `if exists KEY`, `if missing KEY` or a test such as `if version KEY = 3`";
    }
    compare->key = slice_to_field(words.items[1]);
    if (is_exists || is_missing) {
        compare->op = is_exists ? FLOTILLA__V1__COMPARE_OPERATOR__COMPARE_OPERATOR_GREATER
                                : FLOTILLA__V1__COMPARE_OPERATOR__COMPARE_OPERATOR_EQUAL;
        compare->operand_case = FLOTILLA__V1__COMPARE__OPERAND_VERSION;
        compare->version = 0;
        return NULL;
    }
    for (size_t i = 0; i < COUNT_OF(operators); i++) {
        if (is_keyword(words.items[2], operators[i].sign)) {
            compare->op = operators[i].op;
            return parse_operand(words.items[0], words.items[3], compare);
        }
    }
    return "the operator must be =, !=, < or >";
}

enum txn_part { PART_IF, PART_THEN, PART_ELSE };

static const char *parse_txn_line(struct words words, enum txn_part *part,
                                  Flotilla__V1__TxnRequest *txn, struct arena *arena)
{
    if (take_keyword(&words, "if")) {
        if (*part != PART_IF) {
            return "every `if` comes before the first operation";
        }
        if (txn->n_compares == LIMIT_OPERATIONS) {
            return "a transaction has at most 1,024 conditions";
        }
        txn->compares[txn->n_compares] = CREATE(compare, arena);
        return parse_compare(words, txn->compares[txn->n_compares++]);
    }
    if (take_keyword(&words, "else")) {
        *part = PART_ELSE;
    } else if (take_keyword(&words, "then") && *part == PART_ELSE) {
        return "`then` comes before `else`";
    }
    *part = *part == PART_IF ? PART_THEN : *part;
    if (*part == PART_ELSE && txn->n_compares == 0) {
        return "there is no `if` for this `else`";
    }
    if (words.count == 0) {
        return NULL;
    }
    if (txn->n_then_operations + txn->n_else_operations == LIMIT_OPERATIONS) {
        return "a transaction has at most 1,024 operations";
    }
    Flotilla__V1__Operation *operation = CREATE(operation, arena);
    if (*part == PART_THEN) {
        txn->then_operations[txn->n_then_operations++] = operation;
    } else {
        txn->else_operations[txn->n_else_operations++] = operation;
    }
    return parse_operation(words, operation, arena);
}

static bool refuse_line(const struct script_line *line, const char *problem, struct status *status)
{
    return status_fail(status, REASON_INVALID_ARGUMENT, "line %zu: %s", line->number, problem);
}

static bool check_not_empty(size_t statement_count, struct status *status)
{
    return status_is_ok(status) &&
           (statement_count > 0 ||
            status_fail(status, REASON_INVALID_ARGUMENT, "the input has no statements"));
}

bool statement_parse_txn(struct slice text, struct arena *arena, Flotilla__V1__TxnRequest *request,
                         struct status *status)
{
    struct script script;
    if (!script_open(&script, text, arena, status)) {
        return false;
    }
    request->compares = ARENA_ARRAY(arena, Flotilla__V1__Compare *, LIMIT_OPERATIONS);
    request->then_operations = ARENA_ARRAY(arena, Flotilla__V1__Operation *, LIMIT_OPERATIONS);
    request->else_operations = ARENA_ARRAY(arena, Flotilla__V1__Operation *, LIMIT_OPERATIONS);
    enum txn_part part = PART_IF;
    for (struct script_line line; script_take_line(&script, &line, status);) {
        struct words words = {line.words, line.word_count};
        const char *problem = parse_txn_line(words, &part, request, arena);
        if (problem != NULL) {
            return refuse_line(&line, problem, status);
        }
    }
    return check_not_empty(
        request->n_compares + request->n_then_operations + request->n_else_operations, status);
}

bool statement_parse_batch(struct slice text, struct arena *arena, statement_list *statements,
                           struct status *status)
{
    struct script script;
    if (!script_open(&script, text, arena, status)) {
        return false;
    }
    for (struct script_line line; script_take_line(&script, &line, status);) {
        Flotilla__V1__Operation *operation = CREATE(operation, arena);
        const char *problem =
            parse_operation((struct words){line.words, line.word_count}, operation, arena);
        if (operation->kind_case == FLOTILLA__V1__OPERATION__KIND_SCAN ||
            (operation->kind_case == FLOTILLA__V1__OPERATION__KIND_DELETE &&
             operation->delete_->target_case == FLOTILLA__V1__DELETE_REQUEST__TARGET_PREFIX)) {
            problem = "each operation of a batch names one key";
        }
        if (problem != NULL) {
            return refuse_line(&line, problem, status);
        }
        VECTOR_PUSH(statements, (struct statement){line.number, operation});
    }
    return check_not_empty(statements->count, status);
}

struct slice statement_get_key(const Flotilla__V1__Operation *operation)
{
    switch (operation->kind_case) {
    case FLOTILLA__V1__OPERATION__KIND_PUT:
        return slice_from_field(operation->put->key);
    case FLOTILLA__V1__OPERATION__KIND_GET:
        return slice_from_field(operation->get->key);
    case FLOTILLA__V1__OPERATION__KIND_DELETE:
        /* A key and a prefix share their place in the oneof. */
        return slice_from_field(operation->delete_->key);
    case FLOTILLA__V1__OPERATION__KIND_SCAN:
        return slice_from_field(operation->scan->prefix);
    default:
        return SLICE_EMPTY;
    }
}
