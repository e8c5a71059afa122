/* Counts the situations in which other systems' watches have failed. The views judge them. */
#pragma once

#include "tests/sim/checks/source_view.h"

/* Each follows the view's own call. The subscriber has read without a pause since that time. */
void feed_situations_note_begin(struct source_view *view);
void feed_situations_note_batch(struct source_view *view, const struct feed_batch *batch,
                                const struct sim_node *node, uint64_t reading_since_us);
void feed_situations_note_compacted(const struct source_view *view, uint64_t reading_since_us);
