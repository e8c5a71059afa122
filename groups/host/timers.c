/* Keeps timers in a red-black tree. */
#include "groups/host/timers.h"

static int compare_timers(const struct timer *a, const struct timer *b)
{
    if (a->due_ms != b->due_ms) {
        return a->due_ms < b->due_ms ? -1 : 1;
    }
    return (a->order > b->order) - (a->order < b->order);
}

TREE_GENERATE(timer_tree, timer, link, compare_timers)

void timers_cancel(struct timers *timers, struct timer *timer)
{
    if (timer_is_set(timer)) {
        RB_REMOVE(timer_tree, &timers->tree, timer);
        timer->order = 0;
    }
}

void timers_set(struct timers *timers, struct timer *timer, uint64_t due_ms)
{
    if (timer_is_set(timer) && timer->due_ms == due_ms) {
        return;
    }
    timers_cancel(timers, timer);
    if (due_ms != TIMER_NEVER) {
        timer->due_ms = due_ms;
        timer->order = ++timers->last_order;
        RB_INSERT(timer_tree, &timers->tree, timer);
    }
}

struct timer *timers_take_due(struct timers *timers, uint64_t now_ms)
{
    struct timer *first = RB_MIN(timer_tree, &timers->tree);
    if (first == NULL || first->due_ms > now_ms) {
        return NULL;
    }
    timers_cancel(timers, first);
    return first;
}

uint64_t timers_get_next_ms(struct timers *timers)
{
    const struct timer *first = RB_MIN(timer_tree, &timers->tree);
    return first == NULL ? TIMER_NEVER : first->due_ms;
}
