#include "cli/doctor/options.h"

#include "cli/commands.h"
#include "cli/program.h"
#include "common/array.h"
#include "common/families.h"
#include "common/log.h"
#include "common/parse.h"
#include "common/settings.h"
#include "common/spelling.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

enum flag {
    FLAG_LAUNCHER,
    FLAG_MPI,
    FLAG_ONLY,
    FLAG_JOBS,
    FLAG_PATIENCE,
    FLAG_TIME_LIMIT,
    FLAG_RESULTS,
    FLAG_COUNT
};

enum {
    LARGEST_NUMBER = 86400
};

static const struct {
    const char *name;
    const char *value;
    const char *help;
} flags[FLAG_COUNT] = {
    {"--launcher", "COMMAND",
     "Starts a job of 2 to 8 ranks, with the options that you use (default: mpiexec -n 2)."},
    {"--mpi", "mpich|openmpi", "Which MPI's probe to run (default: found from the launcher)."},
    {"--only", "FAMILIES",
     "Try only these, as in point-to-point,io, and keep what is saved of the rest."},
    {"--jobs", "N", "How many jobs run side by side (default: by the cores, up to 8)."},
    {"--patience", "SECONDS", "A call that takes longer hangs (default: 10)."},
    {"--time-limit", "SECONDS", "What is not tried by then stays untried (default: 110)."},
    {"--doctor-results", "DIR", "Where the result is saved, as for run."},
};

void print_doctor_flags(void)
{
    puts("\nFlags of doctor:");
    for (size_t i = 0; i < FLAG_COUNT; i++) {
        printf("  %s %s\n      %s\n", flags[i].name, flags[i].value, flags[i].help);
    }
}

static bool names_a_rank_count(const char *command)
{
    static const char *const names[] = {
        "-n", "-np", "--n", "--np", "--ntasks", "-N", "--nodes", "--ntasks-per-node", "--nrs"};
    for (const char *word = command; *word != '\0'; word += strcspn(word, " \t")) {
        word += strspn(word, " \t");
        for (size_t i = 0; i < COUNT_OF(names); i++) {
            size_t length = strlen(names[i]);
            if (strncmp(word, names[i], length) == 0 &&
                (strchr(" \t=", word[length]) != NULL || isdigit((unsigned char)word[length]))) {
                return true;
            }
        }
    }
    return false;
}

static bool take_launcher(const char *command, struct doctor_options *options)
{
    int length = snprintf(options->launcher, sizeof options->launcher, "%s%s", command,
                          names_a_rank_count(command) ? "" : " -n 2");
    return command[strspn(command, " \t")] != '\0' && (size_t)length < sizeof options->launcher;
}

static bool take_count(const char *text, uint64_t *count)
{
    return parse_number(text, count) && *count > 0 && *count <= LARGEST_NUMBER;
}

static bool take_value(enum flag flag, const char *value, struct doctor_options *options)
{
    switch (flag) {
    case FLAG_LAUNCHER:
        return take_launcher(value, options);
    case FLAG_MPI:
        options->mpi = value;
        return parse_word(value, mpi_family_names, FAMILY_UNKNOWN, &(unsigned){0});
    case FLAG_ONLY:
        return parse_words(value, family_names, FAMILY_OTHER, &options->families);
    case FLAG_JOBS:
        return take_count(value, &options->jobs);
    case FLAG_PATIENCE:
        return take_count(value, &options->patience);
    case FLAG_TIME_LIMIT:
        return take_count(value, &options->time_limit);
    default:
        settings.doctor_results = value;
        options->has_own_folder = true;
        return value[0] != '\0';
    }
}

static void refuse_value(enum flag flag, const char *value)
{
    struct staged_families probed = {{0}};
    staged_add(&probed, FAMILY_BIT(OTHER));
    bool is_count = flag == FLAG_JOBS || flag == FLAG_PATIENCE || flag == FLAG_TIME_LIMIT;
    log_error("%s cannot be '%.200s'; give %s%s", flags[flag].name, value,
              flag == FLAG_ONLY ? "a list with commas of "
              : is_count        ? "a whole number from 1 to 86400"
                                : flags[flag].value,
              flag == FLAG_ONLY ? unstaged_text(&probed).text : "");
}

/* FLAG_COUNT after one line with the cause. */
static enum flag find_flag(const char *word)
{
    struct spelling spelling = {.typed = word, .typed_length = strcspn(word, "=")};
    for (enum flag flag = 0; flag < FLAG_COUNT; flag++) {
        if (strlen(flags[flag].name) == spelling.typed_length &&
            strncmp(word, flags[flag].name, spelling.typed_length) == 0) {
            return flag;
        }
        spelling_consider(&spelling, flags[flag].name);
    }
    if (strncmp(word, "--", 2) != 0) {
        log_error("doctor cannot use '%s'; give a launcher in quotes, as in --launcher 'srun -n 2'",
                  word);
    } else {
        log_error("doctor has no flag %.*s; did you mean %s? See mpiferry doctor --help",
                  (int)spelling.typed_length, word, spelling.nearest);
    }
    return FLAG_COUNT;
}

bool doctor_options_parse(char **words, struct doctor_options *options)
{
    *options = (struct doctor_options){
        .launcher = "mpiexec -n 2", .families = PROBED_FAMILIES, .patience = 10, .time_limit = 110};
    while (*words != NULL) {
        const char *equals = strchr(*words, '=');
        enum flag flag = find_flag(*words++);
        if (flag == FLAG_COUNT) {
            return false;
        }
        if (equals == NULL && (*words == NULL || strncmp(*words, "--", 2) == 0)) {
            log_error("%s needs a value: %s", flags[flag].name, flags[flag].value);
            return false;
        }
        const char *value = equals != NULL ? equals + 1 : *words++;
        if (!take_value(flag, value, options)) {
            refuse_value(flag, value);
            return false;
        }
    }
    return true;
}
