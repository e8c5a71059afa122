/* What one selection has been told of all its sources, over any number of streams. */
#pragma once

#include "tests/sim/checks/source_view.h"

struct selection_view {
    struct sim *sim;
    const Flotilla__V1__Selection *selection;
    VECTOR(struct source_view *) sources;
    bool has_ended;

    /* When it was last sent, and how far the chronicle and the catalog's sources were then. */
    uint64_t sent_us;
    uint64_t sent_serial;
    size_t sent_source_count;
    bool was_sent_before;
    /* The source of its first position, or NULL, and how many the catalog had had by then. */
    const struct known_source *first_placed;
    size_t placed_source_count;
};

/* A copy may be given another selection, which differs only in its id. */
struct selection_view selection_view_copy(const struct selection_view *view,
                                          const Flotilla__V1__Selection *selection);
void selection_view_free(struct selection_view *view);

/* It is being sent on a stream. */
void selection_view_begin(struct selection_view *view);

/* For a source's first handshake on a stream. The result lasts as long as the view. */
struct source_view *selection_view_take_source(struct selection_view *view,
                                               const Flotilla__V1__Handshake *handshake);
void selection_view_take_position(struct selection_view *view, const struct source_view *source);
void selection_view_take_refusal(struct selection_view *view, const Flotilla__V1__Error *error);
/* `error` is NULL for a source that is complete. */
void selection_view_take_end(struct selection_view *view, struct source_view *source,
                             const Flotilla__V1__Error *error);

/* At rest: what it still lacks of the source `*name`, or NULL. */
const char *selection_view_find_lack(struct selection_view *view, const char **name);
