#include "cli/command_line.h"

#include "cli/options.h"
#include "common/log.h"
#include "common/parse.h"
#include "common/spelling.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

static void refuse_stray_word(const struct command *command, const char *word)
{
    if (command->stray_word_advice != NULL) {
        log_error("%s cannot use '%s'; %s", command->name, word, command->stray_word_advice);
    } else if (command->operands == OPERANDS_NONE) {
        log_error("%s takes no arguments, but got '%s'", command->name, word);
    } else {
        log_error("%s takes one %s%s, but also got '%s'", command->name, command->operand_noun,
                  command->operands == OPERANDS_TWO_FOLDERS ? " of each of two runs" : "", word);
    }
}

static bool is_named(const char *word, size_t length, const char *name)
{
    return name != NULL && strlen(name) == length && strncmp(word, name, length) == 0;
}

/* Null after one line with the cause. */
static const struct flag *find_flag(const struct command *command, const char *word, size_t length)
{
    struct spelling spelling = {.typed = word, .typed_length = length};
    size_t cursor = 0;
    for (const struct flag *flag; (flag = command_next_flag(command, &cursor)) != NULL;) {
        if (is_named(word, length, flag->name) || is_named(word, length, flag->short_name)) {
            return flag;
        }
        /* The message names --help in any case. */
        if (flag->value != &options.help) {
            spelling_consider(&spelling, flag->name);
        }
    }
    if (command->stray_word_advice != NULL && word[1] != '-') {
        refuse_stray_word(command, word);
    } else if (spelling.nearest == NULL) {
        log_error("%s has no flag %.*s; see mpiferry %s --help", command->name, (int)length, word,
                  command->name);
    } else {
        log_error("%s has no flag %.*s; did you mean %s? See mpiferry %s --help", command->name,
                  (int)length, word, spelling.nearest, command->name);
    }
    return NULL;
}

/* The last word is an operand, even if it is the program `true` or `yes`. */
static bool switch_follows(char **rest)
{
    return rest[0] != NULL && rest[1] != NULL && parse_switch(rest[0], &(bool){false});
}

/* `after_name` is the rest of the flag's word. Null after one line with the cause. */
static const char *take_value(const struct flag *flag, const char *after_name, char ***rest)
{
    if (*after_name == '=' && flag->type == VALUE_NONE) {
        log_error("%s takes no value, but got '%s'", flag->name, after_name + 1);
        return NULL;
    }
    if (*after_name == '=') {
        return after_name + 1;
    }
    if (flag->type == VALUE_NONE || (flag->stands_alone && !switch_follows(*rest))) {
        return "on";
    }
    if (**rest == NULL || strncmp(**rest, "--", 2) == 0) {
        log_error("%s needs a value: %s", flag->name, flag_placeholder(flag).text);
        return NULL;
    }
    return *(*rest)++;
}

static bool take_flag(const struct command *command, const char *word, char ***rest)
{
    size_t length = strcspn(word, "=");
    const struct flag *flag = find_flag(command, word, length);
    const char *value = flag != NULL ? take_value(flag, word + length, rest) : NULL;
    if (value == NULL || !flag_assign(flag, flag->name, value)) {
        return false;
    }
    if (flag->variable != NULL && setenv(flag->variable, value, 1) != 0) {
        log_error("cannot set %s: %s", flag->variable, strerror(errno));
        return false;
    }
    return true;
}

static size_t operands_needed(const struct command *command)
{
    return command->operands == OPERANDS_TWO_FOLDERS ? 2 : command->operands != OPERANDS_NONE;
}

bool command_line_read(const struct command *command, char **words)
{
    size_t count = 0;
    bool takes_flags = true;
    for (char **rest = words; *rest != NULL && !options.help;) {
        char *word = *rest++;
        if (takes_flags && strcmp(word, "--") == 0) {
            takes_flags = false;
        } else if (takes_flags && word[0] == '-' && word[1] != '\0') {
            if (!take_flag(command, word, &rest)) {
                return false;
            }
        } else if (command->operands == OPERANDS_PROGRAM) {
            words[count++] = word;
            takes_flags = false;
        } else if (count < operands_needed(command)) {
            words[count++] = word;
        } else {
            refuse_stray_word(command, word);
            return false;
        }
    }
    words[count] = NULL;
    for (size_t i = 0; !options.help && i < operands_needed(command); i++) {
        if (i == count || *words[i] == '\0') {
            log_error("no %s%s was given; say: mpiferry %s %s", i > 0 ? "second " : "",
                      command->operand_noun, command->name, command_arguments(command));
            return false;
        }
    }
    return true;
}
