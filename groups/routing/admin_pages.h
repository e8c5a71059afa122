/* What the paged Admin methods share. A token is the name or id of the last item on the page
 * before, or where the last shard ended. Where a token is refused, so is the call. */
#pragma once

#include "groups/routing/route_call.h"

size_t page_limit_items(uint32_t page_size);

/* Counts the item into `*used_bytes`. */
bool page_has_room(const ProtobufCMessage *item, size_t *used_bytes);

/* Returns false. */
bool page_refuse_token(struct route_call *call);

bool page_check_name_token(struct route_call *call, const char *token);

/* An empty token is zero. */
bool page_read_id_token(struct route_call *call, const char *token, uint64_t *id);
char *page_make_id_token(struct route_call *call, uint64_t id);

/* Of a sort key in hex. The key is in the call's arena. */
bool page_read_key_token(struct route_call *call, const char *token, struct slice *key);

/* The same, but it refuses no call. */
bool page_decode_hex(const char *token, struct arena *arena, struct slice *key);
