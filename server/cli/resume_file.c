/* Encodes a resume point. */
#include "server/cli/resume_file.h"

#include "base/reader.h"
#include "server/cli/bookmark.h"

static const struct bookmark_kind kind = {"flotilla-import", "1", "resume file", "import"};

bool resume_file_read(struct cli *cli, const char **path, struct resume_point *point)
{
    struct slice content;
    if (!bookmark_read(cli, &kind, path, &content)) {
        return false;
    }
    if (content.data == NULL) {
        return true;
    }
    struct reader reader = reader_make(content);
    point->import_id = reader_take_u64(&reader);
    point->target = reader_take_u64(&reader);
    point->done_count = reader_take_u64(&reader);
    point->sent.count = reader_take_u64(&reader);
    point->sent.hash = reader_take_u64(&reader);
    point->whole.count = reader_take_u64(&reader);
    point->whole.hash = reader_take_u64(&reader);
    return (!reader.failed && reader.rest.size == 0 && point->done_count < point->sent.count) ||
           bookmark_refuse_damaged(cli, &kind, *path);
}

bool resume_file_write(struct cli *cli, const char *path, const struct resume_point *point)
{
    struct buffer content = {0};
    buffer_append_u64(&content, point->import_id);
    buffer_append_u64(&content, point->target);
    buffer_append_u64(&content, point->done_count);
    buffer_append_u64(&content, point->sent.count);
    buffer_append_u64(&content, point->sent.hash);
    buffer_append_u64(&content, point->whole.count);
    buffer_append_u64(&content, point->whole.hash);
    bool ok = bookmark_write(cli, &kind, path, buffer_slice(&content));
    buffer_free(&content);
    return ok;
}
