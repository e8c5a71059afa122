/* Writes google.rpc.Status by hand: its three small messages do not repay a dependency. */
#include "rpc/wire/error_trailers.h"

#include <stdio.h>

#include "base/alloc.h"
#include "base/assert.h"
#include "base/fields.h"
#include "rpc/wire/text.h"

enum { STATUS_CODE = 1, STATUS_MESSAGE = 2, STATUS_DETAILS = 3 };
enum { ANY_TYPE_URL = 1, ANY_VALUE = 2 };
enum { ERROR_INFO_REASON = 1, ERROR_INFO_DOMAIN = 2 };

static void append_details(struct buffer *out, enum rpc_code code, struct slice message,
                           const char *reason, const char *domain)
{
    struct buffer info = {0};
    fields_append_sized(&info, ERROR_INFO_REASON, slice_from_text(reason));
    fields_append_sized(&info, ERROR_INFO_DOMAIN, slice_from_text(domain));

    struct buffer any = {0};
    fields_append_sized(&any, ANY_TYPE_URL, TEXT("type.googleapis.com/google.rpc.ErrorInfo"));
    fields_append_sized(&any, ANY_VALUE, buffer_slice(&info));

    struct buffer status = {0};
    fields_append_varint(&status, STATUS_CODE, code);
    fields_append_sized(&status, STATUS_MESSAGE, message);
    fields_append_sized(&status, STATUS_DETAILS, buffer_slice(&any));

    rpc_text_append_base64(out, buffer_slice(&status));
    buffer_free(&status);
    buffer_free(&any);
    buffer_free(&info);
}

struct error_trailers *rpc_error_trailers_create(const struct rpc_status *status,
                                                 const char *domain)
{
    ASSERT(status->code > RPC_OK && status->code < RPC_CODE_COUNT);
    struct error_trailers *trailers = ALLOC(struct error_trailers);
    snprintf(trailers->code, sizeof trailers->code, "%d", (int)status->code);

    struct buffer message = {0};
    if (status->message != NULL) {
        rpc_text_append_repaired(&message, slice_from_text(status->message),
                                 RPC_MAX_STATUS_MESSAGE_BYTES);
    }
    rpc_text_append_percent_encoded(&trailers->message, buffer_slice(&message));
    if (status->reason != NULL && status->reason[0] != '\0') {
        snprintf(trailers->reason, sizeof trailers->reason, "%s", status->reason);
        append_details(&trailers->details, status->code, buffer_slice(&message), trailers->reason,
                       domain);
    }
    buffer_free(&message);
    return trailers;
}

void rpc_error_trailers_destroy(struct error_trailers *trailers)
{
    if (trailers != NULL) {
        buffer_free(&trailers->message);
        buffer_free(&trailers->details);
        free(trailers);
    }
}
