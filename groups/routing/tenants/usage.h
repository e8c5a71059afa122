/* Measures how much tenants hold, by asking their groups. It wakes none of them. */
#pragma once

#include "groups/routing/tenants/tenants.h"

/* In the call's arena. */
struct tenant_usage {
    struct route_call *call;
    const StoredTenants *tenants; /* A copy, as they were at the start. */
    struct tenant_sum {
        uint64_t bytes;
        bool is_partial; /* A group did not answer. */
    } * sums;            /* One for each. */
    size_t group_count;
    void (*on_end)(struct tenant_usage *usage);
};

/* `on_end` may run before this returns. */
void tenant_usage_measure(struct route_call *call, void (*on_end)(struct tenant_usage *usage));
