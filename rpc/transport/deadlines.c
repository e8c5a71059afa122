/* An ordered tree. The timer moves only for an earlier deadline, so it may fire for nothing. */
#include "rpc/transport/deadlines.h"

#include "base/assert.h"
#include "base/macros.h"

#define MAX_DELAY_MS (UINT64_MAX / 4)

struct deadlines {
    uv_timer_t timer;
    RB_HEAD(deadline_tree, deadline) tree;
    uint64_t timer_due_ms; /* UINT64_MAX while the timer is stopped. */
    uint64_t last_serial;
};

static int compare_deadlines(const struct deadline *a, const struct deadline *b)
{
    if (a->due_ms != b->due_ms) {
        return a->due_ms < b->due_ms ? -1 : 1;
    }
    return (a->serial > b->serial) - (a->serial < b->serial);
}

TREE_GENERATE(deadline_tree, deadline, node, compare_deadlines)

struct deadlines *rpc_deadlines_create(uv_loop_t *loop)
{
    struct deadlines *deadlines = ALLOC(struct deadlines);
    uv_timer_init(loop, &deadlines->timer);
    deadlines->timer.data = deadlines;
    deadlines->timer_due_ms = UINT64_MAX;
    return deadlines;
}

static void on_timer_closed(uv_handle_t *timer)
{
    free(timer->data);
}

void rpc_deadlines_destroy(struct deadlines *deadlines)
{
    ASSERT(RB_EMPTY(&deadlines->tree));
    uv_close((uv_handle_t *)&deadlines->timer, on_timer_closed);
}

static void on_timer(uv_timer_t *timer);

static void wake_by(struct deadlines *deadlines, const struct deadline *deadline)
{
    if (deadline->due_ms < deadlines->timer_due_ms) {
        deadlines->timer_due_ms = deadline->due_ms;
        uv_timer_start(&deadlines->timer, on_timer, MAX(rpc_deadline_get_remaining_ms(deadline), 1),
                       0);
    }
}

static void on_timer(uv_timer_t *timer)
{
    struct deadlines *deadlines = timer->data;
    deadlines->timer_due_ms = UINT64_MAX;
    uint64_t now_ms = rpc_deadlines_now_ms();
    struct deadline *first = NULL;
    while ((first = RB_MIN(deadline_tree, &deadlines->tree)) != NULL && first->due_ms < now_ms) {
        rpc_deadlines_clear(deadlines, first);
        first->on_due(first);
    }
    if (first != NULL) {
        wake_by(deadlines, first);
    }
}

void rpc_deadlines_set(struct deadlines *deadlines, struct deadline *deadline, uint64_t delay_ms,
                       void (*on_due)(struct deadline *deadline))
{
    rpc_deadlines_clear(deadlines, deadline);
    deadline->due_ms = rpc_deadlines_now_ms() + MIN(delay_ms, MAX_DELAY_MS);
    deadline->serial = ++deadlines->last_serial;
    deadline->on_due = on_due;
    RB_INSERT(deadline_tree, &deadlines->tree, deadline);
    wake_by(deadlines, deadline);
}

void rpc_deadlines_clear(struct deadlines *deadlines, struct deadline *deadline)
{
    if (!rpc_deadline_is_set(deadline)) {
        return;
    }
    RB_REMOVE(deadline_tree, &deadlines->tree, deadline);
    deadline->serial = 0;
    if (RB_EMPTY(&deadlines->tree)) {
        uv_timer_stop(&deadlines->timer);
        deadlines->timer_due_ms = UINT64_MAX;
    }
}

uint64_t rpc_deadline_get_remaining_ms(const struct deadline *deadline)
{
    uint64_t now_ms = rpc_deadlines_now_ms();
    return deadline->due_ms > now_ms ? deadline->due_ms - now_ms : 0;
}
