/* Asks the replicas of some groups how they stand, and reaches a verdict on each. The catalog is
 * always among them, since its replicas also say which nodes they hear. It lives in its call's
 * arena. */
#pragma once

#include "groups/machines/kv/kv_command.h"
#include "groups/routing/inquiry.h"
#include "groups/routing/recovery/verdict.h"

struct subject {
    uint64_t group_id;
    /* One for each node that has a replica, is planned to, or was until lately. */
    struct testimony *testimonies;
    size_t testimony_count;
    uint64_t attempt; /* The group's recovery_attempt, when it was added. */
    struct verdict verdict;
    const KvReshapeReply *shape; /* NULL unless it was asked for, and came. */
    /* Unless NULL, the next run gives this order to its replicas instead of only asking. */
    Flotilla__Peer__V1__SurvivorOrder *order;
    bool is_due; /* The next run asks its replicas. */
};

struct examination {
    struct route_call *call;
    struct subject *subjects; /* The catalog, then the others as they were added. */
    size_t count;
    size_t capacity;
    inquiry_handler *on_end;
    void *context;
};

/* For at most `capacity` groups beside the catalog. */
struct examination *examination_begin(struct route_call *call, size_t capacity);
struct subject *examination_add(struct examination *examination,
                                const struct directory_group *group);

/* Has the next run freeze the subject's replicas. */
void examination_freeze(struct examination *examination, struct subject *subject);

/* Refuses the call if a node that is heard gives no answer. Otherwise `on_end` runs. A subject that
 * the directory no longer has is then sound. */
void examination_run(struct examination *examination, inquiry_handler *on_end, void *context);

/* Fails with NO_QUORUM if it is too early for a verdict, or a lost catalog is better known on
 * another node; with PRECONDITION_FAILED if some node hears one of the lost voters. */
bool examination_check(const struct examination *examination, const struct subject *subject,
                       struct status *status);

/* What the catalog is to do by the subject's verdict. With a quorum, that is to call the attempt
 * off. */
Flotilla__Disk__V1__CatalogCommand__Succession *
examination_make_succession(const struct subject *subject, struct arena *arena);
