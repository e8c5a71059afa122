/* What a source sends when it has no data: that it has caught up, that nothing is lost, or that it
 * cannot tell; and from time to time its positions, its index and its clock offsets. */
#pragma once

#include "groups/routing/feed/source.h"

/* From now on, once an interval. One that finds the stream full is left to the source's step. */
void pulse_start(struct source *source);
void pulse_send(struct source *source);

/* The part has just become live or done. */
void pulse_report_settled(struct part *part);

/* Sends rows that were read for many parts, and fills in `caught_up` without a look at all the
 * source's parts. Unless `is_all`, the part has more to read. */
void pulse_send_shared_rows(struct part *part, Flotilla__V1__Rows *rows, bool is_all);
