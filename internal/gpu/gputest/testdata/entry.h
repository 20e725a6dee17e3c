// What the kernels see of the emulator. It includes nothing, so that they can use nothing that Metal lacks.
#pragma once

namespace emulator {

struct Entry {
    typedef void Body(const void* args, unsigned lane, unsigned group, unsigned item);
    Entry(const char* name, unsigned lanes, unsigned arg_bytes, unsigned binding, unsigned shared_bytes, Body* body);

    const char* name;
    unsigned lanes, arg_bytes, binding, shared_bytes;
    Body* body;
};

void barrier();

// The running group's shared memory, which starts as NaNs.
extern unsigned char shared_memory[];

extern unsigned long vector_align;
void misaligned();

inline void check_alignment(const void* p, unsigned long bytes) {
    if ((unsigned long)p & (bytes - 1) & (vector_align - 1)) misaligned();
}

}
