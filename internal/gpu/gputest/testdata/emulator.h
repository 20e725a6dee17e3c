// A GPU on the processor, for fake drivers to build on.
#pragma once
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "entry.h"

namespace emulator {

// Records a misuse, which fails the test.
void complain(const std::string& what);

inline bool expect(bool fine, const char* what) {
    if (!fine) complain(what);
    return fine;
}

// Counts a call that may fail, and says whether the test has asked for this one to.
bool must_fail();

// A setting of the test's, or else its usual value.
long setting(const char* name, long usual);

// A seeded coin, for choices that a real driver's timing would make.
bool toss();

// The things that a driver has handed out and not had back.
extern long live;

extern bool flushes_subnormals;

// GPU addresses are not host pointers, and each belongs to one span of memory.
typedef uint64_t Address;
Address expose(void* host, size_t bytes);
void withdraw(Address start);
Address start_of(Address address);
// Returns null, with a complaint, unless all the bytes are exposed.
void* resolve(Address address, size_t bytes);

const Entry* find_kernel(const std::string& name);

// Runs a kernel. Every address in its arguments must be exposed, and its span's start be allowed.
void run(const Entry& kernel, unsigned groups, unsigned items, std::vector<uint8_t> args, const std::function<bool(Address)>& allowed);

}
