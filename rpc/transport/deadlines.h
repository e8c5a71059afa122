/* Any number of deadlines on one libuv timer. */
#pragma once

#include <uv.h>

#include "base/containers.h"

struct deadlines;

/* Zero is a deadline that is not set. */
struct deadline {
    RB_ENTRY(deadline) node;
    uint64_t due_ms;
    uint64_t serial; /* Orders equal times. Not zero while set. */
    void (*on_due)(struct deadline *deadline);
};

/* A monotonic clock, read afresh: uv_now() stands still during a callback. */
static inline uint64_t rpc_deadlines_now_ms(void)
{
    return uv_hrtime() / 1000000;
}

struct deadlines *rpc_deadlines_create(uv_loop_t *loop);

/* None may be set. A deadline's callback may call this. */
void rpc_deadlines_destroy(struct deadlines *deadlines);

/* `on_due` runs once, from the loop and never early, unless the deadline is set again or cleared.
 */
void rpc_deadlines_set(struct deadlines *deadlines, struct deadline *deadline, uint64_t delay_ms,
                       void (*on_due)(struct deadline *deadline));
void rpc_deadlines_clear(struct deadlines *deadlines, struct deadline *deadline);

static inline bool rpc_deadline_is_set(const struct deadline *deadline)
{
    return deadline->serial != 0;
}

uint64_t rpc_deadline_get_remaining_ms(const struct deadline *deadline);
