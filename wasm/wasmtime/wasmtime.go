// Package wasmtime hosts an agent's Wasm module on wasmtime, through cgo. It is a Go module of its
// own, so that nothing else needs a C compiler.
//
// The binding's engine dates from 2022 and lacks later security fixes: use it only for modules
// that you trust, and package wazero otherwise.
package wasmtime

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"github.com/bytecodealliance/wasmtime-go"

	"github.com/perdure/perdure/wasm/host"
	"github.com/perdure/perdure/wasm/internal/machine"
)

// Open compiles the module, or loads it from the cache, and returns its host.
func Open(ctx context.Context, o host.Options) (*host.Host, error) {
	return host.Open(ctx, machine.Engine{Name: "wasmtime", Compile: compile}, o)
}

type code struct {
	engine *wasmtime.Engine
	module *wasmtime.Module
}

func compile(_ context.Context, wasm []byte, cacheDir string) (_ machine.Code, err error) {
	c, cached := &code{engine: wasmtime.NewEngine()}, filepath.Join(cacheDir, "module.cwasm")
	if cacheDir != "" {
		// The file is read and not mapped, or a later change to it would bring the process down.
		if compiled, err := os.ReadFile(cached); err == nil {
			c.module, err = wasmtime.NewModuleDeserialize(c.engine, compiled)
			return c, err
		}
	}
	if c.module, err = wasmtime.NewModule(c.engine, wasm); err != nil || cacheDir == "" {
		return c, err
	}
	return c, c.save(cached)
}

// save writes the file whole or not at all, since wasmtime runs what it finds there.
func (c *code) save(path string) error {
	compiled, err := c.module.Serialize()
	if err != nil {
		return err
	}
	f, err := os.CreateTemp(filepath.Dir(path), "partial")
	if err != nil {
		return err
	}
	_, err = f.Write(compiled)
	if err := errors.Join(err, f.Sync(), f.Close()); err != nil {
		return err
	}
	return os.Rename(f.Name(), path)
}

// Close has nothing to do: the binding frees a module when it is collected.
func (c *code) Close() error { return nil }

type instance struct {
	store     *wasmtime.Store
	instance  *wasmtime.Instance
	memory    *wasmtime.Memory
	functions map[string]*wasmtime.Func
}

func (c *code) Instantiate(m *machine.Machine) (_ machine.Instance, err error) {
	i := &instance{store: wasmtime.NewStore(c.engine), functions: map[string]*wasmtime.Func{}}
	var imports []wasmtime.AsExtern
	for _, wanted := range c.module.Imports() {
		signature := wanted.Type().FuncType()
		imports = append(imports, wasmtime.NewFunc(i.store, signature, i.adapt(m, machine.Import(wanted.Module(), *wanted.Name()), len(signature.Results()))))
	}
	if i.instance, err = wasmtime.NewInstance(i.store, c.module, imports); err != nil {
		return nil, errors.Join(err, i.Close())
	}
	if export := i.instance.GetExport(i.store, "memory"); export != nil {
		i.memory = export.Memory()
	}
	return i, nil
}

func (i *instance) adapt(m *machine.Machine, serve machine.Function, results int) func(*wasmtime.Caller, []wasmtime.Val) ([]wasmtime.Val, *wasmtime.Trap) {
	return func(caller *wasmtime.Caller, params []wasmtime.Val) ([]wasmtime.Val, *wasmtime.Trap) {
		if i.memory == nil {
			return nil, wasmtime.NewTrap("it does not export its memory")
		}
		args := make([]uint64, len(params))
		for n, param := range params {
			if param.Kind() == wasmtime.KindI32 {
				args[n] = uint64(uint32(param.I32()))
			} else if param.Kind() == wasmtime.KindI64 {
				args[n] = uint64(param.I64())
			}
		}
		result, err := serve(m, i.memory.UnsafeData(caller), args)
		if err != nil {
			return nil, wasmtime.NewTrap(err.Error())
		}
		return []wasmtime.Val{wasmtime.ValI32(int32(result))}[:min(results, 1)], nil
	}
}

func (i *instance) Call(export string, args ...uint32) (result uint32, err error) {
	// The binding panics at an import whose type is not the one that the host gives it.
	defer func() {
		if r := recover(); r != nil {
			err = fmt.Errorf("%v", r)
		}
	}()
	if i.functions[export] == nil {
		if i.functions[export] = i.instance.GetFunc(i.store, export); i.functions[export] == nil {
			return 0, errors.New("it does not export " + export)
		}
	}
	params := make([]any, len(args))
	for n, arg := range args {
		params[n] = int32(arg)
	}
	returned, err := i.functions[export].Call(i.store, params...)
	number, _ := returned.(int32)
	return uint32(number), err
}

// Close forces a collection, because the binding frees a store only then, and Go cannot see how
// much memory that holds. The store's callbacks point back here, so the store must be let go first.
func (i *instance) Close() error {
	*i = instance{}
	runtime.GC()
	return nil
}
