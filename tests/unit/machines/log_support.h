/* What the tests of the log machine share. */
#pragma once

#include "groups/machines/log/log_command.h"
#include "tests/unit/machines/machine_fixture.h"

struct machine_fixture *open_log_fixture(uint64_t max_age_ms, uint64_t max_bytes);

/* Appends the operation, with `count` records. */
void add_log_operation(struct buffer *command, struct log_operation operation,
                       const struct slice *records, size_t count);

/* Applies the operations as one command, with their `data`, and returns the first outcome. */
struct log_outcome apply_log_operations(struct machine_fixture *fixture,
                                        const struct log_operation *operations, size_t count);
#define APPLY_LOG(fixture, ...)                                                \
    apply_log_operations(fixture, (const struct log_operation[]){__VA_ARGS__}, \
                         sizeof((const struct log_operation[]){__VA_ARGS__}) / \
                             sizeof(struct log_operation))
#define assert_log_outcome(outcome, expected) \
    assert_int_equal((outcome).status.reason, REASON_##expected)

/* Applies an operation that has no records. */
struct log_outcome apply_log_operation(struct machine_fixture *fixture,
                                       struct log_operation operation);

/* Its records are taken from `*page`, which lasts until the fixture's next result. */
struct log_page_head read_log_page(struct machine_fixture *fixture, struct log_query query,
                                   struct reader *page);

/* ---- What these return lasts until the process ends. ---- */

/* A record for each word. */
struct log_operation log_proposal_of(const char *words);
/* Its hash is 16 times the first letter of `blob`. A `base` of zero makes it a full one. */
struct log_operation log_index_change_of(const char *blob, char base);
struct slice log_hash_of(char letter, size_t size);

typedef Flotilla__Disk__V1__LogAnswer LogAnswer;
const LogAnswer *ask_log_where(struct machine_fixture *fixture);
const LogAnswer *ask_log_mirror(struct machine_fixture *fixture);
const LogAnswer *ask_log_time(struct machine_fixture *fixture, uint64_t since_time_ms);
const LogAnswer *ask_log_records(struct machine_fixture *fixture, uint64_t from_offset,
                                 uint32_t max_bytes, bool as_segment);
const LogAnswer *ask_log_index(struct machine_fixture *fixture, uint64_t offset,
                               uint64_t known_number);
const LogAnswer *ask_log_piece(struct machine_fixture *fixture, uint64_t checkpoint_number,
                               uint64_t number, bool as_segment);

/* The answer's records, or its index's blobs, with spaces between them. */
const char *describe_log_answer(const LogAnswer *answer);

/* For cmocka: the state is a fixture, of a log without retention or of a mirror. */
int set_up_log(void **state);
int set_up_mirror(void **state);
int tear_down_log(void **state);
#define LOG_TEST(name) cmocka_unit_test_setup_teardown(name, set_up_log, tear_down_log)
#define MIRROR_TEST(name) cmocka_unit_test_setup_teardown(name, set_up_mirror, tear_down_log)

/* The steps of an upload. The last gives it the SHA-256 of 32 times `s`. */
#define LOG_BEGIN(at) ((struct log_operation){.kind = LOG_BEGIN_UPLOAD, .offset = (at)})
#define LOG_PIECE(number, place, text)             \
    ((struct log_operation){.kind = LOG_ADD_PIECE, \
                            .upload = (number),    \
                            .piece = (place),      \
                            .data = slice_from_text(text)})
#define LOG_FINISH(number, count, trims)               \
    ((struct log_operation){.kind = LOG_FINISH_UPLOAD, \
                            .upload = (number),        \
                            .piece = (count),          \
                            .trimming = (trims),       \
                            .hash = log_hash_of('s', LOG_CHECKPOINT_HASH_BYTES)})
