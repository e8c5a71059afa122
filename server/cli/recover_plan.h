/* A recovery's plan, as the command line fetches and shows it. */
#pragma once

#include "flotilla/v1/recovery.pb-c.h"
#include "server/cli/command.h"

#define RECOVERY_ACTION(name) FLOTILLA__V1__RECOVERY_ACTION__RECOVERY_ACTION_##name

typedef Flotilla__V1__GroupRecovery GroupRecovery;
typedef Flotilla__V1__KeyspaceRecovery KeyspaceRecovery;
typedef Flotilla__V1__PlanRecoveryResponse RecoverPlan;

/* All pages as one, in cli->arena, or NULL. The lists are `A,B,...`; two NULLs mean everything. */
RecoverPlan *recover_plan_fetch(struct cli *cli, const char *groups, const char *keyspaces);

void recover_plan_print(struct cli *cli, const RecoverPlan *plan, FILE *out);

/* Prints nothing if they have no gap. */
void recover_plan_print_gaps(struct cli *cli, const char *title, KeyspaceRecovery *const *keyspaces,
                             size_t count, FILE *out);
