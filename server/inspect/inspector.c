/* Jumps back out of fatal_stop(). The engine calls that only after RocksDB has returned. */
#include "server/inspect/inspector.h"

#include <setjmp.h>
#include <stdio.h>

#include "base/logging.h"
#include "base/message.h"

static struct {
    jmp_buf way_back;
    enum fatal_cause cause;
    char message[LOGGING_MAX_MESSAGE_BYTES];
} stop;

void inspector_note(struct inspector *inspector, enum fatal_cause cause, uint64_t group_id,
                    const char *what)
{
    VECTOR_FOREACH (earlier, &inspector->problems) {
        if ((*earlier)->group_id == group_id && strcmp((*earlier)->what, what) == 0) {
            return;
        }
    }
    Flotilla__Disk__V1__InspectedProblem *problem =
        message_create(&flotilla__disk__v1__inspected_problem__descriptor, inspector->arena);
    problem->group_id = group_id;
    problem->what = arena_string(inspector->arena, what);
    VECTOR_PUSH(&inspector->problems, problem);
    inspector->found_later_version |= cause == FATAL_VERSION;
    inspector->found_damage |= cause == FATAL_DAMAGED || cause == FATAL_STATE_MACHINE;
}

static void jump_back(enum fatal_cause cause, const char *message)
{
    stop.cause = cause;
    (void)snprintf(stop.message, sizeof stop.message, "%s", message);
    longjmp(stop.way_back, 1);
}

bool inspector_try(struct inspector *inspector, uint64_t group_id, inspector_attempt *attempt,
                   void *context)
{
    if (setjmp(stop.way_back) != 0) {
        fatal_set_hook(NULL);
        inspector->was_interrupted = true;
        inspector_note(inspector, stop.cause, group_id, stop.message);
        return false;
    }
    fatal_set_hook(jump_back);
    attempt(inspector, context);
    fatal_set_hook(NULL);
    return true;
}
