/* libFuzzer's entry points. FUZZ_TARGET names the target; with FUZZ_SEEDS set to a directory, the
 * program writes that target's seeds there instead of fuzzing. */
#include <stdio.h>

#include "base/alloc.h"
#include "base/logging.h"
#include "tests/fuzz/fuzz.h"

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t max_size);

static const struct fuzz_target *const targets[] = {
    &grpc_connection_target, &grpc_messages_target,   &api_calls_target,     &peer_frames_target,
    &stored_log_target,      &snapshot_target,        &run_target,           &token_target,
    &stamp_target,           &witness_target,         &configuration_target, &feed_frames_target,
    &feed_cursor_target,     &backup_file_target,     &backup_blocks_target, &pairs_target,
    &http_requests_target,   &json_connection_target,
};

static const struct fuzz_target *target;

void fuzz_write_file(const char *path, struct slice bytes)
{
    FILE *file = fopen(path, "wb");
    ASSERT(file != NULL);
    ASSERT(bytes.size == 0 || fwrite(bytes.data, bytes.size, 1, file) == 1);
    ASSERT(fclose(file) == 0);
}

void fuzz_add_seed(struct slice bytes)
{
    static unsigned count;
    char *path = alloc_format("%s/seed-%03u", getenv("FUZZ_SEEDS"), count++);
    fuzz_write_file(path, bytes);
    free(path);
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    (void)argc;
    (void)argv;
    const char *name = getenv("FUZZ_TARGET");
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        if (name != NULL && strcmp(name, targets[i]->name) == 0) {
            target = targets[i];
        }
    }
    if (target == NULL) {
        fputs("Set FUZZ_TARGET to one of:\n", stderr);
        for (size_t i = 0; i < COUNT_OF(targets); i++) {
            puts(targets[i]->name);
        }
        exit(64);
    }
    logging_set_level(LOGGING_ERROR);
    if (getenv("FUZZ_SEEDS") != NULL) {
        target->make_seeds();
        exit(0);
    }
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    target->run(slice_make(data, size));
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t max_size, unsigned seed)
{
    if (!target->takes_protobuf || seed % 16 == 0) {
        return LLVMFuzzerMutate(data, size, max_size);
    }
    struct buffer mutated = {0};
    fuzz_mutate_fields(slice_make(data, size), seed, &mutated);
    size = MIN(mutated.size, max_size);
    slice_copy_to(slice_make(mutated.data, size), data);
    buffer_free(&mutated);
    return size;
}
