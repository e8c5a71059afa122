/* `completion`. Each script only asks the binary, so it never falls behind the commands. The answer
 * is a line with `words`, `files` or `directories`, and then a line for each word. */
#include "base/macros.h"
#include "server/cli/commands.h"
#include "server/cli/suggestions.h"

struct shell {
    const char *name;
    const char *help_separator; /* NULL if it shows no help. */
    const char *script;
};

static const struct shell shells[] = {
    {"bash", NULL,
     "# Completion of flotilla for bash.\n"
     "_flotilla() {\n"
     "    local line=${COMP_LINE:0:COMP_POINT} words answer\n"
     "    # COMP_WORDS is also cut at = and :, which flags and addresses hold.\n"
     "    # shellcheck disable=SC2162\n"
     "    IFS=$' \\t' read -a words <<<\"$line\"\n"
     "    [[ $line == *[^\\\\][[:blank:]] ]] && words+=('')\n"
     "    mapfile -t answer < <(\"${1/#\\~/$HOME}\" completion bash -- \"${words[@]:1}\" "
     "2>/dev/null)\n"
     "    COMPREPLY=(\"${answer[@]:1}\")\n"
     "    COMPREPLY=(\"${COMPREPLY[@]#\"${words[-1]%\"$2\"}\"}\")\n"
     "    case ${answer[0]-} in\n"
     "    files) compopt -o default ;;\n"
     "    directories) compopt -o dirnames ;;\n"
     "    esac\n"
     "}\n"
     "complete -F _flotilla flotilla\n"},
    {"zsh", ":",
     "#compdef flotilla\n"
     "_flotilla() {\n"
     "    local -a answer choices\n"
     "    answer=(${(f)\"$(${(Q)~words[1]} completion zsh -- \"${(@Q)words[2,CURRENT-1]}\" "
     "\"$PREFIX\" \\\n"
     "        2>/dev/null)\"})\n"
     "    choices=(${answer[2,-1]})\n"
     "    case $answer[1] in\n"
     "    files) compset -P '--*='; _files ;;\n"
     "    directories) compset -P '--*='; _files -/ ;;\n"
     "    *) _describe flotilla choices ;;\n"
     "    esac\n"
     "}\n"
     "if [[ $funcstack[1] == _flotilla ]]; then _flotilla; else compdef _flotilla flotilla; fi\n"},
    {"fish", "\t",
     "# Completion of flotilla for fish.\n"
     "function __flotilla_complete\n"
     "    set -l words (commandline -opc)\n"
     "    set -l typed (commandline -ct)\n"
     "    set -l program (string replace -r '^~' $HOME -- $words[1])\n"
     "    set -l answer ($program completion fish -- $words[2..] \"$typed\" 2>/dev/null)\n"
     "    set -l flag (string match -r -- '^--[^=]*=' \"$typed\")\n"
     "    set -l path (string replace -r -- '^--[^=]*=' '' \"$typed\")\n"
     "    switch \"$answer[1]\"\n"
     "        case files\n"
     "            string join \\n -- \"$flag\"(__fish_complete_path \"$path\")\n"
     "        case directories\n"
     "            string join \\n -- \"$flag\"(__fish_complete_directories \"$path\")\n"
     "        case words\n"
     "            string join \\n -- $answer[2..]\n"
     "    end\n"
     "end\n"
     "complete -c flotilla -f -a '(__flotilla_complete)'\n"},
};

static void print_suggestions(struct cli *cli, const struct shell *shell)
{
    static const char *const kinds[] = {[SUGGEST_WORDS] = "words",
                                        [SUGGEST_FILES] = "files",
                                        [SUGGEST_DIRECTORIES] = "directories"};
    struct suggestions found = suggestions_find(cli->words + 1, cli->word_count - 1, &cli->arena);
    puts(kinds[found.kind]);
    VECTOR_FOREACH (suggestion, &found.words) {
        if (shell->help_separator != NULL && suggestion->help[0] != '\0') {
            printf("%s%s%s\n", suggestion->word, shell->help_separator, suggestion->help);
        } else {
            puts(suggestion->word);
        }
    }
    VECTOR_FREE(&found.words);
}

static bool run_completion(struct cli *cli, const void *options)
{
    (void)options;
    for (const struct shell *shell = shells; shell < shells + COUNT_OF(shells); shell++) {
        if (strcmp(cli->words[0], shell->name) != 0) {
            continue;
        }
        if (cli->word_count > 1) {
            print_suggestions(cli, shell);
        } else {
            (void)fputs(shell->script, stdout);
        }
        return true;
    }
    return CLI_FAIL_USAGE(cli, "the shell must be bash, zsh or fish, not '%s'", cli->words[0]);
}

const struct command completion_command = {
    .name = "completion",
    .arguments = "bash|zsh|fish [WORD...]",
    .summary = "Print a script that completes commands in a shell",
    .details = "The script calls this command with the words typed so far, and gets what may\n"
               "stand in place of the last. No cluster is called.",
    .examples = "source <(flotilla completion bash)\n"
                "flotilla completion zsh > \"${fpath[1]}/_flotilla\"\n"
                "flotilla completion fish > ~/.config/fish/completions/flotilla.fish",
    .run = run_completion,
};
