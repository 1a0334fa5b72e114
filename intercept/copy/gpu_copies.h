/* What copy_start asks of the GPU. */
#ifndef INTERCEPT_COPY_GPU_COPIES_H
#define INTERCEPT_COPY_GPU_COPIES_H

#include "intercept/copy/copy.h"

/* Between GPU memory and host memory of the layer's. */
void host_copy_start(struct batch *batch, struct region gpu, struct region host, bool upload);

/* Between two regions of GPU memory. False, with nothing started, if that needs the host. */
bool device_copy_start(struct batch *batch, struct region to, struct region from);

#endif
