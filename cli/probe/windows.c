/* One-sided calls. The window is the target buffer; origins and results lie in the source buffer.
 */
#include "cli/probe/trial.h"
#include "cli/probe/voice.h"
#include "common/array.h"

#include <stdio.h>

enum epoch {
    EPOCH_FENCE,
    EPOCH_LOCK,
    EPOCH_LOCK_ALL, /* with the calls that give requests */
    EPOCH_GROUPS,
    EPOCH_OWN_LOCK, /* each rank is its own target */
    EPOCH_COUNT
};

struct access {
    struct trial *trial;
    MPI_Win window;
    enum epoch epoch;
    int target;
    int origin; /* the rank whose target this one is */
};

#define BLOCK trial->count, trial->type
#define LOCAL(block) block_of(trial, SOURCE, block), BLOCK
#define REMOTE access->target, 0, BLOCK

static struct access create(struct trial *trial)
{
    struct access access = {.trial = trial};
    voice_enter_call("MPI_Win_create");
    MPI_Win_create(trial->buffers[TARGET], 2 * (MPI_Aint)trial->bytes, 1, MPI_INFO_NULL,
                   trial->comm, &access.window);
    errors_watch_window(access.window);
    return access;
}

static void destroy(struct access *access)
{
    voice_enter_call("MPI_Win_free");
    MPI_Win_free(&access->window);
}

static void post_and_start(const struct access *access)
{
    MPI_Group all, origins, targets;
    MPI_Win_get_group(access->window, &all);
    MPI_Group_incl(all, 1, &access->origin, &origins);
    MPI_Group_incl(all, 1, &access->target, &targets);
    MPI_Win_post(origins, 0, access->window);
    MPI_Win_start(targets, 0, access->window);
    MPI_Group_free(&all);
    MPI_Group_free(&origins);
    MPI_Group_free(&targets);
}

static void begin(struct access *access, enum epoch epoch, const char *call, int blocks)
{
    static const char *const epochs[EPOCH_COUNT] = {"between fences", "under a lock",
                                                    "under lock_all", "after MPI_Win_start",
                                                    "to the rank itself"};
    struct trial *trial = access->trial;
    char text[96];
    snprintf(text, sizeof text, "%s %s", call, epochs[epoch]);
    trial_begin(trial, text, blocks);
    access->epoch = epoch;
    access->target = epoch == EPOCH_OWN_LOCK ? trial->rank : trial->next;
    access->origin = epoch == EPOCH_OWN_LOCK ? trial->rank : trial->previous;
    if (epoch == EPOCH_FENCE) {
        MPI_Win_fence(MPI_MODE_NOPRECEDE, access->window);
    } else if (epoch == EPOCH_LOCK_ALL) {
        MPI_Win_lock_all(0, access->window);
    } else if (epoch == EPOCH_GROUPS) {
        post_and_start(access);
    } else {
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, access->target, 0, access->window);
    }
}

/* What was fetched must be there after the earliest call that promises it. */
static void end(const struct access *access)
{
    struct trial *trial = access->trial;
    if (access->epoch == EPOCH_FENCE) {
        MPI_Win_fence(MPI_MODE_NOSUCCEED, access->window);
    } else if (access->epoch == EPOCH_LOCK_ALL) {
        MPI_Wait(&trial->request, MPI_STATUS_IGNORE);
        trial_check(trial, SOURCE);
        MPI_Win_unlock_all(access->window);
    } else if (access->epoch == EPOCH_GROUPS) {
        MPI_Win_complete(access->window);
        MPI_Win_wait(access->window);
    } else {
        MPI_Win_flush_local(access->target, access->window);
        trial_check(trial, SOURCE);
        MPI_Win_unlock(access->target, access->window);
    }
    MPI_Barrier(trial->comm);
    trial_end(trial);
}

static void put_and_get(struct access *access, enum epoch epoch)
{
    struct trial *trial = access->trial;
    bool has_request = epoch == EPOCH_LOCK_ALL;
    begin(access, epoch, has_request ? "MPI_Rput" : "MPI_Put", 1);
    if (has_request) {
        MPI_Rput(LOCAL(0), REMOTE, access->window, &trial->request);
    } else {
        MPI_Put(LOCAL(0), REMOTE, access->window);
    }
    trial_expect(trial, TARGET, 0, FROM(access->origin, SOURCE, 0), MPI_REPLACE);
    end(access);

    begin(access, epoch, has_request ? "MPI_Rget" : "MPI_Get", 1);
    trial_expect(trial, SOURCE, 0, FROM(access->target, TARGET, 0), MPI_REPLACE);
    if (has_request) {
        MPI_Rget(LOCAL(0), REMOTE, access->window, &trial->request);
    } else {
        MPI_Get(LOCAL(0), REMOTE, access->window);
    }
    end(access);
}

void try_put_and_get(struct trial *trial)
{
    struct access access = create(trial);
    for (enum epoch epoch = 0; epoch < EPOCH_COUNT; epoch++) {
        put_and_get(&access, epoch);
    }
    trial_shape(trial, NUMBER_ANY_INT, SHAPE_VECTOR);
    put_and_get(&access, EPOCH_FENCE);
    put_and_get(&access, EPOCH_LOCK);
    destroy(&access);
}

static void accumulate(struct access *access, enum epoch epoch, const char *call, MPI_Op op)
{
    struct trial *trial = access->trial;
    begin(access, epoch, call, 1);
    if (epoch == EPOCH_LOCK_ALL) {
        MPI_Raccumulate(LOCAL(0), REMOTE, op, access->window, &trial->request);
    } else {
        MPI_Accumulate(LOCAL(0), REMOTE, op, access->window);
    }
    trial_expect(trial, TARGET, 0, FROM(access->origin, SOURCE, 0), op);
    end(access);
}

static void expect_fetch(const struct access *access, MPI_Op op)
{
    trial_expect(access->trial, SOURCE, 1, FROM(access->target, TARGET, 0), MPI_REPLACE);
    if (op != MPI_NO_OP) {
        trial_expect(access->trial, TARGET, 0, FROM(access->origin, SOURCE, 0), op);
    }
}

static void fetch_and_accumulate(struct access *access, enum epoch epoch, MPI_Op op)
{
    struct trial *trial = access->trial;
    begin(access, epoch, "MPI_Get_accumulate", 2);
    expect_fetch(access, op);
    if (epoch == EPOCH_LOCK_ALL) {
        MPI_Rget_accumulate(LOCAL(0), LOCAL(1), REMOTE, op, access->window, &trial->request);
    } else {
        MPI_Get_accumulate(LOCAL(0), LOCAL(1), REMOTE, op, access->window);
    }
    end(access);
}

static void on_one_element(struct access *access, enum epoch epoch)
{
    struct trial *trial = access->trial;
    char *value = block_of(trial, SOURCE, 0), *old = block_of(trial, SOURCE, 1);
    begin(access, epoch, "MPI_Fetch_and_op", 2);
    expect_fetch(access, MPI_SUM);
    MPI_Fetch_and_op(value, old, trial->type, access->target, 0, MPI_SUM, access->window);
    end(access);

    begin(access, epoch, "MPI_Compare_and_swap", 3);
    expect_fetch(access, MPI_REPLACE);
    trial_expect(trial, SOURCE, 2, FROM(access->target, TARGET, 0), MPI_REPLACE);
    MPI_Fetch_and_op(value, block_of(trial, SOURCE, 2), trial->type, access->target, 0, MPI_NO_OP,
                     access->window);
    MPI_Win_flush(access->target, access->window);
    MPI_Compare_and_swap(value, block_of(trial, SOURCE, 2), old, trial->type, access->target, 0,
                         access->window);
    end(access);
}

/* The layer cannot stage one accumulate to a window that is the MPI's, so all must work. */
static void each_operation(struct access *access)
{
    enum {
        ARITHMETIC = 5
    };
    const MPI_Op ops[] = {MPI_REPLACE, MPI_SUM,  MPI_PROD, MPI_MAX, MPI_MIN, MPI_LAND,
                          MPI_LOR,     MPI_LXOR, MPI_BAND, MPI_BOR, MPI_BXOR};
    const char *call = "MPI_Accumulate with each operation";
    for (enum number number = NUMBER_INT; number < NUMBER_COUNT; number++) {
        trial_shape(access->trial, number, SHAPE_ROW);
        for (size_t i = 0; i < (number == NUMBER_INT ? COUNT_OF(ops) : ARITHMETIC); i++) {
            accumulate(access, EPOCH_LOCK, call, ops[i]);
        }
    }
    trial_shape(access->trial, NUMBER_LONG, SHAPE_ROW);
    access->trial->type = MPI_2INT; /* as large, and any bytes will do */
    accumulate(access, EPOCH_LOCK, call, MPI_MAXLOC);
    accumulate(access, EPOCH_LOCK, call, MPI_MINLOC);
}

void try_atomics(struct trial *trial)
{
    struct access access = create(trial);
    trial_shape(trial, NUMBER_LONG, SHAPE_ROW);
    for (enum epoch epoch = 0; epoch < EPOCH_COUNT; epoch++) {
        accumulate(&access, epoch, "MPI_Accumulate", MPI_SUM);
        fetch_and_accumulate(&access, epoch, epoch == EPOCH_GROUPS ? MPI_NO_OP : MPI_SUM);
    }
    if (trial->count == 1) {
        on_one_element(&access, EPOCH_LOCK);
        on_one_element(&access, EPOCH_OWN_LOCK);
    }
    each_operation(&access);
    trial_shape(trial, NUMBER_INT, SHAPE_VECTOR);
    accumulate(&access, EPOCH_LOCK, "MPI_Accumulate", MPI_SUM);
    fetch_and_accumulate(&access, EPOCH_LOCK, MPI_SUM);
    destroy(&access);
}
