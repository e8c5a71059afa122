/* Opens a log machine, and encodes what its tests send. */
#include "tests/unit/machines/log_support.h"

#include "base/message.h"
#include "flotilla/disk/v1/settings.pb-c.h"
#include "tests/support/unit.h"

struct machine_fixture *open_log_fixture(uint64_t max_age_ms, uint64_t max_bytes)
{
    Flotilla__Disk__V1__Retention retention = FLOTILLA__DISK__V1__RETENTION__INIT;
    retention.max_age_ms = max_age_ms;
    retention.max_bytes = max_bytes;
    Flotilla__Disk__V1__LogSettings settings = FLOTILLA__DISK__V1__LOG_SETTINGS__INIT;
    settings.retention = &retention;
    struct buffer packed = {0};
    message_append(&settings.base, &packed);
    struct machine_fixture *fixture = machine_fixture_create(buffer_slice(&packed));
    buffer_free(&packed);
    machine_fixture_open(fixture, &log_machine_type);
    return fixture;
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

struct log_outcome apply_log_operation(struct machine_fixture *fixture,
                                       struct log_operation operation)
{
    struct buffer command = {0};
    add_log_operation(&command, operation, NULL, 0);
    const struct machine_result *result = machine_fixture_apply(fixture, buffer_slice(&command));
    buffer_free(&command);
    struct reader body = reader_make(buffer_slice(&result->body));
    struct log_outcome outcome;
    assert_true(log_outcome_take(&body, &outcome));
    return outcome;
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
