/* What makes a selection well-formed, whatever exists. docs/feed.md lists the bounds. */
#pragma once

#include "flotilla/v1/feed.pb-c.h"
#include "groups/routing/feed/selection.h"

#define SELECTION_TARGET(name) FLOTILLA__V1__SELECTION__TARGET_##name
#define SELECTION_START(name) FLOTILLA__V1__SELECTION__START_##name

/* Fills `start`, whose bookmarks are in `arena` and borrow from the selection. */
bool selection_check(const Flotilla__V1__Selection *asked, struct start *start, struct arena *arena,
                     struct status *status);
