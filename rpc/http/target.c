/* http_parser finds the parts, and we undo their escapes. */
#include "rpc/http/target.h"

#include <http_parser.h>

#include "rpc/wire/text.h"

/* A NUL follows the result. */
static struct slice decode(struct slice text, struct arena *arena)
{
    struct buffer decoded = {0};
    rpc_text_append_percent_decoded(&decoded, text);
    buffer_append_u8(&decoded, '\0');
    struct slice kept = arena_copy(arena, buffer_slice(&decoded));
    buffer_free(&decoded);
    return slice_make(kept.data, kept.size - 1);
}

/* `query` is changed. Returns whether every name is text. */
static bool read_query(char *query, struct rpc_http_request *request)
{
    for (char *plus = strchr(query, '+'); plus != NULL; plus = strchr(plus, '+')) {
        *plus = ' ';
    }
    char *rest = NULL;
    for (char *item = strtok_r(query, "&", &rest); item != NULL;
         item = strtok_r(NULL, "&", &rest)) {
        struct slice name = decode(slice_from_text(strsep(&item, "=")), &request->arena);
        struct slice value = decode(slice_from_text(item != NULL ? item : ""), &request->arena);
        if (!rpc_text_is_valid(name)) {
            return false;
        }
        VECTOR_PUSH(&request->parameters, (struct rpc_http_pair){(const char *)name.data, value});
    }
    return true;
}

static struct slice get_part(struct slice target, const struct http_parser_url *url,
                             enum http_parser_url_fields part)
{
    return slice_make(target.data + url->field_data[part].off, url->field_data[part].len);
}

bool http_target_read(struct slice target, struct rpc_http_request *request)
{
    struct http_parser_url url;
    http_parser_url_init(&url);
    if (target.size == 0 || target.size > RPC_HTTP_MAX_HEAD_BYTES ||
        http_parser_parse_url((const char *)target.data, target.size, 0, &url) != 0) {
        return false;
    }
    struct slice path = decode(get_part(target, &url, UF_PATH), &request->arena);
    request->path = (const char *)path.data;
    struct slice query = get_part(target, &url, UF_QUERY);
    char *copy = arena_zeroed(&request->arena, query.size + 1, 1);
    slice_copy_to(query, copy);
    return rpc_text_is_valid(path) && read_query(copy, request);
}
