/* What the operator has to show that a plan's lost voters are fenced. */
#pragma once

#include "server/cli/fence_file.h"
#include "server/cli/recover_plan.h"

struct fencing {
    const Flotilla__V1__ListWitnessesResponse *witnesses;
    char **fenced_labels; /* The operator's word. */
    size_t fenced_count;
    fence_line_list receipts; /* In order of group and node. Free it whatever happens. */
};

/* Both lists are `A,B,...`, or NULL. Reads the files, and asks the cluster for its witnesses. */
bool fencing_load(struct cli *cli, const char *fenced, const char *receipt_paths,
                  struct fencing *fencing);

/* In cli->arena. NULL if an attestation is missing; the cluster judges those that are there. */
Flotilla__V1__Succession *fencing_attest(struct cli *cli, const struct fencing *fencing,
                                         const RecoverPlan *plan, const GroupRecovery *group);

/* Writes what the witnesses are to sign. */
bool fencing_write_request(struct cli *cli, const RecoverPlan *plan, const char *path);
