/* What the paged Admin methods share. A token is "p1.", which is its version, and a place: the name
 * or id of the last item on the page before, or where the last shard ended. An empty token stands
 * for an empty place. Where a token is refused, so is the call. */
#pragma once

#include "groups/routing/route_call.h"

size_t page_limit_items(uint32_t page_size);

/* Counts the item into `*used_bytes`. */
bool page_has_room(const ProtobufCMessage *item, size_t *used_bytes);

/* The place borrows from the token. */
bool page_read_token(struct route_call *call, const char *token, const char **place);
char *page_make_token(struct route_call *call, const char *place);

bool page_check_name(struct route_call *call, const char *place);
bool page_read_name_token(struct route_call *call, const char *token, const char **name);

/* An empty place is zero. */
bool page_read_id(struct route_call *call, const char *place, uint64_t *id);
bool page_read_id_token(struct route_call *call, const char *token, uint64_t *id);
char *page_make_id_token(struct route_call *call, uint64_t id);

/* Of a sort key in hex. The key is in the call's arena. */
bool page_read_key_token(struct route_call *call, const char *token, struct slice *key);

/* Likewise of bare hex, and it refuses no call. */
bool page_decode_hex(const char *hex, struct arena *arena, struct slice *key);
