/* What a source sends when it has no data: that it has caught up, that nothing is lost, or that it
 * cannot tell; and from time to time its positions, its index and its clock offsets. */
#pragma once

#include "groups/routing/feed/source.h"

/* From now on, once an interval. One that finds the stream full is left to the source's step. */
void pulse_start(struct source *source);
void pulse_send(struct source *source);

/* The part has just become live or done. */
void pulse_report_settled(struct part *part);

/* For rows from a tail, which cannot afford to look at every part. */
bool pulse_is_caught_up(const struct part *part);
