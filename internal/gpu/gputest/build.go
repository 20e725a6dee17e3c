//go:build linux

package gputest

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/gofrs/flock"
	"golang.org/x/sys/cpu"

	"nightmail/internal/gpu/kernels"
	"nightmail/internal/testenv"
)

// Shaders returns the text that Metal is given.
func Shaders(t testing.TB) string {
	return kernels.Source(read(t, testenv.Repo(t, "metal/prelude.metal")))
}

func read(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// asCPlusPlus rewrites the two things in the shaders for which no macro can stand in: a kernel's attributes,
// and the storage of its threadgroup variable. Attributes other than those expected fail the test.
func asCPlusPlus(t testing.TB, shaders string) string {
	t.Helper()
	entry := regexp.MustCompile(strings.Join([]string{
		`\[\[max_total_threads_per_threadgroup\((\w+)\)\]\] kernel void ([\w#]+)\(`,
		`constant (\w+)& args \[\[buffer\((\d+)\)\]\],`,
		`uint2 lane \[\[thread_position_in_threadgroup\]\],`,
		`uint2 group \[\[threadgroup_position_in_grid\]\]\) \{`,
		`threadgroup (\w+) shared;`,
	}, `[\s\\]*`))
	if !entry.MatchString(shaders) {
		t.Fatal("the prelude declares kernels in a way that the emulator does not know")
	}
	return entry.ReplaceAllString(shaders,
		`ENTRY($2, $1, $3, $5, $4)(const $3& args, uint2 lane, uint2 group) { $5& shared = *($5*)emulator::shared_memory;`)
}

// build returns a library of the shaders, the emulator and a driver. Products are cached by their inputs,
// which lets packages share the slow compilation of the shaders.
func build(t testing.TB, driverSource string) string {
	t.Helper()
	compiler := testenv.Program(t, "g++")
	include := testenv.Repo(t, "internal/gpu/gputest/testdata")
	flags := []string{"-std=c++17", "-fPIC", "-I", include, "-fno-strict-aliasing", "-ffp-contract=off", "-fno-math-errno",
		"-fno-semantic-interposition", "-U_FORTIFY_SOURCE", "-fcf-protection=none", "-Wall", "-Wno-unknown-pragmas"}
	if runtime.GOARCH == "amd64" && cpu.X86.HasFMA && cpu.X86.HasAVX2 {
		flags = append(flags, "-mfma", "-mavx2")
	}
	shaders := Shaders(t)
	inputs := fmt.Sprint(flags, shaders)
	for _, name := range []string{"metal_stdlib", "entry.h", "emulator.h", "emulator.cpp"} {
		inputs += read(t, filepath.Join(include, name))
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		cache = t.TempDir()
	}
	dir := filepath.Join(cache, "nightmail-tests", "gpu-"+digest(inputs))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		t.Fatal(err)
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	if err := lock.Lock(); err != nil {
		t.Fatal(err)
	}
	defer lock.Close()

	compile := func(name, source string, args ...string) string {
		t.Helper()
		path := filepath.Join(dir, name)
		if _, err := os.Stat(path); err == nil {
			return path
		}
		command := exec.Command(compiler, append(append([]string{"-o", path + ".new", "-x", "c++", "-", "-x", "none"}, flags...), args...)...)
		command.Stdin = strings.NewReader(source)
		if output, err := command.CombinedOutput(); err != nil {
			t.Fatalf("compiling %s: %v\n%s", name, err, output)
		}
		if err := os.Rename(path+".new", path); err != nil {
			t.Fatal(err)
		}
		return path
	}
	driver := read(t, driverSource)
	return compile(digest(driver)+".so", driver, "-shared", "-Wl,-Bsymbolic", fmt.Sprintf("-DSHADER_BYTES=%d", len(shaders)),
		compile("shaders.o", asCPlusPlus(t, shaders), "-c", "-O2"),
		compile("emulator.o", `#include "emulator.cpp"`, "-c", "-O1"))
}

func digest(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text)))[:16] }
