#include "analysis/report/output/json_gpus.h"

static void write_device(struct json *json, const struct device *device, size_t rows)
{
    json_open(json, NULL, '{');
    json_text(json, "uuid", device->is_identified ? device->name : NULL);
    if (device->mps != MPS_UNKNOWN) {
        json_flag(json, "mps", device->mps == MPS_ON);
    } else {
        json_null(json, "mps");
    }
    json_open(json, "ranks", '[');
    for (size_t i = 0; i < device->ranks.count && i < rows; i++) {
        json_number(json, NULL, (uint64_t)device->ranks.items[i]);
    }
    json_close(json, ']');
    json_number_if(json, "kernel_ns", device->is_observed, device->kernel_time);
    json_number_if(json, "busy_ns", device->is_observed, device->busy_time);
    json_close(json, '}');
}

static void write_efficiency(struct json *json, const struct gpu_efficiency *efficiency)
{
    if (json_open_if(json, "gpu_efficiency", '{', efficiency->is_known)) {
        json_fraction_if(json, "offload", efficiency->has_offload, efficiency->offload);
        json_fraction_if(json, "parallel", true, efficiency->parallel);
        json_fraction_if(json, "load_balance", true, efficiency->load_balance);
        json_fraction_if(json, "communication", true, efficiency->communication);
        json_fraction_if(json, "orchestration", true, efficiency->orchestration);
        json_close(json, '}');
    }
}

static void write_kernels(struct json *json, const struct report *report, size_t rows)
{
    if (!json_open_if(json, "kernels", '[', report->has_gpu_activity)) {
        return;
    }
    for (size_t i = 0; i < report->kernels.count && i < rows; i++) {
        const struct kernel *kernel = &report->kernels.items[i];
        json_open(json, NULL, '{');
        json_text(json, "name", kernel->name);
        json_number(json, "count", kernel->count);
        json_number(json, "ns", kernel->time);
        json_number(json, "longest_ns", kernel->longest);
        json_number(json, "overlap_ns", kernel->overlap);
        json_number_if(json, "critical_ns", report->has_whole_history && report->has_gpu_waits,
                       kernel->on_path);
        json_close(json, '}');
    }
    json_close(json, ']');
}

void json_write_gpus(struct json *json, const struct report *report, size_t rows)
{
    json_open(json, "gpus", '[');
    for (size_t i = 0; i < report->devices.count && i < rows; i++) {
        write_device(json, report->devices.items[i], rows);
    }
    json_close(json, ']');
    write_efficiency(json, &report->gpu_efficiency);
    write_kernels(json, report, rows);
}
