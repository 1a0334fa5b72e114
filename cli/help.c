#include "cli/help.h"

#include <stdio.h>
#include <string.h>

#define TEXT_WIDTH 94

static void print_indented(const char *text)
{
    while (*text != '\0') {
        size_t length = strlen(text);
        const char *blank = length > TEXT_WIDTH ? memrchr(text, ' ', TEXT_WIDTH + 1) : NULL;
        length = blank != NULL ? (size_t)(blank - text) : length;
        printf("      %.*s\n", (int)length, text);
        text += length + (blank != NULL);
    }
}

static void print_usage(const struct command *command)
{
    printf("  mpiferry %s %s\n", command->name, command_arguments(command));
    print_indented(command->help);
}

bool help_must_list_words(const struct flag *flag)
{
    return flag->word_count > 0 && flag->type != VALUE_CHOICE;
}

void help_print_flag(const struct flag *flag)
{
    if (flag->short_name != NULL) {
        printf("%s, ", flag->short_name);
    }
    fputs(flag->name, stdout);
    if (flag->type != VALUE_NONE) {
        printf(flag->stands_alone ? "[=%s]" : " %s", flag_placeholder(flag).text);
    }
    if (flag->default_text != NULL) {
        printf(" (default: %s)", flag->default_text);
    }
    putchar('\n');
    print_indented(flag->help);
    if (help_must_list_words(flag)) {
        char sentence[sizeof(struct flag_text) + 8];
        snprintf(sentence, sizeof sentence, "Give %s.", flag_allowed_values(flag).text);
        print_indented(sentence);
    }
}

void help_print_command(const struct command *command)
{
    puts("Usage:");
    print_usage(command);
    puts("\nFlags:");
    size_t cursor = 0;
    for (const struct flag *flag; (flag = command_next_flag(command, &cursor)) != NULL;) {
        fputs("  ", stdout);
        help_print_flag(flag);
    }
}

void help_print_overview(void)
{
    puts("mpiferry carries GPU buffers for any MPI, and traces the program to OTF2.\n\nUsage:");
    for (size_t i = 0; i < command_count; i++) {
        print_usage(&commands[i]);
    }
    puts("  mpiferry --help | --version\n\n`mpiferry COMMAND --help` lists a command's flags.");
}
