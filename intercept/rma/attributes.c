#include "intercept/rma/attributes.h"

#include "intercept/rma/context.h"
#include "intercept/rma/window.h"

bool window_attribute(MPI_Win handle, int key, struct window_attribute *attribute)
{
    static int model = MPI_WIN_UNIFIED;
    struct window *window = window_find(handle);
    if (window == NULL || !window->is_emulated) {
        return false;
    }
    struct rma_context *rma = window->rma;
    switch (key) {
    case MPI_WIN_BASE:
        *attribute = (struct window_attribute){rma->own.base, (MPI_Aint)rma->own.base};
        return true;
    case MPI_WIN_SIZE:
        *attribute = (struct window_attribute){&rma->own.size, rma->own.size};
        return true;
    case MPI_WIN_DISP_UNIT:
        *attribute = (struct window_attribute){&rma->narrow_unit, rma->own.unit};
        return true;
    case MPI_WIN_CREATE_FLAVOR:
        *attribute = (struct window_attribute){&window->flavor, window->flavor};
        return true;
    case MPI_WIN_MODEL:
        *attribute = (struct window_attribute){&model, model};
        return true;
    default:
        return false;
    }
}
