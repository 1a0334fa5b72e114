/* Prints what follows from the findings. */
#include "cli/doctor/examination.h"
#include "cli/options.h"
#include "common/settings.h"
#include "common/shell_word.h"

#include <stdio.h>
#include <string.h>

struct score {
    int working; /* rows with GPU memory */
    int failing;
    int open;
    bool reaches_device; /* some cell worked on memory that the CPU cannot touch */
};

static struct score score_of(const struct diagnosis *diagnosis)
{
    struct score score = {0};
    for (int family = 0; family < FAMILY_OTHER; family++) {
        for (int memory = PROBED_DEVICE; memory < PROBED_MEMORY_COUNT; memory++) {
            enum finding finding = diagnosis_row(diagnosis, family, memory);
            score.working += finding == FINDING_WORKS;
            score.failing += finding > FINDING_WORKS;
            score.open += finding == FINDING_UNTRIED;
        }
        score.reaches_device |= diagnosis->findings[family][PROBED_DEVICE][0] == FINDING_WORKS;
    }
    return score;
}

static const char *worth_of_claim(bool claims, struct score score)
{
    if (score.working + score.failing == 0) {
        return "That was not put to the test.";
    }
    if (!score.reaches_device && score.open > 0) {
        return claims ? "That is false for what was tried: none of it worked on device memory."
                      : "Indeed, nothing that was tried worked on device memory.";
    }
    if (!score.reaches_device) {
        return claims ? "That is false: no family worked on device memory."
                      : "Indeed, no family worked on device memory.";
    }
    if (score.failing > 0) {
        return claims ? "That is only partly true." : "Yet some calls work on device memory.";
    }
    if (score.open > 0) {
        return claims ? "That is true as far as it was tried." : "Yet all that was tried works.";
    }
    return claims ? "That is true." : "Yet it is.";
}

static void print_staging(const struct staged_families *staged)
{
    struct families_text left = unstaged_text(staged);
    if (left.text[0] == '\0') {
        puts("stages every call with a GPU buffer.");
    } else {
        printf("leaves these to the MPI, and stages the rest:\n  %s\n", left.text);
    }
}

void print_advice(const struct examination *examination, const char *saved)
{
    const char *claim = examination->facts[FACT_CLAIM];
    bool claims = strcmp(claim, "yes") == 0;
    bool has_gpu = examination_has_gpu(examination);
    printf("\nThe MPI %s. %s\n",
           claims                     ? "says that it is CUDA-aware"
           : strcmp(claim, "no") == 0 ? "says that it is not CUDA-aware"
                                      : "does not say whether it is CUDA-aware",
           worth_of_claim(claims, score_of(&examination->diagnosis)));
    struct staged_families staged = diagnosis_verdict(&examination->diagnosis);
    if (saved != NULL) {
        printf("The result is saved in %s\nWith it, --stage auto ", saved);
        print_staging(&staged);
    } else if (!has_gpu) {
        staged = (struct staged_families){{0}};
        staged_add(&staged, ALL_FAMILIES & ~(claims ? TRUSTED_FAMILIES : 0));
        printf("Nothing is saved: run doctor again where there is a GPU.\nWith no result, --stage "
               "auto ");
        print_staging(&staged);
    }
    printf("\nRun your program with the same launcher options and variables:\n  %s mpiferry run",
           options.launcher);
    if (options.mpi != FAMILY_UNKNOWN) {
        printf(" --mpi %s", mpi_family_names[options.mpi]);
    }
    if (saved != NULL && settings.doctor_results != NULL) {
        printf(" --doctor-results ");
        print_shell_word(stdout, settings.doctor_results);
    } else if (saved == NULL && has_gpu) {
        struct stage_choice choice = {STAGE_ALWAYS, 0, ALL_FAMILIES & ~staged_for_any(&staged)};
        printf(" --stage %s", stage_choice_text(&choice).text);
    }
    puts(" ./app");
}
