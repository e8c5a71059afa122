/* Judges what a group's replicas reported. Pure: the asking is in admin_safety.c. */
#pragma once

#include "base/arena.h"
#include "flotilla/peer/v1/control.pb-c.h"
#include "flotilla/v1/admin.pb-c.h"

struct safety_witness {
    const char *node;
    const Flotilla__Peer__V1__ReplicaStatus *status; /* With evidence; NULL if unreachable. */
    bool diverged; /* It has stopped: it and a peer hold different entries at one term and index. */
};

/* There is a witness for every member. The report is in `arena`, and borrows the names. */
Flotilla__V1__GroupSafety *safety_judge_group(const char *name,
                                              const struct safety_witness *witnesses, size_t count,
                                              struct arena *arena);
