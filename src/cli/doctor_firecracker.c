#include "cli/doctor.h"

void doctor_check_firecracker(UNUSED Doctor *doctor, UNUSED const Vmm *chosen) {
}
