/* Sends each replica its order, and tells silence from a missing answer. */
#include "groups/routing/recovery/examination.h"

#include <inttypes.h>

#include "base/assert.h"
#include "groups/routing/admin_views.h"
#include "groups/routing/router_parts.h"

static void add_node(struct subject *subject, uint64_t node_id)
{
    for (size_t i = 0; i < subject->testimony_count; i++) {
        if (subject->testimonies[i].node_id == node_id) {
            return;
        }
    }
    subject->testimonies[subject->testimony_count++].node_id = node_id;
}

struct subject *examination_add(struct examination *examination,
                                const struct directory_group *group)
{
    ASSERT(examination->count < examination->capacity);
    struct subject *subject = &examination->subjects[examination->count++];
    subject->group_id = group->id;
    subject->attempt = group->recovery_attempt;
    subject->is_due = true;
    subject->testimonies =
        ARENA_ARRAY(examination->call->arena, struct testimony,
                    group->member_count + group->plan.member_count + group->dropped_node_count);
    for (size_t i = 0; i < group->member_count; i++) {
        add_node(subject, group->members[i].node_id);
    }
    for (size_t i = 0; i < group->plan.member_count; i++) {
        add_node(subject, group->plan.members[i].node_id);
    }
    for (size_t i = 0; i < group->dropped_node_count; i++) {
        add_node(subject, group->dropped_node_ids[i]);
    }
    return subject;
}

struct examination *examination_begin(struct route_call *call, size_t capacity)
{
    struct examination *examination = ARENA_NEW(call->arena, struct examination);
    examination->call = call;
    examination->capacity = capacity + 1;
    examination->subjects = ARENA_ARRAY(call->arena, struct subject, capacity + 1);
    examination_add(examination, directory_get_group(route_get_directory(call), CATALOG_GROUP_ID));
    return examination;
}

void examination_freeze(struct examination *examination, struct subject *subject)
{
    struct arena *arena = examination->call->arena;
    Flotilla__Peer__V1__SurvivorOrder *order =
        message_create(&flotilla__peer__v1__survivor_order__descriptor, arena);
    order->action_case = FLOTILLA__PEER__V1__SURVIVOR_ORDER__ACTION_FREEZE;
    order->freeze = message_create(&flotilla__peer__v1__survivor_order__freeze__descriptor, arena);
    order->freeze->epoch = subject->verdict.epoch;
    order->freeze->attempt = subject->attempt;
    order->freeze->new_epoch = subject->verdict.new_epoch;
    subject->order = order;
    subject->is_due = true;
}

/* Zero if every node either answered or is silent. */
static uint64_t find_unanswering_node(const struct route_call *call, const struct subject *subject)
{
    for (size_t i = 0; i < subject->testimony_count; i++) {
        const struct testimony *testimony = &subject->testimonies[i];
        if (testimony->report == NULL &&
            host_is_node_live(router_get_host(call->router), testimony->node_id)) {
            return testimony->node_id;
        }
    }
    return 0;
}

/* A log may name a member of which this node's catalog has not heard, and that was not asked. */
static void spare_live_nodes(const struct route_call *call, struct verdict *verdict)
{
    size_t count = 0;
    for (size_t i = 0; i < verdict->lost_count; i++) {
        if (!host_is_node_live(router_get_host(call->router), verdict->lost_node_ids[i])) {
            verdict->lost_node_ids[count++] = verdict->lost_node_ids[i];
        }
    }
    verdict->lost_count = count;
}

static void conclude(void *context)
{
    struct examination *examination = context;
    struct route_call *call = examination->call;
    const struct directory *directory = route_get_directory(call);
    for (size_t i = 0; i < examination->count; i++) {
        struct subject *subject = &examination->subjects[i];
        const struct directory_group *group = directory_get_group(directory, subject->group_id);
        if (group == NULL) {
            subject->verdict = (struct verdict){.kind = VERDICT_SOUND};
        } else if (subject->is_due) {
            uint64_t node_id = find_unanswering_node(call, subject);
            if (node_id != 0) {
                route_refuse(call, REASON_NO_QUORUM,
                             "node '%s' is up, but did not report in time; try again, or stop it",
                             admin_name_node(call, node_id));
                return;
            }
            subject->verdict = verdict_reach(directory, group, subject->testimonies,
                                             subject->testimony_count, call->arena);
            if (group->id != CATALOG_GROUP_ID) {
                spare_live_nodes(call, &subject->verdict);
            }
        }
        subject->is_due = false;
        subject->order = NULL;
    }
    examination->on_end(examination->context);
}

void examination_run(struct examination *examination, inquiry_handler *on_end, void *context)
{
    struct inquiry *inquiry = inquiry_begin(examination->call);
    for (size_t i = 0; i < examination->count; i++) {
        struct subject *subject = &examination->subjects[i];
        for (size_t j = 0; subject->is_due && j < subject->testimony_count; j++) {
            struct testimony *testimony = &subject->testimonies[j];
            testimony->report = NULL;
            inquiry_add(inquiry,
                        (struct question){
                            .kind = HOST_SURVIVOR,
                            .group_id = subject->group_id,
                            .node_id = testimony->node_id,
                            .message = subject->order != NULL ? &subject->order->base : NULL,
                            .answer_type = &flotilla__peer__v1__survivor_report__descriptor,
                            .answer = &testimony->report,
                        });
        }
    }
    examination->on_end = on_end;
    examination->context = context;
    inquiry_run(inquiry, conclude, examination);
}

/* Zero if none does. A node whose catalog is behind may still hear one that is retired. */
static uint64_t find_hearer(const struct examination *examination, uint64_t node_id)
{
    const struct directory_node *node =
        directory_get_node(route_get_directory(examination->call), node_id);
    if (node != NULL &&
        (node->record->denied ||
         node->record->state == FLOTILLA__DISK__V1__NODE_STATE__NODE_STATE_RETIRED)) {
        return 0;
    }
    const struct subject *catalog = &examination->subjects[0];
    for (size_t i = 0; i < catalog->testimony_count; i++) {
        const SurvivorReport *report = catalog->testimonies[i].report;
        for (size_t j = 0; report != NULL && j < report->n_live_node_ids; j++) {
            if (report->live_node_ids[j] == node_id) {
                return catalog->testimonies[i].node_id;
            }
        }
    }
    return 0;
}

/* Zero unless a survivor's catalog has more that is committed than this node's. That may be a
 * witness, whose receipts this node would not ask for. */
static uint64_t find_better_informed(const struct route_call *call, const struct verdict *catalog)
{
    uint64_t found_id = 0;
    for (size_t i = 0; i < catalog->survivor_count; i++) {
        const struct testimony *survivor = &catalog->survivors[i];
        if (survivor->report->commit_index < catalog->committed_index) {
            continue;
        }
        if (survivor->node_id == call->router->node_id) {
            return 0;
        }
        found_id = survivor->node_id;
    }
    return found_id;
}

bool examination_check(const struct examination *examination, const struct subject *subject,
                       struct status *status)
{
    const struct route_call *call = examination->call;
    const struct verdict *verdict = &subject->verdict;
    if (verdict->kind == VERDICT_TOO_EARLY) {
        return status_fail(status, REASON_NO_QUORUM,
                           "a replica of group '%s' is still being made or filled; try again",
                           admin_name_group(call, subject->group_id));
    }
    for (size_t i = 0; i < verdict->lost_count; i++) {
        uint64_t hearer_id = find_hearer(examination, verdict->lost_node_ids[i]);
        if (hearer_id != 0) {
            return status_fail(status, REASON_PRECONDITION_FAILED,
                               "node '%s' (id %" PRIu64 ") would be given up, but node '%s' hears "
                               "it; stop it, or ask a node that reaches it",
                               admin_name_node(call, verdict->lost_node_ids[i]),
                               verdict->lost_node_ids[i], admin_name_node(call, hearer_id));
        }
    }
    uint64_t informed_id =
        subject->group_id == CATALOG_GROUP_ID && verdict->kind == VERDICT_LOST_QUORUM
            ? find_better_informed(call, verdict)
            : 0;
    return informed_id == 0 ||
           status_fail(status, REASON_NO_QUORUM,
                       "the catalog has no quorum, and node '%s' has a later copy than this one; "
                       "ask that node",
                       admin_name_node(call, informed_id));
}

Flotilla__Disk__V1__CatalogCommand__Succession *
examination_make_succession(const struct subject *subject, struct arena *arena)
{
    const struct verdict *verdict = &subject->verdict;
    Flotilla__Disk__V1__CatalogCommand__Succession *succession =
        message_create(&flotilla__disk__v1__catalog_command__succession__descriptor, arena);
    succession->group_id = subject->group_id;
    succession->epoch = verdict->epoch;
    succession->attempt = subject->attempt;
    succession->new_epoch = verdict->new_epoch;
    succession->lost_node_ids = verdict->lost_node_ids;
    succession->n_lost_node_ids = verdict->lost_count;
    if (verdict->kind == VERDICT_LOST_QUORUM) {
        succession->recovery = verdict_make_recovery(verdict, arena);
    }
    return succession;
}
