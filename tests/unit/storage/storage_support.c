/* Makes and removes scratch directories, and runs children. */
#include "tests/unit/storage/storage_support.h"

#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/assert.h"

enum { MAX_CHILD_SECONDS = 120, MAX_OPEN_DIRECTORIES = 8 };

int scratch_set_up(void **state)
{
    const char *parent = getenv("TMPDIR");
    *state = alloc_format("%s/flotilla-storage-XXXXXX", parent != NULL ? parent : "/tmp");
    return mkdtemp(*state) != NULL ? 0 : -1;
}

static int remove_path(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status;
    (void)type;
    (void)walk;
    return remove(path);
}

int scratch_tear_down(void **state)
{
    int outcome = nftw(*state, remove_path, MAX_OPEN_DIRECTORIES, FTW_DEPTH | FTW_PHYS);
    free(*state);
    return outcome;
}

int run_in_child(void (*act)(const char *directory), const char *directory)
{
    fflush(NULL);
    pid_t child = fork();
    ASSERT(child >= 0);
    if (child == 0) {
        alarm(MAX_CHILD_SECONDS);
        act(directory);
        _exit(0);
    }
    int status = 0;
    ASSERT(waitpid(child, &status, 0) == child);
    if (WIFSIGNALED(status)) {
        return WTERMSIG(status) == SIGKILL ? CHILD_KILLED : 128 + WTERMSIG(status);
    }
    return WEXITSTATUS(status);
}

void put_text(struct engine *engine, const char *key, const char *value)
{
    struct engine_change change = {ENGINE_PUT, ENGINE_COLUMN_MAIN, slice_from_text(key),
                                   slice_from_text(value)};
    engine->ops->write(engine, &change, 1);
}

bool holds_key(struct engine *engine, const char *key)
{
    struct buffer value = {0};
    bool found = engine->ops->get(engine, ENGINE_COLUMN_MAIN, slice_from_text(key), &value);
    buffer_free(&value);
    return found;
}

enum { LOADED_COUNT = 300, LOADED_VALUE_BYTES = 4096 };

void load_rows(struct engine *engine, char prefix, char fill)
{
    char value[LOADED_VALUE_BYTES];
    char keys[LOADED_COUNT][sizeof "p000"];
    struct engine_change puts[LOADED_COUNT];
    memset(value, fill, sizeof value);
    for (unsigned i = 0; i < LOADED_COUNT; i++) {
        snprintf(keys[i], sizeof keys[i], "%c%03u", prefix, i);
        puts[i] = (struct engine_change){ENGINE_PUT, ENGINE_COLUMN_MAIN, slice_from_text(keys[i]),
                                         slice_make(value, sizeof value)};
    }
    engine->ops->load(engine, puts, LOADED_COUNT, ENGINE_LOAD_APART);
}

bool holds_loaded_rows(struct engine *engine, char prefix, char fill)
{
    char expected[LOADED_VALUE_BYTES];
    memset(expected, fill, sizeof expected);
    char end = (char)(prefix + 1);
    struct engine_range range = {.start = slice_make(&prefix, 1), .end = slice_make(&end, 1)};
    struct engine_cursor *cursor = engine->ops->open_cursor(engine, &range);
    struct slice key;
    struct slice value;
    size_t count = 0;
    bool all_match = true;
    for (; engine->ops->next(cursor, &key, &value); count++) {
        all_match = all_match && slice_equal(value, slice_make(expected, sizeof expected));
    }
    engine->ops->close_cursor(cursor);
    return all_match && count == LOADED_COUNT;
}
