/* Asks and commands the group that mirrors a log. A failure finishes the call. */
#pragma once

#include "groups/machines/log/log_command.h"
#include "groups/routing/mirror/mirror_target.h"

/* The answer and the note are in the call's arena. */
typedef void mirror_log_reader(void *context, const Flotilla__Disk__V1__LogAnswer *answer,
                               struct mirror_note note);
void mirror_log_read(const struct mirror_target *target, mirror_log_reader *handler, void *context);

/* For an operation that stands alone, and may be repeated. `effect` is NULL if the group has
 * changed since it was read, so that the operation does not apply. */
typedef void mirror_log_handler(void *context, const struct log_effect *effect);
void mirror_log_write(const struct mirror_target *target, const struct log_operation *operation,
                      mirror_log_handler *handler, void *context);

/* Borrows from the answer. */
Flotilla__V1__LogExtent *mirror_log_view_extent(const Flotilla__Disk__V1__LogAnswer *answer,
                                                struct arena *arena);
