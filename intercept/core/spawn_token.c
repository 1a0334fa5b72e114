#include "intercept/core/spawn_token.h"

#include "common/array.h"
#include "common/map.h"
#include "intercept/core/layer.h"
#include "trace/recorder.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

/* A token's low half. Jobs that stage differently would not make the same collective calls. */
static uint32_t staging_digest(void)
{
    return (uint32_t)hash_bytes(0, &layer.staged, sizeof layer.staged) | 1;
}

uint64_t spawn_token_new(void)
{
    return hash_number(trace_clock(), (uint64_t)getpid()) << 32 | staging_digest();
}

/* The name service reports to the handler of one of the predefined communicators, and neither a
 * missing name nor a missing service is an error of the program's. */
static bool call_name_service(uint64_t token, bool publishes)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    char name[32];
    char port[MPI_MAX_PORT_NAME] = "mpiferry";
    snprintf(name, sizeof name, "mpiferry-%" PRIx64, token);
    MPI_Comm comms[] = {MPI_COMM_WORLD, MPI_COMM_SELF};
    MPI_Errhandler handlers[COUNT_OF(comms)];
    size_t count = layer.has_world ? COUNT_OF(comms) : 0;
    layer_lock(&lock);
    for (size_t i = 0; i < count; i++) {
        pmpi.Comm_get_errhandler(comms[i], &handlers[i]);
        pmpi.Comm_set_errhandler(comms[i], MPI_ERRORS_RETURN);
    }
    int error = publishes ? pmpi.Publish_name(name, MPI_INFO_NULL, port)
                          : pmpi.Lookup_name(name, MPI_INFO_NULL, port);
    for (size_t i = 0; i < count; i++) {
        pmpi.Comm_set_errhandler(comms[i], handlers[i]);
        pmpi.Errhandler_free(&handlers[i]);
    }
    layer_unlock(&lock);
    return error == MPI_SUCCESS;
}

/* The name is never withdrawn, since the parents may still ask when the children have ended. */
uint64_t spawn_token_publish(void)
{
    const char *text = getenv(SPAWN_TOKEN_VARIABLE);
    uint64_t token = text != NULL ? strtoull(text, NULL, 16) : 0;
    if (layer.rank == 0 &&
        ((uint32_t)token != staging_digest() || !call_name_service(token, true))) {
        token = 0;
    }
    pmpi.Bcast(&token, 1, MPI_UINT64_T, 0, layer.comm);
    return token;
}

bool spawn_token_is_published(uint64_t token)
{
    return token != 0 && call_name_service(token, false);
}
