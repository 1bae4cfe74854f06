/* The size of a guest. */
#pragma once

#define SHAPE_VCPU_MAX 32
#define SHAPE_MEMORY_MIB_MIN 512
#define SHAPE_MEMORY_MIB_MAX 8192
#define SHAPE_DISK_MIB_MAX 131072

typedef struct Shape {
    int vcpu;
    int memory_mib;
    int disk_mib;
} Shape;
