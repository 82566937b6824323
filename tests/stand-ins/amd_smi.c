/* Stands in for AMD SMI on a synthetic server. It is compiled against AMD's own amdsmi.h, and holds
 * that to what the agent assumes. STAND_IN chooses a fault. */
#include <amd_smi/amdsmi.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define HAS_TYPE(function, ...) _Static_assert(__builtin_types_compatible_p(__typeof__(function), uint32_t(__VA_ARGS__)), #function)
#define IS_WORD(field, index) _Static_assert(offsetof(amdsmi_violation_status_t, field) == 8 * (index), #field)

HAS_TYPE(amdsmi_init, uint64_t);
HAS_TYPE(amdsmi_get_socket_handles, uint32_t *, void **);
HAS_TYPE(amdsmi_get_processor_handles, void *, uint32_t *, void **);
HAS_TYPE(amdsmi_get_gpu_bdf_id, void *, uint64_t *);
HAS_TYPE(amdsmi_get_violation_status, void *, amdsmi_violation_status_t *);
HAS_TYPE(amdsmi_get_gpu_xgmi_link_status, void *, amdsmi_xgmi_link_status_t *);
IS_WORD(acc_counter, 2);
IS_WORD(acc_prochot_thrm, 3);
IS_WORD(acc_ppt_pwr, 4);
IS_WORD(acc_socket_thrm, 5);
IS_WORD(acc_vr_thrm, 6);
IS_WORD(acc_hbm_thrm, 7);
_Static_assert(sizeof(amdsmi_violation_status_t) < 16 << 10, "the agent leaves eight times this much room");

static int fault(const char *name) { return getenv("STAND_IN") && !strcmp(getenv("STAND_IN"), name); }
static uint64_t slot(void *handle) { return (uintptr_t)handle - 1; }

amdsmi_status_t amdsmi_init(uint64_t flags) {
    if (fault("crash")) abort();
    while (fault("hang")) pause();
    return flags == AMDSMI_INIT_AMD_GPUS ? AMDSMI_STATUS_SUCCESS : AMDSMI_STATUS_INVAL;
}

amdsmi_status_t amdsmi_get_socket_handles(uint32_t *count, amdsmi_socket_handle *out) {
    for (*count = 0; *count < 8; ++*count) out[*count] = (void *)(uintptr_t)(8 - *count);
    return AMDSMI_STATUS_SUCCESS;
}

amdsmi_status_t amdsmi_get_processor_handles(amdsmi_socket_handle socket, uint32_t *count, amdsmi_processor_handle *out) {
    *count = 1;
    *out = socket;
    return AMDSMI_STATUS_SUCCESS;
}

amdsmi_status_t amdsmi_get_gpu_bdf_id(amdsmi_processor_handle gpu, uint64_t *out) {
    const uint64_t partition = 1;
    *out = partition << 28 | (0x10 * (slot(gpu) + 1) + 3) << 8;
    return AMDSMI_STATUS_SUCCESS;
}

amdsmi_status_t amdsmi_get_violation_status(amdsmi_processor_handle gpu, amdsmi_violation_status_t *out) {
    static uint64_t ticks[8];
    memset(out, 0xff, sizeof *out);
    out->acc_counter = ticks[slot(gpu)] += 100;
    out->acc_ppt_pwr = 1234;
    out->acc_hbm_thrm = slot(gpu) == 3 && fault("hot") ? out->acc_counter : 0;
    return AMDSMI_STATUS_SUCCESS;
}

amdsmi_status_t amdsmi_get_gpu_xgmi_link_status(amdsmi_processor_handle gpu, amdsmi_xgmi_link_status_t *out) {
    out->total_links = AMDSMI_MAX_NUM_XGMI_LINKS;
    for (uint32_t link = 0; link < out->total_links; link++) out->status[link] = link ? AMDSMI_XGMI_LINK_UP : AMDSMI_XGMI_LINK_DISABLE;
    if (slot(gpu) == 3 && fault("link")) out->status[7] = AMDSMI_XGMI_LINK_DOWN;
    return AMDSMI_STATUS_SUCCESS;
}
