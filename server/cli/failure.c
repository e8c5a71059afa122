/* Maps reasons to exit codes, and prints failures. */
#include "server/cli/failure.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/macros.h"
#include "server/json/message_json.h"
#include "server/text/text.h"

/* Any other reason is CLI_REFUSED. */
static const struct {
    const char *reason;
    enum cli_exit exit_code;
} exit_codes[] = {
    {"NOT_FOUND", CLI_NOT_FOUND},
    {"COMPACTED", CLI_NOT_FOUND},
    {"ALREADY_EXISTS", CLI_CONFLICT},
    {"PRECONDITION_FAILED", CLI_CONFLICT},
    {"ENTRY_SUPERSEDED", CLI_CONFLICT},
    {"LINEAGE_MISMATCH", CLI_CONFLICT},
    {"NOT_LEADER", CLI_UNAVAILABLE},
    {"NO_QUORUM", CLI_UNAVAILABLE},
    {"CLOSED", CLI_UNAVAILABLE},
    {"OVERLOADED", CLI_UNAVAILABLE},
    {"OUTCOME_UNKNOWN", CLI_OUTCOME_UNKNOWN},
    {"STORAGE_FAILED", CLI_OUTCOME_UNKNOWN},
    /* The command line's own reasons. */
    {"KEY_MISSING", CLI_NO},
    {"COMPARISON_FAILED", CLI_NO},
    {"ELECTION_LOST", CLI_NO},
    {"DECLINED", CLI_NO},
    {"CALLS_FAILED", CLI_NO},
    {"UNSAFE", CLI_NO},
    {"DAMAGED", CLI_NO},
    {"NOT_READY", CLI_NO},
    {"INSUFFICIENT_EVIDENCE", CLI_UNAVAILABLE},
    {"IN_PROGRESS", CLI_OUTCOME_UNKNOWN},
    {"UNREACHABLE", CLI_UNAVAILABLE},
    {"TIMEOUT", CLI_UNAVAILABLE},
    {"INTERRUPTED", CLI_UNAVAILABLE},
    {"USAGE", CLI_USAGE},
    {"IO_ERROR", CLI_IO_ERROR},
};

enum cli_exit failure_get_exit_code(const char *reason)
{
    for (size_t i = 0; i < COUNT_OF(exit_codes); i++) {
        if (strcmp(exit_codes[i].reason, reason) == 0) {
            return exit_codes[i].exit_code;
        }
    }
    return CLI_REFUSED;
}

bool failure_is_verdict(const char *reason)
{
    enum cli_exit exit_code = failure_get_exit_code(reason);
    return exit_code == CLI_NOT_FOUND || exit_code == CLI_CONFLICT ||
           strcmp(reason, "INVALID_ARGUMENT") == 0 || strcmp(reason, "TOO_LARGE") == 0 ||
           strcmp(reason, "CROSS_SHARD") == 0;
}

bool failure_set(struct failure *failure, const char *reason, const char *format, ...)
{
    /* The arguments may point into `failure`. */
    struct failure next = {.exit_code = failure_get_exit_code(reason)};
    (void)snprintf(next.reason, sizeof next.reason, "%s", reason);
    va_list values;
    va_start(values, format);
    (void)vsnprintf(next.message, sizeof next.message, format, values);
    va_end(values);
    *failure = next;
    return false;
}

bool failure_append(struct failure *failure, const char *format, ...)
{
    size_t used = strlen(failure->message);
    va_list values;
    va_start(values, format);
    (void)vsnprintf(failure->message + used, sizeof failure->message - used, format, values);
    va_end(values);
    return false;
}

bool failure_has_reason(const struct failure *failure, const char *reason)
{
    return strcmp(failure->reason, reason) == 0;
}

/* Messages quote what was typed, which may be any bytes; their own backslashes stay single. */
static void append_message(struct buffer *out, const char *message)
{
    while (*message != '\0') {
        size_t length = strcspn(message, "\\");
        text_append_escaped(out, slice_make(message, length));
        message += length;
        if (*message == '\\') {
            buffer_append_u8(out, (uint8_t)*message++);
        }
    }
}

void failure_print(const struct failure *failure, bool as_json)
{
    struct buffer buffer = {0};
    append_message(&buffer, failure->message);
    buffer_append_u8(&buffer, '\0');
    const char *message = (const char *)buffer.data;
    if (as_json) {
        json_t *json = json_pack("{s{sosssi}}", "error", "reason",
                                 message_json_build_bytes(slice_from_text(failure->reason)),
                                 "message", message, "exit_code", failure->exit_code);
        json_dumpf(json, stderr, JSON_ENSURE_ASCII);
        json_decref(json);
        (void)fputc('\n', stderr);
    } else if (failure->exit_code == CLI_USAGE || failure->exit_code == CLI_NO) {
        (void)fprintf(stderr, "flotilla: %s\n", message);
    } else {
        (void)fprintf(stderr, "flotilla: %s: %s\n", failure->reason, message);
    }
    buffer_free(&buffer);
}
