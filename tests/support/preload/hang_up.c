/* In MPI_Finalize, MPICH before 4.2 waits for each TCP peer to acknowledge a disconnection, which a
 * peer that is ahead never does. The layer makes that rare, but a busy machine can still bring it
 * about. Preloaded by the tests on two nodes, this leaves connections to close with the worker. */
#include <stddef.h>

__attribute__((visibility("default"))) void *ucp_disconnect_nb(void *endpoint);

void *ucp_disconnect_nb(void *endpoint)
{
    (void)endpoint;
    return NULL;
}
