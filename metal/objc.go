//go:build darwin || linux

package metal

import (
	"errors"
	"fmt"
	"runtime"

	"nightmail/internal/gpu"
	"nightmail/internal/gpu/native"
)

// Constants from Metal's headers.
const (
	argumentBuffersTier2 = 1       // MTLArgumentBuffersTier2
	languageVersion3     = 3 << 16 // MTLLanguageVersion3_0
	storageShared        = 0       // MTLResourceStorageModeShared, with hazards tracked
	usageRead            = 1       // MTLResourceUsageRead
	usageWrite           = 2       // MTLResourceUsageWrite
	statusCompleted      = 4       // MTLCommandBufferStatusCompleted
	statusError          = 5       // MTLCommandBufferStatusError
)

// libraries are the paths of what we load.
type libraries struct{ objc, foundation, coreGraphics, metal string }

func systemLibraries() libraries {
	framework := func(name string) string { return "/System/Library/Frameworks/" + name + ".framework/" + name }
	return libraries{"/usr/lib/libobjc.A.dylib", framework("Foundation"), framework("CoreGraphics"), framework("Metal")}
}

// object is an Objective-C id, and zero is nil.
type object uintptr

// objc is the Objective-C runtime.
type objc struct {
	native.Caller
	getClass, registerName, msgSend, pushPool, popPool native.Function
	defaultDevice, copyAllDevices                      native.Function
	selectors                                          map[string]uintptr
	// failure receives an NSError.
	failure object
	// sizes holds two MTLSizes.
	sizes [2][3]uintptr
}

func (o *objc) load(paths libraries) error {
	o.selectors = map[string]uintptr{}
	for _, library := range []struct {
		path      string
		functions map[string]*native.Function
	}{
		{paths.objc, map[string]*native.Function{
			"objc_getClass": &o.getClass, "sel_registerName": &o.registerName, "objc_msgSend": &o.msgSend,
			"objc_autoreleasePoolPush": &o.pushPool, "objc_autoreleasePoolPop": &o.popPool,
		}},
		{path: paths.foundation},
		// Without CoreGraphics a command-line program is given no default device.
		{path: paths.coreGraphics},
		{paths.metal, map[string]*native.Function{"MTLCreateSystemDefaultDevice": &o.defaultDevice, "MTLCopyAllDevices": &o.copyAllDevices}},
	} {
		loaded, err := native.Load(library.path)
		if err != nil {
			return fmt.Errorf("%w: %w", gpu.ErrNoDriver, err)
		}
		for name, function := range library.functions {
			if *function, err = loaded.Find(name); err != nil {
				return err
			}
		}
	}
	return nil
}

func (o *objc) selector(name string) uintptr {
	selector, ok := o.selectors[name]
	if !ok {
		selector = o.Call(o.registerName, o.Text(name))
		o.selectors[name] = selector
	}
	return selector
}

func (o *objc) class(name string) object { return object(o.Call(o.getClass, o.Text(name))) }

// send sends a message whose arguments and result are integers or pointers.
func (o *objc) send(to object, selector string, args ...uintptr) uintptr {
	all := [12]uintptr{uintptr(to), o.selector(selector)}
	return o.Call(o.msgSend, all[:2+copy(all[2:], args)]...)
}

// get sends a message that returns an object.
func (o *objc) get(from object, selector string, args ...uintptr) object {
	return object(o.send(from, selector, args...))
}

// ask sends a message that returns a BOOL, which fills one byte.
func (o *objc) ask(to object, selector string, args ...uintptr) bool {
	return uint8(o.send(to, selector, args...)) != 0
}

// sendSizes sends a message with two MTLSizes, which are too large for registers. Arm passes pointers to
// copies. x86 passes them on the stack, which is where arguments go once six registers are filled.
func (o *objc) sendSizes(to object, selector string, a, b [3]uintptr) {
	if runtime.GOARCH == "amd64" {
		o.send(to, selector, 0, 0, 0, 0, a[0], a[1], a[2], b[0], b[1], b[2])
		return
	}
	o.sizes = [2][3]uintptr{a, b}
	o.send(to, selector, native.Address(&o.sizes[0]), native.Address(&o.sizes[1]))
}

// create sends a message whose last argument is an NSError**, and which returns nil if it fails.
func (o *objc) create(from object, selector string, args ...uintptr) (object, error) {
	o.failure = 0
	made := o.get(from, selector, append(args, native.Address(&o.failure))...)
	if made == 0 {
		return 0, o.explain(o.failure)
	}
	return made, nil
}

// release does nothing to nil.
func (o *objc) release(owned object) { o.send(owned, "release") }

// newString returns an autoreleased NSString.
func (o *objc) newString(s string) uintptr {
	const selector = "stringWithUTF8String:"
	// Both look-ups come first, because they would replace the text.
	class := o.class("NSString")
	o.selector(selector)
	return o.send(class, selector, o.Text(s))
}

func (o *objc) goString(s object) string { return native.String(o.send(s, "UTF8String")) }

func (o *objc) explain(failure object) error {
	if failure == 0 {
		return errors.New("no reason was given")
	}
	return errors.New(o.goString(o.get(failure, "localizedDescription")))
}
