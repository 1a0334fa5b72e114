/* A spawned process gets the launcher's variables, not its parent's. So the root has the MPI start
 * `env`, which sets the layer's variables and runs the program. */
#include "intercept/calls/spawn.h"

#include "common/array.h"
#include "common/files.h"
#include "intercept/core/comm.h"
#include "intercept/core/errors.h"
#include "intercept/core/scope.h"
#include "intercept/core/spawn_token.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ENV "/usr/bin/env"

/* What the MPI is given for one program. */
struct launch {
    char *token_variable;
    char program[PATH_MAX];
    ARRAY_OF(char *) arguments;
    MPI_Info own_info;
    bool has_own_info;
};

static bool info_value(MPI_Info info, const char *key, char value[PATH_MAX])
{
    int is_set = 0;
    if (info != MPI_INFO_NULL) {
        pmpi.Info_get(info, key, MPI_MAX_INFO_VAL - 1, value, &is_set);
    }
    return is_set;
}

static bool is_runnable(const char *relative, const char *start, char program[PATH_MAX])
{
    bool is_absolute = relative[0] == '/';
    return format_path(program, "%s%s%s", is_absolute ? "" : start, is_absolute ? "" : "/",
                       relative) &&
           obstacle_to_running(program) == 0;
}

static bool search(const char *folders, const char *command, const char *start,
                   char program[PATH_MAX])
{
    while (folders != NULL && *folders != '\0') {
        int length = (int)strcspn(folders, ":");
        char relative[PATH_MAX];
        format_path(relative, "%.*s%s%s", length, folders, length > 0 ? "/" : "", command);
        if (is_runnable(relative, start, program)) {
            return true;
        }
        folders += length + (folders[length] == ':');
    }
    return false;
}

/* As the launchers do. One that is not found must be left for the MPI to refuse: once `env` has
 * started, the MPI would wait for it. */
static bool find_program(const char *command, MPI_Info info, char program[PATH_MAX])
{
    char here[PATH_MAX];
    char start[PATH_MAX];
    char value[PATH_MAX] = "";
    if (getcwd(here, sizeof here) == NULL) {
        return false;
    }
    info_value(info, "wdir", value);
    format_path(start, "%s%s%s", value[0] == '/' ? "" : here, value[0] == '/' ? "" : "/", value);
    if (info_value(info, "path", value) && search(value, command, start, program)) {
        return true;
    }
    return (strchr(command, '/') == NULL && search(getenv("PATH"), command, start, program)) ||
           is_runnable(command, start, program);
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static bool is_inherited(const char *variable)
{
    const char *preloaded = getenv("LD_PRELOAD");
    bool is_preloaded_by_name = preloaded != NULL && strstr(preloaded, "/libmpiferry-") == NULL;
    return starts_with(variable, "MPIFERRY_") || starts_with(variable, "LD_PRELOAD=") ||
           (is_preloaded_by_name && starts_with(variable, "LD_LIBRARY_PATH="));
}

static bool list_arguments(struct launch *launch, char **arguments)
{
    bool fits = ARRAY_PUSH(&launch->arguments, launch->token_variable);
    for (char **variable = environ; *variable != NULL; variable++) {
        fits &= !is_inherited(*variable) || ARRAY_PUSH(&launch->arguments, *variable);
    }
    char *program = launch->program;
    fits &= ARRAY_PUSH(&launch->arguments, program);
    for (; arguments != NULL && *arguments != NULL; arguments++) {
        fits &= ARRAY_PUSH(&launch->arguments, *arguments);
    }
    char *end = NULL;
    return fits && ARRAY_PUSH(&launch->arguments, end);
}

/* Turns the three arguments to the launch. False if memory is short. */
static bool wrap(struct launch *launch, const char **command, char ***arguments, MPI_Info *info)
{
    if (*command == NULL) {
        return true;
    }
    /* `env` would take a name with an equals sign for a variable. */
    if (!find_program(*command, *info, launch->program) || strchr(launch->program, '=') != NULL) {
        log_warning("'%s' is not found on this node, or has '=' in its path, so it is spawned "
                    "without mpiferry; spawn `mpiferry run PROGRAM` to have it",
                    *command);
        return true;
    }
    if (!list_arguments(launch, *arguments)) {
        return false;
    }
    *command = ENV;
    *arguments = launch->arguments.items;
    char path[PATH_MAX];
    /* MPICH would put it in front of `env` too. */
    if (info_value(*info, "path", path) && pmpi.Info_dup(*info, &launch->own_info) == MPI_SUCCESS) {
        launch->has_own_info = true;
        pmpi.Info_delete(launch->own_info, "path");
        *info = launch->own_info;
    }
    return true;
}

static void launch_clear(struct launch *launch)
{
    if (launch->has_own_info) {
        pmpi.Info_free(&launch->own_info);
    }
    free(launch->arguments.items);
}

/* Collective. An error has been raised. */
static int enter(struct spawn_call *spawn, bool *is_root)
{
    call_enter_plainly(&spawn->call);
    struct comm *comm;
    int error = comm_find(spawn->call.comm, &comm);
    if (comm == NULL || comm->is_inter || spawn->root < 0 || spawn->root >= comm->size) {
        return error;
    }
    *is_root = comm->rank == spawn->root && !spawn->call.nested;
    if (comm_has_layer_throughout(comm)) {
        spawn->token = *is_root && spawn->made != NULL ? spawn_token_new() : 0;
        pmpi.Bcast(&spawn->token, 1, MPI_UINT64_T, spawn->root, comm->handle);
    }
    snprintf(spawn->token_variable, sizeof spawn->token_variable, SPAWN_TOKEN_VARIABLE "=%" PRIx64,
             spawn->token);
    return MPI_SUCCESS;
}

static int start_children(struct spawn_call *spawn)
{
    if (spawn->token == 0 || spawn->made == NULL) {
        return call_invoke(&spawn->call);
    }
    *spawn->made = MPI_COMM_NULL; /* MPICH 5 can report success after an error */
    int error = call_invoke(&spawn->call);
    if (error == MPI_SUCCESS && *spawn->made != MPI_COMM_NULL &&
        comm_adopt(*spawn->made, (struct comm_origin){.spawn_token = spawn->token}, true) == NULL) {
        return call_fail(&spawn->call, error_out_of_memory());
    }
    return error;
}

int on_spawn(struct spawn_call *spawn)
{
    struct launch launch
        __attribute__((cleanup(launch_clear))) = {.token_variable = spawn->token_variable};
    bool is_root = false;
    int error = enter(spawn, &is_root);
    if (is_root && !wrap(&launch, &spawn->command, &spawn->arguments, &spawn->info)) {
        return call_fail(&spawn->call, error_out_of_memory());
    }
    return error != MPI_SUCCESS ? error : start_children(spawn);
}

struct launches {
    int count;
    struct launch *each;
    const char **commands;
    char ***argument_lists;
    MPI_Info *infos;
};

static void launches_clear(struct launches *launches)
{
    for (int i = 0; i < launches->count; i++) {
        launch_clear(&launches->each[i]);
    }
    free(launches->each);
    free(launches->commands);
    free(launches->argument_lists);
    free(launches->infos);
}

static bool wrap_all(struct launches *all, struct spawn_call *spawn)
{
    static char *no_arguments[] = {NULL};
    size_t count = (size_t)spawn->count;
    all->each = calloc(count, sizeof *all->each);
    all->commands = calloc(count, sizeof *all->commands);
    all->argument_lists = calloc(count, sizeof *all->argument_lists);
    all->infos = calloc(count, sizeof(MPI_Info));
    bool fits = all->each && all->commands && all->argument_lists && all->infos;
    for (int i = 0; fits && i < spawn->count; i++) {
        all->count++;
        all->each[i].token_variable = spawn->token_variable;
        all->commands[i] = spawn->commands[i];
        all->argument_lists[i] = spawn->argument_lists ? spawn->argument_lists[i] : no_arguments;
        all->infos[i] = spawn->infos[i];
        fits = wrap(&all->each[i], &all->commands[i], &all->argument_lists[i], &all->infos[i]);
    }
    spawn->commands = (char **)all->commands;
    spawn->argument_lists = all->argument_lists;
    spawn->infos = all->infos;
    return fits;
}

int on_spawn_multiple(struct spawn_call *spawn)
{
    bool is_root = false;
    int error = enter(spawn, &is_root);
    if (error != MPI_SUCCESS || !is_root || spawn->count <= 0 || spawn->commands == NULL ||
        spawn->infos == NULL) {
        return error != MPI_SUCCESS ? error : start_children(spawn);
    }
    struct launches launches = {0};
    error = wrap_all(&launches, spawn) ? start_children(spawn)
                                       : call_fail(&spawn->call, error_out_of_memory());
    launches_clear(&launches);
    return error;
}
