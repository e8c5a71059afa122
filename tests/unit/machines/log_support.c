/* Opens a log machine, and encodes what its tests send. */
#include "tests/unit/machines/log_support.h"

#include "base/message.h"
#include "flotilla/disk/v1/settings.pb-c.h"
#include "tests/support/unit.h"

#define ABOUT(name) FLOTILLA__DISK__V1__LOG_QUESTION__ABOUT_##name

typedef Flotilla__Disk__V1__LogQuestion Question;

static struct arena kept;

static struct machine_fixture *open_with(const Flotilla__Disk__V1__LogSettings *settings)
{
    struct machine_fixture *fixture = machine_fixture_create(message_pack(&settings->base, &kept));
    machine_fixture_open(fixture, &log_machine_type);
    return fixture;
}

struct machine_fixture *open_log_fixture(uint64_t max_age_ms, uint64_t max_bytes)
{
    Flotilla__Disk__V1__Retention retention = FLOTILLA__DISK__V1__RETENTION__INIT;
    retention.max_age_ms = max_age_ms;
    retention.max_bytes = max_bytes;
    Flotilla__Disk__V1__LogSettings settings = FLOTILLA__DISK__V1__LOG_SETTINGS__INIT;
    settings.retention = &retention;
    return open_with(&settings);
}

int set_up_log(void **state)
{
    *state = open_log_fixture(0, 0);
    return 0;
}

int set_up_mirror(void **state)
{
    Flotilla__Disk__V1__LogSettings settings = FLOTILLA__DISK__V1__LOG_SETTINGS__INIT;
    settings.mirror = true;
    *state = open_with(&settings);
    return 0;
}

int tear_down_log(void **state)
{
    machine_fixture_destroy(*state);
    return 0;
}

void add_log_operation(struct buffer *command, struct log_operation operation,
                       const struct slice *records, size_t count)
{
    size_t records_bytes = 0;
    for (size_t i = 0; i < count; i++) {
        records_bytes += log_record_get_encoded_bytes(records[i].size);
    }
    log_operation_begin(&operation, records_bytes, command);
    for (size_t i = 0; i < count; i++) {
        buffer_append_sized(command, records[i]);
    }
}

struct log_outcome apply_log_operations(struct machine_fixture *fixture,
                                        const struct log_operation *operations, size_t count)
{
    struct buffer command = {0};
    for (size_t i = 0; i < count; i++) {
        log_operation_append(&operations[i], &command);
    }
    const struct machine_result *result = machine_fixture_apply(fixture, buffer_slice(&command));
    buffer_free(&command);
    struct reader body = reader_make(buffer_slice(&result->body));
    struct log_outcome outcome = {.status = result->status};
    assert_true(!status_is_ok(&result->status) || log_outcome_take(&body, &outcome));
    return outcome;
}

struct log_outcome apply_log_operation(struct machine_fixture *fixture,
                                       struct log_operation operation)
{
    return apply_log_operations(fixture, &operation, 1);
}

struct log_page_head read_log_page(struct machine_fixture *fixture, struct log_query query,
                                   struct reader *page)
{
    struct buffer encoded = {0};
    log_query_append(&query, &encoded);
    const struct machine_result *result = machine_fixture_query(fixture, buffer_slice(&encoded));
    buffer_free(&encoded);
    *page = reader_make(buffer_slice(&result->body));
    return log_page_take_head(page);
}

static struct slice keep(struct buffer *bytes)
{
    struct slice copy = arena_copy(&kept, buffer_slice(bytes));
    buffer_free(bytes);
    return copy;
}

struct log_operation log_proposal_of(const char *words)
{
    struct buffer records = {0};
    while (*words != '\0') {
        size_t size = strcspn(words, " ");
        buffer_append_sized(&records, slice_make(words, size));
        words += size + (words[size] == ' ');
    }
    return (struct log_operation){.kind = LOG_PROPOSE, .data = keep(&records)};
}

struct slice log_hash_of(char letter, size_t size)
{
    return slice_make(memset(arena_bytes(&kept, size), letter, size), size);
}

struct log_operation log_index_change_of(const char *blob, char base)
{
    return (struct log_operation){.kind = LOG_SET_INDEX,
                                  .hash = log_hash_of(blob[0], LOG_INDEX_HASH_BYTES),
                                  .base_hash = base != 0 ? log_hash_of(base, LOG_INDEX_HASH_BYTES)
                                                         : SLICE_EMPTY,
                                  .data = slice_from_text(blob)};
}

static const LogAnswer *ask(struct machine_fixture *fixture, const Question *question)
{
    struct buffer encoded = {0};
    log_question_append(question, &encoded);
    const struct machine_result *result = machine_fixture_query(fixture, keep(&encoded));
    assert_int_equal(result->status.reason, REASON_OK);
    return message_unpack(&flotilla__disk__v1__log_answer__descriptor, buffer_slice(&result->body),
                          &kept);
}

static Question *make_question(Flotilla__Disk__V1__LogQuestion__AboutCase about)
{
    Question *question = message_create(&flotilla__disk__v1__log_question__descriptor, &kept);
    question->about_case = about;
    return question;
}

const LogAnswer *ask_log_where(struct machine_fixture *fixture)
{
    return ask(fixture, make_question(ABOUT(_NOT_SET)));
}

const LogAnswer *ask_log_mirror(struct machine_fixture *fixture)
{
    return ask(fixture, make_question(ABOUT(MIRROR)));
}

const LogAnswer *ask_log_time(struct machine_fixture *fixture, uint64_t since_time_ms)
{
    Question *question = make_question(ABOUT(SINCE_TIME_MS));
    question->since_time_ms = since_time_ms;
    return ask(fixture, question);
}

const LogAnswer *ask_log_records(struct machine_fixture *fixture, uint64_t from_offset,
                                 uint32_t max_bytes, bool as_segment)
{
    Question *question = make_question(ABOUT(RECORDS));
    question->records =
        message_create(&flotilla__disk__v1__log_question__records__descriptor, &kept);
    question->records->from_offset = from_offset;
    question->records->max_bytes = max_bytes;
    question->records->as_segment = as_segment;
    return ask(fixture, question);
}

const LogAnswer *ask_log_index(struct machine_fixture *fixture, uint64_t offset,
                               uint64_t known_number)
{
    Question *question = make_question(ABOUT(INDEX));
    question->index = message_create(&flotilla__disk__v1__log_question__index__descriptor, &kept);
    question->index->offset = offset;
    question->index->known_number = known_number;
    return ask(fixture, question);
}

const LogAnswer *ask_log_piece(struct machine_fixture *fixture, uint64_t checkpoint_number,
                               uint64_t number, bool as_segment)
{
    Question *question = make_question(ABOUT(PIECE));
    question->piece = message_create(&flotilla__disk__v1__log_question__piece__descriptor, &kept);
    question->piece->checkpoint_number = checkpoint_number;
    question->piece->number = number;
    question->piece->as_segment = as_segment;
    return ask(fixture, question);
}

static void add_word(struct buffer *text, ProtobufCBinaryData word)
{
    buffer_append(text, slice_from_text(text->size > 0 ? " " : ""));
    buffer_append(text, slice_from_field(word));
}

const char *describe_log_answer(const LogAnswer *answer)
{
    struct buffer text = {0};
    for (size_t i = 0; i < answer->n_records; i++) {
        add_word(&text, answer->records[i]->data);
    }
    for (size_t i = 0; i < answer->n_index_changes; i++) {
        add_word(&text, answer->index_changes[i]->blob);
    }
    buffer_append_u8(&text, 0);
    return (const char *)keep(&text).data;
}
