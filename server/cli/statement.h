/* The statements of `txn` and `batch`, as parts of requests. Keywords are in any case.
 *
 *   put KEY VALUE [--ttl DURATION | --lease ID]      if exists KEY
 *   get KEY                                          if missing KEY
 *   del KEY | del --prefix PREFIX                    if PROPERTY KEY OPERATOR OPERAND
 *   scan --prefix PREFIX                             then | else   (alone, or before an operation)
 *
 * Both functions fail with INVALID_ARGUMENT, and name the line. */
#pragma once

#include "base/vector.h"
#include "flotilla/v1/kv.pb-c.h"
#include "server/cli/script.h"

struct statement {
    size_t line_number;
    Flotilla__V1__Operation *operation;
};

typedef VECTOR(struct statement) statement_list;

/* Fills the request's three lists, from `arena`. */
bool statement_parse_txn(struct slice text, struct arena *arena, Flotilla__V1__TxnRequest *request,
                         struct status *status);

/* The caller frees the list, whatever this returns. */
bool statement_parse_batch(struct slice text, struct arena *arena, statement_list *statements,
                           struct status *status);

/* The key or the prefix that an operation names. */
struct slice statement_get_key(const Flotilla__V1__Operation *operation);
