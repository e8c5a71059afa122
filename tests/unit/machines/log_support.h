/* What the tests of the log machine share. */
#pragma once

#include "groups/machines/log/log_command.h"
#include "tests/unit/machines/machine_fixture.h"

struct machine_fixture *open_log_fixture(uint64_t max_age_ms, uint64_t max_bytes);

/* Appends the operation, with `count` records. */
void add_log_operation(struct buffer *command, struct log_operation operation,
                       const struct slice *records, size_t count);

/* Applies an operation that has no records. */
struct log_outcome apply_log_operation(struct machine_fixture *fixture,
                                       struct log_operation operation);

/* Its records are taken from `*page`, which lasts until the fixture's next result. */
struct log_page_head read_log_page(struct machine_fixture *fixture, struct log_query query,
                                   struct reader *page);
