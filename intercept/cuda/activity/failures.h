#ifndef INTERCEPT_CUDA_ACTIVITY_FAILURES_H
#define INTERCEPT_CUDA_ACTIVITY_FAILURES_H

#include "intercept/cuda/activity/cupti.h"

/* Records a driver or runtime call that is returning, if it has failed. */
void failures_report(CUpti_CallbackDomain domain, const CUpti_CallbackData *call);

struct call_name {
    char text[96];
};

/* As the program spells it: without _v2 or _ptsz. */
struct call_name name_of_call(const char *function);

#endif
