/* The entry point of the one binary. */
#include "server/cli/dispatch.h"

int main(int argc, char **argv)
{
    return dispatch_command_line(argc, argv);
}
