/* The files that go between the operator and the witnesses: a line for each lost voter of each
 * group.
 *
 *   request:  fence-1   NODE NODE-ID GROUP-ID OLD-LINEAGE NEW-LINEAGE
 *   receipts: receipt-1 NODE NODE-ID GROUP-ID OLD-LINEAGE NEW-LINEAGE PUBLIC-KEY SIGNATURE
 *
 * Each line has its own version, so files may be joined. The text is as in script.h. */
#pragma once

#include "groups/routing/attestation.h"
#include "server/cli/command.h"

struct fence_line {
    struct fence_claim claim;
    /* Both are empty in a request. */
    struct slice public_key;
    struct slice signature;
};

typedef VECTOR(struct fence_line) fence_line_list;

enum fence_file_kind { FENCE_REQUEST, FENCE_RECEIPTS };

/* Appends the file's lines, of which there must be one. They borrow from cli->arena. */
bool fence_file_read(struct cli *cli, const char *path, enum fence_file_kind kind,
                     fence_line_list *lines);

/* Without the line's end. */
void fence_file_print_line(const struct fence_line *line, FILE *out);

/* How people name a node: by its name, or as `id:7` if the survivors never learnt that. */
char *fence_label_node(const char *name, uint64_t id, struct arena *arena);
bool fence_is_label_listed(char *const *labels, size_t count, const char *label);
