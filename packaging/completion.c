/* Prints the table of commands as the rows that completion.bash.in describes. */
#include "cli/command_table.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

static const char *kind_of(const struct flag *flag)
{
    switch (flag->type) {
    case VALUE_NONE:
        return "none";
    case VALUE_FOLDER:
        return "folder";
    case VALUE_FILE:
        return "file";
    case VALUE_LIST:
    case VALUE_STAGE:
        return "list";
    default:
        return flag->stands_alone ? "optional" : "word";
    }
}

static void print_row(const struct command *command, const struct flag *flag, const char *name)
{
    printf("    '%s %s %s", command->name, name, kind_of(flag));
    /* A placeholder's own words are those in lower case, as in auto|SIZE. */
    struct flag_text placeholder = flag_placeholder(flag);
    for (char *rest = placeholder.text; rest != NULL;) {
        const char *word = strsep(&rest, "|");
        if (islower((unsigned char)word[0])) {
            printf(" %s", word);
        }
    }
    for (size_t i = 0; flag->type != VALUE_CHOICE && i < flag->word_count; i++) {
        printf(" %s", flag->words[i]);
    }
    puts("'");
}

int main(void)
{
    static const char *const operands[] = {[OPERANDS_NONE] = "none",
                                           [OPERANDS_FOLDER] = "folder",
                                           [OPERANDS_TWO_FOLDERS] = "folder",
                                           [OPERANDS_PROGRAM] = "program"};
    for (const struct command *command = commands; command < commands + command_count; command++) {
        printf("    'mpiferry %s %s'\n", command->name, operands[command->operands]);
        size_t cursor = 0;
        for (const struct flag *flag; (flag = command_next_flag(command, &cursor)) != NULL;) {
            print_row(command, flag, flag->name);
            if (flag->short_name != NULL) {
                print_row(command, flag, flag->short_name);
            }
        }
    }
    return fflush(stdout) != 0;
}
