/* The bounds on what clients may send and get. docs/api.md lists them. */
#pragma once

#include "base/macros.h"

enum {
    LIMIT_NAME_BYTES = 128,
    LIMIT_KEY_BYTES = 16 * KIB,
    LIMIT_VALUE_BYTES = 2 * MIB, /* A value or a record. */
    LIMIT_REQUEST_BYTES = 4 * MIB,
    LIMIT_REPLY_BYTES = 4 * MIB,
    LIMIT_OPERATIONS = 1024, /* In a transaction or a batch. */
    LIMIT_REQUEST_ID_BYTES = 128,
    LIMIT_REQUEST_ID_WINDOW_MS = 5 * 60 * 1000,
    LIMIT_DEFAULT_TIMEOUT_MS = 10 * 1000, /* For a call without a deadline. */
    LIMIT_MAX_TIMEOUT_MS = 60 * 1000,
    LIMIT_NODES = 256,
    LIMIT_LABELS = 32, /* Of one source. */
    LIMIT_LABEL_VALUE_BYTES = 256,
    LIMIT_METADATA_BYTES = 16 * KIB,
};
