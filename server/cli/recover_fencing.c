/* Finds the attestations of a whole plan before any of it is carried out. */
#include "server/cli/recover_fencing.h"

#include <errno.h>

#include "base/message.h"
#include "server/text/text.h"

static int compare_voters(const struct fence_claim *a, const struct fence_claim *b)
{
    return a->group_id != b->group_id ? (a->group_id > b->group_id) - (a->group_id < b->group_id)
                                      : (a->node_id > b->node_id) - (a->node_id < b->node_id);
}

static int compare_lines(const void *a, const void *b)
{
    return compare_voters(&((const struct fence_line *)a)->claim,
                          &((const struct fence_line *)b)->claim);
}

bool fencing_load(struct cli *cli, const char *fenced, const char *receipt_paths,
                  struct fencing *fencing)
{
    static const struct method method = {"/flotilla.v1.Witnesses/ListWitnesses",
                                         &flotilla__v1__list_witnesses_response__descriptor,
                                         .effect = CALL_READS};
    fencing->fenced_count = cli_split_list(cli, fenced, &fencing->fenced_labels);
    char **paths = NULL;
    size_t path_count = cli_split_list(cli, receipt_paths, &paths);
    for (size_t i = 0; i < path_count; i++) {
        if (!fence_file_read(cli, paths[i], FENCE_RECEIPTS, &fencing->receipts)) {
            return false;
        }
    }
    if (fencing->receipts.count > 0) {
        qsort(fencing->receipts.items, fencing->receipts.count, sizeof(struct fence_line),
              compare_lines);
    }
    Flotilla__V1__ListWitnessesRequest request = FLOTILLA__V1__LIST_WITNESSES_REQUEST__INIT;
    fencing->witnesses = cli_call(cli, &method, &request.base);
    return fencing->witnesses != NULL;
}

static struct fence_claim make_claim(const RecoverPlan *plan, const GroupRecovery *group,
                                     const Flotilla__V1__LostVoter *lost)
{
    return (struct fence_claim){.group_id = group->group_id,
                                .from = {plan->cluster_id, group->epoch},
                                .to = {plan->cluster_id, group->new_epoch},
                                .node_id = lost->node_id,
                                .node_name = lost->node};
}

static size_t find_first_line(const fence_line_list *lines, const struct fence_claim *claim)
{
    size_t low = 0;
    for (size_t high = lines->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (compare_voters(&lines->items[middle].claim, claim) < 0) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static Flotilla__V1__Receipt *find_receipt(struct cli *cli, const fence_line_list *lines,
                                           const Flotilla__V1__Witness *witness,
                                           const struct fence_claim *claim, const char *group)
{
    bool has_outdated = false;
    for (size_t i = find_first_line(lines, claim);
         i < lines->count && compare_voters(&lines->items[i].claim, claim) == 0; i++) {
        const struct fence_line *line = &lines->items[i];
        if (!slice_equal(line->public_key, slice_from_field(witness->public_key))) {
            continue;
        }
        if (lineage_equal(line->claim.from, claim->from) &&
            lineage_equal(line->claim.to, claim->to)) {
            Flotilla__V1__Receipt *receipt =
                message_create(&flotilla__v1__receipt__descriptor, &cli->arena);
            receipt->public_key = witness->public_key;
            receipt->signature = slice_to_field(line->signature);
            return receipt;
        }
        has_outdated = true;
    }
    failure_set(&cli->failure, "PRECONDITION_FAILED",
                "%s of witness '%s' for node '%s' in group '%s'; write a --request, have it signed "
                "with `flotilla fence sign`, and give the --receipts",
                has_outdated ? "the plan has changed since the receipt" : "there is no receipt",
                witness->name, fence_label_node(claim->node_name, claim->node_id, &cli->arena),
                group);
    return NULL;
}

static Flotilla__V1__Attestation *attest_voter(struct cli *cli, const struct fencing *fencing,
                                               const struct fence_claim *claim, const char *group)
{
    Flotilla__V1__Attestation *attestation =
        message_create(&flotilla__v1__attestation__descriptor, &cli->arena);
    attestation->node_id = claim->node_id;
    size_t count = fencing->witnesses->n_witnesses;
    const char *label = fence_label_node(claim->node_name, claim->node_id, &cli->arena);
    attestation->operator_word =
        fence_is_label_listed(fencing->fenced_labels, fencing->fenced_count, label);
    if (count == 0 && !attestation->operator_word) {
        failure_set(
            &cli->failure, "PRECONDITION_FAILED",
            "node '%s' is a lost voter of group '%s'; make sure that it is stopped, powered "
            "off or cut off, and name it in --fenced",
            label, group);
        return NULL;
    }
    attestation->receipts = ARENA_ARRAY(&cli->arena, Flotilla__V1__Receipt *, count);
    attestation->n_receipts = count;
    for (size_t i = 0; i < count; i++) {
        attestation->receipts[i] =
            find_receipt(cli, &fencing->receipts, fencing->witnesses->witnesses[i], claim, group);
        if (attestation->receipts[i] == NULL) {
            return NULL;
        }
    }
    return attestation;
}

static size_t count_claims(const GroupRecovery *group)
{
    return group->action != RECOVERY_ACTION(RESUME) ? group->n_lost_voters : 0;
}

Flotilla__V1__Succession *fencing_attest(struct cli *cli, const struct fencing *fencing,
                                         const RecoverPlan *plan, const GroupRecovery *group)
{
    Flotilla__V1__Succession *succession =
        message_create(&flotilla__v1__succession__descriptor, &cli->arena);
    succession->group_id = group->group_id;
    succession->epoch = group->epoch;
    succession->new_epoch = group->new_epoch;
    succession->n_attestations = count_claims(group);
    succession->attestations =
        ARENA_ARRAY(&cli->arena, Flotilla__V1__Attestation *, succession->n_attestations);
    for (size_t i = 0; i < succession->n_attestations; i++) {
        struct fence_claim claim = make_claim(plan, group, group->lost_voters[i]);
        succession->attestations[i] = attest_voter(cli, fencing, &claim, group->group);
        if (succession->attestations[i] == NULL) {
            return NULL;
        }
    }
    return succession;
}

bool fencing_write_request(struct cli *cli, const RecoverPlan *plan, const char *path)
{
    FILE *file = fopen(path, "we");
    if (file == NULL) {
        return failure_set(&cli->failure, "IO_ERROR", "cannot make %s: %s", path, strerror(errno));
    }
    (void)fputs("# For `flotilla fence sign`: node, its id, group's id, old and new lineage.\n",
                file);
    for (size_t i = 0; i < plan->n_groups; i++) {
        const GroupRecovery *group = plan->groups[i];
        for (size_t j = 0; j < count_claims(group); j++) {
            struct fence_line line = {.claim = make_claim(plan, group, group->lost_voters[j])};
            fence_file_print_line(&line, file);
            (void)fprintf(file, "  # %s\n",
                          text_escape(slice_from_text(group->group), &cli->arena));
        }
    }
    bool has_failed = ferror(file);
    return (fclose(file) == 0 && !has_failed) ||
           failure_set(&cli->failure, "IO_ERROR", "cannot write %s: %s", path, strerror(errno));
}
