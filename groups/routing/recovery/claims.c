/* Decides which shards' ranges are in question. The others stay as the catalog has them. */
#include "groups/routing/recovery/claims.h"

#include <stdio.h>
#include <stdlib.h>

#include "groups/machines/catalog/catalog.h"
#include "groups/routing/admin_survey.h"

#define DOUBT(name) FLOTILLA__DISK__V1__DOUBT__DOUBT_##name

const struct directory_group *claims_first_group(const struct directory *directory,
                                                 const struct directory_keyspace *keyspace)
{
    char prefix[CATALOG_MAX_SHARD_NAME_BYTES + 1];
    (void)snprintf(prefix, sizeof prefix, "%s%c", keyspace->name, CATALOG_SHARD_SEPARATOR);
    return directory_next_group(directory, prefix);
}

const struct directory_group *claims_next_group(const struct directory *directory,
                                                const struct directory_group *group)
{
    const struct directory_group *next = directory_next_group(directory, group->name);
    return next != NULL && next->keyspace_id == group->keyspace_id ? next : NULL;
}

void claims_ask_shape(struct route_call *call, struct inquiry *inquiry, struct subject *subject,
                      enum host_request_kind kind, uint64_t hold_id)
{
    KvCommand *command = KV_NEW(call->arena, command);
    command->reshape = KV_NEW(call->arena, reshape);
    command->reshape->id = hold_id;
    command->reshape->step_case = kind == HOST_WRITE ? KV_STEP(HOLD) : KV_STEP(DESCRIBE);
    bool stale = kind == HOST_STALE_READ;
    inquiry_add(inquiry, (struct question){
                             .kind = kind,
                             .group_id = subject->group_id,
                             .node_id = stale ? subject->verdict.survivors[0].node_id : 0,
                             .message = &command->base,
                             .max_wait_ms = stale ? SURVEY_BRIEF_WAIT_MS : 0,
                             .answer_type = &flotilla__disk__v1__kv_reshape_reply__descriptor,
                             .answer = &subject->shape,
                         });
}

bool claims_is_gone(const struct directory *directory, const struct subject *subject)
{
    for (size_t i = 0; i < subject->verdict.lost_count; i++) {
        const struct directory_node *node =
            directory_get_node(directory, subject->verdict.lost_node_ids[i]);
        if (node != NULL &&
            node->record->state != FLOTILLA__DISK__V1__NODE_STATE__NODE_STATE_RETIRED) {
            return false;
        }
    }
    return subject->verdict.kind == VERDICT_NO_SURVIVOR;
}

/* The one that has the mark of the reshaping that the group is in. NULL if it is in none. */
static const struct directory_group *find_marked(const struct directory *directory,
                                                 const struct directory_group *group)
{
    const struct directory_group *parent = directory_get_group(directory, group->parent_group_id);
    if (group->reshaping.id != 0) {
        return group;
    }
    return parent != NULL && parent->reshaping.other_group_id == group->id ? parent : NULL;
}

static bool shows_lost_reshaping(const struct directory_keyspace *keyspace, const KvShape *shape)
{
    return shape->reshaping_id > keyspace->known_reshaping_id &&
           shape->reshaping_id < keyspace->unsettled_id;
}

/* It has taken a step that a lost catalog ordered, and that nobody will follow up. */
static bool is_ahead(const struct directory_keyspace *keyspace, const struct claim *claim,
                     const struct directory_group *marked, struct claims_outlook outlook)
{
    const KvShape *shape = claim->shape;
    if (keyspace->unsettled_id != 0) {
        return shows_lost_reshaping(keyspace, shape);
    }
    if (!outlook.catalog_lost || marked != NULL) {
        return outlook.catalog_lost && shape->reshaping_id > marked->reshaping.id;
    }
    return shape->phase == KV_PHASE(FROZEN) ||
           !slice_equal(slice_from_field(shape->range_start), claim->listed_range.start) ||
           !slice_equal(slice_from_field(shape->range_end), claim->listed_range.end);
}

static enum claim_standing find_standing(const struct directory *directory,
                                         const struct directory_keyspace *keyspace,
                                         const struct subject *subject, const struct claim *claim,
                                         struct claims_outlook outlook)
{
    const struct directory_group *group = directory_get_group(directory, subject->group_id);
    if (subject->verdict.kind == VERDICT_NO_SURVIVOR) {
        return outlook.forecast || claims_is_gone(directory, subject) ? CLAIM_GONE : CLAIM_FIXED;
    }
    if (group == NULL || claim->shape == NULL) {
        return CLAIM_FIXED;
    }
    if (subject->verdict.kind == VERDICT_LOST_QUORUM || group->doubt == DOUBT(LOST_QUORUM)) {
        return CLAIM_RECOVERED;
    }
    if (!claim->listed) {
        return claim->shape->phase == KV_PHASE(FROZEN) ? CLAIM_LIVE : CLAIM_FIXED;
    }
    return group->doubt != DOUBT(UNSPECIFIED) ||
                   is_ahead(keyspace, claim, find_marked(directory, group), outlook)
               ? CLAIM_LIVE
               : CLAIM_FIXED;
}

static struct claim *find_claim(struct claim *claims, size_t count, uint64_t group_id)
{
    for (size_t i = 0; i < count; i++) {
        if (claims[i].group_id == group_id) {
            return &claims[i];
        }
    }
    return NULL;
}

/* A reshaping cannot go on with one of its shards. A child's own reshaping makes a chain of two. */
static bool involve_partners(const struct directory *directory, struct claim *claims, size_t count)
{
    bool changed = false;
    for (size_t i = 0; i < count; i++) {
        const struct directory_group *group = directory_get_group(directory, claims[i].group_id);
        if (group == NULL || group->reshaping.id == 0 ||
            group->reshaping.role == DIRECTORY_FITTING) {
            continue;
        }
        struct claim *other = find_claim(claims, count, group->reshaping.other_group_id);
        if (other == NULL ||
            (claims[i].standing == CLAIM_FIXED) == (other->standing == CLAIM_FIXED)) {
            continue;
        }
        struct claim *fixed = other->standing == CLAIM_FIXED ? other : &claims[i];
        if (fixed->shape != NULL) {
            fixed->standing = CLAIM_LIVE;
            changed = true;
        }
    }
    return changed;
}

struct claim *claims_gather(struct route_call *call, const struct directory_keyspace *keyspace,
                            const struct subject *subjects, size_t count,
                            struct claims_outlook outlook)
{
    const struct directory *directory = route_get_directory(call);
    struct claim *claims = ARENA_ARRAY(call->arena, struct claim, count);
    for (size_t i = 0; i < count; i++) {
        struct claim *claim = &claims[i];
        const struct directory_shard *shard = directory_get_shard(directory, subjects[i].group_id);
        claim->group_id = subjects[i].group_id;
        claim->shape = subjects[i].shape != NULL ? subjects[i].shape->shape : NULL;
        claim->listed = shard != NULL;
        if (shard != NULL) {
            claim->listed_range =
                key_span_copy((struct key_span){shard->range_start, shard->range_end}, call->arena);
        }
        claim->standing = find_standing(directory, keyspace, &subjects[i], claim, outlook);
    }
    while (involve_partners(directory, claims, count)) {
    }
    return claims;
}

bool claims_leave_holders_in_doubt(const struct directory_keyspace *keyspace,
                                   const struct claim *claims, size_t count)
{
    for (const struct claim *claim = claims; claim < claims + count; claim++) {
        if (claim->shape != NULL ? shows_lost_reshaping(keyspace, claim->shape)
                                 : !claim->listed && claim->standing == CLAIM_FIXED) {
            return true;
        }
    }
    return false;
}

void claims_add_gap(struct route_call *call, Flotilla__V1__RangeGap **gaps, size_t *count,
                    struct key_span range)
{
    Flotilla__V1__RangeGap *gap = message_create(&flotilla__v1__range_gap__descriptor, call->arena);
    range = key_span_copy(range, call->arena);
    gap->range_start = slice_to_field(range.start);
    gap->range_end = slice_to_field(range.end);
    gaps[(*count)++] = gap;
}

static int compare_gaps(const void *a, const void *b)
{
    return slice_compare(slice_from_field((*(Flotilla__V1__RangeGap *const *)a)->range_start),
                         slice_from_field((*(Flotilla__V1__RangeGap *const *)b)->range_start));
}

void claims_sort_gaps(Flotilla__V1__RangeGap **gaps, size_t count)
{
    qsort(gaps, count, sizeof(Flotilla__V1__RangeGap *), compare_gaps);
}
