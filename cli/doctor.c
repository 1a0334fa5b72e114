/* `mpiferry doctor`: finds out what an MPI can do with GPU buffers, and saves that. */
#include "cli/commands.h"
#include "cli/doctor/examination.h"
#include "cli/doctor/launch.h"
#include "cli/options.h"
#include "common/diagnosis_file.h"
#include "common/files.h"
#include "common/settings.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool make_scratch_in(const char *folder, char scratch[PATH_MAX])
{
    /* ROMIO takes what stands before a colon for the name of a file system. */
    return folder != NULL && strchr(folder, ':') == NULL &&
           format_path(scratch, "%s/mpiferry-doctor-XXXXXX", folder) && mkdtemp(scratch) != NULL;
}

/* The working folder is the likeliest to be on all nodes, and on the program's file system. */
static bool make_scratch(char scratch[PATH_MAX])
{
    char here[PATH_MAX];
    return make_scratch_in(getcwd(here, sizeof here), scratch) ||
           make_scratch_in(getenv("TMPDIR"), scratch) || make_scratch_in("/tmp", scratch);
}

static void keep_families_not_asked_for(struct examination *examination,
                                        const struct diagnosis *old)
{
    struct diagnosis *new = &examination->diagnosis;
    if (old->ranks != new->ranks || old->nodes != new->nodes ||
        strcmp(old->driver.text, new->driver.text) != 0) {
        return;
    }
    for (int family = 0; family < FAMILY_OTHER; family++) {
        if ((options.families & 1U << family) == 0) {
            memcpy(new->findings[family], old->findings[family], sizeof old->findings[family]);
        }
    }
}

static bool faults_a_trusted_family(const struct diagnosis *diagnosis)
{
    for (int family = 0; family < FAMILY_OTHER; family++) {
        for (int memory = 0; memory < PROBED_MEMORY_COUNT; memory++) {
            if ((TRUSTED_FAMILIES & 1U << family) != 0 &&
                diagnosis_row(diagnosis, family, memory) > FINDING_WORKS) {
                return true;
            }
        }
    }
    return false;
}

/* Where the new result says nothing, the MPI's claim is believed again. */
static void warn_of_forgotten_faults(const struct diagnosis *old, const struct diagnosis *new)
{
    bool loses_many = diagnosis_covers_many_nodes(old) && !diagnosis_covers_many_nodes(new);
    bool loses_one = diagnosis_covers_one_node(old) && !diagnosis_covers_one_node(new);
    if ((loses_many || loses_one) && faults_a_trusted_family(old)) {
        log_warning("this replaces a result that found faults with ranks %s, which were not tried "
                    "now; before such a job, run doctor with two ranks on each of two nodes",
                    loses_many ? "on different nodes" : "that share a node");
    }
}

static bool save(struct examination *examination, char path[PATH_MAX])
{
    char notes[4 * FACT_SIZE];
    snprintf(notes, sizeof notes, "MPI: %s\nGPU: %s\nsettings: %s", examination->facts[FACT_MPI],
             examination->facts[FACT_GPU], examination->facts[FACT_SETTING]);
    struct diagnosis old;
    if (diagnosis_read(&examination->diagnosis.key, &old, &(struct flaw){""}) == READING_SOUND) {
        keep_families_not_asked_for(examination, &old);
        warn_of_forgotten_faults(&old, &examination->diagnosis);
    }
    if (!diagnosis_path(path, &examination->diagnosis.key)) {
        log_error("there is no folder to save the result in; give --doctor-results DIR");
        return false;
    }
    if (!diagnosis_write(&examination->diagnosis, notes)) {
        log_error("cannot save the result as '%s': %s; give --doctor-results DIR", path,
                  strerror(errno));
        return false;
    }
    return true;
}

int command_doctor(char **operands)
{
    (void)operands;
    if (!settings_load()) {
        return EXIT_USAGE;
    }
    static struct examination examination;
    options.launcher = launch_with_rank_count(options.launcher);
    if (options.launcher == NULL ||
        readlink("/proc/self/exe", examination.program, sizeof examination.program - 1) < 0 ||
        !make_scratch(examination.scratch)) {
        log_error("cannot prepare the probe's jobs: %s", strerror(errno));
        return EXIT_FAILURE;
    }
    bool is_examined = examine(&examination);
    remove_tree(examination.scratch);
    if (!is_examined) {
        return EXIT_FAILURE;
    }
    /* Without a GPU there is nothing to follow, and a result from a GPU node must stay. */
    char path[PATH_MAX];
    bool has_gpu = examination_has_gpu(&examination);
    bool is_saved = has_gpu && save(&examination, path);
    print_findings(&examination);
    print_advice(&examination, is_saved ? path : NULL);
    return is_saved || !has_gpu ? EXIT_SUCCESS : EXIT_FAILURE;
}
