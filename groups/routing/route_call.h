/* What route handlers share: finding names, reaching groups, and finishing a call. */
#pragma once

#include "flotilla/v1/common.pb-c.h"
#include "groups/common/token.h"
#include "groups/routing/directory.h"
#include "groups/routing/router.h"

void route_succeed(struct route_call *call, const ProtobufCMessage *response);
void route_fail(struct route_call *call, const struct status *status);
void route_refuse(struct route_call *call, enum reason reason, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* For one item of a call that goes on. In the call's arena. */
Flotilla__V1__Error *route_make_error(struct route_call *call, const struct status *status);

const struct directory *route_get_directory(const struct route_call *call);
uint64_t route_get_cluster_id(const struct route_call *call);

/* A result lasts until the handler returns. NULL means that the call was taken over, and the
 * handler must return at once, since the call's arena may be gone: it is refused for a bad name, or
 * this node's catalog is brought up to date and the handler run again from the start, or, if that
 * was done already, it gets NOT_FOUND. An empty keyspace name means `default`. Groups are of any
 * kind. */
const struct directory_keyspace *route_find_keyspace(struct route_call *call, const char *name);
const struct directory_group *route_find_group(struct route_call *call, const char *name);
const struct directory_group *route_get_group(struct route_call *call, uint64_t id);

/* True if this node's catalog has all that was committed before the call began. Otherwise the call
 * was taken over, to bring that about and run the handler again, or to fail for want of a quorum.
 */
bool route_require_current_catalog(struct route_call *call);

/* False, with `status` filled, if the reply is a failure. No refusal of a whole command binds an
 * attempt that was lost before it, so after one that is OUTCOME_UNKNOWN. */
bool route_check_reply(const struct host_reply *reply, struct status *status);

/* route_fail(), but STALE_ROUTE brings the catalog up to date and runs the handler again, so use
 * this only while nothing took effect. */
void route_fail_or_restart(struct route_call *call, const struct status *status);

/* The same if the reply is a failure. Returns whether it was. */
bool route_end_on_failure(struct route_call *call, const struct host_reply *reply);

/* For a part of a call that found no owner of its keys, as during a split or a merge. Calls
 * `resume` after a pause that grows with `*miss_count`, unless the call has no time left. `resume`
 * need not heed `closed`, since its next request is then refused. */
bool route_pause(struct route_call *call, unsigned *miss_count, host_later_handler *resume,
                 void *context);

/* A deadline for one step: `max_ms` from now, but leaving half the call's time for what follows. */
uint64_t route_limit_wait(const struct route_call *call, uint64_t max_ms);

bool route_has_passed(const struct route_call *call, uint64_t deadline_ms);

/* host_submit() with the call's deadline, unless the request has an earlier one. */
void route_submit(struct route_call *call, struct host_request request);

/* What a client asks of a read, checked once however many groups the call then reads. */
struct route_freshness {
    enum host_request_kind kind;
    const struct token *tokens; /* In order of group id. */
    size_t token_count;
    uint64_t *checked_break; /* With many tokens: the latest that all were held against. */
};

/* Fails with INVALID_ARGUMENT, VERSION_UNSUPPORTED, LINEAGE_MISMATCH for another cluster, or
 * STALE_ROUTE, so the status is for route_fail_or_restart(). */
bool route_read_freshness(struct route_call *call, Flotilla__V1__Consistency consistency,
                          const ProtobufCBinaryData *tokens, size_t token_count,
                          struct route_freshness *freshness, struct status *status);

/* Sets the kind of a read and the entry that it waits for. Looks only at the group's own tokens.
 * Fails with LINEAGE_MISMATCH. */
bool route_prepare_read(const struct directory_group *group,
                        const struct route_freshness *freshness, struct host_request *request,
                        struct status *status);

/* Judges one of the group's own tokens, as those two do together. */
bool route_check_token(const struct route_call *call, const struct token *token,
                       const struct directory_group *group, struct status *status);

/* Fails with LINEAGE_MISMATCH if a recovery may have lost a token's write to the shard's keys,
 * whichever shard took it, and with NO_QUORUM while that is undecided. */
bool route_check_range_tokens(const struct route_call *call, const struct directory_shard *shard,
                              const struct route_freshness *freshness, struct status *status);

/* What a stale read within `range` of a keyspace must reach to see the writes of its tokens, other
 * than those of `awaited_group_id`: zero if none bears on it, UINT64_MAX if there are too many.
 *
 * Revisions only rise as a key passes from shard to shard. So a replica that owns a key, at a
 * token's revision or later, has the token's write, whichever of the two shards came first. */
uint64_t route_find_token_revision(const struct route_freshness *freshness, uint64_t keyspace_id,
                                   struct key_span range, uint64_t awaited_group_id);
