#include "intercept/calls/type.h"

#include "intercept/core/datatype.h"
#include "intercept/core/layer.h"
#include "intercept/stream/holds.h"

static void free_type(uintptr_t handle)
{
    MPI_Datatype type = (MPI_Datatype)handle;
    datatype_forget(type);
    pmpi.Type_free(&type);
}

int on_type_free(struct type_call *freeing)
{
    if (!layer.running || freeing->type == NULL) {
        return call_invoke(&freeing->call);
    }
    if (hold_puts_off((uintptr_t)*freeing->type, free_type)) {
        *freeing->type = MPI_DATATYPE_NULL;
        return MPI_SUCCESS;
    }
    if (layer.staging) {
        datatype_forget(*freeing->type);
    }
    return call_invoke(&freeing->call);
}

static void free_op(uintptr_t handle)
{
    pmpi.Op_free(&(MPI_Op){(MPI_Op)handle});
}

int on_op_free(struct type_call *freeing)
{
    if (freeing->op == NULL || !hold_puts_off((uintptr_t)*freeing->op, free_op)) {
        return call_invoke(&freeing->call);
    }
    *freeing->op = MPI_OP_NULL;
    return MPI_SUCCESS;
}
