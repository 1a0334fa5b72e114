/* Prints the part of the man page that its argument names, from the table of commands. */
#include "cli/help.h"
#include "common/settings_table.h"

#include <stdio.h>
#include <string.h>

/* `before` and `after` are in roff already. What stands between backquotes becomes bold. */
static void print_roff(const char *before, const char *text, const char *after)
{
    static const char special[] = "\\-'~";
    static const char *const escapes[] = {"\\e", "\\-", "\\(aq", "\\(ti"};
    printf("%s%s", before, text[0] == '.' ? "\\&" : "");
    for (bool is_bold = false; *text != '\0'; text++) {
        const char *found = strchr(special, *text);
        if (found != NULL) {
            fputs(escapes[found - special], stdout);
        } else if (*text == '`') {
            is_bold = !is_bold;
            fputs(is_bold ? "\\fB" : "\\fR", stdout);
        } else {
            putchar(*text);
        }
    }
    fputs(after, stdout);
}

static void print_synopsis(void)
{
    for (size_t i = 0; i < command_count; i++) {
        print_roff("\\fBmpiferry ", commands[i].name, "\\fR");
        print_roff(" ", command_arguments(&commands[i]), "\n.br\n");
    }
}

static void print_flag(const struct flag *flag)
{
    puts(".TP");
    if (flag->short_name != NULL) {
        print_roff("\\fB", flag->short_name, "\\fR, ");
    }
    print_roff("\\fB", flag->name, "\\fR");
    if (flag->stands_alone) {
        print_roff("[=\\fI", flag_placeholder(flag).text, "\\fR]");
    } else if (flag->type != VALUE_NONE) {
        print_roff(" \\fI", flag_placeholder(flag).text, "\\fR");
    }
    print_roff("\n", flag->help, "\n");
    if (help_must_list_words(flag)) {
        print_roff("Give ", flag_allowed_values(flag).text, ".\n");
    }
    if (flag->default_text != NULL) {
        print_roff("Default: ", flag->default_text, ".\n");
    }
}

static void print_commands(void)
{
    for (size_t i = 0; i < command_count; i++) {
        print_roff(".SS ", commands[i].name, "\n");
        print_roff("", commands[i].help, "\n");
        size_t cursor = 0;
        for (const struct flag *flag; (flag = command_next_flag(&commands[i], &cursor)) != NULL;) {
            print_flag(flag);
        }
    }
}

static void print_variables(void)
{
    for (size_t i = 0; i < settings_count; i++) {
        print_roff(".TP\n\\fB", settings_table[i].variable, "\\fR\n");
        print_roff("\\fB", settings_table[i].name, "\\fR\n");
    }
}

int main(int argc, char **argv)
{
    const char *part = argv[argc - 1];
    if (strcmp(part, "@SYNOPSIS@") == 0) {
        print_synopsis();
    } else if (strcmp(part, "@COMMANDS@") == 0) {
        print_commands();
    } else {
        print_variables();
    }
    return fflush(stdout) != 0;
}
