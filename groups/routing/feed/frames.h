/* Builds a source's frames, and keeps what it has told: its index hash, its runs, its positions. */
#pragma once

#include "groups/routing/feed/source.h"

void frames_send_handshake(struct source *source, const struct source_view *view);
void frames_send_index(struct source *source, Flotilla__V1__Index *index);
void frames_send_stall(struct source *source, const struct status *status);
void frames_send_end(struct source *source);

/* From the last answer to the part's tail, if there has been one. */
void frames_send_clock_offset(struct part *part);

/* Whether a position would tell the subscriber anything. */
bool frames_has_moved(const struct part *part);

/* Both come after the part's mark has moved, and fill in all but the data, `caught_up`, and
 * `continued`. That opens a run or keeps it open; without it they end the run with a position. */
void frames_send_rows(struct part *part, Flotilla__V1__Rows *rows);
/* A history's `first` is filled in too. */
void frames_send_segment(struct part *part, Flotilla__V1__Segment *segment);

/* Empty rows, with the part's position unless it is NULL, as it must be during a run. */
void frames_send_progress(struct source *source, struct part *part, bool caught_up);
